"""Ranking metrics that reward rare labels (Jain, Prabhu and Varma, KDD 2016)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from dela_tf import checks
from dela_tf.errors import require
from dela_tf.metrics.inputs import checked, ratio


def inverse_propensities(
    counts: ArrayLike, rows: int, a: float = 0.55, b: float = 1.5
) -> np.ndarray:
    """Return each label's weight, (labels,), from how many of `rows` training rows have it.

    `a` and `b` are the paper's A and B, at the values that it gives for most data.
    """
    checks.count("rows", rows, least=3)
    scale = (np.log(rows) - 1) * (b + 1) ** a
    return 1 + scale * (np.asarray(counts, np.float64) + b) ** -a


def propensity_totals(
    y_true: ArrayLike, scores: ArrayLike, weights: ArrayLike, ks: Sequence[int]
) -> dict[str, np.ndarray]:
    """Return, for each metric, its sum over the rows and the best sum that could be reached."""
    (y, scores), weights = checked(y_true, scores), np.asarray(weights, np.float64)
    require(weights.shape == y.shape[1:], "weights", f"of shape {y.shape[1:]}", weights.shape)
    row, label = np.nonzero(y == 1)
    positives, gains = np.bincount(row, minlength=len(y)), weights[label]
    most = min(max((checks.count("k", k) for k in ks), default=1), y.shape[1])
    # Unknown labels take no place, and within a tie the negatives and then the lighter go first.
    order = np.lexsort((np.where(y == 1, weights, 0), np.where(np.isnan(y), np.inf, -scores)))
    top = order[:, :most]
    reached = np.where(np.take_along_axis(y, top, 1) == 1, weights[top], 0)
    place = np.arange(len(row)) - (np.cumsum(positives) - positives)[row]
    best, heaviest = np.zeros_like(reached), gains[np.lexsort((-gains, row))]
    best[row[place < most], place[place < most]] = heaviest[place < most]
    discounts, totals = 1 / np.log2(np.arange(2, most + 2)), {}
    for k in ks:
        ideal = np.cumsum(discounts)[np.clip(positives, 1, min(k, most)) - 1]
        both = np.stack([reached[:, :k], best[:, :k]])
        totals[f"ps_precision_at_{k}"] = both.sum(axis=(1, 2))
        totals[f"ps_ndcg_at_{k}"] = (both @ discounts[:k] / ideal).sum(axis=1)
    return totals


def propensity_scored(
    y_true: ArrayLike, scores: ArrayLike, weights: ArrayLike, ks: Sequence[int] = (1, 3, 5)
) -> dict[str, float]:
    """Propensity-scored P@k and nDCG@k, each as a share of the best that could be reached.

    Args:
        y_true, scores: Both (rows, labels), as for `evaluate`.
        weights: From `inverse_propensities`, (labels,).
        ks: The numbers of top labels.
    """
    totals = propensity_totals(y_true, scores, weights, ks)
    return {name: float(ratio(*pair)) for name, pair in totals.items()}
