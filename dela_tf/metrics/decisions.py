"""From scores to label sets: thresholds, how they are chosen, and hierarchies."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dela_tf.metrics.cells import Cells
from dela_tf.metrics.inputs import checked
from dela_tf.support import checks
from dela_tf.support.errors import InputError, listing, require

CHILD_SHARE = np.float32(0.999)  # A child stays below its parent, so that the two never tie.

# A label with this many validation positives gets half its own threshold and half the common one.
_SHRINKAGE_POSITIVES = 10

_BLOCKS_A_LABEL = 10
FEWEST_POSITIVES = 20
Target: TypeAlias = float | Mapping[str, float] | None  # For all labels, or by label.
EVERY_LABEL = "*"


class LabelTree:
    """A forest of labels, as arrays that NumPy and an export's graph use alike.

    Args:
        parents: The position of each label's parent, or -1.

    Attributes:
        above: Each label's parent, or itself if it has none, (labels,).
        shares: The most that a label may score, as a share of the label `above`, (labels,).
        depth: The most ancestors that any label has.
        order: The labels depth first, so that each is followed by its descendants.
        first, last: Where each label and its last descendant lie in `order`, (labels,).
    """

    def __init__(self, parents: Sequence[int]) -> None:
        def path(label: int) -> list[int]:
            return [label] if parents[label] < 0 else [*path(parents[label]), label]

        own, is_root = np.arange(len(parents)), np.array(parents) < 0
        paths = [path(label) for label in range(len(parents))]
        self.above = np.where(is_root, own, parents).astype(np.int32)
        self.shares = np.where(is_root, np.float32(1), CHILD_SHARE)
        self.depth = max(map(len, paths)) - 1
        self.order = np.array(sorted(range(len(paths)), key=paths.__getitem__), np.int32)
        self.first = np.argsort(self.order).astype(np.int32)
        self.last = (self.first + np.bincount(np.concatenate(paths)) - 1).astype(np.int32)

    def capped(self, scores: np.ndarray) -> np.ndarray:
        """Lower each score, (rows, labels), that is not below its parent's."""
        for _ in range(self.depth):
            scores = np.minimum(scores, scores[:, self.above] * self.shares)
        return scores

    def with_ancestors(self, chosen: np.ndarray) -> np.ndarray:
        """Add the ancestors of the chosen labels, (rows, labels) Booleans."""
        counts = np.cumsum(chosen[:, self.order], axis=1, dtype=np.int32)
        return chosen | (counts[:, self.last] > counts[:, self.first])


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
    def from_dict(cls, values: Mapping[str, object]) -> Self:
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
        if isinstance(threshold, str) and cells.truth.sum() >= FEWEST_POSITIVES:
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


def by_label(values: Mapping[str, float], names: Sequence[str]) -> dict[int, float]:
    """Key values by each label's position. The name "*" stands for every label not named."""
    if strangers := values.keys() - {*names, EVERY_LABEL}:
        raise InputError(
            f"There is no label {listing(sorted(strangers))}; the model has {listing(names)}."
        )
    found = {label: values.get(name, values.get(EVERY_LABEL)) for label, name in enumerate(names)}
    return {label: value for label, value in found.items() if value is not None}
