"""Brings features and labels, from a file or from memory, into the form that a model expects."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dela_tf.data import limits
from dela_tf.data import sparse as sp
from dela_tf.data.dataset import Dataset, Schema
from dela_tf.data.hierarchy import with_parents
from dela_tf.data.label_map import LabelMap
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import Features, Matrix, dense_array, is_numbered, numbered
from dela_tf.data.meanings import spelt_as
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import is_collection, storable_text
from dela_tf.data.tables.columns import (
    CATEGORY,
    CHARACTERS,
    IMAGE,
    NUMBER,
    WORDS,
    RawTable,
    is_used,
)
from dela_tf.data.tables.indicators import read_indicators, read_label_matrix
from dela_tf.data.tables.names import clean_name, match, with_clean_names
from dela_tf.data.tables.pictures import SUFFIXES, is_picture, skipped_rows
from dela_tf.data.tables.roles import read_roles, role_columns, without_roles
from dela_tf.data.tables.schema import KINDS_ATTRIBUTE, apply_schema, infer_schema
from dela_tf.data.tables.tags import read_tags
from dela_tf.support.errors import InputError, listing, notify, require

# What callers may pass: also a dict of columns, a list of records or texts, and lists of tags.
GivenFeatures: TypeAlias = Features | Mapping[str, ArrayLike] | Sequence[object]
GivenLabels: TypeAlias = Features | pd.Series | Sequence[object]
_TEXT_COLUMN, _IMAGE_COLUMN = "text", "image"


def as_matrix(given: ArrayLike | Matrix) -> Matrix:
    """Numbers as a float32 array or CSR matrix. NaN is missing; infinity is refused."""
    try:
        x: Matrix = given if sp.issparse(given) else np.asarray(given)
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


def _storable(cell: object) -> object:
    return storable_text(cell) if isinstance(cell, str) else cell


def _as_table(x: GivenFeatures, text_column: str = _TEXT_COLUMN) -> pd.DataFrame | None:
    """A DataFrame, a dict of columns or a list of texts as a DataFrame; otherwise None."""
    if isinstance(x, dict) and not sp.issparse(x):
        x = pd.DataFrame(
            {k: list(map(_storable, v)) if isinstance(v, list) else v for k, v in x.items()}
        )
    elif isinstance(x, list | tuple | np.ndarray | pd.Series) and len(x):
        first = next(iter(x))
        if isinstance(first, dict):
            x = pd.DataFrame([{k: _storable(v) for k, v in dict(row).items()} for row in x])
        elif not is_collection(first) and any(isinstance(cell, str) for cell in x):
            x = pd.DataFrame({text_column: pd.Series(list(x), dtype=object)})
    return with_clean_names(x) if isinstance(x, pd.DataFrame) else None


def as_picture_table(x: GivenFeatures, name: str = _IMAGE_COLUMN) -> pd.DataFrame | None:
    """Return a sequence of pictures, or of paths of existing ones, as a table; otherwise None."""
    if not isinstance(x, list | tuple | np.ndarray | pd.Series) or not len(x):
        return None
    first = next(iter(x))
    is_file = isinstance(first, str | os.PathLike) and os.path.isfile(first)
    if not (is_picture(first) or (is_file and str(first).lower().endswith(SUFFIXES))):
        return None
    return pd.DataFrame({name: pd.Series(np.fromiter(x, object, len(x)), dtype=object)})


def without_skipped_rows(data: Dataset) -> Dataset:
    """Drop labelled rows whose picture was skipped. Rows to predict keep their places."""
    skipped = skipped_rows(data.x, data.kinds)
    if not (data.has_labels and len(skipped)):
        return data
    return data.take(np.setdiff1d(np.arange(len(data)), skipped))


def from_memory(x: GivenFeatures, y: GivenLabels | None, options: ReadOptions) -> Dataset:
    """A `Dataset` from what scikit-learn users pass to `fit`."""
    table = _as_table(x)
    if table is None:
        require(not options.roles, "X", f"a DataFrame, for {listing(options.roles)}", "a matrix")
        x, kinds, conventions, by_row = as_matrix(x), None, None, {}
        names, labels = numbered(x.shape[1]), as_labels(y, x.shape[0], options)
    else:
        labels = as_labels(y, len(table), options)
        if list(table.columns) == [_TEXT_COLUMN] and not isinstance(x, pd.DataFrame | dict):
            options = replace(options, text=[_TEXT_COLUMN])
        raw = RawTable(table, table.attrs.get(KINDS_ATTRIBUTE, {}))
        roles = role_columns(list(table.columns), options, required=True)
        features = table.drop(columns=match(options.ignore, list(table.columns), "ignore"))
        inputs = list(without_roles(features, roles, options))
        x, kinds, conventions = infer_schema(raw, inputs, options, labels)
        names, by_row = list(kinds), read_roles(table, roles, options, conventions)
    if isinstance(y, pd.DataFrame):
        options = replace(options, labels=list(with_clean_names(y)))
    elif isinstance(y, pd.Series) and y.name is not None:
        options = replace(options, label_list=str(y.name))
    data = Dataset(x, labels, labels.names, names, kinds, options=options, conventions=conventions)
    return without_skipped_rows(with_hierarchy(data.replace(**by_row), options.hierarchy))


def with_hierarchy(data: Dataset, separator: str | None) -> Dataset:
    """Return `data` with the parents that its tags imply, if a `separator` divides their levels."""
    if not (separator and data.has_labels):
        return data
    y, options = (
        with_parents(data.sparse_labels, separator),
        replace(data.options, hierarchy=separator),
    )
    return data.replace(y=y, label_names=y.names, options=options)


def relabelled(data: Dataset, renaming: LabelMap) -> Dataset:
    """Return `data` with its labels renamed, merged and dropped."""
    if not (renaming and data.has_labels):
        return data
    y, candidates = renaming.labels(data.sparse_labels), data.candidates
    if candidates is not None:
        candidates = renaming.labels(Labels.of(candidates, data.label_names)).toarray()
    return data.replace(y=y, label_names=y.names, candidates=candidates)


def as_labels(
    y: GivenLabels | None, rows: int, options: ReadOptions, names: list[str] | None = None
) -> Labels:
    """Convert a matrix, a DataFrame or lists of tags to labels.

    With `names`, the columns come in that order.
    """
    if y is None and options.descriptions:
        return Labels.from_tags([None] * rows, names or list(options.descriptions))
    if y is None:
        raise InputError(
            "Labels are needed: pass `y` or `label_descriptions`, or a Dataset from `dela_tf.read`."
        )
    kept = ("blank_is_no", "blank_is_unknown", "label_map")
    plain = ReadOptions(**{name: getattr(options, name) for name in kept})
    if isinstance(y, pd.DataFrame):
        table = with_clean_names(y)
        labels = Labels.of(read_indicators(table, plain)[0], list(table.columns))
    elif (matrix := _indicator_matrix(y)) is not None:
        labels = Labels.of(read_label_matrix(matrix, plain))
    else:
        column = y if isinstance(y, pd.Series) else pd.Series(list(y), dtype=object, name="y")
        found = read_tags(column, plain, names)
        if not any(cell is None for cell in column.tolist()):  # None says "unknown" by itself.
            found.blanks.check(plain)
        labels = found.labels(names)
    if len(labels) != rows:
        raise InputError(f"There are {rows} rows of features but {len(labels)} of labels.")
    labels = options.renaming.labels(labels)
    return labels if names is None else conform_labels(labels, names)


def _indicator_matrix(y: GivenLabels) -> Matrix | None:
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


def conform_labels(y: Labels, wanted: list[str]) -> Labels:
    """Return the labels `wanted`, in that order, or all of them if none is named."""
    found = y.names
    if found == wanted or not wanted:
        return y
    position = {name: index for index, name in enumerate(found)}
    absent = [name for name in wanted if name not in position]
    if (absent and is_numbered(found)) or (is_numbered(wanted) and (absent or is_numbered(found))):
        if len(found) != len(wanted):
            raise InputError(
                f"The model has {len(wanted)} labels but the data has {len(found)}; use data with "
                "the labels that it was trained on."
            )
        return Labels.of(y, wanted)
    if absent:
        raise InputError(f"The data lacks the labels {listing(absent)}; add those columns.")
    if extra := sorted(position.keys() - set(wanted)):
        notify(f"Left out {len(extra)} labels that the model never saw: {listing(extra)}.")
    return y.select([position[name] for name in wanted])


def conform_features(
    x: GivenFeatures,
    schema: Schema,
    names: list[str] | None = None,
    options: ReadOptions | None = None,
) -> Features:
    """`x` as the schema's matrix or table. Columns are matched by name where both sides have one.

    `names` are the column names of a matrix, and `options` say where pictures lie.
    """
    wanted, kinds = schema.feature_names, schema.kinds
    used = [name for name in kinds or () if kinds and is_used(kinds[name])]
    table = None
    if kinds and [kinds[name] for name in used] == [IMAGE]:
        table = as_picture_table(x, used[0])
    if table is None:
        table = _as_table(x, used[0] if len(used) == 1 else _TEXT_COLUMN)
    if table is not None and kinds is not None:
        return apply_schema(RawTable(table), kinds, options, schema.conventions).cells
    if table is not None:
        by_name = not is_numbered(wanted) or set(wanted) == set(table.columns)
        order = wanted if by_name else table.columns
        x, names = (
            apply_schema(RawTable(table), dict.fromkeys(order, NUMBER)).cells.to_numpy(),
            None,
        )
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
    table = pd.DataFrame(dense_array(x), columns=wanted)
    return apply_schema(RawTable(table), kinds).cells


def plain_columns(x: GivenFeatures, schema: Schema) -> dict[str, list[object]] | None:
    """Return `conform_features` by column, if a list of rows holds only texts and plain numbers.

    That spares a single row the millisecond that a DataFrame takes.
    """
    kinds = {name: kind for name, kind in (schema.kinds or {}).items() if is_used(kind)}
    if not (kinds and isinstance(x, list | tuple)):
        return None
    columns: dict[str, list[object]] = {name: [] for name in kinds}
    for row, (name, kind) in itertools.product(x, kinds.items()):
        cell = row.get(name) if isinstance(row, dict) else row if len(kinds) == 1 else None
        if kind in (WORDS, CHARACTERS, CATEGORY) and isinstance(cell, str):
            columns[name].append(clean_name(cell))
        elif kind == NUMBER and isinstance(cell, int | float) and abs(cell) < 1e38:
            columns[name].append(cell)
        else:
            return None
    return columns


def conformed_inputs(data: Dataset, schema: Schema) -> Features:
    """Return the features for `schema`. A table that has its kinds is not converted again."""
    used = [name for name, kind in (schema.kinds or {}).items() if is_used(kind)]
    if used and data.kinds == schema.kinds and set(used) <= set(data.table):
        return data.x
    return conform_features(data.x, schema, data.feature_names)


def conform(data: Dataset, schema: Schema) -> Dataset:
    """Return `data` with the schema's features and labels."""
    x = conformed_inputs(data, schema)
    data = with_hierarchy(relabelled(data, schema.options.renaming), schema.options.hierarchy)
    y = data.sparse_labels if data.has_labels else None
    if y is not None:
        # A label that is known by its description alone has no column to read.
        lacking = set(schema.options.descriptions) & set(schema.label_names) - set(y.names)
        y = y if is_numbered(y.names) and y.names else y.appended(sorted(lacking), unknown=True)
        y = conform_labels(y, schema.label_names)
    names = list(x.columns) if isinstance(x, pd.DataFrame) else schema.feature_names
    return data.replace(
        x=x,
        y=y,
        feature_names=names,
        kinds=schema.kinds,
        label_names=schema.label_names or data.label_names,
        conventions=schema.conventions,
    )


def with_described_labels(data: Dataset, in_use: bool = True) -> Dataset:
    """Add the described labels that no row has.

    Where rows list their tags and these were `in_use`, they are absent. Else they are unknown.
    """
    if not (data.options.descriptions and data.has_labels):
        return data
    described = spelt_as(data.options.descriptions, data.label_names, must_meet=in_use)
    known = set(data.label_names)
    new = [name for name in described if name not in known]
    y = data.sparse_labels.appended(new, unknown=not in_use or bool(data.options.labels))
    options = replace(data.options, label_descriptions=described)
    data = data.replace(y=y, label_names=y.names, options=options)
    return with_hierarchy(data, options.hierarchy)
