"""Columns whose cells hold several values: lists of categories, and vectors."""

import re
from collections.abc import Iterable
from numbers import Real

import numpy as np

from dela_tf.data.tables.cells import MISSING_WORDS, as_text, is_collection, place
from dela_tf.data.tables.columns import EMPTY, LIST, VECTOR, Column
from dela_tf.data.tables.names import clean_name
from dela_tf.support.errors import InputError, quote

# They divide the items of a cell that has neither bars nor quotes.
WEAK_SEPARATORS = ",;\uff0c\u3001\u060c\uff1b\u061b"

LIST_REWRITES = (
    (r"""(?s)^c?\( *(['"].*['"]|[^()]*),? *\)$""", r"\1"),
    (r"(?s)^[\[{] *(.*[^ ]|) *[\]}]$", r"\1"),
    (r"""(?s)^['"](.*)['"]$""", r"|\1|"),
    (r"""['"](?: ?[,;][ \n]{0,20}|[ \n]{1,20})['"]""", "|"),
    ("[ \t'\"]{0,20}[|\uff5c\n][ \t'\"]{0,20}", "|"),
)


def kind_of_lists(column: Column) -> str | None:
    """Tell vectors from lists of categories, or ask. None means that no cell holds a list."""
    cells = column.cells.tolist() if column.cells.dtype == object else []
    first = next((row for row, cell in enumerate(cells) if is_collection(cell)), None)
    if first is None:
        return None
    lists = [cell for cell in cells if is_collection(cell) or as_text(cell)]
    if all(is_collection(cell) and not isinstance(cell, dict) for cell in lists):
        lengths = {len(cell) for cell in lists} - {0}
        leading = [item for cell in lists[:1000] for item in cell]
        if not lengths:
            return EMPTY
        if all(isinstance(item, str | bytes) for item in leading):
            return LIST
        numbers = all(isinstance(item, Real) for item in leading)
        if numbers and len(lengths) == 1 and any(item % 1 for item in leading):
            return VECTOR
    raise InputError(
        f"Column {column.cells.name!r} holds a list at {place(column.cells, first)}; name it in "
        "--category-list, --vector, --label-list, --text or --ignore."
    )


def to_lists(column: Column) -> np.ndarray:
    """Return each cell as text, (rows,), with "|" between the items of a list."""
    joined = (
        _joined(cell) if is_collection(cell) else clean_name(cell) for cell in column.cells.tolist()
    )
    return np.fromiter(joined, object, len(column.cells))


def _joined(items: Iterable[object]) -> str:
    text = "|".join(map(clean_name, items))
    # A bar shows that the commas in a lone item divide nothing.
    return f"{text}|" if "|" not in text and re.search(f"[{WEAK_SEPARATORS}]", text) else text


def to_vectors(column: Column) -> np.ndarray:
    """Return a float32 vector for each cell, (rows,). That of a missing cell is empty."""
    vectors, width = np.empty(len(column.cells), object), 0
    for row, cell in enumerate(column.cells.tolist()):
        vectors[row] = vector = _vector(cell)
        if vector is None or (len(vector) and len(vector) != (width := width or len(vector))):
            raise InputError(
                f"Column {column.cells.name!r}, {place(column.cells, row)}: {quote(cell)} is not a "
                f"vector of {width or 'finite'} numbers; write it like [0.1, -2.5], or leave it "
                "empty."
            )
    return vectors


def _vector(cell: object) -> np.ndarray | None:
    if not is_collection(cell):
        text = as_text(cell).lower()
        cell = [] if text in MISSING_WORDS else re.findall(r"[^\s,;|\[\](){}]+", text)
        # Decimals with commas would double its length.
        if re.search(r"\d,\d", text) and re.search(r"[;|]|\d\s+[-+\d]", text):
            return None
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(cell, np.float32)
    except (TypeError, ValueError):
        return None
    return vector if vector.ndim == 1 and not np.isinf(vector).any() else None
