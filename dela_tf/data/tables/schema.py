"""Converts a table's raw input columns, once: under a schema that is inferred, or a known one."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from dela_tf.data.dataset import FileConventions
from dela_tf.data.labels import Labels
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.columns import (
    ADDED_KINDS,
    DATETIME,
    IMAGE,
    LIST,
    NUMBER,
    VECTOR,
    Column,
    RawTable,
    is_used,
)
from dela_tf.data.tables.dates import order_of, to_dates, with_marked_dates
from dela_tf.data.tables.inference import infer_kinds
from dela_tf.data.tables.lists import to_lists, to_vectors
from dela_tf.data.tables.names import but_for_case, clean_name, respelt
from dela_tf.data.tables.numbers import Readings, common_mark, shown_mark, to_numbers
from dela_tf.data.tables.pictures import to_pictures
from dela_tf.support.errors import InputError, listing

# A DataFrame from `read` carries its kinds under this key of `attrs`.
KINDS_ATTRIBUTE = "dela_tf.kinds"


class Table(NamedTuple):
    """Cells that conform to their `kinds`, and how their file wrote them."""

    cells: pd.DataFrame
    kinds: dict[str, str]
    conventions: FileConventions


def infer_schema(raw: RawTable, inputs: list[str], options: ReadOptions, y: Labels | None) -> Table:
    """Settle the kinds of the columns `inputs`, and convert them. `y` shows any copies of it."""
    cells, semicolons = _Columns(raw.cells[inputs]), raw.delimiter == ";"
    kinds, plain_kinds = infer_kinds(cells, options, raw.declared, y)
    converted = _convert(cells, kinds, options, semicolons)
    conventions = FileConventions(
        decimal_marks=_decimal_marks(cells, kinds, options.decimal),
        semicolons=semicolons,
        date_orders=_date_orders(raw.cells, kinds, options),
        plain_kinds=plain_kinds,
    )
    return Table(converted, kinds, conventions)


def apply_schema(
    raw: RawTable,
    kinds: Mapping[str, str],
    options: ReadOptions | None = None,
    conventions: FileConventions | None = None,
) -> Table:
    """Convert the columns in `kinds`, where `conventions` settle what is left open."""
    converted = _convert(_Columns(raw.cells), kinds, options, raw.delimiter == ";", conventions)
    return Table(converted, dict(kinds), conventions or FileConventions())


class _Columns(dict[str, Column]):
    """A table's columns by name."""

    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__({name: Column(cells) for name, cells in table.items()})
        self.rows = len(table)


def _convert(
    table: _Columns,
    kinds: Mapping[str, str],
    options: ReadOptions | None = None,
    semicolons: bool = False,
    learnt: FileConventions | None = None,
) -> pd.DataFrame:
    """Return the columns in `kinds`, as floats (NaN if missing), text ("" if missing) or pictures.

    Columns that models leave out may be absent. The last two arguments go to `to_numbers`.
    """
    options = options or ReadOptions()
    others = [name for name in table if name not in kinds]
    found = {
        name: table[hit]
        for name in kinds
        for hit in ([name] if name in table else but_for_case(name, others))
    }
    if absent := [name for name, kind in kinds.items() if is_used(kind) and name not in found]:
        raise InputError(
            f"The model needs the columns {listing(absent)}, but the data has "
            f"{listing(table)}; add or rename them."
        )
    sparse = {n for n, column in found.items() if isinstance(column.cells.dtype, pd.SparseDtype)}
    numbers = {name for name in found if kinds[name] == NUMBER and name not in sparse}
    likely = common_mark(found[name].readings for name in numbers)
    values = {}
    for name, column in found.items():
        added = ADDED_KINDS.get(kinds[name])
        if name in numbers:
            values[name] = to_numbers(column.readings, options.decimal, likely, semicolons, learnt)
        elif kinds[name] == NUMBER:
            to_numbers(Readings.of(column.cells))  # Checked, and left sparse.
            values[name] = column.cells.array
        elif kinds[name] == IMAGE:
            values[name] = to_pictures(column, options)
        elif kinds[name] == DATETIME:
            order = options.date_order or (learnt.date_orders.get(name) if learnt else None)
            values[name] = to_dates(column, order).to_numpy()
        elif kinds[name] in (LIST, VECTOR):
            values[name] = to_lists(column) if kinds[name] == LIST else to_vectors(column)
        elif added is not None and added.convert is not None:
            values[name] = added.convert(column)
        else:
            texts = column.texts
            values[name] = (texts.map(clean_name) if is_used(kinds[name]) else texts).to_numpy()
    converted = pd.DataFrame(values, index=pd.RangeIndex(table.rows))
    converted.attrs[KINDS_ATTRIBUTE] = _Kinds(kinds)
    return converted


def _decimal_marks(table: _Columns, kinds: Mapping[str, str], forced: str | None) -> dict[str, str]:
    """Return the mark that `_convert` settles on, for each column of numbers written as text."""
    written = {
        name: table[name].readings
        for name, kind in kinds.items()
        if kind == NUMBER and not pd.api.types.is_numeric_dtype(table[name].cells.dtype)
    }
    likely = common_mark(written.values())
    marks = {name: forced or shown_mark(readings, likely) for name, readings in written.items()}
    return {name: mark for name, mark in marks.items() if mark}


def _date_orders(
    table: pd.DataFrame, kinds: Mapping[str, str], options: ReadOptions
) -> dict[str, str]:
    """Return the order of day, month and year that each column of dates is read in."""
    names = [name for name, kind in kinds.items() if kind == DATETIME]
    names += respelt([options.split_by_time], table.columns) if options.split_by_time else []
    orders = {
        name: order_of(
            with_marked_dates(Column(table[name]), options.date_order), options.date_order
        )
        for name in names
        if name in table
    }
    return {name: order for name, order in orders.items() if order}


class _Kinds(dict[str, str]):
    """These never change, so pandas need not copy them for every column access."""

    def __deepcopy__(self, memo: dict[int, object]) -> "_Kinds":
        return self
