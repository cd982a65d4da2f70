"""Labels as a list of tags per row."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from dela_tf.data import limits
from dela_tf.data.cells import as_text, is_collection, place
from dela_tf.data.labels import Labels
from dela_tf.data.names import clean_name, notice_lookalikes
from dela_tf.data.options import ReadOptions
from dela_tf.errors import InputError, listing, notify, quote

Tags = list[str] | None  # None: the row's labels are unknown.

_SEPARATORS = (",", ";", "|", "\n")
_UNKNOWN = ("?", "NaN", "nan")
_BRACKETS = ("[]", "()", "{}")
# NumPy prints lists without commas, and Python would join such strings into one.
_ADJACENT_STRINGS = re.compile(r"""\[\s*(?:(?:'[^'\\]*'|"[^"\\]*")\s*){2,}\]""")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def split_tags(column: pd.Series, options: ReadOptions) -> tuple[list[Tags], str | None]:
    """Each row's tags, and the separator that was used, if any."""
    rows = [_unpacked(column, row, cell) for row, cell in enumerate(column.tolist())]
    texts = [row for row in rows if isinstance(row, str)]
    separator = _separator(str(column.name), texts, options.tag_separator)

    def tags(row: Any) -> Tags:
        if isinstance(row, str):
            if row in (*_UNKNOWN, options.unknown) or not (row or options.blank_is_no):
                return None
            row = row.split(separator) if separator else [row]
        return [tag for tag in map(clean_name, row) if tag]

    found = [tags(row) for row in rows]
    lengths = {len(row) for row in found if row is not None}
    if len(lengths) == 1 and lengths.pop() > 2 and _distinct(found) <= {"0", "1"}:
        raise InputError(
            f"Column {column.name!r} holds lists of 0 and 1, not tags; give each label its own "
            "column for --labels, or list the numbers of the labels that are on."
        )
    return found, separator


def _unpacked(column: pd.Series, row: int, cell: Any) -> Any:
    """A list if the cell is one or spells one, and otherwise its text."""
    if not is_collection(cell):
        cell = as_text(cell)
        if cell[:1] + cell[-1:] not in _BRACKETS and not cell.startswith(('["', "['")):
            return cell
        cell = _parse_list(cell)
    if isinstance(cell, str):
        return cell
    if cell is None or isinstance(cell, dict) or any(map(is_collection, cell)):
        raise InputError(
            f"Column {column.name!r}, {place(column, row)}: {quote(column.iloc[row])} is not a "
            'plain list of tags; write it like ["a", "b"].'
        )
    return list(cell)


def _parse_list(text: str) -> Any:
    if _ADJACENT_STRINGS.fullmatch(text):
        return [single or double for single, double in _QUOTED.findall(text)]
    inner = text[1:-1].strip()
    if not re.search(r"""["'\[\]{}]""", inner):
        if text[0] == "(" and inner and "," not in inner:
            return text  # A tag such as "(none)".
        return inner.split() if re.fullmatch(r"[\d\s]*", inner) else inner.split(",")
    for parse in (json.loads, ast.literal_eval):
        try:
            parsed = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return parsed if is_collection(parsed) else [parsed]
    return None


def _separator(name: str, texts: Sequence[str], given: str | None) -> str | None:
    distinct = set(texts)
    if given is not None:
        return given
    found = [mark for mark in _SEPARATORS if any(mark in text for text in distinct)]
    if not found:
        found = [mark for mark in (" ", "/", "+") if _recombines(distinct, mark)]
        if not found:
            return None
    elif len(found) == 1:
        return found[0]
    raise unclear_separator(name, found)


def unclear_separator(name: str, found: Sequence[str | None]) -> InputError:
    """The error for a column of tags in which each of `found` may be the separator."""
    return InputError(
        f"The tags in column {name!r} may be divided by {listing(found)}; say what divides them "
        "with --tag-separator (',' keeps each cell whole if there are no commas)."
    )


def _recombines(cells: set[str], mark: str) -> bool:
    """Whether splitting at `mark` gives pieces that look like tags of their own."""
    split = [cell.split(mark) for cell in cells if mark in cell]
    pieces = {piece for parts in split for piece in parts}
    return len(split) > len(pieces) or any(all(p in cells for p in parts) for parts in split)


def named(rows: list[Tags], names: Sequence[str]) -> list[Tags]:
    """Replace tag numbers, counted from 0, by `names`. Tags that are names already stay."""
    lookup = {**{name: name for name in names}, **{str(i): name for i, name in enumerate(names)}}
    if strangers := _distinct(rows) - lookup.keys():
        raise InputError(
            f"The tags {listing(sorted(strangers))} are not among the {len(names)} label names or "
            f"their numbers 0 to {len(names) - 1}; correct --label-names."
        )
    return [None if row is None else [lookup[tag] for tag in row] for row in rows]


def tag_labels(rows: list[Tags], names: Sequence[str] | None = None) -> Labels:
    """Convert each row's tags to labels. Given `names`, other tags are left out."""
    seen = _distinct(rows)
    if names is None:
        names = sorted(seen, key=lambda tag: (0, len(tag), tag) if tag.isdecimal() else (1, 0, tag))
        notice_lookalikes(names, "tags")
    elif new := seen - set(names):
        notify(f"Left out {len(new)} tags that the model never saw: {listing(sorted(new))}.")
    limits.check_shape(rows=len(rows), labels=len(names))
    return Labels.from_tags(rows, names)


def _distinct(rows: list[Tags]) -> set[str]:
    return {tag for row in rows for tag in row or ()}
