"""The cells of a score matrix that matter for thresholds, without the matrix."""

from collections.abc import Iterable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

ScoredChunks: TypeAlias = Iterable[tuple[np.ndarray, np.ndarray]]  # Labels and scores of some rows.
_MOST_CELLS_IN_FULL, _TOP, _SAMPLED = 5_000_000, 100, 50


class Cells(NamedTuple):
    """Known cells of a (rows, labels) matrix. The arrays are all of shape (cells,).

    Attributes:
        row, label: Where each cell lies.
        truth: Booleans that say whether the label holds.
        score: The model's score.
        weight: How many cells each stands for. It is above 1 only for sampled negatives.
        whole: Booleans that say whether every label of the cell's row is known.
        width: The number of labels.
    """

    row: np.ndarray
    label: np.ndarray
    truth: np.ndarray
    score: np.ndarray
    weight: np.ndarray
    whole: np.ndarray
    width: int

    @classmethod
    def of(cls, y: np.ndarray, scores: np.ndarray) -> Self:
        """Keep every known cell of (rows, labels) labels and scores."""
        return cls._where((~np.isnan(y)).astype(np.float32), y, scores)

    @staticmethod
    def keeps_all(shape: tuple[int, int]) -> bool:
        """Say whether `of_chunks` keeps every known cell of a (rows, labels) matrix."""
        return shape[0] * shape[1] <= _MOST_CELLS_IN_FULL or shape[1] <= _TOP + _SAMPLED

    @classmethod
    def of_chunks(cls, chunks: ScoredChunks, shape: tuple[int, int]) -> Self:
        """Keep all cells of a small matrix.

        Of a large one, keep each row's positives, its top scores and a sample of the rest.
        """
        width, in_full = shape[1], cls.keeps_all(shape)
        random, parts, first = np.random.default_rng(0), [cls.of(*np.zeros((2, 0, width), "f"))], 0
        for y, scores in chunks:
            part = cls.of(y, scores) if in_full else cls._top(y, scores, random)
            parts.append(part._replace(row=part.row + first))
            first += len(y)
        return cls._make([*(np.concatenate([p[i] for p in parts]) for i in range(6)), width])

    @classmethod
    def _top(cls, y: np.ndarray, scores: np.ndarray, random: np.random.Generator) -> Self:
        (rows, width), weights = y.shape, np.zeros(y.shape, np.float32)
        drawn = (
            random.integers(width, size=(rows, 1)) + random.permutation(width)[:_SAMPLED]
        ) % width
        np.put_along_axis(weights, drawn, width / _SAMPLED, axis=1)
        np.put_along_axis(weights, np.argpartition(scores, -_TOP)[:, -_TOP:], 1, axis=1)
        weights[y == 1], weights[np.isnan(y)] = 1, 0
        return cls._where(weights, y, scores)

    @classmethod
    def _where(cls, weights: np.ndarray, y: np.ndarray, scores: np.ndarray) -> Self:
        place = row, label = np.divmod(np.flatnonzero(weights != 0), max(1, y.shape[1]))
        whole = ~np.isnan(y).any(axis=1)[row]
        return cls(row, label, y[place] == 1, scores[place], weights[place], whole, y.shape[1])

    def take(self, chosen: np.ndarray) -> Self:
        """Return the cells at these positions."""
        return type(self)._make([*(np.asarray(part)[chosen] for part in self[:-1]), self.width])

    def by_label(self) -> list[Self]:
        """Return the cells of each label in turn."""
        order = np.argsort(self.label, kind="stable")
        starts = np.searchsorted(self.label[order], np.arange(1, self.width))
        return [self.take(part) for part in np.split(order, starts)]
