"""Finds the mistakes of which a model was surest."""

from typing import NamedTuple

import numpy as np

_EACH = 8


class Mistake(NamedTuple):
    """One label of one row, by their positions."""

    score: float
    row: int
    label: int


class WorstMistakes:
    """Takes rows in chunks, and keeps the highest `wrongly_given` and the lowest `missed`."""

    def __init__(self) -> None:
        self.wrongly_given: list[Mistake] = []
        self.missed: list[Mistake] = []
        self._rows = 0

    def update(self, y: np.ndarray, scores: np.ndarray, predicted: np.ndarray) -> None:
        """Add (rows, labels) labels, scores and Booleans."""
        for kept, cells, sign in (
            (self.wrongly_given, predicted & (y == 0), -1),
            (self.missed, ~predicted & (y == 1), 1),
        ):
            rows, labels = np.nonzero(cells)
            worst = np.argsort(sign * scores[rows, labels], kind="stable")[:_EACH]
            kept += [
                Mistake(float(scores[r, k]), self._rows + int(r), int(k))
                for r, k in zip(rows[worst], labels[worst], strict=True)
            ]
            kept[:] = sorted(kept, reverse=sign < 0)[:_EACH]
        self._rows += len(y)
