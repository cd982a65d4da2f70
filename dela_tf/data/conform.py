"""Brings features and labels, from a file or from memory, into the form that a model expects."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dela_tf.data import columns, limits
from dela_tf.data.cells import is_collection
from dela_tf.data.dataset import Dataset, Features, Schema, is_numbered, numbered
from dela_tf.data.indicators import read_indicators, read_label_matrix
from dela_tf.data.options import ReadOptions
from dela_tf.data.tags import split_tags, tag_matrix
from dela_tf.errors import InputError, listing, notify

_TEXT_COLUMN = "text"


def as_matrix(x: Any) -> Any:
    """Numbers as a float32 array or CSR matrix. NaN is missing; infinity is refused."""
    try:
        if not sp.issparse(x):
            x = np.asarray(x)
        if x.dtype.kind == "c":
            raise TypeError("complex numbers")
        with np.errstate(over="ignore"):
            x = sp.csr_matrix(x, dtype=np.float32) if sp.issparse(x) else x.astype("f", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The features are not a matrix of real numbers ({error}); pass a DataFrame for "
            "categories and text."
        ) from None
    if x.ndim < 2:
        raise InputError(f"The features have shape {x.shape}; reshape them to (rows, features).")
    limits.check_shape(features=x.shape[1])
    if np.isinf(x.data if sp.issparse(x) else x).any():
        row, feature = (axis[0] + 1 for axis in (abs(x) == np.inf).nonzero()[:2])
        raise InputError(
            f"Row {row}, feature {feature} is infinite or too large; correct it, or use NaN for a "
            "missing value."
        )
    return x


def _as_table(x: Any, text_column: str = _TEXT_COLUMN) -> pd.DataFrame | None:
    """A DataFrame, a dict of columns or a list of texts as a DataFrame; otherwise None."""
    if isinstance(x, dict) and not sp.issparse(x):
        x = pd.DataFrame(x)
    elif isinstance(x, list | tuple | np.ndarray | pd.Series) and len(x):
        first = next(iter(x))
        if isinstance(first, dict):
            x = pd.DataFrame(list(x))
        elif not is_collection(first) and any(isinstance(cell, str) for cell in x):
            x = pd.DataFrame({text_column: pd.Series(list(x), dtype=object)})
    return columns.with_clean_names(x) if isinstance(x, pd.DataFrame) else None


def from_memory(x: Any, y: Any, options: ReadOptions) -> Dataset:
    """A `Dataset` from what scikit-learn users pass to `fit`."""
    table = _as_table(x)
    if table is None:
        x, kinds = as_matrix(x), None
        names = numbered(x.shape[1])
    else:
        if list(table.columns) == [_TEXT_COLUMN] and not isinstance(x, pd.DataFrame | dict):
            options = replace(options, text=[_TEXT_COLUMN])
        declared = table.attrs.get(columns.KINDS_ATTRIBUTE)
        table = table.drop(columns=columns.match(options.ignore, list(table.columns), "ignore"))
        kinds = columns.infer_kinds(table, options, declared)
        x, names = columns.convert(table, kinds), list(kinds)
    labels, label_names = as_labels(y, x.shape[0])
    if isinstance(y, pd.DataFrame):
        options = replace(options, labels=label_names)
    elif isinstance(y, pd.Series) and y.name is not None:
        options = replace(options, label_list=str(y.name))
    return Dataset(x, labels, label_names, names, kinds, options=options)


def as_labels(y: Any, rows: int, names: list[str] | None = None) -> tuple[np.ndarray, list[str]]:
    """Indicators (rows, labels) and names, from a matrix, a DataFrame or lists of tags.

    With `names`, the columns come in that order.
    """
    if y is None:
        raise InputError("Labels are needed: pass `y`, or a Dataset from `dela_tf.read`.")
    plain = ReadOptions()
    if isinstance(y, pd.DataFrame):
        y = columns.with_clean_names(y)
        labels, found = read_indicators(y, plain), list(y.columns)
    elif (matrix := _indicator_matrix(y)) is not None:
        labels, found = read_label_matrix(matrix, plain), numbered(matrix.shape[1])
    else:
        column = y if isinstance(y, pd.Series) else pd.Series(list(y), dtype=object, name="y")
        labels, found = tag_matrix(split_tags(column, plain)[0], names)
    if len(labels) != rows:
        raise InputError(f"There are {rows} rows of features but {len(labels)} of labels.")
    return (labels, found) if names is None else (conform_labels(labels, found, names), names)


def _indicator_matrix(y: Any) -> Any:
    """`y` as a numeric 2-D matrix, or None if it holds tags."""
    if sp.issparse(y):
        return y
    try:
        matrix = np.asarray(y)
    except ValueError:  # Rows of different lengths.
        return None
    if matrix.dtype.kind not in "biuf" or matrix.ndim not in (1, 2):
        return None
    binary = np.isin(matrix[matrix == matrix], (-1, 0, 1)).all()
    if matrix.ndim == 1:
        return matrix[:, None] if binary else None
    return matrix if binary or isinstance(y, np.ndarray) or matrix.dtype.kind == "f" else None


def conform_labels(y: np.ndarray, found: list[str], wanted: list[str]) -> np.ndarray:
    """The columns of `y`, called `found`, in the order of `wanted`."""
    position = {name: index for index, name in enumerate(found)}
    absent = [name for name in wanted if name not in position]
    if is_numbered(found) or (absent and is_numbered(wanted)):
        if len(found) != len(wanted):
            raise InputError(
                f"The model has {len(wanted)} labels but the data has {len(found)}; use data with "
                "the labels that it was trained on."
            )
        return y
    if absent:
        raise InputError(f"The data lacks the labels {listing(absent)}; add those columns.")
    if extra := sorted(position.keys() - set(wanted)):
        notify(f"Left out {len(extra)} labels that the model never saw: {listing(extra)}.")
    return y[:, [position[name] for name in wanted]]


def conform_features(x: Any, schema: Schema, names: list[str] | None = None) -> Features:
    """`x` as the schema's matrix or table. Columns are matched by name where both sides have one.

    `names` are the column names of a matrix.
    """
    wanted, kinds = schema.feature_names, schema.kinds
    used = [name for name in kinds or () if kinds and kinds[name] in columns.USED]
    table = _as_table(x, used[0] if len(used) == 1 else _TEXT_COLUMN)
    if table is not None and kinds is not None:
        return columns.convert(table, kinds)
    if table is not None:
        by_name = not is_numbered(wanted) or set(wanted) == set(table.columns)
        order = wanted if by_name else table.columns
        x, names = columns.convert(table, dict.fromkeys(order, columns.NUMBER)).to_numpy(), None
    x = as_matrix(x)
    if names is not None and not is_numbered(names) and not is_numbered(wanted):
        position = {name: index for index, name in enumerate(names)}
        if absent := [name for name in used or wanted if name not in position]:
            raise InputError(
                f"The model needs {len(used or wanted)} features, but the data, which has "
                f"{len(names)}, lacks {listing(absent)}; use data like its training data."
            )
        if names != wanted:
            x = x[:, [position[name] for name in used or wanted]]
    if kinds is not None and x.shape[1] == len(used):
        wanted = used
    if x.shape[1] != len(wanted):
        raise InputError(
            f"The model needs {len(wanted)} features, but the data has {x.shape[1]}; use data "
            "like its training data."
        )
    if kinds is None:
        return x
    return columns.convert(
        pd.DataFrame(x.toarray() if sp.issparse(x) else x, columns=wanted), kinds
    )


def conform(data: Dataset, schema: Schema) -> Dataset:
    """`data` with the schema's features and labels."""
    x = conform_features(data.x, schema, data.feature_names)
    y = None if data.y is None else conform_labels(data.y, data.label_names, schema.label_names)
    names = list(x.columns) if isinstance(x, pd.DataFrame) else schema.feature_names
    return replace(
        data, x=x, y=y, feature_names=names, kinds=schema.kinds, label_names=schema.label_names
    )
