"""What a report says about scores on labelled rows, as plain values that hold no row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from dela_tf.metrics.baseline import frequency_scores
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.running import RunningMetrics, judge

_BINS, _MOST_CONFUSIONS = 10, 15


def diagnose(
    y: np.ndarray,
    scores: np.ndarray,
    decision: Decision,
    names: Sequence[str],
    frequencies: np.ndarray,
) -> dict[str, Any]:
    """`y` and `scores` are (rows, labels); `frequencies`, (labels,), are those in training."""
    running = RunningMetrics(decision, exact_cells=np.inf)
    running.update(y, scores)
    return {
        "rows": len(y),
        "metrics": running.result(),
        "baseline": judge(y, *frequency_scores(frequencies, len(y))),
        "per_label": running.per_label(names),
        "calibration": calibration(y, scores),
        "confusions": confusions(y, decision.apply(scores), names),
    }


def calibration(y: np.ndarray, scores: np.ndarray) -> list[dict[str, float]]:
    """For each tenth of [0, 1] that holds scores: their count and mean, and the share that hold."""
    known = ~np.isnan(y)
    bins = np.minimum(scores[known] * _BINS, _BINS - 1).astype(np.int8)
    totals = (
        np.bincount(bins, weights, _BINS).tolist() for weights in (None, scores[known], y[known])
    )
    return [
        {"cells": cells, "score": total / cells, "share": positives / cells}
        for cells, total, positives in zip(*totals, strict=True)
        if cells
    ]


def confusions(y: np.ndarray, predicted: np.ndarray, names: Sequence[str]) -> list[dict[str, Any]]:
    """The commonest pairs of a label that was missed and one wrongly given to the same row."""
    missed, extra = (
        sp.csr_matrix((y == truth) & (predicted != truth), dtype=np.int32) for truth in (1, 0)
    )
    pairs = (missed.T @ extra).tocoo()
    return [
        {"missed": names[pairs.row[i]], "given": names[pairs.col[i]], "rows": int(pairs.data[i])}
        for i in np.argsort(-pairs.data, kind="stable")[:_MOST_CONFUSIONS]
    ]
