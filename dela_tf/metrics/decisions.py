"""From scores to label sets."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dela_tf import checks
from dela_tf.errors import require
from dela_tf.metrics.cells import Cells
from dela_tf.metrics.label_tree import LabelTree
from dela_tf.metrics.thresholds import best_f1_thresholds
from dela_tf.metrics.thresholds import tune_thresholds as tune_thresholds

_BLOCKS_A_LABEL = 10
_FEWEST_POSITIVES = 20


@dataclass(frozen=True)
class Decision:
    """A rule that turns scores into label sets. Among equal scores, the earlier label wins.

    Attributes:
        thresholds: A label is on above its threshold; float32, (labels,).
        top_k: If set, each row gets exactly its best k labels, and thresholds play no part.
        at_least_one: A row that would get no label gets its best one.
        review_thresholds: A label that is not on is for a person to review above these, (labels,).
        parents: The position of each label's parent, or -1. A label that is on turns its parent on.
    """

    thresholds: np.ndarray
    top_k: int | None = None
    at_least_one: bool = False
    review_thresholds: np.ndarray | None = None
    parents: list[int] | None = None

    def to_dict(self) -> dict[str, object]:
        """Return the fields. The last two are left out if they are not set."""
        always = ("thresholds", "top_k", "at_least_one")
        return {k: v for k, v in asdict(self).items() if k in always or v is not None}

    @classmethod
    def from_dict(cls, values: dict[str, list[float]]) -> Self:
        """Restore what `to_dict` returned, from plain JSON values."""
        arrays = {k: np.array(v, np.float32) for k, v in values.items() if k.endswith("thresholds")}
        return cls(**{**values, **arrays})  # type: ignore[arg-type]

    @cached_property
    def tree(self) -> LabelTree | None:
        """The hierarchy of the labels, if they have one."""
        return None if self.parents is None else LabelTree(self.parents)

    def coherent(self, scores: np.ndarray) -> np.ndarray:
        """Return (rows, labels) scores in which no label is above its parent."""
        return self.tree.capped(scores) if self.tree else scores

    def apply(self, scores: np.ndarray) -> np.ndarray:
        """(rows, labels) scores -> (rows, labels) Booleans."""
        if self.top_k is not None:
            chosen = _best(scores, self.top_k)
        else:
            chosen = scores > self.thresholds
            if self.at_least_one:
                empty = np.flatnonzero(~chosen.any(axis=1))
                chosen[empty, scores[empty].argmax(axis=1)] = True
        chosen[np.isnan(scores[:, 0])] = False  # A row that was skipped has no scores.
        return self.tree.with_ancestors(chosen) if self.tree else chosen

    def to_review(self, scores: np.ndarray) -> np.ndarray:
        """Return (rows, labels) Booleans for the labels that are neither applied nor ruled out."""
        if self.review_thresholds is None:
            return np.zeros(scores.shape, bool)
        likely = scores > self.review_thresholds
        return (self.tree.with_ancestors(likely) if self.tree else likely) & ~self.apply(scores)

    def names(self, scores: np.ndarray, label_names: Sequence[str]) -> list[list[str]]:
        """Each row's chosen labels by name, best first."""
        return names_of(self.apply(scores), scores, label_names)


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

    def fit(self, cells: Cells, parents: list[int] | None = None) -> Decision:
        """Choose by the scores of labelled rows. With too few positives, it cuts at 0.5."""
        threshold = self.threshold
        if isinstance(threshold, str) and cells.truth.sum() >= _FEWEST_POSITIVES:
            thresholds = best_f1_thresholds(cells, per_label=threshold == "per-label")
        else:
            thresholds = np.full(cells.width, 0.5 if isinstance(threshold, str) else threshold, "f")
        return Decision(thresholds, self.top_k, bool(self.at_least_one), parents=parents)


def names_of(chosen: np.ndarray, scores: np.ndarray, names: Sequence[str]) -> list[list[str]]:
    """Name each row's `chosen` labels, best first. Both arrays are (rows, labels)."""
    rows, labels = np.divmod(np.flatnonzero(chosen), chosen.shape[1])
    order = np.lexsort((-scores[rows, labels], rows))
    found: list[list[str]] = [[] for _ in scores]
    for row, label in zip(rows[order].tolist(), labels[order].tolist(), strict=True):
        found[row].append(names[label])
    return found


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """Mark each row's `count` best labels, without sorting the rest. A tie goes to the first."""
    width = scores.shape[1]
    count = min(count, width)
    # The best scores of `count` blocks bound the row's `count` best from below.
    starts = np.arange(0, width, max(1, width // (_BLOCKS_A_LABEL * count)))
    floor = np.partition(np.maximum.reduceat(scores, starts, axis=1), -count)[:, [-count]]
    rows, labels = np.divmod(np.flatnonzero(chosen := scores >= floor), width)
    order = np.lexsort((-scores[rows, labels], rows))
    extra = order[np.arange(len(rows)) - np.searchsorted(rows, rows) >= count]
    chosen[rows[extra], labels[extra]] = False
    return chosen


def best_first(scores: np.ndarray) -> np.ndarray:
    """Each row's label indices by falling score, (rows, labels)."""
    return np.argsort(-scores, axis=1, kind="stable")
