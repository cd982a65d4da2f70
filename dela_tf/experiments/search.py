"""A resumable search over a classifier's options, alone or shared among workers."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sklearn.base import clone

from dela_tf import checks
from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.data.digest import data_digest
from dela_tf.encoders import EncodingOptions
from dela_tf.errors import InputError, listing, notify
from dela_tf.experiments import roles, search_folder
from dela_tf.experiments.confirmation import CONFIDENCE, MOST_RIVALS, Confirmation, confirm
from dela_tf.experiments.fingerprint import chosen_params, digest
from dela_tf.experiments.folds import with_options
from dela_tf.experiments.hypermodel import objective_for
from dela_tf.experiments.oracle import DefaultsFirstOracle
from dela_tf.experiments.space import Options, search_space
from dela_tf.experiments.trials import TrialResult, Trials, Tuner
from dela_tf.files import PathLike, read_json, write_json
from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
from dela_tf.metrics.summary import gain_sign
from dela_tf.run.migrations import plainly_read
from dela_tf.training.fine_tuning import usual_rate
from dela_tf.training.split import Split

_UNLIMITED_TRIALS, _MOST_RANDOM_TRIALS = 9999, 8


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
    roles.check_environment()
    base = clone(classifier)
    if not isinstance(base.random_state, int):  # Every trial and process needs the same split.
        base.set_params(random_state=0)
    settings = digest({**chosen_params(base), **({"start": start} if start else {})})
    fixed = {} if overwrite else search_folder.stored_identity(folder).get("fixed", {})
    base = base.under(fixed)
    if fixed.get("plain_reading"):
        data, validation = plainly_read(data), validation and plainly_read(validation)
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
    space = search_space(base.model, wide, defaults, list(base.overrides()))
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
    if overwrite and not roles.is_worker():
        search_folder.discard(folder)
    rules = (*EncodingOptions.RULES, *Split.RULES)
    search_folder.claim(folder, identity, {name: task.preparation[name] for name in rules})

    first = {name: defaults[name] for name in searched}
    runner = Trials(
        clone(base).set_params(verbose=False), task, objective, first, folder / search_folder.CURVES
    )
    oracle = DefaultsFirstOracle(
        folder / search_folder.STATE,
        seconds,
        lambda trial: on_trial(runner.result(trial)),
        objective=target,
        max_trials=trials or _UNLIMITED_TRIALS,
        num_initial_points=min(3 * len(searched), _MOST_RANDOM_TRIALS),
        hyperparameters=space,
        seed=base.random_state + 1,  # KerasTuner takes 0 for "no seed".
    )
    if not roles.is_worker():
        oracle.reload()
    # The folder is for the tuner's own files, which hold nothing.
    with tempfile.TemporaryDirectory() as scratch, roles.minding_the_chief():
        tuner = Tuner(oracle, directory=scratch)
        tuner.trials, tuner.on_trial = runner, on_trial
        tuner.search(verbose=0)
    if roles.is_worker():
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
    path, numbers = folder / search_folder.CONFIRMATION, [rival.number for rival in rivals]
    if not path.is_file() or read_json(path)["rivals"] != numbers:
        announce(numbers)
        classifiers = {rival.number: with_options(base, rival.options) for rival in rivals}
        seed = checks.count("random_state", base.random_state, least=0)
        found = confirm(with_options(base, defaults.options), classifiers, data, objective, seed)
        write_json(path, {"rivals": numbers, "found": list(map(asdict, found))})
    return [Confirmation(**each) for each in read_json(path)["found"]]
