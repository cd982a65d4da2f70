"""Says what calibration rows can support, when they cannot support the target that was asked."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dela_tf.metrics.cells import Cells
from dela_tf.metrics.guarantees import precision_threshold, recall_threshold

_LEVELS = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_MOST_LINES, _MULTIPLES, _MOST_CELLS = 5, (2, 3, 4, 6, 10, 20, 50, 100), 2_000_000
_THRESHOLDS: dict[str, Callable[[Cells, float, float], float | None]] = {
    "precision": precision_threshold,
    "recall": recall_threshold,
}


class Level(NamedTuple):
    """A `target` that can be promised, and the `other` of precision and recall on these rows."""

    target: float
    other: float


def levels_in_reach(cells: Cells, kind: str, target: float, risk: float) -> list[Level]:
    """Return the highest few targets of this `kind`, below the one asked, that can be promised."""
    found = []
    for level in (each for each in _LEVELS if each < target):
        if (cut := _THRESHOLDS[kind](cells, level, risk)) is not None:
            applied = cells.score > cut
            whole = cells.truth.sum() if kind == "precision" else cells.weight[applied].sum()
            found.append(Level(level, float((applied & cells.truth).sum() / max(1, whole))))
            if len(found) == _MOST_LINES:
                break
    return found


def growth_needed(cells: Cells, kind: str, target: float, risk: float) -> int | None:
    """Return about how many times as many such rows would carry the target, if any number would."""
    likely = np.argsort(-cells.score)[: math.ceil(cells.truth.sum() / target) + 1]
    cells = cells.take(np.union1d(likely, np.flatnonzero(cells.truth)))
    for times in (n for n in _MULTIPLES if 0 < n * len(cells.row) <= _MOST_CELLS):
        copies = cells.take(np.tile(np.arange(len(cells.row)), times))
        rows = copies.row * times + np.repeat(np.arange(times), len(cells.row))
        if _THRESHOLDS[kind](copies._replace(row=rows), target, risk) is not None:
            return times
    return None
