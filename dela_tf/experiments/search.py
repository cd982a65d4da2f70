"""A resumable search over a classifier's options, alone or shared among workers."""

import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras_tuner
from sklearn.base import clone

from dela_tf import checks, metrics
from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.data.digest import data_digest
from dela_tf.errors import InputError, listing
from dela_tf.experiments.fingerprint import chosen_params, digest
from dela_tf.experiments.folds import free_earlier_models
from dela_tf.experiments.hypermodel import objective_for, search_space
from dela_tf.experiments.oracle import DefaultsFirstOracle
from dela_tf.experiments.roles import is_worker
from dela_tf.files import PathLike, read_json, write_json
from dela_tf.modeling.scoring import predict_scores
from dela_tf.training import DivergedError
from dela_tf.training.task import Task

if TYPE_CHECKING:
    from dela_tf.internals import Trial

FORMAT_VERSION = 1
_IDENTITY, _STATE = "search.json", "trials.json"
_UNLIMITED_TRIALS = 9999


@dataclass(frozen=True)
class TrialResult:
    """One trial. A failed one has no score, and `note` says why."""

    number: int
    options: dict[str, Any]
    score: float | None
    note: str = ""


@dataclass(frozen=True)
class SearchResult:
    """The finished trials in order, the first being the defaults, and the best of them."""

    objective: str
    trials: list[TrialResult]
    best: TrialResult
    classifier: Classifier  # Set to the best options; fitted unless `refit` was off.


def tune(
    classifier: Classifier,
    data: Dataset,
    folder: PathLike,
    *,
    validation: Dataset | None = None,
    trials: int | None = 20,
    seconds: float | None = None,
    objective: str = "average_precision",
    wide: bool = False,
    overwrite: bool = False,
    refit: bool = True,
    on_trial: Callable[[TrialResult], None] = lambda trial: None,
) -> SearchResult | None:
    """Search for the options with the best validation score.

    Args:
        classifier: The starting point, and the first trial. Options set on it are not searched.
        data: The training data.
        folder: Where the search is kept. One that is already there is resumed.
        validation: By default, rows are held out of `data`.
        trials: How many trials to reach, those already stored included. None sets no limit.
        seconds: Start no trial after this long.
        objective: Any of `dela_tf.metrics`.
        wide: Search decay, L2, dropout and latent width too.
        overwrite: Discard any search in `folder` and start anew.
        refit: Train the best options again, with the same seed, for the result's classifier.
        on_trial: Called as each trial ends.

    Returns:
        The result; None in a worker, since the chief holds it.
    """
    folder, target = Path(folder), objective_for(objective)
    checks.require(isinstance(data, Dataset), "data", "a Dataset, from `read`", type(data).__name__)
    checks.optional_count("trials", trials)
    if seconds is not None:
        checks.positive("seconds", seconds)
    _check_environment()
    base = clone(classifier)
    if not isinstance(base.random_state, int):  # Every trial and process needs the same split.
        base.set_params(random_state=0)
    task = base.prepare(data, validation_data=validation)
    if task.validation is None:
        raise InputError("A search needs validation rows; give --valid, or more data.")
    space = search_space(base.model, wide, base.plan(task).values(), list(base.overrides()))
    if not space.space:
        raise InputError("Every option that would be searched is set; unset one, or add --wide.")
    identity = {
        "data": data_digest(data, validation),
        "settings": digest(chosen_params(base)),
        "space": digest([parameter.get_config() for parameter in space.space]),
        "objective": objective,
    }
    if overwrite and not is_worker():
        (folder / _STATE).unlink(missing_ok=True)
        (folder / _IDENTITY).unlink(missing_ok=True)
    _claim(folder, identity)
    oracle = DefaultsFirstOracle(
        folder / _STATE,
        seconds,
        lambda trial: on_trial(_result(trial)),
        objective=target,
        max_trials=trials or _UNLIMITED_TRIALS,
        hyperparameters=space,
        seed=base.random_state + 1,  # KerasTuner takes 0 for "no seed".
    )
    if not is_worker():
        oracle.reload()
    with tempfile.TemporaryDirectory() as scratch:  # For the tuner's own files, which hold nothing.
        tuner = _Tuner(oracle, directory=scratch)
        tuner.on_trial = on_trial
        tuner.search(clone(base).set_params(verbose=False), task, objective, verbose=0)
    if is_worker():
        return None

    results = [_result(trial) for name, trial in oracle.trials.items() if name in oracle.end_order]
    scored = [result for result in results if result.score is not None]
    if not scored:
        raise InputError(f"No trial succeeded. The first: {results[0].note}")
    pick = max if target.direction == "max" else min
    best = pick(scored, key=lambda result: result.score or 0.0)
    tuned = with_options(base, best.options)
    return SearchResult(objective, results, best, tuned.fit_task(task) if refit else tuned)


