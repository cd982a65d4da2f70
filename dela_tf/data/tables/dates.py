"""Dates in their usual spellings.

One list of rewrites brings every spelling into one form. Its patterns mean the same to Python and
to TensorFlow, so files and the SavedModel read a date alike.
"""

import functools
import re
from datetime import datetime, timedelta

import pandas as pd

from dela_tf.data.options import DATE_ORDERS
from dela_tf.data.tables.cells import MISSING_WORDS, place
from dela_tf.data.tables.columns import Column
from dela_tf.support.errors import InputError, quote

# The year, month, day, hour, minute and second, and then 1 for a.m., 2 for p.m. or else 0.
FIELDS = r"=( \d{1,4}){7}"
FIRST_SHORT_YEAR = 1970  # A year of two digits lies in the hundred from this one.
NO_DATE = "|".join(re.escape(word) for word in sorted({*MISSING_WORDS, "nat"}) if word.isascii())
# A spreadsheet's days from 1954 to 2064, and Unix seconds or milliseconds up to 2033.
SERIAL_DAYS, UNIX_SECONDS = r"[2-5]\d{4}(\.\d+)?", r"(1\d{9}|[3-9]\d{8})(\.\d+)?|(1\d{9})\d{3}"
SERIAL_OF_1970 = 25_569
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY, _MONTH, _YEAR = r"(\d\d?)(?:st|nd|rd|th)?", r"([a-z]{3})[a-z]*\.?", r"(\d{4}|\d\d)\b"
_DAY_OR_MONTH_FIRST = rf"^(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}"
BY_ORDER = {
    "dmy": (_DAY_OR_MONTH_FIRST, r"= \3 \2 \1;"),
    "mdy": (_DAY_OR_MONTH_FIRST, r"= \3 \1 \2;"),
    "ymd": (r"^(\d\d)[-/.](\d\d?)[-/.](\d\d?)\b", r"= \1 \2 \3;"),
}
_SPACED_DOTS = (r"^(\d+)\. (\d\d?)\. (\d+)\.?", r"\1.\2.\3")
_CENTURIES = ("19", "20")
_MONTH_AND_YEAR = re.compile(r"(0?[1-9]|1[0-2])(?:[-/.]|(?=\d{4}$))((?:19|20)\d\d?)")
_TIME = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]m)?"
_ZONE = r" ?(?:[a-z]{1,4})?(?:[+-]\d\d?:?\d?\d?)?"


@functools.cache
def rewrites(order: str | None) -> list[tuple[str, str]]:
    """Return the patterns and replacements that turn a date in lower case into `FIELDS`."""
    return [
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
        _SPACED_DOTS,
        (
            "^([0-9]{4})[\u5e74\ub144] ?([0-9]+)[\u6708\uc6d4] ?([0-9]+)[\u65e5\uc77c] ?",
            r"\1-\2-\3 ",
        ),
        (r"^(\d{4})[-/](\d\d?)$", r"\1-\2-1"),
        (rf"^{_MONTH},? (\d{{4}})$", r"1 \1 \2"),
        (" at ", " "),
        (" $", ""),
        (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", r"= \1 \2 \3;"),
        (r"^(\d{4})(\d\d)(\d\d)\b", r"= \1 \2 \3;"),
        *([BY_ORDER[order]] if order else []),
        (rf"^{_DAY}\.?[ /-]{_MONTH},?[ /-]{_YEAR}", r"= \3 \2 \1;"),
        (rf"^{_MONTH} {_DAY},? {_YEAR}", r"= \3 \1 \2;"),
        *((f" {name} ", f" {number} ") for number, name in enumerate(_MONTHS, 1)),
        (rf";[t, ]+{_TIME}{_ZONE}$", r" \1 \2 0\3 0\4"),
        ("0am$", "1"),
        ("0pm$", "2"),
        (";$", " 0 0 0 0"),
    ]


def parse(text: str, order: str | None) -> datetime | None:
    """Return the time on the writer's clock, or None if `text` is no date in this order."""
    text = text.lower()
    for pattern, replacement in rewrites(order):
        text = re.sub(pattern, replacement, text)
    if not re.fullmatch(FIELDS, text):
        return None
    year, month, day, hour, minute, second, half = map(int, text.split()[1:])
    if year < 100:
        year = FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100
    try:
        return datetime(
            year, month, day, hour % 12 + 12 * (half - 1) if half else hour, minute, second
        )
    except ValueError:
        return None


def _counted(text: str) -> datetime | None:
    """Read `SERIAL_DAYS` or `UNIX_SECONDS`."""
    if re.fullmatch(SERIAL_DAYS, text):
        return datetime(1970, 1, 1) + timedelta(
            seconds=round((float(text) - SERIAL_OF_1970) * 86_400)
        )
    if found := re.fullmatch(UNIX_SECONDS, text):
        return datetime(1970, 1, 1) + timedelta(seconds=int(found[1] or found[3]))
    return None


def order_of(column: Column, known: str | None = None) -> str | None:
    """Return the `known` order, or else the one that a column shows. None if it needs none."""
    texts = [
        text
        for text in column.filled.unique()
        if re.match(_DAY_OR_MONTH_FIRST, re.sub(*_SPACED_DOTS, text))
    ]
    if known or not texts:
        return known
    readings = {order: tuple(parse(text, order) for text in texts) for order in DATE_ORDERS}
    fitting = [order for order in DATE_ORDERS if None not in readings[order]]
    if len(fitting) > 1:
        raise InputError(
            f"The dates in column {column.cells.name!r}, such as {quote(texts[0])}, can be read in "
            f"more than one way; add --date-order {' or '.join(fitting)}."
        )
    return min(DATE_ORDERS, key=lambda order: readings[order].count(None))


def to_dates(column: Column, known_order: str | None = None) -> pd.Series:
    """Return each cell as ISO 8601 text without a zone, or as "" if it is missing."""
    column = with_marked_dates(column, known_order)
    order, found = order_of(column, known_order), {}
    for text in column.texts.unique():
        if moment := parse(text, order) or _counted(text):
            found[text] = moment.isoformat()
        elif re.fullmatch(NO_DATE, text.lower()):
            found[text] = ""
        else:
            row = int((column.texts == text).to_numpy().argmax())
            remedy = f", or set --date-order, which is now {order}" if order else ""
            raise InputError(
                f"Column {column.cells.name!r}, {place(column.cells, row)}: {quote(text)} is not a "
                f"date; write it like 2024-03-31 or 2024-03-31 17:05{remedy}."
            )
    return column.texts.map(found)


def with_marked_dates(column: Column, order: str | None = None) -> Column:
    """Rewrite a column of dates that look like numbers, such as `01.2023` or `25012023`.

    A spreadsheet may have dropped their leading and trailing zeros. Other columns stay as they are.
    """
    texts = column.filled.unique()
    if all(months := [_MONTH_AND_YEAR.fullmatch(text) for text in texts]):
        marked = [f"{found[2]:0<4}-{found[1]}-1" for found in months if found]
    elif all(re.fullmatch(r"\d{7,8}", text) for text in texts) and not all(
        parse(text, None) and text[:2] in _CENTURIES for text in texts
    ):
        marked = [f"{text[:-6]}.{text[-6:-4]}.{text[-4:]}" for text in texts]
        fits = (
            all(parse(text, each) for text in marked) for each in (order or "dmy", order or "mdy")
        )
        if not (all(text[-4:-2] in _CENTURIES for text in texts) and any(fits)):
            return column
    else:
        return column
    return Column(column.texts.map(dict(zip([*texts, ""], [*marked, ""], strict=True))))
