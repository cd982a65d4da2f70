"""Metrics of predicted label sets. Unknown (NaN) labels take no part."""

from typing import Any

import numpy as np

from dela_tf.metrics.inputs import checked, mean_of_defined, ratio


def _cells(y_true: Any, predicted: Any) -> tuple[np.ndarray, ...]:
    """Masks of the true positives, false positives, false negatives and known cells."""
    y, scores = checked(y_true, predicted)
    on = scores > 0.5
    return on & (y == 1), on & (y == 0), ~on & (y == 1), ~np.isnan(y)


def _precision_recall_f1(cells: tuple[np.ndarray, ...], axis: int | None) -> dict[str, np.ndarray]:
    """0/0 counts as 0, but all three are NaN where nothing is true and nothing is predicted."""
    tp, fp, fn = (mask.sum(axis=axis) for mask in cells[:3])
    defined = np.where(tp + fp + fn > 0, 1.0, np.nan)
    return {
        "precision": ratio(tp, tp + fp, 0.0) * defined,
        "recall": ratio(tp, tp + fn, 0.0) * defined,
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
    }


def label_scores(y_true: Any, predicted: Any) -> dict[str, np.ndarray]:
    """Each label's precision, recall and F1, each (labels,)."""
    return _precision_recall_f1(_cells(y_true, predicted), axis=0)


def set_metrics(y_true: Any, predicted: Any) -> dict[str, float]:
    """Hamming loss, subset accuracy, and micro, macro and per-row precision, recall and F1.

    `predicted` is (rows, labels), on above 0.5. The averages skip labels, or rows, for which
    nothing is true and nothing is predicted.
    """
    cells = _cells(y_true, predicted)
    wrong, known = cells[1] | cells[2], cells[3]
    judged = known.any(axis=1)
    result = {
        "hamming_loss": float(ratio(wrong.sum(), known.sum())),
        "subset_accuracy": float(ratio((judged & ~wrong.any(axis=1)).sum(), judged.sum())),
    }
    for average, axis in (("micro", None), ("macro", 0), ("row", 1)):
        for name, values in _precision_recall_f1(cells, axis).items():
            result[f"{average}_{name}"] = mean_of_defined(np.atleast_1d(values))
    return result


def hamming_loss(y_true: Any, scores: Any) -> float:
    """The share of wrong cells, with a label on above 0.5."""
    return set_metrics(y_true, scores)["hamming_loss"]
