"""A resumable search over a classifier's options, and the files in which it is kept."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import cast

from sklearn.base import clone

from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.data.row_keys import data_digest
from dela_tf.encoders import EncodingOptions
from dela_tf.experiments.copies import chosen_params, digest, with_options
from dela_tf.experiments.tuning import workers
from dela_tf.experiments.tuning.confirmation import CONFIDENCE, MOST_RIVALS, Confirmation, confirm
from dela_tf.experiments.tuning.hypermodel import Options, objective_for, search_space
from dela_tf.experiments.tuning.trials import DefaultsFirstOracle, TrialResult, Trials, Tuner
from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
from dela_tf.metrics.summary import gain_sign
from dela_tf.run import migrations
from dela_tf.support import checks
from dela_tf.support.errors import InputError, listing, notify
from dela_tf.support.files import PathLike, read_json, write_json
from dela_tf.training.fine_tuning import usual_rate
from dela_tf.training.split import Split

FORMAT_VERSION = 3
IDENTITY, STATE = "search.json", "trials.json"
CURVES, CONFIRMATION, PICTURE = "curves.json", "confirmation.json", "search.png"
_REMEDY = "choose another folder, or add --overwrite to start anew"

_UNLIMITED_TRIALS, _MOST_RANDOM_TRIALS = 9999, 8


def discard(folder: Path) -> None:
    """Delete the search in `folder`. Its identity goes last, so that a kill mixes nothing up."""
    for name in (PICTURE, CONFIRMATION, CURVES, STATE, IDENTITY):
        (folder / name).unlink(missing_ok=True)


def stored_identity(folder: Path, model: str) -> dict[str, object]:
    """Return what identifies the search in `folder`, with the settings that it has `fixed`."""
    try:
        files = {
            name: read_json(folder / name)
            for name in (IDENTITY, STATE, CURVES, CONFIRMATION)
            if (folder / name).is_file()
        }
        if IDENTITY not in files:
            return {}
        if files[IDENTITY]["format_version"] <= FORMAT_VERSION:
            return migrations.search_identity(files[IDENTITY], files.get(STATE), model)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"The search in {folder} is damaged; {_REMEDY}.") from None
    raise InputError(f"The search in {folder} is from a newer version; upgrade dela_tf.")


def claim(
    folder: Path, model: str, identity: Mapping[str, object], fixed: dict[str, object]
) -> None:
    """Mark `folder` as this search's, or refuse it if it is another's."""
    if not (stored := stored_identity(folder, model)):
        write_json(
            folder / IDENTITY, {"format_version": FORMAT_VERSION, **identity, "fixed": fixed}
        )
    elif other := [key for key, value in identity.items() if stored.get(key) not in (None, value)]:
        raise InputError(f"The search in {folder} differs in its {' and '.join(other)}; {_REMEDY}.")


@dataclass(frozen=True)
class SearchResult:
    """The outcome of a search.

    Attributes:
        trials: The finished ones in order, the first being the defaults.
        best: The defaults, unless a rival was confirmed.
        classifier: Set to the best options; fitted unless `refit` was off.
        confirmations: How the rivals did on other splits, the leader first.
    """

    objective: str
    trials: list[TrialResult]
    best: TrialResult
    classifier: Classifier
    confirmations: list[Confirmation] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        """One sentence that says what was kept, and why."""
        if self.trials[0].score is None:
            return (
                f"The defaults failed, so trial {self.best.number} is kept without a confirmation."
            )
        if not self.confirmations:
            return "The defaults are kept: no trial held up against them."
        leader = self.confirmations[0]
        opening = (
            "is kept in place of the defaults"
            if leader.confirmed
            else "is not ahead by more than the noise, so the defaults are kept"
        )
        return (
            f"Trial {leader.trial} {opening}: on {leader.rows:,} other rows its gain in "
            f"{self.objective} is {leader.gain:+.4f} "
            f"({CONFIDENCE:.0%} interval {leader.interval[0]:+.4f} to {leader.interval[1]:+.4f})."
        )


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
    start: Options | None = None,
    on_confirmation: Callable[[list[int]], None] = lambda numbers: None,
) -> SearchResult | None:
    """Search for better options, and keep them only if they hold up on other splits and seeds.

    Args:
        classifier: The starting point, and the first trial. Options set on it are not searched.
        data: The training data.
        folder: Where the search is kept. One that is already there is resumed.
        validation: By default, rows are held out of `data`.
        trials: How many trials to reach, those already stored included. None sets no limit.
        seconds: Start no trial after this long. The confirmation comes on top.
        objective: Any of `dela_tf.metrics`.
        wide: Search decay, L2, dropout and latent width too.
        overwrite: Discard any search in `folder` and start anew.
        refit: Train the best options again, with the same seed, for the result's classifier.
        on_trial: Called as each trial ends.
        start: Values of searched options that take the place of the recipe's as the defaults.
        on_confirmation: Called with the rivals' numbers before they are trained again.

    Returns:
        The result; None in a worker, since the chief holds it.
    """
    folder, target, start = Path(folder), objective_for(objective), start or {}
    checks.require(isinstance(data, Dataset), "data", "a Dataset, from `read`", type(data).__name__)
    checks.optional_count("trials", trials)
    if seconds is not None:
        checks.positive("seconds", seconds)
    workers.check_environment()
    base = clone(classifier)
    if not isinstance(base.random_state, int):  # Every trial and process needs the same split.
        base.set_params(random_state=0)
    settings = digest({**chosen_params(base), **({"start": start} if start else {})})
    stored = {} if overwrite else stored_identity(folder, base.model)
    fixed = cast(dict[str, object], stored.get("fixed", {}))
    base = base.under(fixed)
    data = migrations.as_read_by(fixed, data)
    validation = validation and migrations.as_read_by(fixed, validation)
    task = base.prepare(data, validation_data=validation)
    if task.validation is None:
        raise InputError("A search needs validation rows; give --valid, or more data.")
    if (rows := len(task.validation[1])) < FEWEST_ROWS_TO_QUOTE and not fixed:
        raise InputError(
            f"{rows} validation rows are too few to tell trials apart, and it takes "
            f"{FEWEST_ROWS_TO_QUOTE}; give --valid or more data, or keep the defaults."
        )
    if base.verbose:
        notify(f"Each trial is scored on {rows:,} validation rows.")
    defaults = with_options(base, start).plan(task).values()
    defaults["fine_tune_rate"] = (
        (defaults["fine_tune_rate"] or usual_rate(task.encoder)) if base.fine_tune else None
    )
    space = search_space(base.model, wide, defaults, list(base.training_options().overrides))
    if not (searched := [parameter.name for parameter in space.space]):
        raise InputError("Every option that would be searched is set; unset one, or add --wide.")
    if strangers := start.keys() - set(searched):
        raise InputError(
            f"{listing(strangers)} is not searched; --start takes {listing(searched)}."
        )
    identity = {
        "data": data_digest(data, validation),
        "settings": settings,
        "space": searched,
        "objective": objective,
    }
    if overwrite and not workers.is_worker():
        discard(folder)
    rules = (*EncodingOptions.RULES, *Split.RULES, "encoders")
    claim(folder, base.model, identity, {name: task.provenance.preparation[name] for name in rules})

    first = {name: defaults[name] for name in searched}
    runner = Trials(clone(base).set_params(verbose=False), task, objective, first, folder / CURVES)
    oracle = DefaultsFirstOracle(
        folder / STATE,
        seconds,
        lambda trial: on_trial(runner.result(trial)),
        objective=target,
        max_trials=trials or _UNLIMITED_TRIALS,
        num_initial_points=min(3 * len(searched), _MOST_RANDOM_TRIALS),
        hyperparameters=space,
        seed=base.random_state + 1,  # KerasTuner takes 0 for "no seed".
    )
    if not workers.is_worker():
        oracle.reload()
    # The folder is for the tuner's own files, which hold nothing.
    with tempfile.TemporaryDirectory() as scratch, workers.minding_the_chief():
        tuner = Tuner(oracle, directory=scratch)
        tuner.trials, tuner.on_trial = runner, on_trial
        tuner.search(verbose=0)
    if workers.is_worker():
        return None

    results = [
        runner.result(trial) for name, trial in oracle.trials.items() if name in oracle.end_order
    ]
    sign = gain_sign(objective)
    whole = [result for result in results if result.score is not None and not result.pruned]
    if not (ranked := sorted(whole, key=lambda result: -sign * (result.score or 0.0))):
        raise InputError(f"No trial succeeded. The first: {results[0].note}")
    best, confirmations = results[0] if results[0] in ranked else ranked[0], []
    if rivals := ranked[: min(MOST_RIVALS, ranked.index(best))]:
        confirmations = _confirmations(base, best, rivals, data, objective, folder, on_confirmation)
        winners = [each.trial for each in confirmations if each.confirmed]
        best = next((rival for rival in rivals if rival.number in winners), best)
    tuned = with_options(base, best.options)
    if refit and best.number == 1 and runner.defaults is not None:
        tuned.trained_ = runner.defaults.trained_
    elif refit:
        tuned.fit_task(task)
    return SearchResult(objective, results, best, tuned, confirmations)


def _confirmations(
    base: Classifier,
    defaults: TrialResult,
    rivals: list[TrialResult],
    data: Dataset,
    objective: str,
    folder: Path,
    announce: Callable[[list[int]], None],
) -> list[Confirmation]:
    """Confirm these rivals, unless the folder holds their outcome already."""
    path, numbers = folder / CONFIRMATION, [rival.number for rival in rivals]
    if not path.is_file() or read_json(path)["rivals"] != numbers:
        announce(numbers)
        classifiers = {rival.number: with_options(base, rival.options) for rival in rivals}
        seed = checks.count("random_state", base.random_state, least=0)
        found = confirm(with_options(base, defaults.options), classifiers, data, objective, seed)
        write_json(path, {"rivals": numbers, "found": list(map(asdict, found))})
    return [Confirmation(**each) for each in read_json(path)["found"]]
