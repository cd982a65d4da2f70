"""The forms that rows come in, and the operations that all of them share."""

from collections.abc import Mapping, Sequence
from typing import Protocol, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from dela_tf.errors import InputError

Matrix: TypeAlias = np.ndarray | sp.csr_matrix
Features: TypeAlias = Matrix | pd.DataFrame
RowIndex: TypeAlias = slice | np.ndarray | list[int]


class RowSource(Protocol):
    """Rows that are fetched a batch at a time, such as a matrix on disk."""

    @property
    def shape(self) -> tuple[int, *tuple[int | None, ...]]:
        """The number of rows, and then each axis of a row, or None if its length varies."""

    def __getitem__(self, rows: RowIndex, /) -> Matrix: ...


class Blocks:
    """Named blocks with the same rows, each dense or sparse and in a dtype of its own."""

    def __init__(self, parts: Mapping[str, Matrix | RowSource]) -> None:
        self.parts = {n: sp.csr_matrix(p) if sp.issparse(p) else p for n, p in parts.items()}
        if len(sizes := {part.shape[0] for part in parts.values()}) != 1:
            raise InputError(f"All blocks need the same number of rows; got {sorted(sizes)}.")
        self.shape = (sizes.pop(),)

    def __getitem__(self, rows: RowIndex) -> dict[str, Matrix]:
        return {name: part[rows] for name, part in self.parts.items()}


def numbered(count: int) -> list[str]:
    """Return the names of things that have none: "0", "1" and so on."""
    return [str(index) for index in range(count)]


def is_numbered(names: Sequence[str]) -> bool:
    """Whether `names` came from `numbered`, and so can be matched only by position."""
    return all(name == str(index) for index, name in enumerate(names))


def take_rows(x: Features, rows: RowIndex) -> Features:
    """Return rows of an array, a CSR matrix, a DataFrame or a Series, by position."""
    return x.iloc[rows] if isinstance(x, pd.DataFrame | pd.Series) else x[rows]


def stack_rows(parts: Sequence[Features]) -> Features:
    """Join tables, or matrices of one width. The result is CSR if any of them is sparse."""
    if isinstance(parts[0], pd.DataFrame | pd.Series):
        return pd.concat(parts, ignore_index=True)
    if any(map(sp.issparse, parts)):
        return sp.vstack([to_csr(part) for part in parts], format="csr")
    return np.concatenate(parts)


def to_csr(x: Matrix) -> sp.csr_matrix:
    """Convert a (rows, columns) matrix to float32 CSR."""
    if sp.issparse(x):
        return sp.csr_matrix(x, dtype=np.float32)
    x = np.asarray(x, np.float32)
    cells = np.flatnonzero(x != 0)  # This is far quicker than SciPy's own search.
    ends = np.searchsorted(cells, np.arange(len(x) + 1) * x.shape[1])
    return sp.csr_matrix((x.flat[cells], cells % max(1, x.shape[1]), ends), shape=x.shape)


def dense_array(x: ArrayLike | Matrix) -> np.ndarray:
    """Convert an array, a SciPy matrix or `Labels` to a float32 array."""
    return np.asarray(x.toarray() if hasattr(x, "toarray") else x, np.float32)


def nonzero_count(x: Matrix | RowSource) -> int:
    """Count the stored cells of a sparse matrix, or the non-zero ones of an array."""
    return int(x.nnz if hasattr(x, "nnz") else np.count_nonzero(np.asarray(x)))
