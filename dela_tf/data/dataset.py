"""What a reader returns, and what a trained model remembers of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dela_tf.data.options import ReadOptions
from dela_tf.errors import InputError

Features = Any  # An array, a CSR matrix or a DataFrame, with one row per example.
_BY_ROW = ("x", "y", "ids", "candidates")


def numbered(count: int) -> list[str]:
    """The names of things that have none: "0", "1", ..."""
    return [str(index) for index in range(count)]


def is_numbered(names: Sequence[str]) -> bool:
    """Whether `names` came from `numbered`, and so can be matched only by position."""
    return all(name == str(index) for index, name in enumerate(names))


def take_rows(x: Features, rows: Any) -> Features:
    """Rows of an array, a CSR matrix, a DataFrame or a Series, by position."""
    return x.iloc[rows] if isinstance(x, pd.DataFrame | pd.Series) else x[rows]


@dataclass(frozen=True)
class Schema:
    """The columns and labels that a model was trained on, for reading further data alike.

    Attributes:
        feature_names: In order. See `is_numbered`.
        kinds: For a table, how each column was understood; None for a matrix.
        label_names: In the order of the scores.
        options: How the training file was read.
    """

    feature_names: list[str]
    kinds: dict[str, str] | None
    label_names: list[str]
    options: ReadOptions = field(default_factory=ReadOptions)

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON values."""
        return {**vars(self), "options": self.options.given()}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Schema":
        """The reverse of `to_dict`."""
        return cls(**{**values, "options": ReadOptions(**values["options"])})


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and labels.

    Attributes:
        x: (rows, features). A float32 array or CSR matrix, or a DataFrame for a table.
        y: (rows, labels) float32 of 0, 1, and NaN for unknown. None if labels were not read.
        label_names, feature_names: Numbers as text, where the file has no names.
        kinds: For a table, how each column was understood; None for a matrix.
        ids: Each row's identifier as text, if there is such a column.
        options: The reading options, with what the reader settled.
        name: For display.
        candidates: Like `y` but with false positives, if a file of arrays holds both.
    """

    x: Features
    y: np.ndarray | None
    label_names: list[str]
    feature_names: list[str]
    kinds: dict[str, str] | None = None
    ids: pd.Series | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    name: str = "data"
    candidates: np.ndarray | None = None

    def __len__(self) -> int:
        return int(self.x.shape[0])

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}, rows={len(self)}, features={len(self.feature_names)}, "
            f"labels={len(self.label_names)})"
        )

    @property
    def labels(self) -> np.ndarray:
        """`y`, or an error if there is none."""
        if self.y is None:
            raise InputError(f"{self.name} was read without labels; read it again with them.")
        return self.y

    @property
    def schema(self) -> Schema:
        """What a model trained on this data remembers."""
        return Schema(self.feature_names, self.kinds, self.label_names, self.options.remembered())

    @property
    def feature_bytes(self) -> int:
        """Roughly the memory that `x` takes."""
        if isinstance(self.x, pd.DataFrame):
            return int(self.x.memory_usage(deep=True).sum())
        return int(8 * self.x.nnz if sp.issparse(self.x) else self.x.nbytes)

    def take(self, rows: Any) -> "Dataset":
        """The rows at these positions."""
        parts = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: take_rows(part, rows) for name, part in parts.items() if part is not None}
        return replace(self, **taken)


def join(parts: Sequence[Dataset]) -> Dataset:
    """The rows of data sets that share a schema."""
    stacked = {}
    for name in _BY_ROW:
        values = [getattr(part, name) for part in parts]
        stacked[name] = None if any(value is None for value in values) else stack_rows(values)
    return replace(parts[0], **stacked)  # type: ignore[arg-type]


def stack_rows(parts: Sequence[Any]) -> Any:
    """Join tables, or matrices of one width; the result is CSR if any of them is sparse."""
    if isinstance(parts[0], pd.DataFrame | pd.Series):
        return pd.concat(parts, ignore_index=True)
    if any(map(sp.issparse, parts)):
        return sp.vstack([sp.csr_matrix(part) for part in parts], format="csr")
    return np.concatenate(parts)
