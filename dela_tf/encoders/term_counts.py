"""Counts in how many rows each term occurs, a batch at a time and in bounded memory."""

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

_MOST_REMEMBERED = 2_000_000


class TermCounts:
    """Document frequencies. Between batches, the rarest terms past two million are forgotten.

    Attributes:
        rows: How many rows have been counted.
    """

    def __init__(self) -> None:
        self.rows = 0
        self._terms, self._counts = tf.constant([], tf.string), np.zeros(0, np.int64)

    def add(self, found: tf.Tensor, rows: tf.Tensor, height: int) -> None:
        """Count a batch of `height` rows, given every term in it and its row; both (terms,)."""
        if len(self._counts) > _MOST_REMEMBERED:
            self._terms, self._counts = self.commonest(_MOST_REMEMBERED)
        self._terms, ids = tf.unique(tf.concat([self._terms, found], 0), tf.int64)
        known, shape = len(self._counts), (height, len(self._terms))
        cells = rows.numpy(), ids.numpy()[known:]
        counts = sp.csr_matrix((np.ones(len(rows), bool), cells), shape).getnnz(axis=0)
        self._counts = counts + np.pad(self._counts, (0, shape[1] - known))
        self.rows += height

    def commonest(self, most: int, fewest_rows: int = 1) -> tuple[tf.Tensor, np.ndarray]:
        """Return the terms and their counts, both (terms,). A tie goes to the one seen first."""
        best = np.argsort(-self._counts, kind="stable")[:most]
        best = best[self._counts[best] >= fewest_rows]
        return tf.gather(self._terms, best), self._counts[best]
