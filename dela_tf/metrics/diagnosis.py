"""What a report says about scores on labelled rows, beside a baseline that ignores the inputs."""

from collections.abc import Sequence
from typing import TypedDict, cast

import numpy as np

from dela_tf.data import sparse as sp
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import Matrix, to_csr
from dela_tf.data.trainable import label_counts
from dela_tf.metrics.cells import ScoredChunks
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.inputs import ratio
from dela_tf.metrics.intervals import Bootstrap
from dela_tf.metrics.running import RunningMetrics

_BINS, _MOST_CONFUSIONS, _POINTS = 10, 15, 20


class LabelFigures(TypedDict):
    """The figures of one label that a summary reads. `RunningMetrics.per_label` gives more."""

    label: str
    support: int
    f1: float | None


class Confusion(TypedDict):
    """In so many `rows`, one label was `missed` and another was wrongly `given`."""

    missed: str
    given: str
    rows: int


class Diagnosis(TypedDict, total=False):
    """The result of `diagnose`. A figure that is NaN comes back from a RUN folder as None."""

    rows: int
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    baseline: dict[str, float]
    per_label: list[LabelFigures]
    calibration: list[dict[str, float]]
    confusions: list[Confusion]
    automation: list[dict[str, float]]


def frequency_baseline(y_train: np.ndarray, rows: int) -> tuple[np.ndarray, Decision]:
    """Scores (rows, labels) that are the training frequencies, and the rule that goes with them.

    The rule gives every row the most frequent labels, as many as a training row has on average.
    """
    return frequency_scores(label_frequencies(y_train), rows)


def label_frequencies(y: "Matrix | Labels") -> np.ndarray:
    """Each label's share of the rows in which it is known, (labels,)."""
    return ratio(*label_counts(y), 0.0)


def usual_label_count(frequency: np.ndarray) -> int:
    """The rounded mean of labels per row, and at least 1, from `label_frequencies`."""
    return max(1, round(float(frequency.sum())))


def frequency_scores(frequency: np.ndarray, rows: int) -> tuple[np.ndarray, Decision]:
    """`frequency_baseline` from `label_frequencies`."""
    decision = Decision(np.full(len(frequency), 0.5, np.float32), usual_label_count(frequency))
    return np.tile(frequency, (rows, 1)), decision


def diagnose(
    chunks: ScoredChunks,
    decision: Decision,
    names: Sequence[str],
    frequencies: np.ndarray,
    units: np.ndarray | None = None,
) -> Diagnosis:
    """Judge chunks of (rows, labels) labels and scores.

    `frequencies` are those in training. `units` numbers the rows that belong together, (rows,).
    """
    running, bootstrap = RunningMetrics(decision), Bootstrap()
    baseline = RunningMetrics(frequency_scores(frequencies, 0)[1])
    bins, pairs, rows = np.zeros((3, _BINS)), sp.csr_matrix((len(names),) * 2, dtype=np.int32), []
    is_grouped = units is not None and units.max() + 1 < len(units)
    for y, scores in chunks:
        predicted = decision.apply(scores)
        own = units[running.rows :][: len(y)] if is_grouped and units is not None else None
        running.update(y, scores)
        bootstrap.update(y, scores, predicted, own)
        baseline.update(y, frequency_scores(frequencies.astype(np.float32), len(y))[0])
        bins, pairs = bins + _bin_totals(y, scores), pairs + _confused(y, predicted)
        rows.append(_row_outcomes(y, scores, predicted))
    running.notice_if_binned()
    return {
        "rows": running.rows,
        "metrics": running.result(),
        "intervals": bootstrap.intervals(),
        "baseline": baseline.result(),
        "per_label": cast(list[LabelFigures], running.per_label(names)),
        "calibration": _filled_bins(bins),
        "confusions": _commonest(pairs, names),
        "automation": _automation(np.hstack(rows)),
    }


def calibration(y: np.ndarray, scores: np.ndarray) -> list[dict[str, float]]:
    """For each tenth of [0, 1] that holds scores: their count and mean, and the share that hold."""
    return _filled_bins(_bin_totals(y, scores))


def _bin_totals(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    known = ~np.isnan(y)
    bins = np.minimum(scores[known] * _BINS, _BINS - 1).astype(np.intp)
    return np.array([np.bincount(bins, part, _BINS) for part in (None, scores[known], y[known])])


def _filled_bins(totals: np.ndarray) -> list[dict[str, float]]:
    return [
        {"cells": int(cells), "score": total / cells, "share": positives / cells}
        for cells, total, positives in totals.T.tolist()
        if cells
    ]


def confusions(y: np.ndarray, predicted: np.ndarray, names: Sequence[str]) -> list[Confusion]:
    """The commonest pairs of a label that was missed and one wrongly given to the same row."""
    return _commonest(_confused(y, predicted), names)


def _confused(y: np.ndarray, predicted: np.ndarray) -> "sp.csr_matrix":
    missed, extra = (to_csr((y == truth) & (predicted != truth)) for truth in (1, 0))
    return (missed.T @ extra).astype(np.int32)


def _commonest(counts: "sp.csr_matrix", names: Sequence[str]) -> list[Confusion]:
    pairs = counts.tocoo()
    return [
        {"missed": names[pairs.row[i]], "given": names[pairs.col[i]], "rows": int(pairs.data[i])}
        for i in np.argsort(-pairs.data, kind="stable")[:_MOST_CONFUSIONS]
    ]


def _row_outcomes(y: np.ndarray, scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return, for rows that get a label: its lowest score, and its right and wrong labels."""
    weakest = np.min(scores, axis=1, where=predicted, initial=np.inf)
    counts = (np.count_nonzero(predicted & (y == truth), axis=1) for truth in (1, 0))
    return np.stack([weakest, *counts])


def _automation(outcomes: np.ndarray) -> list[dict[str, float]]:
    """Tag the surest rows first, and give the precision of their labels at each share of rows."""
    tagged = outcomes[:, np.isfinite(outcomes[0])]
    weakest, right, wrong = tagged[:, np.argsort(-tagged[0], kind="stable")]
    precision = ratio(right.cumsum(), (right + wrong).cumsum())
    ends = np.unique(np.ceil(np.linspace(0, len(weakest), _POINTS + 1)).astype(int))[1:]
    return [
        {"share": n / outcomes.shape[1], "precision": precision[n - 1], "score": weakest[n - 1]}
        for n in ends.tolist()
    ]
