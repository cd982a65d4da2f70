"""Finds the table within a grid of cells, as a text file or a sheet holds it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from dela_tf.data.layouts import LAYOUTS
from dela_tf.data.tables.cells import MISSING_WORDS, as_text
from dela_tf.data.tables.names import clean_name
from dela_tf.data.tables.numbers import parse_number
from dela_tf.data.tables.request import Request
from dela_tf.support.errors import InputError, listing, notify

# A line or row number, and its cells ("" where blank). A wholly empty line has none.
Record = tuple[int, list[Any]]

_MOST_TITLE_ROWS, _ROWS_TRIED = 30, 200
_FEWEST_ROWS_UNDER_UNITS, _ROWS_FOR_UNITS, _LONGEST_UNIT = 4, 30, 20
_DASHES = ("-", "\u2013", "\u2014")  # They stand for a number without a unit.
_FORMAT = re.compile(r"(?i)\(.*\)|\[.*\]|[ymdhs:/. -]{5,}|units?:?|text|string|date|y(es)?/no?")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


class Header(NamedTuple):
    """The column names, and the cells that spell them if the file has a header row."""

    names: list[str]
    cells: list[Any] | None


def expected_names(request: Request) -> set[str]:
    """Column names that the header should hold, so far as they are known, in folded case."""
    options = request.options
    names = {
        *options.labels,
        *options.text,
        *options.category,
        *options.image,
        options.label_list or "",
    }
    names |= {part for name in names for part in name.split(",")}
    names |= set(request.like.feature_names if request.like else ())
    return {clean_name(name).casefold() for name in names if name and not name.isdecimal()}


def names_found(cells: Sequence[Any], expected: set[str]) -> int:
    """How many of the expected names a row holds."""
    return len(expected.intersection(clean_name(cell).casefold() for cell in cells))


def without_blanks(
    groups: Iterable[list[Record]], request: Request, unit: str
) -> Iterator[list[Record]]:
    """Yield the records of each group that are rows of the table. No group is left empty.

    Wholly empty lines are no rows. Empty cells are one if it is to be predicted, except for the
    lines of bare separators that spreadsheets leave at a file's end.
    """
    predicting = request.like is not None and not request.with_labels
    started, gap, waiting = False, False, list[Record]()
    for records in groups:
        rows: list[Record] = []
        for record in records:
            cells, begun = record[1], started or not request.options.header
            if any(cell != "" for cell in cells) or (predicting and begun and len(cells) == 1):
                if gap and predicting:
                    notice_empty(unit)
                rows += [*waiting, record]
                started, gap, waiting = True, False, []
            elif begun and predicting and cells:
                waiting.append(record)
            else:
                gap = started
        if rows:
            yield rows
    if waiting:
        notify(f"Skipped the empty cells from {unit} {waiting[0][0]} to the end.")


def notice_empty(unit: str) -> None:
    """Say that an empty line between rows gets no prediction."""
    notify(f"Skipped empty {unit}s, which are not counted as rows and get no prediction.")


def find_header(records: list[Record], request: Request, unit: str) -> tuple[Header, list[Record]]:
    """The header among a file's first records, and the records below it."""
    if request.options.header:
        start = _header_position(records, request)
        start, header, height = _tools_header(records, start)
        if _all_numbers(header) and not (request.options.labels or request.like):
            raise InputError(
                f"The first {unit} holds numbers ({listing(header, 4)}) where names should be; "
                "if there is no header row, add --no-header."
            )
        if start:
            notify(f"Skipped the title above the header on {unit} {records[start][0]}.")
        return Header(header, list(records[start][1])), _without_units(
            records[start + height :], unit
        )
    return Header(_positions(_usual_width(records), request), None), records


def _tools_header(records: list[Record], found: int) -> tuple[int, list[str], int]:
    """Return where the header starts, its names, and its number of rows, as a tool lays it out."""
    for start in sorted({found, max(0, found - 1)}, reverse=True):
        rows = [list(map(clean_name, cells)) for _, cells in records[start:][:_ROWS_TRIED]]
        if header := next(filter(None, (layout.header(rows) for layout in LAYOUTS)), None):
            return start, *header
    return found, list(map(clean_name, records[found][1])), 1


def _without_units(body: list[Record], unit: str) -> list[Record]:
    """Drop a first row that has units above the columns of numbers, and no values elsewhere."""
    if len(body) < _FEWEST_ROWS_UNDER_UNITS:
        return body
    has_unit, rows = False, (cells for _, cells in body[:_ROWS_FOR_UNITS])
    for first, *rest in (map(as_text, column) for column in zip(*rows, strict=False)):
        if not first:
            continue
        filled = [cell for cell in rest if cell.lower() not in MISSING_WORDS]
        if _is_number(first) or first in filled:
            return body
        if first.lower() in MISSING_WORDS and first not in _DASHES:
            continue
        if filled and all(map(_is_number, filled)) and len(first) <= _LONGEST_UNIT:
            has_unit = True
        elif first not in _DASHES and not _FORMAT.fullmatch(first):
            return body
    if has_unit:
        notify(f"Skipped the units under the header, on {unit} {body[0][0]}.")
    return body[has_unit:]


