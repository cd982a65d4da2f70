"""Cross-validation by the DELA paper's protocol, with the paper's figures and with label noise."""

import csv
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

import dela_tf
from dela_tf import metrics
from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.data.row_keys import data_digest
from dela_tf.data.splits import PROTOCOL_FOLDS, Fold, benchmark_folds
from dela_tf.experiments.copies import chosen_params, digest, fit_copy
from dela_tf.metrics import PAPER_METRICS
from dela_tf.support import checks
from dela_tf.support.errors import InputError, require
from dela_tf.support.files import PathLike, read_json, write_json

if TYPE_CHECKING:
    from dela_tf.experiments.tuning.search import SearchResult

Result = dict[str, Any]
TIMES = ("training_seconds", "prediction_seconds")
_SET_METRICS = [f"{a}_{m}" for a in ("micro", "macro") for m in ("precision", "recall", "f1")]


def figures(data: Dataset, model: str) -> dict[str, float] | None:
    """The paper's means for this model, if `data` has the name and the shape of one of its sets."""
    wanted = data.name.lower().removesuffix("-sparse"), model
    shape = f"{len(data)}x{len(data.feature_names)}x{len(data.label_names)}"
    lines = Path(__file__).with_name("paper_figures.csv").read_text("utf-8").splitlines()
    for row in csv.DictReader(lines):
        if (row["dataset"], row["model"]) == wanted and row["shape"] in ("", shape):
            return {metric: float(row[metric]) for metric in PAPER_METRICS if row[metric]}
    return None


@dataclass(frozen=True)
class LabelNoise:
    """What happens to the training and validation labels. Test labels stay true.

    Attributes:
        false_candidates: A row with n labels gains `ceil(false_candidates * n)` of its absent
            ones, drawn uniformly, or all of them if it has fewer.
        hidden: The share of all label cells that become unknown.
        hidden_as_negative: Make those cells 0 instead.
        given_candidates: Start from the data's own `candidates`, if it has them.
        seed: With the data, this alone decides the draws.
    """

    false_candidates: float = 0.0
    hidden: float = 0.0
    hidden_as_negative: bool = False
    given_candidates: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        checks.non_negative("false_candidates", self.false_candidates)
        checks.fraction("hidden", self.hidden)
        if self.hidden_as_negative and not self.hidden:
            raise InputError("--hidden-as-negative needs a share of labels; add --hide-labels.")

    def apply(self, data: Dataset) -> Dataset:
        """`data` with the labels to learn from, and a name that says what was done to them."""
        random, y, done = np.random.default_rng(self.seed), data.labels, []
        if self.given_candidates and data.candidates is not None:
            y, done = data.candidates, ["its own candidates"]
        if self.false_candidates:
            wanted = np.ceil(self.false_candidates * (y == 1).sum(axis=1, keepdims=True) - 1e-9)
            places = np.where(y == 0, random.random(y.shape), 2).argsort(axis=1).argsort(axis=1)
            y = np.where((y == 0) & (places < wanted), np.float32(1), y)
            done.append(f"{self.false_candidates:.0%} false candidates")
        if self.hidden:
            cells, y = random.choice(y.size, round(self.hidden * y.size), replace=False), y.copy()
            y.flat[cells] = 0 if self.hidden_as_negative else np.nan
            done.append(f"{self.hidden:.0%} hidden{' as negative' * self.hidden_as_negative}")
        return replace(data, y=y, name=f"{data.name} ({', '.join(done)})") if done else data


def run_fold(
    classifier: Classifier, data: Dataset, fold: Fold, seen: Dataset | None = None
) -> dict[str, float]:
    """Train a copy on one fold. Returns the test metrics, the times and the validation score.

    The training and validation rows come from `seen`, if it is given.
    """
    seen = seen or data
    test, started = data.take(fold.test), time.perf_counter()
    fitted = fit_copy(classifier, seen.take(fold.train), seen.take(fold.validation))
    trained = time.perf_counter()
    scores = fitted.predict_proba(test)
    times = (trained - started, time.perf_counter() - trained)
    sets = metrics.set_metrics(test.labels, fitted.trained_.decision.apply(scores))
    return {
        **metrics.evaluate(test.labels, scores),
        **{name: sets[name] for name in _SET_METRICS},
        **dict(zip(TIMES, times, strict=True)),
        "val_average_precision": fitted.trained_.record["validation_metrics"]["average_precision"],
        "epochs": len(fitted.history_["loss"]),
    }


