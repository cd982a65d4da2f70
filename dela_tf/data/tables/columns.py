"""Tables and columns as they were read, and the kinds that a column can be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from dela_tf.data.tables.cells import text_column
from dela_tf.data.tables.numbers import Readings

NUMBER, CATEGORY, WORDS, CHARACTERS = "number", "category", "text", "characters"
IMAGE, DATETIME, LIST, VECTOR = "image", "datetime", "list", "vector"
IDENTIFIER, DATE, EMPTY, LABEL_COPY = "identifier", "date", "empty", "label copy"


class DeclaredShape(NamedTuple):
    """What the first line of a LIBSVM file says of the rest."""

    rows: int
    features: int
    labels: int


@dataclass(frozen=True, eq=False)
class RawTable:
    """Cells as a format holds them, and what that format states about them.

    Attributes:
        cells: They are indexed by line or row number.
        declared: The kinds of some columns.
        class_names: For a column of class numbers, their names.
        delimiter: What divided the cells in a text file.
        label_list: The column of tags, if the format has a place for them.
        optional_columns: Whether a record may leave out a column, which is then missing.
        shape: The size of the whole file.
    """

    cells: pd.DataFrame
    declared: Mapping[str, str] = field(default_factory=dict)
    class_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    delimiter: str | None = None
    label_list: str | None = None
    optional_columns: bool = False
    shape: DeclaredShape | None = None

    def __len__(self) -> int:
        return len(self.cells)

    def with_cells(self, cells: pd.DataFrame) -> Self:
        """Return other cells of the same file."""
        return replace(self, cells=cells)


class Column:
    """A column's raw `cells`, parsed at most once for inference and conversion together."""

    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells

    @cached_property
    def readings(self) -> Readings:
        """The cells as numbers."""
        return Readings.of(self.cells)

    @cached_property
    def texts(self) -> pd.Series:
        """The cells as text, which is "" where one is missing."""
        return text_column(self.cells)

    @property
    def filled(self) -> pd.Series:
        """The texts that are not empty."""
        return self.texts[self.texts != ""]


@dataclass(frozen=True)
class ColumnKind:
    """How a table's reader finds and converts the columns of one kind.

    Attributes:
        name: What `Dataset.kinds` and `dela inspect` call it.
        recognises: Says whether a column is of this kind. It is asked before the built-in rules.
        convert: Gives the values to keep in `Dataset.x`, of shape (rows,). Defaults to the text.
    """

    name: str
    recognises: Callable[[Column], bool] | None = None
    convert: Callable[[Column], np.ndarray] | None = None


ADDED_KINDS: dict[str, ColumnKind] = {}


def is_used(kind: str) -> bool:
    """Whether models read the columns of this kind."""
    return kind not in (IDENTIFIER, DATE, EMPTY, LABEL_COPY)


def text_lengths(table: pd.DataFrame, kinds: Mapping[str, str]) -> np.ndarray:
    """Count each row's characters over all columns of text, (rows,)."""
    texts = (table[name] for name, kind in kinds.items() if kind in (WORDS, CHARACTERS))
    return sum((column.map(len).to_numpy(int) for column in texts), np.zeros(table.shape[0], int))