def _is_number(text: str) -> bool:
    return parse_number(text, ".") is not None or parse_number(text, ",") is not None


def without_totals(records: list[Record], unit: str) -> list[Record]:
    """A file's last records, less a closing row of totals."""
    if len(records) > 2 and _is_total(records[-1][1], records[-2][1]):
        notify(f"Skipped the totals on {unit} {records[-1][0]}.")
        return records[:-1]
    return records


def under_header(found: Header, records: list[Record], unit: str) -> pd.DataFrame:
    """Records as a table. Repeats of the header are left out."""
    header = found.names
    width, needed = len(header), _filled_width(header)
    if sum(map(bool, header)) > 1:  # One cell can spell its column's name by chance.
        kept = [record for record in records if record[1] != found.cells]
        if len(kept) < len(records):
            notify("Skipped rows that repeat the header.")
        records = kept
    for number, cells in records:
        if (len(cells) < needed and _filled_width(cells)) or (
            len(cells) > width and _filled_width(cells) > width
        ):
            raise InputError(
                f"{unit.capitalize()} {number} has {len(cells)} cells where the table has "
                f"{width}; quote cells that hold the separator, and remove notes and totals."
            )
    return pd.DataFrame(
        [c if len(c) == width else [*c[:width], *[""] * (width - len(c))] for _, c in records],
        index=pd.Index([number for number, _ in records], name=unit),
        columns=[name or _unnamed(index) for index, name in enumerate(header)],
        dtype=object,
    )


def _unnamed(position: int) -> str:
    return f"unnamed_{position + 1}"


def without_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns of a table from `under_header` that have neither a name nor a value."""
    named = (name != _unnamed(position) for position, name in enumerate(table.columns))
    return table.loc[:, [has or (table.iloc[:, i] != "").any() for i, has in enumerate(named)]]


def _header_position(records: list[Record], request: Request) -> int:
    top = [cells for _, cells in records[:_MOST_TITLE_ROWS]]
    expected = expected_names(request)
    hits = [names_found(cells, expected) for cells in top]
    filled = [sum(cell != "" for cell in cells) for cells in top]
    width = _usual_width(records)
    for position, cells in enumerate(top):
        if max(hits):
            is_header = hits[position] == max(hits)
        else:
            # A title fills few cells. A header may lack only the name of an index column.
            roomy = filled[position] + (cells[0] == "" and filled[position] > 0) > max(filled) / 2
            is_header = roomy and len(cells) >= width - 1
        if is_header:
            return position
    return 0


def _positions(width: int, request: Request) -> list[str]:
    """Names for columns without a header. Label columns that a file lacks are counted past."""
    like, names = request.like, [str(number + 1) for number in range(width)]
    if like is None or like.options.header or like.kinds is None:
        return names
    labels = {*like.options.labels, like.options.label_list} - {None}
    ignored = (part for item in like.options.ignore for part in item.split(","))
    full = max(int(n) for n in (*like.kinds, *labels, *ignored) if n and n.isdecimal())
    unlabelled = [str(n) for n in range(1, full + 1) if str(n) not in labels]
    if width == len(unlabelled):
        return unlabelled
    if width == full or names == unlabelled[:width]:
        return names
    raise InputError(
        f"It has {width} columns and no header, so it needs the training file's {full}, or the "
        f"{len(unlabelled)} that are not labels."
    )


def _is_total(cells: Sequence[Any], above: Sequence[Any]) -> bool:
    """Whether a last row is "Total", some numbers, and gaps where the row above has values."""
    title, *rest = [text for text in map(as_text, cells) if text] or [""]
    numbers = all(map(_is_number, rest))
    gaps = len(rest) + 1 < sum(cell != "" for cell in above)
    return bool(_TOTAL.fullmatch(title)) and bool(rest) and numbers and gaps


def _usual_width(records: list[Record]) -> int:
    counts = Counter(len(cells) for _, cells in records[:1000])
    return max(counts, key=lambda width: (counts[width], width))


def _filled_width(cells: Sequence[Any]) -> int:
    width = len(cells)
    while width and cells[width - 1] == "":
        width -= 1
    return width


def _all_numbers(cells: Sequence[Any]) -> bool:
    """Whether a header is really data. Names such as 0, 1, 2 are what pandas writes, though."""
    texts = [text for text in map(as_text, cells) if text]
    counts_up = texts == [str(number) for number in range(len(texts))] and len(texts) > 2
    numeric = (parse_number(text.replace(",", "."), ".") is not None for text in texts)
    return not counts_up and (all(numeric) or texts.count("0") + texts.count("1") > 2)
