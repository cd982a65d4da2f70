"""Hands out trials, runs them, and stops weak ones by successive halving (Li et al., 2020)."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import keras_tuner

from dela_tf import internals
from dela_tf.classifier import Classifier
from dela_tf.experiments.copies import free_earlier_models, with_options
from dela_tf.experiments.tuning.hypermodel import Options
from dela_tf.experiments.tuning.workers import is_worker
from dela_tf.metrics.summary import gain_sign
from dela_tf.models.epochs.callbacks import Logs
from dela_tf.models.epochs.validation import Validation, validation_scores
from dela_tf.support.errors import InputError
from dela_tf.support.files import read_json, write_json
from dela_tf.training import DivergedError
from dela_tf.training.task import Task

if TYPE_CHECKING:
    from dela_tf.internals import Trial


# KerasTuner sends no message from a worker to its chief, so one travels as this hyperparameter.
FAILURE = "dela/failure"

# Trials are judged after these shares of the first one's epochs. Only the best share goes on.
_RUNGS, _GOING_ON, _FEWEST_EPOCHS = (1 / 12, 1 / 3), 1 / 5, 4

if TYPE_CHECKING:
    from dela_tf.internals import Trial

_PRUNED_AT = "pruned_at"


class DefaultsFirstOracle(
    internals.WithoutTrialFiles, keras_tuner.oracles.BayesianOptimizationOracle
):
    """Bayesian optimisation that tries the defaults first, minds a time budget and survives a kill.

    Its whole state is one file, replaced atomically. KerasTuner's own is spread over many, each
    rewritten in place, and forgets which trial has just ended.

    Args:
        state_file: Where the search is kept.
        seconds: Start no trial after this long.
        on_trial: Called with each trial that ends.
        **kwargs: As for `BayesianOptimizationOracle`.
    """

    def __init__(
        self,
        state_file: Path,
        seconds: float | None,
        on_trial: Callable[["Trial"], None],
        **kwargs: Any,
    ) -> None:
        super().__init__(max_consecutive_failed_trials=sys.maxsize, **kwargs)
        self._state_file, self._on_trial = state_file, on_trial
        self._deadline = None if seconds is None else time.monotonic() + seconds

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if not self.trials:
            values = {parameter.name: parameter.default for parameter in self.hyperparameters.space}
            return {"status": "RUNNING", "values": values}
        if self._deadline is not None and time.monotonic() > self._deadline:
            return {"status": "STOPPED", "values": None}
        return super().populate_space(trial_id)

    def end_trial(self, trial: "Trial") -> None:
        trial.message = trial.hyperparameters.values.get(FAILURE, trial.message)
        # A worker sends its values back in single precision; keep the exact ones.
        trial.hyperparameters = self.trials[trial.trial_id].hyperparameters
        super().end_trial(trial)
        self._on_trial(self.trials[trial.trial_id])

    def save(self) -> None:
        trials = [trial.get_state() for trial in self.trials.values()]
        write_json(self._state_file, {"oracle": self.get_state(), "trials": trials})

    def reload(self) -> None:
        """Take up the stored search, if there is one. Trials that were cut short run again."""
        if not self._state_file.is_file():
            return
        state = read_json(self._state_file)
        internals.restore_oracle(self, state["oracle"], state["trials"])
        self.ongoing_trials: dict[str, Trial] = {}


class Pruned(Exception):
    """Ends a trial that is behind after `epoch` epochs, with its best `score` so far."""

    def __init__(self, epoch: int, score: float) -> None:
        super().__init__(epoch, score)
        self.epoch, self.score = epoch, score


class Pruner(keras.callbacks.Callback):
    """Watches one trial's first stage of training, and raises `Pruned` if it falls behind.

    Args:
        earlier: For each earlier trial, its `curve`. The first of them ran in full.
        objective, validation: The metric, and the rows to take it on.

    Attributes:
        curve: The best score so far, after each epoch.
    """

    def __init__(self, earlier: list[list[float]], objective: str, validation: Validation) -> None:
        super().__init__()
        self._earlier, self._objective, self._validation = earlier, objective, validation
        self._sign = gain_sign(objective)
        epochs = len(earlier[0]) if earlier else 0
        self._rungs = {math.ceil(share * epochs) for share in _RUNGS if epochs >= _FEWEST_EPOCHS}
        self.curve: list[float] = []
        self._is_over = False

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self._is_over:
            return
        name, sign = self._objective, self._sign
        score = (logs or {}).get(f"val_{name}")
        if score is None:
            score = validation_scores(self.model, self._validation, [name])[name]
        self.curve.append(best := max([float(score), *self.curve[-1:]], key=lambda v: sign * v))
        if (done := len(self.curve)) in self._rungs:
            others = [curve[done - 1] for curve in self._earlier if len(curve) >= done]
            if sum(sign * other > sign * best for other in others) >= max(
                1, int(_GOING_ON * (len(others) + 1))
            ):
                raise Pruned(done, best)

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._is_over = True  # Fine-tuning counts its epochs anew.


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
