"""The vectors of each row's tokens, kept in a file so that memory does not grow with the rows."""

import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from dela_tf.data.matrices import Blocks, RowIndex
from dela_tf.support.files import writing

_MOST_BYTES_IN_MEMORY = 200_000_000
TOKENS_PER_BATCH = 32_768


class TokenStore:
    """An array of shape (tokens, width). A large one lies in a file that has no name."""

    def __init__(self, count: int, width: int, dtype: DTypeLike) -> None:
        self.shape, self.dtype = (count, width), np.dtype(dtype)
        self._array: np.ndarray | None = None
        if (size := count * width * self.dtype.itemsize) <= _MOST_BYTES_IN_MEMORY:
            self._array = np.zeros(self.shape, dtype)
            return
        with writing(tempfile.gettempdir()):
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.truncate(size)

    def mapped(self) -> np.ndarray:
        """Return the array, to read. Its pages count as memory only for as long as it is held."""
        if self._array is not None:
            return self._array
        return np.memmap(self._file, self.dtype, "r", shape=self.shape)

    def write(self, start: int, vectors: np.ndarray) -> None:
        """Store (tokens, width) from position `start` on."""
        if self._array is not None:
            self._array[start : start + len(vectors)] = vectors
            return
        with writing(tempfile.gettempdir()):  # A mapped write would die of a full disk.
            self._file.seek(start * self.shape[1] * self.dtype.itemsize)
            np.ascontiguousarray(vectors, self.dtype).tofile(self._file)

    def rewrite(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Replace the vectors, a batch at a time."""
        for start in range(0, self.shape[0], TOKENS_PER_BATCH):
            self.write(start, change(self.mapped()[start : start + TOKENS_PER_BATCH]))


class TokenVectors:
    """Rows of any number of vectors each. Indexing gives other rows without reading any.

    Args:
        stores: Where the vectors lie.
        spans: Each row's store, first position and number of tokens, (rows, 3).
    """

    def __init__(self, stores: Sequence[TokenStore], spans: np.ndarray) -> None:
        self.stores, self.spans = list(stores), spans
        self.shape = len(spans), None, stores[0].shape[1]

    @classmethod
    def empty(cls, lengths: np.ndarray, width: int, dtype: DTypeLike) -> Self:
        """Make room for rows of these lengths, one after another in one store."""
        spans = np.stack([0 * lengths, lengths.cumsum() - lengths, lengths], axis=1)
        return cls([TokenStore(int(lengths.sum()), width, dtype)], spans)

    @property
    def lengths(self) -> np.ndarray:
        """The number of each row's tokens, (rows,)."""
        return self.spans[:, 2]

    def __getitem__(self, rows: RowIndex) -> Self:
        return type(self)(self.stores, self.spans[rows])

    def followed_by(self, other: Self) -> Self:
        """Return these rows and then the other ones."""
        spans = np.concatenate([self.spans, other.spans + np.array([len(self.stores), 0, 0])])
        return type(self)([*self.stores, *other.stores], spans)

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all vectors, (tokens, width), and the row of each, (tokens,)."""
        arrays = [store.mapped() for store in self.stores]
        parts = [arrays[k][start : start + count] for k, start, count in self.spans.tolist()]
        rows = np.repeat(np.arange(len(self.spans), dtype=np.int32), self.lengths)
        return np.concatenate(parts or [arrays[0][:0]]), rows


def slices_within(sizes: np.ndarray, budget: int, most_rows: int) -> Iterator[slice]:
    """Cut rows into runs whose `sizes` sum to at most `budget`, or that are one row long."""
    ends, start = np.cumsum(sizes), 0
    while start < len(ends):
        fitting = int(np.searchsorted(ends, ends[start] - sizes[start] + budget, "right"))
        yield slice(start, start := min(max(fitting, start + 1), start + most_rows))


def tokens_of(rows: Blocks) -> dict[str, TokenVectors]:
    """Return the blocks that hold token vectors."""
    return {name: part for name, part in rows.parts.items() if isinstance(part, TokenVectors)}


def token_counts(rows: Blocks) -> np.ndarray:
    """Count each row's tokens over all blocks, (rows,)."""
    return sum((part.lengths for part in tokens_of(rows).values()), np.zeros(rows.shape[0], int))
