"""CSV and TSV, in the dialects that spreadsheets write."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import pandas as pd

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats import grid
from dela_tf.data.formats.grid import Record, expected_names, names_found
from dela_tf.data.formats.text import text_blocks
from dela_tf.data.tables.cells import PADDING
from dela_tf.data.tables.columns import RawTable
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import Survey, to_dataset
from dela_tf.support.errors import InputError, notify

__all__ = ["Survey", "pieces", "read", "to_dataset"]

_DELIMITERS = ("\t", ";", ",", "|")
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?[^\w\n]*(?=\n)', re.IGNORECASE)
_SAMPLE_RECORDS = 200
_LONGEST_CELL = 2**30


class _UnclosedQuoteError(InputError):
    """The text ended within the row that starts on `line`."""

    line = 0


def read(request: Request) -> Dataset:
    """Read a delimited table, as the `pieces` that a stream would see."""
    tables, rows = [], 0
    for table in pieces(request, whole=True):
        limits.check_bytes((rows := rows + len(table)) * limits.BYTES_PER_ROW)
        tables.append(table)
    if not tables:
        raise InputError("It is empty, or has no rows of data; check that it is the right file.")
    table = tables[0].with_cells(grid.without_empty_columns(pd.concat(t.cells for t in tables)))
    tables.clear()
    return to_dataset(table, request)


def pieces(request: Request, whole: bool = False) -> Iterator[RawTable]:
    """Yield tables of a few megabytes. Those that are to be kept `whole` have a size limit."""
    blocks = text_blocks(request.path, request.options.encoding, whole)
    delimiter, head = _delimiter(next(blocks, (1, ""))[1], request)
    groups = _record_groups(itertools.chain([(1, head)], blocks), delimiter)
    header = None
    held: list[Record] = []  # The last three rows wait, since the file may end in totals.
    for records in itertools.chain(grid.without_blanks(groups, request, "line"), [[]]):
        if not records:
            ready = grid.without_totals(held, "line")
        else:
            if header is None:
                header, records = grid.find_header(records, request, "line")
            ready, held = (held + records)[:-3], (held + records)[-3:]
        if header and len(table := grid.under_header(header, ready, "line")):
            cells = table if whole else grid.without_empty_columns(table)
            yield RawTable(cells, delimiter=delimiter)


def _record_groups(blocks: Iterable[tuple[int, str]], delimiter: str) -> Iterator[list[Record]]:
    """Each block's records. A row whose quoted cell runs on is read with the next block."""
    rest = ""
    for line, block in blocks:
        first, text, rest = line - rest.count("\n"), rest + block, ""
        try:
            records = _all_records(text, delimiter, first)
        except _UnclosedQuoteError as error:
            *whole, rest = text.split("\n", error.line - first)
            limits.check_row(len(rest), error.line)
            records, unclosed = _all_records("\n".join(whole), delimiter, first), error
        yield records
    if rest:
        raise unclosed


def _delimiter(text: str, request: Request) -> tuple[str, str]:
    """The delimiter, and the text without a first line such as `sep=;`."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    delimiter = request.options.delimiter
    if stated := _STATED_DELIMITER.match(text):
        delimiter, text = delimiter or stated[1], text[stated.end() :]
    return delimiter or _sniff(text, request), text


def _records(text: str, delimiter: str, first: int = 1, strict: bool = True) -> Iterator[Record]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line, lines = first, text.split("\n")
    try:
        for cells in reader:
            written = lines[line - first : reader.line_num]
            if strict and len(written) > 1 and _are_rows(written, delimiter, len(cells)):
                notify(
                    f"Quotes join lines {line} to {line + len(written) - 1} into one row, though "
                    "each looks like a row; if they are, put such cells in quotes and write each "
                    '" as "".'
                )
            is_empty = len(cells) == 1 and not written[0].strip(PADDING)
            yield line, [] if is_empty else [cell.strip(PADDING) for cell in cells]
            line = reader.line_num + first
    except csv.Error as error:
        message = (
            f"The row that starts on line {line} has a stray or unclosed quote ({error}); put the "
            'cell in quotes, and write any quote within it as "".'
        )
        if "end of data" not in str(error):
            raise InputError(message) from None
        unclosed = _UnclosedQuoteError(message)
        unclosed.line = line
        raise unclosed from None


def _are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    # Such tab-separated lines are read as rows in any case.
    return delimiter != "\t" and width > 1 and all(n.count(delimiter) == width - 1 for n in lines)


def _all_records(text: str, delimiter: str, first: int) -> list[Record]:
    # Tab-separated files are often written without quoting, so that a quote is just a character.
    # That is certain when every line is a whole row, yet quoting would fail or swallow lines.
    lines = text.removesuffix("\n").split("\n") if delimiter == "\t" else []
    tabs = Counter(line.count("\t") for line in lines if line.strip())
    whole_rows = len(tabs) == 1 and 0 not in tabs
    try:
        try:
            records = list(_records(text, delimiter, first))
        except _UnclosedQuoteError:
            raise
        except InputError:
            # Spaces after a closing quote are the one fault that is safe to mend.
            mended = re.sub(rf'" +(?=[{re.escape(delimiter)}\n]|$)', '"', text)
            records = list(_records(mended, delimiter, first))
        if not whole_rows or sum(len(c) > 1 and any(c) for _, c in records) == tabs.total():
            return records
    except InputError:
        if not whole_rows:
            raise
    cells = ([c.strip(PADDING) for c in line.split("\t")] if "\t" in line else [] for line in lines)
    return list(enumerate(cells, first))


def _sniff(text: str, request: Request) -> str:
    """The delimiter that reveals the expected names, else the one that splits most evenly."""
    usual = "," if request.suffix == ".csv" else "\t"
    expected = expected_names(request)

    def fitness(delimiter: str) -> tuple[int, float, bool]:
        sample = itertools.islice(_records(text, delimiter, strict=False), _SAMPLE_RECORDS)
        rows = [cells for _, cells in sample if any(cells)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        evenness = max(widths.values(), default=0) / max(1, len(rows))
        found = max((names_found(cells, expected) for cells in rows[:30]), default=0)
        # Tabs seldom occur by chance; commas do, as decimal marks and within lists of tags.
        return found, evenness if evenness > 0.5 else 0, delimiter == usual and evenness <= 0.5

    return max(_DELIMITERS, key=fitness)