def with_options(classifier: Classifier, options: dict[str, Any]) -> Classifier:
    """An unfitted copy with these settings or model options added."""
    return clone(classifier).set_params(options={**(classifier.options or {}), **options})


class _Tuner(keras_tuner.Tuner):
    """Trains a whole classifier per trial, and keeps nothing of it but the score."""

    on_trial: Callable[[TrialResult], None]

    def on_trial_end(self, trial: "Trial") -> None:
        if is_worker():  # Elsewhere the oracle reports it.
            trial.score = self._score
            self.on_trial(_result(trial))
        super().on_trial_end(trial)

    def run_trial(
        self, trial: "Trial", base: Classifier, task: Task, objective: str, verbose: int
    ) -> dict[str, float]:
        self._score: float | None = None
        free_earlier_models()
        try:
            fitted = with_options(base, trial.hyperparameters.values).fit_task(task)
        except DivergedError as error:
            raise keras_tuner.errors.FailedTrialError(str(error)) from None
        except InputError as error:
            raise _FatalInputError(str(error)) from None
        score = fitted.validation_metrics_.get(objective)
        if score is None and task.validation:  # P@k or nDCG@k for an unusual k.
            x, y = task.validation
            score = metrics.compute(objective, y, predict_scores(fitted.model_, x))
        if score is None or math.isnan(score):
            raise _FatalInputError(f"The validation rows leave {objective} undefined; add some.")
        self._score = score
        return {f"val_{objective}": score}


class _FatalInputError(InputError, keras_tuner.errors.FatalError):
    """Ends the search, where KerasTuner would record any other error and go on."""


def _result(trial: "Trial") -> TrialResult:
    done = trial.status == "COMPLETED"
    last_line = (trial.message or "failed").strip().splitlines()[-1]
    note = "" if done else last_line.partition(": ")[2] or last_line
    options = dict(trial.hyperparameters.values)
    return TrialResult(int(trial.trial_id) + 1, options, float(trial.score) if done else None, note)


def _check_environment() -> None:
    names = ("KERASTUNER_ORACLE_IP", "KERASTUNER_ORACLE_PORT", "KERASTUNER_TUNER_ID")
    if names[0] in os.environ and (absent := [name for name in names if name not in os.environ]):
        raise InputError(f"{names[0]} is set, so a shared search needs {listing(absent)} too.")


def _claim(folder: Path, identity: dict[str, str]) -> None:
    """Mark `folder` as this search's, or refuse it if it is another's."""
    path, remedy = folder / _IDENTITY, "choose another folder, or add --overwrite to start anew"
    if not path.is_file():
        write_json(path, {"format_version": FORMAT_VERSION, **identity})
    try:
        stored = read_json(path)
        newer = stored["format_version"] > FORMAT_VERSION
        if (folder / _STATE).is_file():
            read_json(folder / _STATE)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"The search in {folder} is damaged; {remedy}.") from None
    if newer:
        raise InputError(f"The search in {folder} is from a newer version; upgrade dela_tf.")
    if other := [key for key, value in identity.items() if stored.get(key) != value]:
        raise InputError(f"The search in {folder} differs in its {' and '.join(other)}; {remedy}.")
