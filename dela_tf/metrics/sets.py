"""Metrics of predicted label sets. Unknown (NaN) labels take no part."""

import numpy as np
from numpy.typing import ArrayLike

from dela_tf.metrics.inputs import checked, mean_of_defined, ratio, total_of_defined

Totals = dict[str, np.ndarray]  # Those of two sets of rows add up to those of both.


def set_totals(y_true: ArrayLike, predicted: ArrayLike) -> Totals:
    """A sum and a count for each row-wise metric, and `labels`: (3, labels) counts.

    The counts are of true positives, false positives and false negatives.
    """
    y, scores = checked(y_true, predicted)
    on, known = scores > 0.5, (~np.isnan(y)).sum(axis=1)
    cells = np.stack([on & (y == 1), on & (y == 0), ~on & (y == 1)])
    by_row = cells.sum(axis=2)
    wrong = by_row[1] + by_row[2]
    return {
        "labels": cells.sum(axis=1),
        "hamming_loss": np.array([wrong.sum(), known.sum()]),
        "subset_accuracy": np.array([((known > 0) & (wrong == 0)).sum(), (known > 0).sum()]),
        **{f"row_{k}": total_of_defined(v) for k, v in precision_recall_f1(by_row).items()},
    }


def precision_recall_f1(counts: np.ndarray) -> dict[str, np.ndarray]:
    """From counts (3, n). 0/0 is 0, but all are NaN where nothing is true or predicted."""
    tp, fp, fn = counts
    defined = np.where(tp + fp + fn > 0, 1.0, np.nan)
    return {
        "precision": ratio(tp, tp + fp, 0.0) * defined,
        "recall": ratio(tp, tp + fn, 0.0) * defined,
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
    }


def metrics_of_totals(totals: Totals) -> dict[str, float]:
    """`set_metrics` from `set_totals`."""
    rows = {name: float(ratio(*pair)) for name, pair in totals.items() if name != "labels"}
    result = {name: rows.pop(name) for name in ("hamming_loss", "subset_accuracy")}
    counts = totals["labels"]
    for average, part in (("micro", counts.sum(axis=1, keepdims=True)), ("macro", counts)):
        for name, values in precision_recall_f1(part).items():
            result[f"{average}_{name}"] = mean_of_defined(values)
    return result | rows


def set_metrics(y_true: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Hamming loss, subset accuracy, and micro, macro and per-row precision, recall and F1.

    `predicted` is (rows, labels), on above 0.5. The averages skip labels, or rows, for which
    nothing is true and nothing is predicted.
    """
    return metrics_of_totals(set_totals(y_true, predicted))


def hamming_loss(y_true: ArrayLike, scores: ArrayLike) -> float:
    """The share of wrong cells, with a label on above 0.5."""
    return set_metrics(y_true, scores)["hamming_loss"]
