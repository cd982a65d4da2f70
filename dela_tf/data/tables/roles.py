"""Columns that say how rows are weighted and split, rather than what is in them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dela_tf.data.dataset import FileConventions
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import MISSING_WORDS, place
from dela_tf.data.tables.columns import Column
from dela_tf.data.tables.dates import to_dates, with_marked_dates
from dela_tf.data.tables.names import but_for_case, match
from dela_tf.data.tables.numbers import to_numbers
from dela_tf.support.errors import InputError, listing, quote, require

_WHOLE_NUMBER = re.compile(r"^0*(\d+)(?:\.0+)?$")
_ALONE = np.uint64(2**63)  # This bit marks the group of a row that has none.


def role_columns(names: Sequence[str], options: ReadOptions, required: bool) -> dict[str, str]:
    """Find the column of each role. One that is not `required` may be absent."""
    found = {}
    for role, wanted in options.roles.items():
        if required or wanted in names or but_for_case(wanted, names):
            flag = f"--{role.replace('_', '-')}"
            found[role], *others = match([wanted], names, flag)
            if others:
                raise InputError(f"{flag} takes one column, not {listing([found[role], *others])}.")
    return found


def without_roles(
    features: pd.DataFrame, roles: dict[str, str], options: ReadOptions
) -> pd.DataFrame:
    """Drop the columns of `roles`, unless an option such as `date` names them as inputs too."""
    kept = {name.strip().casefold() for item in options.named_inputs for name in item.split(",")}
    dropped = [name for name in roles.values() if name.casefold() not in kept]
    return features.drop(columns=dropped, errors="ignore") if dropped else features


def read_roles(
    table: pd.DataFrame, roles: dict[str, str], options: ReadOptions, conventions: FileConventions
) -> dict[str, np.ndarray]:
    """Return a `Dataset`'s `weights`, `groups` and `times`, as far as `roles` has their columns."""
    columns, found = {role: Column(table[name]) for role, name in roles.items()}, {}
    if column := columns.get("weight"):
        values = to_numbers(column.readings, options.decimal, None, conventions.semicolons)
        _refuse(column, ~(np.asarray(values) >= 0), "a weight of at least 0")
        found["weights"] = np.asarray(values, np.float32)
    if column := columns.get("group"):
        found |= _groups(column)
    if column := columns.get("split_by_time"):
        order = options.date_order or conventions.date_orders.get(roles["split_by_time"])
        found["times"] = _times(column, options.decimal, order)
        _refuse(column, np.isnan(found["times"]), "a date or a number")
    return found


def _groups(column: Column) -> dict[str, np.ndarray]:
    """Hash each row's group, spelt as loosely as a category. A row without one is its own."""
    codes, texts = pd.factorize(column.texts)
    names = [_WHOLE_NUMBER.sub(r"\1", unicodedata.normalize("NFKC", t).casefold()) for t in texts]
    missing = np.array([name in MISSING_WORDS for name in names], bool)[codes]
    own = pd.util.hash_pandas_object(column.cells.index).to_numpy()
    named = pd.util.hash_array(np.array(names, object))[codes]
    written = pd.util.hash_array(column.texts.to_numpy())
    return {
        "groups": np.where(missing, own | _ALONE, named & ~_ALONE),
        "written_groups": np.where(column.texts == "", own, written),
    }


def named_groups(groups: np.ndarray | None) -> np.ndarray:
    """Return the distinct groups that have a name, and so can be met again in another file."""
    return (
        np.zeros(0, np.uint64)
        if groups is None
        else np.unique(groups[groups < _ALONE]).astype("u8")
    )


def given_roles(
    rows: int, sample_weight: ArrayLike | None, groups: ArrayLike | None
) -> dict[str, np.ndarray]:
    """Return a `Dataset`'s `weights` and `groups` from the arguments of `fit`."""
    found = {}
    for name, values in (("sample_weight", sample_weight), ("groups", groups)):
        if values is not None:
            require(np.shape(values) == (rows,), name, f"of shape ({rows},)", np.shape(values))
    if sample_weight is not None:
        weights = np.asarray(sample_weight)
        sound = weights.dtype.kind in "biuf" and (np.isfinite(weights) & (weights >= 0)).all()
        require(sound, "sample_weight", "finite numbers of at least 0", weights[:5].tolist())
        found["weights"] = weights.astype(np.float32)
    if groups is not None:
        found |= _groups(Column(pd.Series(np.asarray(groups, object))))
    return found


def _times(column: Column, decimal: str | None, order: str | None) -> np.ndarray:
    column = with_marked_dates(column, order)
    if column.cells.dtype.kind != "M" and (column.readings.numeric | column.readings.missing).all():
        return np.asarray(to_numbers(column.readings, decimal), np.float64)
    moments = to_dates(column, order).to_numpy().astype("datetime64[s]")
    return np.where(np.isnat(moments), np.nan, moments.astype(np.float64))


def _refuse(column: Column, wrong: np.ndarray, wanted: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"Column {column.cells.name!r}, {place(column.cells, row)}: "
            f"{quote(column.texts.iloc[row])} is not {wanted}; correct it, or remove the row."
        )
