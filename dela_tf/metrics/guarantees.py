"""Thresholds whose precision or recall holds on new rows, with a stated confidence.

This is Learn then Test (Angelopoulos et al., 2021). Each threshold is a hypothesis, which an exact
binomial bound must support, and thresholds are tested in a fixed sequence until one fails. The
tags of one row or group are not independent, so they count as fewer (Korn and Graubard, 1998).
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy.special import betaincinv

from dela_tf import checks
from dela_tf.errors import InputError, listing
from dela_tf.metrics.cells import Cells
from dela_tf.metrics.decisions import Decision

Target: TypeAlias = float | Mapping[str, float] | None
EVERY_LABEL = "*"
NEVER = 1.0  # No score is above this threshold.
# Sequences start at these multiples of the fewest tags that could pass, and share the risk.
_STARTS, _GROWTH = (1.5, 6.0, 24.0), 1.015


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

    def check_labels(self, names: Sequence[str]) -> None:
        """Refuse a target for a label that does not exist."""
        for target in (self.min_precision, self.min_recall):
            if isinstance(target, Mapping):
                by_label(target, names)


def by_label(values: Mapping[str, float], names: Sequence[str]) -> dict[int, float]:
    """Key values by each label's position. The name "*" stands for every label not named."""
    if strangers := values.keys() - {*names, EVERY_LABEL}:
        raise InputError(
            f"There is no label {listing(sorted(strangers))}; the model has {listing(names)}."
        )
    found = {label: values.get(name, values.get(EVERY_LABEL)) for label, name in enumerate(names)}
    return {label: value for label, value in found.items() if value is not None}


def lower_bound(right: np.ndarray, clusters: np.ndarray, weights: np.ndarray, risk: float) -> float:
    """Bound the share of cells that are `right`, but for this `risk`. The arrays are (cells,)."""
    if not right.any():
        return 0.0
    share = float(np.average(right, weights=weights))
    if right.all():
        count = float(np.count_nonzero(np.bincount(clusters)))
    else:
        variance = np.square(np.bincount(clusters, weights * (right - share)) / weights.sum()).sum()
        count = min(len(right), share * (1 - share) / max(variance, 1e-30))
    return float(betaincinv(share * count, (1 - share) * count + 1, risk))


def precision_threshold(
    cells: Cells, target: float, risk: float, floor: float = -math.inf
) -> float | None:
    """Return the lowest threshold from `floor` up that is shown to reach `target`, if any is."""
    fewest = math.log(risk) / math.log(target)
    if cells.truth.sum() < fewest:
        return None
    # No more tags than these can be right often enough.
    cells = cells.take(np.argsort(-cells.score)[: math.ceil(cells.truth.sum() / target) + 1])
    expected = cells.score.sum(dtype=np.float64)
    starts = [fewest * n for n in _STARTS if n == _STARTS[0] or fewest * n < expected]
    passed = []
    for count in starts:
        while True:
            cut = max(floor, float(cells.score[min(int(count), len(cells.score) - 1)]))
            tags = cells.take(np.flatnonzero(cells.score > cut))
            if lower_bound(tags.truth, tags.row, tags.weight, risk / len(starts)) < target:
                break
            passed.append(cut)
            if (count := count * _GROWTH + 1) >= len(cells.score):
                break
    return min(passed, default=None)


def recall_threshold(cells: Cells, target: float, risk: float) -> float | None:
    """Return the highest threshold that is shown to reach `target`, if any is."""
    positives, passed, missed = cells.take(np.flatnonzero(cells.truth)), None, 0.0
    ordered = np.sort(positives.score)
    while missed < len(ordered):
        cut = np.nextafter(ordered[int(missed)], -1, dtype=ordered.dtype)
        if lower_bound(positives.score > cut, positives.row, positives.weight, risk) < target:
            break
        passed, missed = float(cut), missed * _GROWTH + 1
    return passed


def guaranteed(
    decision: Decision,
    cells: Cells,
    names: Sequence[str],
    targets: Targets,
    fixed: Collection[int] = (),
) -> tuple[Decision, dict[str, list[str]]]:
    """Move the thresholds to meet `targets`, on cells that played no part in training.

    Args:
        decision: Its thresholds stay for labels without a target.
        cells: Their `row` numbers the independent units, which may be groups.
        names: The labels.
        targets: Each takes half the risk, so that two hold together.
        fixed: The positions of labels that no target covers.

    Returns:
        The decision, and under "precision" and "recall" the labels that are promised nothing.
    """
    risk, thresholds = (1 - targets.confidence) / 2, decision.thresholds.copy()
    floors, unpromised = np.full(len(names), -np.inf), {"precision": [], "recall": []}  # type: ignore[var-annotated]
    free = [
        int(k)
        for k in (decision.tree.order if decision.tree else range(len(names)))
        if k not in fixed
    ]
    own = cells.by_label() if any(isinstance(t, Mapping) for t in vars(targets).values()) else []

    def questions(target: Target) -> list[tuple[list[int], Cells, float]]:
        if isinstance(target, Mapping):
            values = by_label(target, names)
            return [([label], own[label], values[label]) for label in free if label in values]
        return (
            [(free, cells.take(np.flatnonzero(np.isin(cells.label, free))), target)]
            if target and free
            else []
        )

    for labels, part, target in questions(targets.min_precision):
        # A child below its parent's threshold would turn the parent on, and break that promise.
        floor = floors[decision.tree.above[labels[0]]] if decision.tree else -np.inf
        cut = precision_threshold(part, target, risk, floor)
        thresholds[labels] = floors[labels] = NEVER if cut is None else cut
        unpromised["precision"] += [names[label] for label in labels if cut is None]
    lowest = np.minimum(thresholds, decision.thresholds) if targets.min_precision else thresholds
    for labels, part, target in questions(targets.min_recall):
        cut = recall_threshold(part, target, risk)
        if cut is None:
            unpromised["recall"] += [names[label] for label in labels]
        else:
            lowest[labels] = cut
    review = (
        np.minimum(lowest, thresholds) if targets.min_precision and targets.min_recall else None
    )
    return replace(
        decision, thresholds=thresholds, top_k=None, at_least_one=False, review_thresholds=review
    ), unpromised
