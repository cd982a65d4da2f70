"""The forms that rows come in, in memory or on disk, and the operations that they share."""

import tempfile
import threading
import weakref
from array import array
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dela_tf.data import sparse as sp
from dela_tf.support.errors import InputError
from dela_tf.support.files import PathLike, writing

if TYPE_CHECKING:
    Matrix: TypeAlias = np.ndarray | sp.csr_matrix
else:
    Matrix = np.ndarray  # For annotations alone, which must not import SciPy.
Features: TypeAlias = Matrix | pd.DataFrame
RowIndex: TypeAlias = slice | np.ndarray | list[int]

FEATURES = "features"  # The block that holds all encoded columns side by side.
_CELL = np.dtype([("column", "<i4"), ("value", "<f4")])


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

    def take(self, rows: RowIndex) -> "Blocks":
        """Return some of the rows."""
        return Blocks(self[rows])

    def followed_by(self, other: "Blocks") -> "Blocks":
        """Return these rows and then the other ones."""
        return Blocks(
            {
                name: part.followed_by(other.parts[name])
                if hasattr(part, "followed_by")
                else stack_rows([part, other.parts[name]])
                for name, part in self.parts.items()
            }
        )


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


def to_csr(x: Matrix) -> "sp.csr_matrix":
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


class DiskMatrix:
    """Rows are appended once, and `matrix[rows]` then gives them back as CSR, in any order.

    Memory holds 8 bytes a row. The file has no name, so not even a kill leaves it behind. It is
    read and not mapped, since mapped pages would count as the process's memory.

    Attributes:
        ones, unknown: How many cells of each column are 1, and how many NaN.
    """

    ndim = 2

    def __init__(self, width: int, folder: PathLike | None = None) -> None:
        self._width, self._ends = width, array("q", [0])
        self._place = folder or tempfile.gettempdir()
        with writing(self._place):
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.ones, self.unknown = np.zeros((2, width), np.int64)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return len(self._ends) - 1, self._width

    @property
    def nnz(self) -> int:
        """The number of stored cells."""
        return self._ends[-1]

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """As `Labels.counts`, for a matrix of labels."""
        return self.ones, len(self) - self.unknown

    def append(self, rows: Matrix) -> None:
        """Add an array or a SciPy matrix of shape (rows, columns)."""
        matrix = to_csr(rows)
        columns, values, ends = matrix.indices, matrix.data, matrix.indptr[1:]
        cells = np.empty(len(values), _CELL)
        cells["column"], cells["value"] = columns, values
        self.ones += np.bincount(columns[values == 1], minlength=self._width)
        self.unknown += np.bincount(columns[np.isnan(values)], minlength=self._width)
        content = memoryview(cells.tobytes())
        with self._lock, writing(self._place):
            self._file.seek(self.nnz * _CELL.itemsize)
            while content:
                content = content[self._file.write(content) :]
        self._ends.extend((ends.astype(np.int64) + self.nnz).tolist())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: RowIndex) -> "sp.csr_matrix":
        wanted = range(len(self))[rows] if isinstance(rows, slice) else np.asarray(rows).tolist()
        parts, lengths = [], [0]
        with self._lock:
            for row in wanted:
                lengths.append(self._ends[row + 1] - self._ends[row])
                self._file.seek(self._ends[row] * _CELL.itemsize)
                parts.append(self._file.read(lengths[-1] * _CELL.itemsize))
        cells = np.frombuffer(b"".join(parts), _CELL)
        content = cells["value"].copy(), cells["column"].copy(), np.cumsum(lengths)
        return sp.csr_matrix(content, shape=(len(wanted), self._width))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise InputError("This step needs all rows in memory; read the data whole, not streamed.")
