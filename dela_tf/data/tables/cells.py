"""Single table cells: emptiness, text form, and where to find one again."""

import re
from collections.abc import Collection
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

# Missing in a column of numbers or of indicators. In other columns these are ordinary values.
MISSING_WORDS = frozenset(
    {"", "?", "-", "--", "\u2013", "\u2014", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan"}
    | {"null", "none", "\\n"}
)
BOOLEAN_WORDS = ("true", "false", "yes", "no")  # As categories, the same in any letter case.
# What pads a cell unseen: white space, zero-width spaces and byte-order marks.
PADDING = " \t\r\n\f\v\xa0\u2009\u202f\u3000\u200b\ufeff"
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def is_collection(cell: object) -> TypeGuard[Collection[object]]:
    """Whether a cell holds several values."""
    return isinstance(cell, list | tuple | set | frozenset | dict | np.ndarray)


def storable_text(text: str) -> str:
    """Replace half an emoji, which JSON can hold and nothing else can."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def as_text(cell: Any) -> str:
    """A cell as text, the same whichever format stored it: 3.0 is "3", and a missing cell ""."""
    if isinstance(cell, str):
        return storable_text(cell).strip(PADDING)
    if isinstance(cell, bytes):
        return as_text(cell.decode("utf-8", "backslashreplace"))
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if not is_collection(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def text_column(column: pd.Series) -> pd.Series:
    """`as_text` of every cell."""
    texts = [as_text(cell) for cell in column.tolist()]
    return pd.Series(texts, index=column.index, name=column.name, dtype=object)


def place(column: pd.Series, position: int) -> str:
    """Where a cell is, for a message. Readers index their tables by line or row number."""
    unit = column.index.name if column.index.name in ("line", "row") else "index"
    return f"{unit} {column.index[position]}"


def as_plain_cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def is_escaped(cell: object) -> bool:
    """Say whether `as_plain_cell` has put an apostrophe before a cell."""
    return isinstance(cell, str) and cell[:1] == "'" and bool(_FORMULA.match(cell))


def as_written(cell: object) -> object:
    """Undo `as_plain_cell`."""
    return str(cell)[1:] if is_escaped(cell) else cell
