"""Scores rows by scorers that have not seen them: validation rows, or each fold in turn."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from dela_tf.data.matrices import Blocks, dense_array
from dela_tf.metrics.cells import Cells, ScoredChunks
from dela_tf.models.scorers import Blend, Rows
from dela_tf.models.scoring import chunks, scored_chunks
from dela_tf.training.task import Task

Logits: TypeAlias = Callable[[Blocks], np.ndarray]  # It maps some rows to (rows, labels).


class HeldOut:
    """The rows that judge a task's scorers. There may be none.

    Args:
        task: With folds, each is judged by a fit on the others. Else its validation rows judge.
        guides: Fitted scorers. Of very many labels, only the cells that they favour are all kept.

    Attributes:
        cells: The known cells of those rows.
        positions: With folds, where each of those rows lies among the task's, (rows,).
    """

    def __init__(self, task: Task, guides: Sequence[Logits] = ()) -> None:
        self._rows, self._folds, self._validation = task.rows, task.folds or [], task.held
        self.positions = np.sort(np.concatenate([np.zeros(0, int), *self._folds]))
        if task.folds is not None or task.held is None:
            self._validation = None
            self._y = np.zeros((0, task.y.shape[1]), np.float32)
            if self._folds:
                self._y = dense_array(task.y[self.positions])
            self.cells = Cells.of(self._y, self._y)
        elif Cells.keeps_all(shape := task.held[1].shape):
            self.cells = Cells.of_chunks(((y, y) for _, y in chunks(*task.held)), shape)
        else:
            scored = ((y, expit(sum(each(x) for each in guides))) for x, y in chunks(*task.held))
            self.cells = Cells.of_chunks(scored, shape)
        self._parts = [
            (
                task.rows.take(np.setdiff1d(np.arange(len(task.y)), fold)),
                task.rows.blocks.take(fold),
            )
            for fold in self._folds
        ]

    def logits(self, predict: Logits, fit: Callable[[Rows], None] | None = None) -> np.ndarray:
        """Return the logits of the `cells`, (cells,). `fit` first gets the rows that train."""
        if self._validation is not None:
            if fit:
                fit(self._rows)
            return np.concatenate(list(self._validation_logits(predict))).astype(np.float64)
        logits = np.zeros(self._y.shape)
        for fold, (others, x) in zip(self._folds, self._parts, strict=True):
            if fit:
                fit(others)
            own = predict(x)
            logits[np.searchsorted(self.positions, fold), : own.shape[1]] = own
        return logits[self.cells.row, self.cells.label]

    def _validation_logits(self, predict: Logits) -> Iterator[np.ndarray]:
        assert self._validation is not None
        first, cells = 0, self.cells
        for x, y in chunks(*self._validation):
            own = slice(*np.searchsorted(cells.row, [first, first + len(y)]))
            logits = np.pad(found := predict(x), [(0, 0), (0, y.shape[1] - found.shape[1])])
            yield logits[cells.row[own] - first, cells.label[own]]
            first += len(y)

    def scored(self, model: Blend, logits: np.ndarray) -> ScoredChunks:
        """Yield the rows' labels and scores, given the blend and its `logits` for the cells."""
        if self._validation is not None:
            return scored_chunks(model, *self._validation)
        scores = np.zeros(self._y.shape, np.float32)
        scores[self.cells.row, self.cells.label] = expit(logits)
        return [(self._y, scores)] if len(scores) else []
