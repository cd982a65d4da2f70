"""What a reader returns, and what a trained model remembers of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from dela_tf.data import sparse as sp
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import Features, RowIndex, nonzero_count, stack_rows, take_rows
from dela_tf.data.options import ReadOptions
from dela_tf.support.errors import InputError, listing

_FEW_ROWS = 5

_BY_ROW = (
    "x",
    "ids",
    "candidates",
    "weights",
    "groups",
    "times",
    "written_groups",
    "sources",
    "cells",
)
# A row's source is "model:NAME" or a person. A person's row may have been drawn at random, chosen
# to help a model, or shown to a teacher as an example. The last two never judge a model.
PERSON, MODEL = "person", "model"
RANDOM, CHOSEN, EXAMPLE = "person:random", "person:chosen", "person:example"
PEOPLE = (PERSON, RANDOM, CHOSEN, EXAMPLE)


@dataclass(frozen=True)
class FileConventions:
    """What a reader found out beyond the columns' kinds.

    Attributes:
        decimal_marks: The mark of each column of numbers that showed one, or was given one.
        semicolons: Whether semicolons divided the cells, as they do where decimals have commas.
        tag_vectors: Whether each row's labels were a vector of 0 and 1 in one cell.
        date_orders: The order of day, month and year in each column that needed one.
        plain_kinds: For each column that is private, copies the labels or names pictures, the
            kind that the form of its values alone would give it.
        picture_roots: The `image_root`, as seen from the table's folder and from the current one.
    """

    decimal_marks: dict[str, str] = field(default_factory=dict)
    semicolons: bool = False
    tag_vectors: bool = False
    date_orders: dict[str, str] = field(default_factory=dict)
    plain_kinds: dict[str, str] = field(default_factory=dict)
    picture_roots: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Blanks:
    """What some rows show of their label columns.

    Attributes:
        columns: The indicator columns, or the one column of tags.
        blank: How many cells of each are blank, (columns,).
        spelt_no: Whether each also has a way to write "no", such as 0 or `[]`, (columns,).
        filled: Whether any cell is filled at all.
    """

    columns: list[str]
    blank: np.ndarray
    spelt_no: np.ndarray
    filled: bool

    def joined(self, other: "Blanks | None") -> "Blanks":
        """Return what these rows and others of the same file show together."""
        if other is None or other.columns != self.columns:
            return self
        totals = self.blank + other.blank, self.spelt_no | other.spelt_no
        return Blanks(self.columns, *totals, self.filled or other.filled)

    def check(self, options: ReadOptions) -> None:
        """Ask what blanks mean, if they are more than a few and nothing shows it."""
        unclear = np.flatnonzero((self.blank > _FEW_ROWS) & ~self.spelt_no)
        if len(unclear) and self.filled and not (options.blank_is_no or options.blank_is_unknown):
            raise InputError(
                f"{self.blank[unclear].max():,} rows are blank in "
                f"{listing(self.columns[k] for k in unclear)}, and nothing shows what that means. "
                "Add --blank-is-no if the tags do not apply to those rows, or --blank-is-unknown "
                "if nobody has labelled them."
            )


@dataclass(frozen=True)
class Schema:
    """The columns and labels that a model was trained on, for reading further data alike.

    Attributes:
        feature_names: In order. See `is_numbered`.
        kinds: For a table, how each column was understood; None for a matrix.
        label_names: In the order of the scores.
        options: How the training file was read.
        conventions: How it wrote numbers and tags. None for arrays, and in a RUN of format 1.
    """

    feature_names: list[str]
    kinds: dict[str, str] | None
    label_names: list[str]
    options: ReadOptions = field(default_factory=ReadOptions)
    conventions: FileConventions | None = field(default=None, compare=False)

    def with_open_labels(self) -> "Schema":
        """Return a schema that reads the same features, and whichever labels the data has."""
        return replace(self, label_names=[])

    def relabelled(self, options: ReadOptions) -> "Schema":
        """Return the schema under the `label_map` of these options, which it then remembers."""
        own = ReadOptions(label_map=options.label_map).over(self.options)
        return replace(self, label_names=own.renaming.names(self.label_names), options=own)

    def to_dict(self) -> dict[str, object]:
        """As plain JSON values."""
        conventions = self.conventions and vars(self.conventions)
        return {**vars(self), "options": self.options.given(), "conventions": conventions}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Schema":
        """The reverse of `to_dict`."""
        conventions = (
            FileConventions(**values["conventions"]) if values.get("conventions") else None
        )
        return cls(
            **{**values, "options": ReadOptions(**values["options"]), "conventions": conventions}
        )


class _DenseOnUse:
    """A field that takes an array or `Labels`, and makes the latter dense when it is read."""

    def __get__(self, data: "Dataset | None", owner: type) -> np.ndarray | None:
        if data is None:
            raise AttributeError("The field has no default.")
        if isinstance(data.stored_labels, Labels):
            self.__set__(data, data.stored_labels.toarray())
        return vars(data)["y"]

    def __set__(self, data: "Dataset", y: np.ndarray | Labels | None) -> None:
        vars(data)["y"] = y


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and labels.

    Attributes:
        x: (rows, features). A float32 array or CSR matrix, or a DataFrame for a table.
        y: (rows, labels) float32 of 0, 1, and NaN for unknown. None if labels were not read.
            It may be given as `Labels`, which stay sparse until this attribute is read.
        label_names, feature_names: Numbers as text, where the file has no names.
        kinds: For a table, how each column was understood; None for a matrix.
        ids: Each row's identifier as text, if there is such a column.
        options: The reading options, with what the reader settled.
        name: For display.
        candidates: Like `y` but with false positives, if a file of arrays holds both.
        conventions: How a table wrote its numbers and tags.
        weights: How much each row counts in training, float32 of shape (rows,).
        groups: A number for each row's group, uint64 of shape (rows,). A split parts no group.
        times: Each row's time, float64 of shape (rows,). A split holds out the latest rows.
        written_groups: Like `groups`, but with a number for each spelling of a group.
        blanks: What a table showed of its blank label cells.
        sources: Who labelled each row, as "person" or "model:NAME", (rows,). None means people.
        cells: With `keep_cells`, a table's columns as they were written, but for the labels'.
        files: The names of the files from which labelled rows were read.
    """

    x: Features
    y: _DenseOnUse = _DenseOnUse()
    label_names: list[str]  # type: ignore[misc]
    feature_names: list[str]  # type: ignore[misc]
    kinds: dict[str, str] | None = None
    ids: pd.Series | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    name: str = "data"
    candidates: np.ndarray | None = None
    conventions: FileConventions | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    written_groups: np.ndarray | None = None
    blanks: Blanks | None = None
    sources: np.ndarray | None = None
    cells: pd.DataFrame | None = None
    files: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.x.shape[0])

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}, rows={len(self)}, features={len(self.feature_names)}, "
            f"labels={len(self.label_names)})"
        )

    @property
    def table(self) -> pd.DataFrame:
        """`x`, for data that is known to be a table."""
        return cast(pd.DataFrame, self.x)

    @property
    def stored_labels(self) -> np.ndarray | Labels | None:
        """The labels in whichever form they have now, at no cost."""
        return vars(self)["y"]

    @property
    def by_model(self) -> np.ndarray:
        """Booleans of shape (rows,), for the rows that a model labelled."""
        if self.sources is None:
            return np.zeros(len(self), bool)
        return ~np.isin(self.sources, PEOPLE)

    @property
    def is_picked(self) -> np.ndarray:
        """Booleans of shape (rows,), for people's rows that are no fair sample of the data."""
        if self.sources is None:
            return np.zeros(len(self), bool)
        return np.isin(self.sources, (CHOSEN, EXAMPLE))

    @property
    def has_labels(self) -> bool:
        """Whether labels were read."""
        return self.stored_labels is not None

    @property
    def labels(self) -> np.ndarray:
        """`y`, or an error if there is none."""
        return self.sparse_labels.toarray() if self.y is None else self.y

    @property
    def sparse_labels(self) -> Labels:
        """The labels without a (rows, labels) array, or an error if there are none."""
        if self.stored_labels is None:
            raise InputError(f"{self.name} was read without labels; read it again with them.")
        return Labels.of(self.stored_labels, self.label_names)

    @property
    def schema(self) -> Schema:
        """What a model trained on this data remembers."""
        options = self.options.remembered()
        return Schema(self.feature_names, self.kinds, self.label_names, options, self.conventions)

    @property
    def feature_bytes(self) -> int:
        """Roughly the memory that `x` takes."""
        if isinstance(self.x, pd.DataFrame):
            return int(self.x.memory_usage(deep=True).sum())
        return int(8 * nonzero_count(self.x) if sp.issparse(self.x) else self.x.nbytes)

    def replace(self, **changes: object) -> "Dataset":
        """Return a copy with some fields changed. Sparse labels stay sparse."""
        return Dataset(**{**vars(self), **changes})

    def take(self, rows: RowIndex) -> "Dataset":
        """Return the rows at these positions."""
        parts = {name: vars(self)[name] for name in ("y", *_BY_ROW)}
        return self.replace(**{k: take_rows(v, rows) for k, v in parts.items() if v is not None})


def join(parts: Sequence[Dataset]) -> Dataset:
    """Join the rows of data sets that share a schema."""
    stacked, files = {}, tuple(dict.fromkeys(name for part in parts for name in part.files))
    if any(part.sources is not None for part in parts):
        people = (np.full(len(part), PERSON, object) for part in parts)
        pairs = zip(parts, people, strict=True)
        parts = [part.replace(sources=own) if part.sources is None else part for part, own in pairs]
    for name in _BY_ROW:
        values = [getattr(part, name) for part in parts]
        stacked[name] = None if any(value is None for value in values) else stack_rows(values)
    labelled = all(part.has_labels for part in parts)
    y = Labels.stack([part.sparse_labels for part in parts]) if labelled else None
    return parts[0].replace(y=y, files=files, **stacked)
