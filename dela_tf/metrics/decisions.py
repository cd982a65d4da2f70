"""From scores to label sets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dela_tf import checks
from dela_tf.errors import require
from dela_tf.metrics.inputs import checked

# A label with this many validation positives gets half its own threshold and half the common one.
_SHRINKAGE_POSITIVES = 10
_FEWEST_POSITIVES = 20


@dataclass(frozen=True)
class Decision:
    """A rule that turns scores into label sets. Among equal scores, the earlier label wins.

    Attributes:
        thresholds: A label is on above its threshold; float32, (labels,).
        top_k: If set, each row gets exactly its best k labels, and thresholds play no part.
        at_least_one: A row that would get no label gets its best one.
    """

    thresholds: np.ndarray
    top_k: int | None = None
    at_least_one: bool = False

    def apply(self, scores: np.ndarray) -> np.ndarray:
        """(rows, labels) scores -> (rows, labels) Booleans."""
        if self.top_k is not None:
            chosen = np.zeros(scores.shape, bool)
            np.put_along_axis(chosen, best_first(scores)[:, : self.top_k], True, axis=1)
            return chosen
        chosen = scores > self.thresholds
        if self.at_least_one:
            empty = np.flatnonzero(~chosen.any(axis=1))
            chosen[empty, scores[empty].argmax(axis=1)] = True
        return chosen

    def names(self, scores: np.ndarray, label_names: Sequence[str]) -> list[list[str]]:
        """Each row's chosen labels by name, best first."""
        rows, labels = np.nonzero(self.apply(scores))
        order = np.lexsort((-scores[rows, labels], rows))
        found: list[list[str]] = [[] for _ in scores]
        for row, label in zip(rows[order].tolist(), labels[order].tolist(), strict=True):
            found[row].append(label_names[label])
        return found


@dataclass(frozen=True)
class DecisionRule:
    """How to choose a `Decision` on validation rows. `Classifier` describes the fields."""

    threshold: float | str = 0.5
    top_k: int | None = None
    at_least_one: bool = False

    def __post_init__(self) -> None:
        threshold, rule = self.threshold, "a number from 0 to 1, 'tuned' or 'per-label'"
        fixed = checks.is_number(threshold) and 0 <= float(threshold) <= 1
        require(fixed or str(threshold) in ("tuned", "per-label"), "threshold", rule, threshold)
        checks.optional_count("top_k", self.top_k)
        require(self.at_least_one in (True, False), "at_least_one", "a Boolean", self.at_least_one)

    def fit(self, y: np.ndarray, scores: np.ndarray) -> Decision:
        """Choose by (rows, labels) labels and scores. With too few positives, it cuts at 0.5."""
        threshold = self.threshold
        if isinstance(threshold, str) and (y == 1).sum() >= _FEWEST_POSITIVES:
            thresholds = tune_thresholds(y, scores, per_label=threshold == "per-label")
        else:
            thresholds = np.full(y.shape[1], 0.5 if isinstance(threshold, str) else threshold, "f")
        return Decision(thresholds, self.top_k, bool(self.at_least_one))


def best_first(scores: np.ndarray) -> np.ndarray:
    """Each row's label indices by falling score, (rows, labels)."""
    return np.argsort(-scores, axis=1, kind="stable")


def tune_thresholds(y_true: ArrayLike, scores: ArrayLike, per_label: bool = False) -> np.ndarray:
    """Thresholds (labels,) that maximise F1 on validation rows.

    One threshold for all labels maximises micro-F1. With `per_label`, each label's own best
    threshold is pulled towards that one, the more so the fewer positives it has.
    """
    y, scores = checked(y_true, scores)
    common = _best_cut(y.ravel(), scores.ravel(), fallback=0.5)
    thresholds = np.full(y.shape[1], common)
    if per_label:
        own = np.array([_best_cut(*pair, common) for pair in zip(y.T, scores.T, strict=True)])
        positives = (y == 1).sum(axis=0)
        thresholds += positives / (positives + _SHRINKAGE_POSITIVES) * (own - common)
    return thresholds.astype(np.float32)


def _best_cut(y: np.ndarray, scores: np.ndarray, fallback: float) -> float:
    """The F1-optimal threshold of one vector, midway between two distinct scores."""
    known = ~np.isnan(y)
    order = np.argsort(-scores[known])
    hit, ordered = y[known][order] == 1, scores[known][order].astype(np.float64)
    if not hit.any():
        return fallback
    below = np.append(ordered[1:], min(0.0, 2 * ordered[-1] - 1e-6))
    f1 = hit.cumsum() / (np.arange(1, len(hit) + 1) + hit.sum())
    best = np.where(ordered > below, f1, -1).argmax()
    return float(ordered[best] + below[best]) / 2