def cross_validate(
    classifier: Classifier,
    data: Dataset,
    *,
    folds: int = PROTOCOL_FOLDS,
    tune_trials: int | None = None,
    noise: LabelNoise | None = None,
    folder: PathLike | None = None,
    on_fold: Callable[[int, dict[str, float]], None] = lambda number, scores: None,
) -> Result:
    """Run the first `folds` of the protocol's ten.

    Args:
        classifier: Copied for each fold. Fold n is seeded with its `random_state` plus n - 1.
        data: All rows. A tenth is set aside for validation, and is in no fold.
        folds: From 1 to 10.
        tune_trials: First search this many trials, trained on the first fold's training rows and
            scored on the validation part.
        noise: What to do to the training and validation labels. By default nothing, but data
            with `candidates` is learnt from those.
        folder: Keeps finished folds and searches, so that a second call carries on.
        on_fold: Called with each fold's number and figures.

    Returns:
        `dataset`, `model`, `params`, `tuned`, `mean`, `std`, `folds`, and `paper` where the paper
        has figures. `std` is the sample deviation, and 0 for one fold.
    """
    require(checks.count("folds", folds) <= PROTOCOL_FOLDS, "folds", "at most 10", folds)
    checks.optional_count("tune_trials", tune_trials)
    splits = benchmark_folds(data)[:folds]
    seed = classifier.random_state if isinstance(classifier.random_state, int) else 0
    classifier = clone(classifier).set_params(random_state=seed).under({"independent_rows": True})
    params = chosen_params(classifier)
    identity = [dela_tf.__version__, data_digest(data), params]
    seen = (noise or LabelNoise()).apply(data)
    if seen is not data:
        identity.append(data_digest(seen))
    with tempfile.TemporaryDirectory() as scratch:
        store, tuned, changed, rows = Path(folder or scratch), None, None, []
        if tune_trials:
            search = store / f"search-{digest([*identity, tune_trials])}"
            found = _tuned(classifier, seen, splits[0], search, tune_trials)
            classifier, tuned = found.classifier, found.best.options
            changed = tuned if found.best.number > 1 else None  # Or the untuned folds serve.
        for index, fold in enumerate(splits):
            path = store / f"fold-{digest([*identity, changed, index])}.json"
            if not path.is_file():
                seeded = clone(classifier).set_params(random_state=seed + index)
                write_json(path, run_fold(seeded, data, fold, seen))
            rows.append({k: np.nan if v is None else v for k, v in read_json(path).items()})
            on_fold(index + 1, rows[-1])
    return {
        "dataset": seen.name,
        "model": classifier.model,
        "params": params,
        "tuned": tuned,
        **summarize(rows),
        "paper": figures(seen, classifier.model),
    }


def summarize(rows: list[dict[str, float]]) -> Result:
    """`mean`, `std` and `folds`. Folds on which a metric is undefined are skipped for it."""
    result: Result = {"mean": {}, "std": {}, "folds": rows}
    for name in rows[0]:
        values = [row[name] for row in rows if not np.isnan(row[name])]
        result["mean"][name] = float(np.mean(values)) if values else np.nan
        result["std"][name] = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
    return result


def _tuned(
    classifier: Classifier, data: Dataset, fold: Fold, folder: Path, trials: int
) -> "SearchResult":
    from dela_tf.experiments.tuning.search import tune

    train, held = data.take(fold.train), data.take(fold.validation)
    result = tune(classifier, train, folder, validation=held, trials=trials, refit=False)
    if result is None:
        raise InputError("A benchmark cannot be a search's worker; unset KERASTUNER_ORACLE_IP.")
    return result
