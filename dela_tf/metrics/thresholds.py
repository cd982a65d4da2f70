"""Chooses thresholds on validation scores."""

import numpy as np
from numpy.typing import ArrayLike

from dela_tf.metrics.cells import Cells
from dela_tf.metrics.inputs import checked

# A label with this many validation positives gets half its own threshold and half the common one.
_SHRINKAGE_POSITIVES = 10


def tune_thresholds(y_true: ArrayLike, scores: ArrayLike, per_label: bool = False) -> np.ndarray:
    """Thresholds (labels,) that maximise F1 on validation rows.

    One threshold for all labels maximises micro-F1. With `per_label`, each label's own best
    threshold is pulled towards that one, the more so the fewer positives it has.
    """
    return best_f1_thresholds(Cells.of(*checked(y_true, scores)), per_label)


def best_f1_thresholds(cells: Cells, per_label: bool = False) -> np.ndarray:
    """Do as `tune_thresholds` does, on `cells`."""
    common = _best_cut(cells, fallback=0.5)
    thresholds = np.full(cells.width, common)
    if per_label:
        own = np.array([_best_cut(part, common) for part in cells.by_label()])
        positives = np.bincount(cells.label[cells.truth], minlength=cells.width)
        thresholds += positives / (positives + _SHRINKAGE_POSITIVES) * (own - common)
    return thresholds.astype(np.float32)


def _best_cut(cells: Cells, fallback: float) -> float:
    """Return the threshold with the best F1, midway between two distinct scores."""
    order = np.argsort(-cells.score)
    hit, ordered = cells.truth[order], cells.score[order].astype(np.float64)
    if not hit.any():
        return fallback
    below = np.append(ordered[1:], min(0.0, 2 * ordered[-1] - 1e-6))
    f1 = hit.cumsum() / (cells.weight[order].cumsum(dtype=np.float64) + hit.sum())
    best = np.where(ordered > below, f1, -1).argmax()
    return float(ordered[best] + below[best]) / 2
