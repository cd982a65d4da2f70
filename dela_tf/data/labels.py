"""Labels in sparse form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from dela_tf.data import limits
from dela_tf.data import sparse as sp
from dela_tf.data.matrices import Matrix, RowIndex, numbered, to_csr
from dela_tf.support.errors import require


@dataclass(frozen=True, eq=False)
class Labels:
    """The positive and the unknown cells of a (rows, labels) matrix. All other cells are 0.

    Attributes:
        cells: A float32 CSR matrix that holds 1 for a positive and NaN for an unknown cell.
        unlabelled: Booleans of shape (rows,), for the rows in which every label is unknown.
            Those rows store no cells.
        names: The labels in column order. `appended` adds names; nothing moves or removes one.
    """

    cells: "sp.csr_matrix"
    unlabelled: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, y: "Matrix | Labels", names: Sequence[str] | None = None) -> "Labels":
        """Convert a dense or sparse (rows, labels) matrix. Names default to numbers."""
        if isinstance(y, Labels):
            return y if names is None else replace(y, names=list(names))
        require(np.ndim(y) == 2, "y", "of shape (rows, labels)", np.shape(y))
        cells = to_csr(y)
        return cls(cells, np.zeros(cells.shape[0], bool), list(names or numbered(cells.shape[1])))

    @classmethod
    def from_tags(cls, rows: Sequence[Sequence[str] | None], names: Sequence[str]) -> Self:
        """Convert each row's tags, or None if they are unknown. Other tags are left out."""
        position = {name: index for index, name in enumerate(names)}
        found = [sorted({position[tag] for tag in row or () if tag in position}) for row in rows]
        ends = np.cumsum([0, *map(len, found)])
        columns = np.fromiter((column for row in found for column in row), np.int32, ends[-1])
        cells = sp.csr_matrix((np.ones(ends[-1], "f"), columns, ends), (len(rows), len(names)))
        return cls(cells, np.array([row is None for row in rows], bool), list(names))

    @classmethod
    def stack(cls, parts: Sequence["Labels"]) -> Self:
        """Join the rows of parts that have the same names."""
        cells = sp.vstack([part.cells for part in parts], format="csr")
        return cls(cells, np.concatenate([part.unlabelled for part in parts]), parts[0].names)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of labels."""
        return len(self), len(self.names)

    @property
    def positives(self) -> "sp.csr_matrix":
        """Booleans of shape (rows, labels), true for the positive cells."""
        return self.cells == 1

    @property
    def unknown_count(self) -> int:
        """The number of unknown cells."""
        return int(np.isnan(self.cells.data).sum() + self.unlabelled.sum() * len(self.names))

    def __len__(self) -> int:
        return len(self.unlabelled)

    def __getitem__(self, rows: RowIndex) -> Self:
        return replace(self, cells=self.cells[rows], unlabelled=self.unlabelled[rows])

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how many rows have each label and how many know it, each of shape (labels,)."""
        columns, values, width = self.cells.indices, self.cells.data, len(self.names)
        unknown = np.bincount(columns[np.isnan(values)], minlength=width) + self.unlabelled.sum()
        return np.bincount(columns, np.nan_to_num(values), width), len(self) - unknown

    def only(self, rows: np.ndarray) -> Self:
        """Return the labels with every row unlabelled but those marked in (rows,) Booleans."""
        cells = self.cells.copy()
        cells.data[~np.repeat(rows, np.diff(cells.indptr))] = 0
        cells.eliminate_zeros()
        return replace(self, cells=cells, unlabelled=self.unlabelled | ~rows)

    def select(self, columns: Sequence[int]) -> Self:
        """Return the labels at these positions."""
        names = [self.names[column] for column in columns]
        return replace(self, cells=self.cells[:, list(columns)], names=names)

    def appended(self, names: Sequence[str], unknown: bool = False) -> Self:
        """Add labels after the present ones. In every row they are absent, or else `unknown`."""
        added = sp.csr_matrix((len(self), len(names)), dtype=np.float32)
        if unknown:
            added = sp.csr_matrix(np.outer(~self.unlabelled, np.ones(len(names), "f"))) * np.nan
        cells = sp.hstack([self.cells, added], format="csr")
        return replace(self, cells=cells, names=[*self.names, *names])

    def spread(self, positives: "sp.csr_matrix", gaps: "sp.csr_matrix", names: list[str]) -> Self:
        """Return the labels `names`, given two matrices of links from ours to them, (ours, theirs).

        One is on if any that `positives` links to it is, and else unknown if any in `gaps` is.
        """
        unknown = self.cells.copy()
        unknown.data = np.isnan(unknown.data).astype(np.float32)
        cells = 2 * (self.positives @ positives).sign() + (unknown @ gaps).sign()
        (cells := cells.astype(np.float32).sorted_indices()).eliminate_zeros()
        cells.data = np.where(cells.data >= 2, np.float32(1), np.float32("nan"))
        return replace(self, cells=cells, names=names)

    def toarray(self) -> np.ndarray:
        """Return float32 of shape (rows, labels), with NaN for unknown."""
        limits.check_shape(rows=len(self), labels=len(self.names))
        y = self.cells.toarray()
        y[self.unlabelled] = np.nan
        return y

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.toarray(), dtype)
