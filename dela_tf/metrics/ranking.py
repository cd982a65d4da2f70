"""Metrics of how scores order the labels of a row, or the rows of a label.

All take labels and scores of shape (rows, labels). Ranks start at 1, best score first, and a tie
takes the worst rank of its group, so constant scores never look good. Unknown (NaN) labels take
no part. A metric with nothing to average over is NaN.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from dela_tf.metrics.inputs import checked, mean_of_defined, ratio, total_of_defined
from dela_tf.support import checks
from dela_tf.support.errors import require

_CELLS_PER_CHUNK = 1_000_000


def ranking_metrics(
    y_true: ArrayLike, scores: ArrayLike, ks: Sequence[int] = ()
) -> dict[str, float]:
    """Every row-wise metric from one sort, with P@k and nDCG@k for each of `ks`."""
    return {key: float(ratio(*pair)) for key, pair in ranking_totals(y_true, scores, ks).items()}


def ranking_totals(
    y_true: ArrayLike, scores: ArrayLike, ks: Sequence[int] = ()
) -> dict[str, np.ndarray]:
    """For each row-wise metric, its sum and the number of rows that define it."""
    return {k: total_of_defined(v) for k, v in ranking_by_row(y_true, scores, ks).items()}


def ranking_by_row(
    y_true: ArrayLike, scores: ArrayLike, ks: Sequence[int] = ()
) -> dict[str, np.ndarray]:
    """Return each row-wise metric's values, (rows,), with NaN where a row does not define it."""
    y, scores = checked(y_true, scores)
    ks = [checks.count("k", k) for k in ks]
    step = max(1, _CELLS_PER_CHUNK // max(1, y.shape[1]))
    starts = range(0, max(1, len(y)), step)
    chunks = [_per_row(y[i : i + step], scores[i : i + step], ks) for i in starts]
    return {key: np.concatenate([chunk[key] for chunk in chunks]) for key in chunks[0]}


def _per_row(y: np.ndarray, scores: np.ndarray, ks: Sequence[int]) -> dict[str, np.ndarray]:
    known, width = ~np.isnan(y), y.shape[1]
    keys = np.where(known, -scores, np.inf)
    # From here on there is one entry per positive cell, best first within each row.
    row, column = np.divmod(np.flatnonzero(y == 1), max(1, width))
    own = keys[row, column][np.lexsort((keys[row, column], row))]
    worst = _count_up_to(np.sort(keys, axis=1), row, own)
    positives = np.bincount(row, minlength=len(y))
    first, ties = (np.cumsum(positives) - positives)[row], row * (width + 1) + worst
    hits_above = np.searchsorted(ties, ties, "right") - first
    # Negatives go first within a tie.
    place = worst - hits_above + np.arange(1, len(row) + 1) - first
    deepest = np.zeros(len(y))
    np.maximum.at(deepest, row, worst)

    def row_sum(values: np.ndarray) -> np.ndarray:
        return np.bincount(row, weights=values, minlength=len(y))

    counted = np.count_nonzero(known, axis=1)
    if_positive = np.where(positives > 0, 1.0, np.nan)
    result = {
        "average_precision": ratio(row_sum(hits_above / worst), positives),
        "one_error": (row_sum(place == 1) == 0) * if_positive,
        "coverage": ratio(deepest - 1, counted) * if_positive,
        "ranking_loss": ratio(row_sum(worst - hits_above), positives * (counted - positives)),
    }
    ideal = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(2, width + 2)))])
    for k in ks:
        gain = row_sum((place <= k) / np.log2(place + 1))
        result[f"precision_at_{k}"] = row_sum(place <= k) / k * if_positive
        result[f"ndcg_at_{k}"] = ratio(gain, ideal[np.minimum(positives, k)])
    return result


def _count_up_to(ordered: np.ndarray, row: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Count the entries of each value's row that are at most that value, by binary search."""
    count, width = np.zeros(len(row), np.int64), ordered.shape[1]
    for bit in reversed(range(width.bit_length())):
        trial = np.minimum(count + 2**bit, width)
        count = np.where(ordered[row, trial - 1] <= values, trial, count)
    return count


def average_precision(y_true: ArrayLike, scores: ArrayLike) -> float:
    """Per row, the mean precision at each positive's rank. Skips rows without a positive."""
    return ranking_metrics(y_true, scores)["average_precision"]


def one_error(y_true: ArrayLike, scores: ArrayLike) -> float:
    """The share of rows whose top label is not positive. Skips rows without a positive."""
    return ranking_metrics(y_true, scores)["one_error"]


def coverage(y_true: ArrayLike, scores: ArrayLike) -> float:
    """(The worst positive's rank - 1) / known labels. Skips rows without a positive."""
    return ranking_metrics(y_true, scores)["coverage"]


def ranking_loss(y_true: ArrayLike, scores: ArrayLike) -> float:
    """The share of (positive, negative) pairs misordered or tied. Skips rows without a pair."""
    return ranking_metrics(y_true, scores)["ranking_loss"]


def precision_at_k(y_true: ArrayLike, scores: ArrayLike, k: int) -> float:
    """The positives among a row's top k, over k. Skips rows without a positive."""
    return ranking_metrics(y_true, scores, [k])[f"precision_at_{k}"]


def ndcg_at_k(y_true: ArrayLike, scores: ArrayLike, k: int) -> float:
    """Normalised discounted gain of a row's top k. Skips rows without a positive."""
    return ranking_metrics(y_true, scores, [k])[f"ndcg_at_{k}"]


def label_auc(y_true: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """Each label's exact ROC AUC, ties counting a half: (labels,). NaN without both classes."""
    from scipy.stats import rankdata

    y, scores = checked(y_true, scores)
    step = max(1, _CELLS_PER_CHUNK // max(1, len(y)))
    positives, negatives = (y == 1).sum(axis=0), (y == 0).sum(axis=0)
    rank_sums = np.zeros(y.shape[1])
    for start in range(0, y.shape[1], step):
        part = slice(start, start + step)
        keys = np.where(np.isnan(y[:, part]), np.inf, scores[:, part].astype(np.float64))
        rank_sums[part] = (rankdata(keys, axis=0) * (y[:, part] == 1)).sum(axis=0)
    return ratio(rank_sums - positives * (positives + 1) / 2, positives * negatives)


def macro_auc(y_true: ArrayLike, scores: ArrayLike) -> float:
    """The mean of `label_auc`. Skips labels without both classes."""
    return mean_of_defined(label_auc(y_true, scores))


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
