"""A sparse matrix on disk, from which any rows can be fetched."""

import tempfile
import threading
import weakref
from array import array
from typing import NoReturn

import numpy as np
import scipy.sparse as sp

from dela_tf.data.matrices import Matrix, RowIndex, to_csr
from dela_tf.errors import InputError
from dela_tf.files import PathLike, writing

_CELL = np.dtype([("column", "<i4"), ("value", "<f4")])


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

    def __getitem__(self, rows: RowIndex) -> sp.csr_matrix:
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
