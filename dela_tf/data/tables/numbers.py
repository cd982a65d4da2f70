"""Numbers as people write them: 1,234.5 and 1.234,5, with signs, currencies and per cents."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from dela_tf.data.dataset import FileConventions
from dela_tf.data.tables.cells import MISSING_WORDS, as_text, place
from dela_tf.support.errors import InputError, quote

_CURRENCY = re.compile(r"^([+-]?)\s?[$€£¥₹]\s?|\s?[$€£¥₹]$")
_INFINITY = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)
_LETTER_OF_NO_NUMBER = re.compile(r"[^\W\d_einfty]", re.IGNORECASE)
_PLAIN_CHARACTERS = re.compile(r"[0-9.eE+\-\n]*")
_LIKE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
# Ledgers write "1.50-". A whole number such as "18-" is more often an open range.
_MINUS_AT_THE_END = re.compile(r"\d.*[.,]\d+-")
_LARGEST = float(np.finfo(np.float32).max)


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other} '\u2019\xa0\u2009\u202f]\d{{3}})+"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if other == "," else ""
    body = rf"(?:(?:{grouped}{indian}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    return re.compile(rf"[+-]?{body}(?:[eE][+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(text: str, mark: str) -> float | None:
    """The value of `text` with `mark` as its decimal mark, or None if it is no number."""
    if _LETTER_OF_NO_NUMBER.search(text):
        return None
    text, scale = text.replace("\u2212", "-"), 1.0
    if text.startswith("(") and text.endswith(")"):
        text, scale = text[1:-1], -1.0
    elif _MINUS_AT_THE_END.fullmatch(text):
        text, scale = text[:-1], -1.0
    if text.endswith("%"):
        text, scale = text[:-1].rstrip(), scale * 100
    text = _CURRENCY.sub(lambda match: match[1] or "", text, count=1)
    if _INFINITY.fullmatch(text):
        return np.inf
    if not _PATTERNS[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", ".")) / scale


@dataclass(frozen=True)
class Readings:
    """A column read under both decimal marks.

    Attributes:
        values: For each mark, (rows,) floats; NaN where the cell is missing or no number.
        missing: (rows,) Booleans.
    """

    column: pd.Series
    values: dict[str, np.ndarray]
    missing: np.ndarray

    @classmethod
    def of(cls, column: pd.Series) -> "Readings":
        """Read a column of any type."""
        if pd.api.types.is_numeric_dtype(column.dtype):
            values = column.to_numpy(np.float64, na_value=np.nan)
            return cls(column, dict.fromkeys(_PATTERNS, values), np.isnan(values))
        cells = column.tolist()
        if (plain := _plain_readings(cells)) is not None:
            return cls(column, plain, np.isnan(plain["."]))
        known: dict[str, tuple[Any, ...]] = {}
        rows = []
        for cell in cells:
            if isinstance(cell, Number) and cell == cell:
                value = np.inf if isinstance(cell, int) and abs(cell) > _LARGEST else cell
                rows.append((value, value, False))
                continue
            text = as_text(cell)
            if text not in known:
                both = (parse_number(text, mark) for mark in _PATTERNS)
                known[text] = (*both, text.lower() in MISSING_WORDS)
            rows.append(known[text])
        point, comma, missing = np.array(rows, np.float64).reshape(-1, 3).T
        return cls(column, {".": point, ",": comma}, missing == 1)

    @property
    def numeric(self) -> np.ndarray:
        """Which cells are numbers under either mark."""
        return ~np.isnan(self.values["."]) | ~np.isnan(self.values[","])

    def votes(self, mark: str) -> int:
        """How many cells are numbers under this mark alone."""
        other = "," if mark == "." else "."
        return int((~np.isnan(self.values[mark]) & np.isnan(self.values[other])).sum())


def _plain_readings(cells: list[Any]) -> dict[str, np.ndarray] | None:
    """The quick way, for cells that are all like `-1.5e3` or empty."""
    try:
        if not _PLAIN_CHARACTERS.fullmatch("\n".join(cells)):
            return None
        point = np.array([cell or "nan" for cell in cells], np.float64)
    except (TypeError, ValueError):
        return None
    comma = point.copy()
    for row, cell in enumerate(cells):
        if "." in cell:
            comma[row] = float(cell.replace(".", "")) if _LIKE_THOUSANDS.fullmatch(cell) else np.nan
    return {".": point, ",": comma}


def common_mark(columns: Iterable[Readings]) -> str | None:
    """The decimal mark that a table's numbers show, if they show exactly one."""
    shown = {mark for readings in columns for mark in _PATTERNS if readings.votes(mark)}
    return shown.pop() if len(shown) == 1 else None


def shown_mark(readings: Readings, likely: str | None) -> str | None:
    """Return the mark that most of a column's cells show, or else `likely`."""
    lead = readings.votes(".") - readings.votes(",")
    return "." if lead > 0 else "," if lead < 0 else likely


def open_mark(name: str, semicolons: bool, learnt: FileConventions | None) -> str | None:
    """Return the mark that a cell such as `1.234` takes where its file shows none, if any does."""
    mark = learnt.decimal_marks.get(name) if learnt else None
    # A file that has gained semicolons went through a spreadsheet that may use decimal commas.
    return None if mark == "." and semicolons and learnt and not learnt.semicolons else mark


def to_numbers(
    readings: Readings,
    forced: str | None = None,
    likely: str | None = None,
    semicolons: bool = False,
    learnt: FileConventions | None = None,
) -> np.ndarray:
    """Return a column's values, (rows,) with NaN for missing. An error names the first bad cell.

    Args:
        readings: The column.
        forced: The decimal mark that the user gave.
        likely: The mark that other columns show, used if this one does not settle it.
        semicolons: Whether semicolons divide the cells, which makes even `1.234` ambiguous.
        learnt: The training file's conventions. With them, no cell has one value alone and another
            beside its neighbours: such a cell is asked about.
    """
    column, point, comma = readings.column, readings.values["."], readings.values[","]

    def refuse(rows: np.ndarray, problem: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            cell = quote(as_text(column.iloc[row]))
            raise InputError(f"Column {column.name!r}, {place(column, row)}: {cell} {problem}.")

    # "1,234" is larger read with a point as the mark; "1.234" is larger with a comma.
    like_1_comma_234, like_1_point_234 = abs(point) > abs(comma), abs(point) < abs(comma)
    question = "may hold thousands or decimals; settle it with --decimal . or --decimal ,"
    shown, usual = shown_mark(readings, likely), open_mark(str(column.name), semicolons, learnt)
    if not (forced or shown or usual):
        refuse(like_1_comma_234 | (semicolons & like_1_point_234), question)
    elif not forced and shown and usual not in (None, shown):
        refuse(like_1_comma_234 | like_1_point_234, question)
    elif not forced and shown == "," and learnt and not (usual or semicolons):
        refuse(like_1_point_234, question)
    values = readings.values[forced or shown or usual or "."]
    refuse(
        np.isnan(values) & ~readings.missing,
        "is not a number like the rest; correct or empty the cell, or train with the column as "
        "--category or --text",
    )
    refuse(abs(values) > _LARGEST, "is infinite or too large; correct or empty the cell")
    return values
