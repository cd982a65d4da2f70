"""Excel workbooks."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import openpyxl

from dela_tf.data import limits
from dela_tf.data.cells import PADDING
from dela_tf.data.dataset import Dataset
from dela_tf.data.readers.archive import check_archive
from dela_tf.data.readers.grid import Record, to_table
from dela_tf.data.request import Request
from dela_tf.data.table import interpret
from dela_tf.errors import InputError, listing


def read(request: Request) -> Dataset:
    """Read the one sheet that holds data, or the sheet that was named."""
    check_archive(request.path, "xlsx")
    with _workbook(request, computed=True) as book:
        title = _choose_sheet(book, request.options.sheet)
        rows = dict(_rows(book[title]))
    if any(cell is None for row in rows.values() for cell in row):
        with _workbook(request, computed=False) as book:
            _refuse_uncomputed(book[title], rows)
    width = max(map(len, rows.values()), default=0)
    limits.check_bytes(len(rows) * width * 8)
    records: list[Record] = [
        (number, [_cell(value) for value in row] + [""] * (width - len(row)))
        for number, row in rows.items()
    ]
    return interpret(to_table(records, request, "row"), request)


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


def _rows(sheet: Any) -> Iterator[tuple[int, tuple]]:
    sheet.reset_dimensions()  # The stated ones are often wrong.
    cells = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        cells += len(row)
        limits.check_bytes(cells * 8)
        if row:
            yield number, row


def _choose_sheet(book: Any, wanted: str | None) -> str:
    if wanted in book.sheetnames:
        return str(wanted)
    filled = [
        sheet.title
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and any(cell is not None for _, row in _rows(sheet) for cell in row)
    ]
    if wanted is None and len(filled) < 2:
        return str((filled or book.sheetnames)[0])
    raise InputError(f"Its sheets with data are {listing(filled)}; choose one with --sheet.")


def _refuse_uncomputed(formulas: Any, computed: dict[int, tuple]) -> None:
    """A program may save formulas without any results, and those would read as blanks."""
    cells = [
        (number, computed[number][column])
        for number, row in _rows(formulas)
        for column, value in enumerate(row)
        if isinstance(value, str) and value.startswith("=") and value != computed[number][column]
    ]
    if cells and all(result is None for _, result in cells):
        raise InputError(
            f"Row {cells[0][0]} holds a formula without a stored result; open the workbook in a "
            "spreadsheet program and save it."
        )


def _cell(value: Any) -> Any:
    return "" if value is None else value.strip(PADDING) if isinstance(value, str) else value
