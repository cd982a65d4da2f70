"""Excel workbooks."""

import itertools
import warnings
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import openpyxl
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats import grid
from dela_tf.data.formats.grid import Record
from dela_tf.data.formats.text import check_archive
from dela_tf.data.tables.cells import PADDING
from dela_tf.data.tables.columns import RawTable
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import to_dataset
from dela_tf.support.errors import InputError, listing


class _Sheet(NamedTuple):
    """The cells that hold a value, by row and column counted from 1, and the merged ranges."""

    rows: dict[int, dict[int, object]]
    merged: list[CellRange]


def read(request: Request) -> Dataset:
    """Read the one sheet that holds data, or the sheet that was named."""
    return to_dataset(pieces(request)[0], request)


def pieces(request: Request) -> list[RawTable]:
    """Return that sheet's cells, as one piece."""
    check_archive(request.path, "xlsx")
    with _workbook(request, computed=True) as book:
        title = _choose_sheet(book, request.options.sheet)
        sheet = _parse(book[title])
    rows = sheet.rows
    width, values = max(map(max, rows.values()), default=0), sum(map(len, rows.values()))
    limits.check_filling(len(rows), width, values)
    limits.check_bytes(len(rows) * width * 8)
    if not rows or values < (max(rows) - min(rows) + 1) * width:
        with _workbook(request, computed=False) as book:
            _refuse_uncomputed(_parse(book[title]), sheet)
    records: list[Record] = []
    for number, row in rows.items():
        cells = [_cell(row.get(column)) for column in range(1, width + 1)]
        if records and records[-1][0] < number - 1:
            records.append((number - 1, []))
        records.append((number, cells if any(cell != "" for cell in cells) else []))
    records = next(grid.without_blanks([records], request, "row"), [])
    if not records:
        raise InputError("It has no rows of data; check that it is the right file.")
    header, body = grid.find_header(records, request, "row")
    body = grid.without_totals(body, "row")
    _fill_merged(body, sheet.merged)
    table = grid.without_empty_columns(grid.under_header(header, body, "row"))
    return [RawTable(table)]


@contextmanager
def _workbook(request: Request, computed: bool) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(), request.path.open("rb") as file:
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=computed)) as book:
                yield book
    except InputError:
        raise
    except (KeyError, ValueError, SyntaxError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"It is not a whole xlsx file ({error}); save it again.") from None


def _parse(sheet: Any) -> _Sheet:
    """Read a sheet through openpyxl's parser, since its rows are padded to the last styled cell."""
    book, rows, values = sheet.parent, {}, 0
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=book.data_only,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, cells in parser.parse():
            if row := {
                cell["column"]: cell["value"] for cell in cells if cell["value"] is not None
            }:
                rows[number] = row
                limits.check_bytes((values := values + len(row)) * 8)
    return _Sheet(rows, list(parser.merged_cells.mergeCell) if parser.merged_cells else [])


def _fill_merged(body: list[Record], merged: list[CellRange]) -> None:
    """Give each cell of a merged range its value. A heading across all columns stays one cell."""
    numbers = [number for number, _ in body]
    for area in merged:
        rows = body[bisect_left(numbers, area.min_row) : bisect_right(numbers, area.max_row)]
        if not rows or rows[0][0] != area.min_row:
            continue
        columns = range(area.min_col - 1, min(area.max_col, width := len(rows[0][1])))
        if columns and (len(columns) < width or width == 1):
            for (_, cells), column in itertools.product(rows, columns):
                cells[column] = rows[0][1][columns[0]]


def filled_sheets(request: Request) -> list[str]:
    """Return the names of the visible sheets that hold data."""
    check_archive(request.path, "xlsx")
    with _workbook(request, computed=True) as book:
        return _filled(book)


def _filled(book: openpyxl.Workbook) -> list[str]:
    return [
        sheet.title
        for sheet in book.worksheets
        if sheet.sheet_state == "visible" and (len(book.worksheets) == 1 or _parse(sheet).rows)
    ]


def _choose_sheet(book: Any, wanted: str | None) -> str:
    if wanted in book.sheetnames:
        return str(wanted)
    filled = _filled(book)
    if wanted is None and len(filled) < 2:
        return str((filled or book.sheetnames)[0])
    raise InputError(f"Its sheets with data are {listing(filled)}; choose one with --sheet.")


def _refuse_uncomputed(formulas: _Sheet, computed: _Sheet) -> None:
    """A program may save formulas without any results, and those would read as blanks."""
    cells = [
        (number, result)
        for number, row in formulas.rows.items()
        for column, value in row.items()
        if isinstance(value, str)
        and value.startswith("=")
        and value != (result := computed.rows.get(number, {}).get(column))
    ]
    if cells and all(result is None for _, result in cells):
        raise InputError(
            f"Row {cells[0][0]} holds a formula without a stored result; open the workbook in a "
            "spreadsheet program and save it."
        )


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return "" if value is None else value
    # A workbook writes control characters as escapes, such as _x000D_ for a carriage return.
    return unescape(value).replace("\r\n", "\n").strip(PADDING)
