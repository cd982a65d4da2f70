"""Thresholds whose precision or recall holds on new rows, with a stated confidence.

This is Learn then Test (Angelopoulos et al., 2021). Each threshold is a hypothesis, which an exact
binomial bound must support, and thresholds are tested in a fixed sequence until one fails. The
tags of one row or group are not independent, so they count as fewer (Korn and Graubard, 1998).
Groups of uneven size must also pass Gaffke's bound, which allows for a large one that is all wrong.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, stdtrit

from dela_tf.metrics.cells import Cells
from dela_tf.metrics.decisions import Decision, Target, by_label
from dela_tf.support import checks

NEVER = 1.0  # No score is above this threshold.
# One sequence starts at the fewest tags that could pass, and others at these multiples of that.
_LATER_STARTS, _GROWTH = (6.0, 24.0), 1.015
_UNEVEN = 1.5  # Units count as uneven if the largest is so many times the average.
_TIE = 2e-6  # Scores this close may swap places by rounding, so no threshold parts them.


@dataclass(frozen=True)
class Targets:
    """What is asked of the tags on new rows. `Classifier` describes the fields."""

    min_precision: Target = None
    min_recall: Target = None
    confidence: float = 0.9

    def __post_init__(self) -> None:
        checks.probability("confidence", self.confidence)
        for name, target in (
            ("min_precision", self.min_precision),
            ("min_recall", self.min_recall),
        ):
            for value in (
                target.values() if isinstance(target, Mapping) else [target] * (target is not None)
            ):
                checks.probability(name, value)

    def __bool__(self) -> bool:
        return bool(self.min_precision or self.min_recall)

    @property
    def risk(self) -> float:
        """The chance with which each kind of target may fail, so that both hold together."""
        return (1 - self.confidence) / 2

    def check_labels(self, names: Sequence[str]) -> None:
        """Refuse a target for a label that does not exist."""
        for target in (self.min_precision, self.min_recall):
            if isinstance(target, Mapping):
                by_label(target, names)


def fewest_units(target: float, risk: float) -> int:
    """Return how many independent rows or groups it takes to show `target`, if all are right."""
    return math.ceil(math.log(risk) / math.log(target))


def lower_bound(right: np.ndarray, clusters: np.ndarray, weights: np.ndarray, risk: float) -> float:
    """Bound the share of cells that are `right`, but for this `risk`. The arrays are (cells,)."""
    units = np.count_nonzero(np.bincount(clusters))
    if units < 2 or not right.any():
        return 0.0
    # So few clusters may all have missed a kind that is always wrong, however many cells they have.
    ceiling = float(risk ** (1 / units))
    if right.all():
        return ceiling
    share = float(np.average(right, weights=weights))
    variance = np.square(np.bincount(clusters, weights * (right - share)) / weights.sum()).sum()
    if units < len(right):
        variance *= units / (units - 1)
    count = min(len(right), share * (1 - share) / max(variance, 1e-30))
    count *= (stdtrit(len(right) - 1, risk) / stdtrit(units - 1, risk)) ** 2
    return min(ceiling, float(betaincinv(share * count, (1 - share) * count + 1, risk)))


class _Largest(NamedTuple):
    """The largest unit, as a `multiple` of the average and as a `share` of a sample like this."""

    multiple: float
    share: float

    @classmethod
    def of(cls, cells: Cells, unevenness: float) -> "_Largest":
        """Take the larger of what these cells show and the `unevenness` of other rows."""
        sizes = np.bincount(cells.row, cells.weight)
        units = max(1, int(np.count_nonzero(sizes)))
        multiple = max(unevenness, float(sizes.max() * units / sizes.sum()) if sizes.any() else 1.0)
        return cls(multiple, multiple / units)


def _supports(
    right: np.ndarray, cells: Cells, target: float, risk: float, largest: _Largest
) -> bool:
    """Say whether the share of these `cells` that are `right` is shown to reach `target`.

    A sample may lack the units that matter most. So where units are uneven, one more of the
    `largest` is added, with every cell wrong, and all units get random exponential weights.
    """
    if lower_bound(right, cells.row, cells.weight, risk) < target:
        return False
    if largest.multiple < _UNEVEN:
        return True
    sizes = np.bincount(cells.row, cells.weight)
    margins = np.bincount(cells.row, cells.weight * (right - target))[sizes > 0]
    worst = max(sizes.max(), largest.share * sizes.sum())
    return _chance_below_zero(np.append(margins, -target * worst)) <= risk


def _chance_below_zero(margins: np.ndarray) -> float:
    """Return the chance that a sum of exponential multiples of `margins` is negative.

    This is the saddlepoint approximation of Lugannani and Rice (1980).
    """
    from scipy.optimize import brentq

    values, counts = np.unique(margins, return_counts=True)
    if counts @ values <= 1e-3 * np.sqrt(counts @ values**2):
        return 0.5
    point = brentq(lambda s: counts @ (values / (1 - s * values)), (1 - 1e-9) / values[0], 0)
    w = -math.sqrt(2 * counts @ np.log1p(-point * values))
    u = point * math.sqrt(counts @ (values / (1 - point * values)) ** 2)
    return float(ndtr(w) + math.exp(-w * w / 2) / math.sqrt(2 * math.pi) * (1 / w - 1 / u))


def precision_threshold(
    cells: Cells, target: float, risk: float, floor: float = -math.inf, unevenness: float = 1.0
) -> float | None:
    """Return the lowest threshold from `floor` up that is shown to reach `target`, if any is.

    `unevenness` is what other rows have shown of the largest unit, as a multiple of the average.
    """
    largest, fewest = _Largest.of(cells, unevenness), fewest_units(target, risk)
    if cells.truth.sum() < fewest:
        return None
    cells = cells.take(np.argsort(-cells.score))
    scores = np.append(cells.score.astype(np.float64), 0.0)
    ends = np.flatnonzero(np.diff(scores) < -_TIE) + 1  # How many tags each cut would apply.
    if is_uneven := largest.multiple >= _UNEVEN:
        fewest = math.ceil(fewest * largest.multiple / 2)
    later = [fewest * n for n in _LATER_STARTS if fewest * n < scores.sum()]
    risk /= 1 + len(later)
    new_units = np.sort(np.unique(cells.row, return_index=True)[1])
    first = new_units[: fewest_units(target, risk)][-1] + 1
    passed = []
    for count in (max(first, 2 * fewest * is_uneven), *later):
        while (step := np.searchsorted(ends, count)) < len(ends):
            cut = max(floor, (scores[ends[step] - 1] + scores[ends[step]]) / 2)
            tags = cells.take(np.arange(np.count_nonzero(scores[: ends[step]] > cut)))
            if not _supports(tags.truth, tags, target, risk, largest):
                break
            passed.append(float(cut))
            count = math.floor(ends[step] * _GROWTH) + 1
    return min(passed, default=None)


def recall_threshold(
    cells: Cells, target: float, risk: float, unevenness: float = 1.0
) -> float | None:
    """Return the highest threshold that is shown to reach `target`, if any is."""
    positives, passed, missed = cells.take(np.flatnonzero(cells.truth)), None, 0.0
    ordered, largest = np.sort(positives.score), _Largest.of(cells, unevenness)
    while missed < len(ordered):
        score = float(ordered[int(missed)])
        cut = score - min(_TIE, score / 2) if score else -_TIE
        if not _supports(positives.score > cut, positives, target, risk, largest):
            break
        passed, missed = cut, missed * _GROWTH + 1
    return passed


class Shortfall(NamedTuple):
    """A target, of the `kind` "precision" or "recall", that these `labels` are not promised.

    `units` independent rows or groups have such a tag, and a perfect model would have `needed`.
    `cells` are those that failed to show the `target`.
    """

    kind: str
    labels: list[str]
    units: int
    needed: int
    target: float
    cells: Cells


def guaranteed(
    decision: Decision,
    cells: Cells,
    names: Sequence[str],
    targets: Targets,
    fixed: Collection[int] = (),
    unevenness: float = 1.0,
) -> tuple[Decision, list[Shortfall]]:
    """Move the thresholds to meet `targets`, on cells that played no part in training.

    Args:
        decision: Its thresholds stay for labels without a target, unless they would break one.
        cells: Their `row` numbers the independent units, which may be groups.
        names: The labels.
        targets: Each takes half the risk, so that two hold together.
        fixed: The positions of labels that no target covers.
        unevenness: The largest unit among the training rows, as a multiple of the average.
    """
    risk, thresholds = targets.risk, decision.thresholds.copy()
    order = (decision.tree.order if decision.tree else np.arange(len(names))).tolist()
    above = decision.tree.above if decision.tree else np.arange(len(names))
    free, shortfalls = [label for label in order if label not in fixed], []
    own = cells.by_label() if any(isinstance(t, Mapping) for t in vars(targets).values()) else []

    def questions(target: Target) -> dict[int, tuple[list[int], Cells, float]]:
        """Return the labels, the cells and the level of each test, by its first label."""
        if isinstance(target, Mapping):
            values = by_label(target, names)
            return {k: ([k], own[k], values[k]) for k in free if k in values}
        if not (target and free):
            return {}
        # A label that some rows leave unknown, as a new one is, would count for too little.
        pooled = cells.take(np.flatnonzero(np.isin(cells.label, free) & cells.whole))
        return {free[0]: (free, pooled, target)}

    def fall_short(kind: str, labels: list[int], part: Cells, target: float) -> None:
        units, named = len(np.unique(part.row[part.truth])), [names[k] for k in labels]
        shortfalls.append(Shortfall(kind, named, units, fewest_units(target, risk), target, part))

    # A label that is on turns its ancestors on, so none may lie below an ancestor's promise.
    floors, asked = np.full(len(names), -np.inf), questions(targets.min_precision)
    for label in order:
        floors[label] = max(floors[label], floors[above[label]])
        if label in asked:
            labels, part, target = asked[label]
            if (cut := precision_threshold(part, target, risk, floors[label], unevenness)) is None:
                fall_short("precision", labels, part, target)
            thresholds[labels] = floors[labels] = NEVER if cut is None else cut
    thresholds = np.maximum(thresholds, floors).astype(np.float32)

    lowest = np.minimum(thresholds, decision.thresholds) if targets.min_precision else thresholds
    for labels, part, target in questions(targets.min_recall).values():
        if (cut := recall_threshold(part, target, risk, unevenness)) is None:
            fall_short("recall", labels, part, target)
        else:
            lowest[labels] = cut
    has_both = targets.min_precision and targets.min_recall
    review = np.minimum(lowest, thresholds) if has_both else None
    return replace(
        decision, thresholds=thresholds, top_k=None, at_least_one=False, review_thresholds=review
    ), shortfalls
