"""Runs the trials that an oracle hands out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import keras_tuner

from dela_tf.classifier import Classifier
from dela_tf.errors import InputError
from dela_tf.experiments.folds import free_earlier_models, with_options
from dela_tf.experiments.oracle import FAILURE
from dela_tf.experiments.pruning import Pruned, Pruner
from dela_tf.experiments.roles import is_worker
from dela_tf.experiments.space import Options
from dela_tf.files import read_json, write_json
from dela_tf.training import DivergedError
from dela_tf.training.task import Task
from dela_tf.training.validation import validation_scores

if TYPE_CHECKING:
    from dela_tf.internals import Trial

_PRUNED_AT = "pruned_at"


@dataclass(frozen=True)
class TrialResult:
    """One trial. A failed one has no score, a `pruned` one its last, and `note` says why."""

    number: int
    options: Options
    score: float | None
    note: str = ""
    pruned: bool = False


class Trials:
    """Trains a whole classifier for each trial.

    Args:
        base, task, objective: What to train, on which rows, and what to score it by.
        first: The options of the first trial, which may lie outside the space.
        curves_file: Keeps the learning curves by which later trials are pruned.

    Attributes:
        defaults: The first trial's classifier, if this process has fitted it.
    """

    def __init__(
        self, base: Classifier, task: Task, objective: str, first: Options, curves_file: Path
    ) -> None:
        self._base, self._task, self._objective = base, task, objective
        self._first, self._file = first, curves_file
        self._curves: list[list[float]] = read_json(curves_file) if curves_file.is_file() else []
        self.defaults: Classifier | None = None

    def run(self, trial: "Trial") -> dict[str, float]:
        """Return the metrics that the oracle is told."""
        free_earlier_models()
        name, held, is_first = self._objective, self._task.validation, not int(trial.trial_id)
        assert held is not None
        pruner = Pruner([] if is_first else self._curves, name, held)
        try:
            fitted = with_options(self._base, self._options(trial)).fit_task(self._task, [pruner])
        except Pruned as stop:
            score, more = stop.score, {_PRUNED_AT: float(stop.epoch)}
        except DivergedError as error:
            raise keras_tuner.errors.FailedTrialError(str(error)) from None
        except InputError as error:
            raise _FatalInputError(str(error)) from None
        else:
            known, more = fitted.trained_.record["validation_metrics"], {}
            score = (known if name in known else validation_scores(fitted.model_, held, [name]))[
                name
            ]
            self.defaults = fitted if is_first else self.defaults
        if math.isnan(score):
            raise _FatalInputError(f"The validation rows leave {name} undefined; add some.")
        self._curves.append(pruner.curve)
        if not is_worker():
            write_json(self._file, self._curves)
        return {f"val_{name}": score, **more}

    def result(self, trial: "Trial") -> TrialResult:
        """Describe a trial that has ended."""
        number, options = int(trial.trial_id) + 1, self._options(trial)
        if trial.status != "COMPLETED":
            last_line = (trial.message or "failed").strip().splitlines()[-1]
            return TrialResult(number, options, None, last_line.partition(": ")[2] or last_line)
        if not trial.metrics.exists(_PRUNED_AT):
            return TrialResult(number, options, float(trial.score))
        note = f"stopped after epoch {trial.metrics.get_best_value(_PRUNED_AT):.0f}"
        return TrialResult(number, options, float(trial.score), note, pruned=True)

    def _options(self, trial: "Trial") -> Options:
        return dict(trial.hyperparameters.values if int(trial.trial_id) else self._first)


class Tuner(keras_tuner.Tuner):
    """Keeps nothing of a trial but its score. A worker reports its own trials to `on_trial`."""

    trials: Trials
    on_trial: Callable[[TrialResult], None]

    def run_trial(self, trial: "Trial", verbose: int) -> dict[str, float]:
        self._found: dict[str, float] = {}
        self._found = self.trials.run(trial)
        return self._found

    def on_trial_end(self, trial: "Trial") -> None:
        if is_worker():  # Elsewhere the oracle reports it.
            trial.score = next(iter(self._found.values()), None)
            for name, value in self._found.items():
                trial.metrics.update(name, value)
            self.on_trial(self.trials.result(trial))
            if trial.message:
                trial.hyperparameters.Fixed(FAILURE, trial.message.strip().splitlines()[-1])
        super().on_trial_end(trial)


class _FatalInputError(InputError, keras_tuner.errors.FatalError):
    """Ends the search, where KerasTuner would record any other error and go on."""
