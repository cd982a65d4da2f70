"""A block of features that is mostly zero."""

from typing import NamedTuple

import numpy as np

from dela_tf.data import sparse as sp
from dela_tf.data.matrices import Matrix


class Entries(NamedTuple):
    """The cells of a block that are not zero, each once. The arrays have the shape (cells,)."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]

    def to_csr(self) -> Matrix:
        """Return the block as a SciPy matrix."""
        return sp.csr_matrix((self.values, (self.rows, self.columns)), self.shape)

    def toarray(self) -> np.ndarray:
        """Return the block as a float32 array."""
        block = np.zeros(self.shape, np.float32)
        block[self.rows, self.columns] = self.values
        return block


def indicators(found: list[list[int]], width: int, weight: float) -> Entries:
    """Return a block that holds `weight` at each row's positions."""
    rows = np.repeat(np.arange(len(found)), [len(own) for own in found])
    columns = np.array([position for own in found for position in own], int)
    return Entries(rows, columns, np.full(len(rows), weight, np.float32), (len(found), width))
