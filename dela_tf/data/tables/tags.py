"""From a column that holds each row's tags, however they are joined or wrapped, to labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dela_tf.data import limits
from dela_tf.data.dataset import Blanks
from dela_tf.data.label_map import LabelMap
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import numbered
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import as_text, place
from dela_tf.data.tables.indicators import indicator_value
from dela_tf.data.tables.names import clean_name, notice_lookalikes
from dela_tf.data.tables.nested_tags import is_nested, plain_tags
from dela_tf.data.tables.tag_syntax import (
    ANY_COMMA,
    SEPARATORS,
    each_wrapped,
    find_separator,
    question_joined_tags,
    split,
    unpacked,
)
from dela_tf.support.errors import InputError, listing, notify, quote

Tags = list[str] | None  # None: the row's labels are unknown.

Cell = str | list[str] | None  # Text that is yet to be split, tags, or unknown.

_UNKNOWN = ("?", "NaN", "nan")
_NUMBERS = re.compile(r"[\d.]+([\s,;|]+[\d.]+)+")
_BITS = re.compile(r"[01]{3,}")
_INDICATOR = re.compile(r"[01](\.0*)?|true|false", re.IGNORECASE)
_SHARE = re.compile(r"0?\.\d+")


def named(rows: list[Tags], names: Sequence[str]) -> list[Tags]:
    """Replace tag numbers, counted from 0, by `names`. Tags that are names already stay."""
    lookup = {**{name: name for name in names}, **{str(i): name for i, name in enumerate(names)}}
    if strangers := _distinct(rows) - lookup.keys():
        raise InputError(
            f"The tags {listing(sorted(strangers))} are not among the {len(names)} label names or "
            f"their numbers 0 to {len(names) - 1}; correct --label-names."
        )
    return [None if row is None else [lookup[tag] for tag in row] for row in rows]


def tag_labels(rows: list[Tags], names: Sequence[str] | None, renaming: LabelMap) -> Labels:
    """Convert each row's tags to labels. Given `names`, rename them and leave out all others."""
    if names is not None and renaming:
        rows, names = [row and renaming.names(row) for row in rows], renaming.names(names)
    seen = _distinct(rows)
    if names is None:
        names = sorted(seen, key=lambda tag: (0, len(tag), tag) if tag.isdecimal() else (1, 0, tag))
        notice_lookalikes(names, "tags")
    elif new := seen - set(names):
        notify(f"Left out {len(new)} tags that the model never saw: {listing(sorted(new))}.")
    limits.check_shape(labels=len(names))
    return Labels.from_tags(rows, names)


def _distinct(rows: list[Tags]) -> set[str]:
    return {tag for row in rows for tag in row or ()}


class TagColumn(NamedTuple):
    """A column's tags.

    Attributes:
        distinct: The tags of each distinct cell.
        codes: For each row, its cell's position in `distinct`, of shape (rows,).
        options: The reading options, with the separator and any label names that were settled.
        blanks: What the column shows of its blank cells.
        vectors: Whether the cells were vectors of 0 and 1.
    """

    distinct: list[Tags]
    codes: np.ndarray
    options: ReadOptions
    blanks: Blanks
    vectors: bool = False

    def labels(self, known: Sequence[str] | None) -> Labels:
        """Convert the tags to a trained model's `known` labels, or else to those that occur."""
        names = self.options.label_names
        tags = named(self.distinct, names) if names else self.distinct
        return tag_labels(tags, known or names or None, self.options.renaming)[self.codes]


def read_tags(
    column: pd.Series,
    options: ReadOptions,
    known: Sequence[str] | None = None,
    vectors: bool = False,
) -> TagColumn:
    """Find each row's tags.

    Args:
        column: The raw cells.
        options: How to read them.
        known: A trained model's labels, which settle what a cell leaves open.
        vectors: Whether that model's training file held vectors.
    """
    labels, name = (
        frozenset([*known, *options.renaming.old_names] if known else ()),
        str(column.name),
    )
    cells, codes = _distinct_cells(column, options, labels)
    unknown = np.flatnonzero(np.array([cell is None for cell in cells], bool)[codes])
    blank = np.array([sum(as_text(cell) == "" for cell in column.iloc[unknown].tolist())])
    as_vectors = _vectors(cells, options, bool(known), vectors)
    blanks = Blanks([name], blank, np.array([bool(as_vectors) or [] in cells]), any(cells))
    if as_vectors:
        distinct, options = _from_vectors(name, as_vectors, options, known)
        return TagColumn(distinct, codes, options, blanks, vectors=True)
    separator = options.tag_separator
    if separator is None:
        cells = _unwrapped(cells, labels)
        separator = find_separator(name, {c for c in cells if isinstance(c, str)} - labels)
    distinct = [None if cell is None else _tags(cell, separator, labels) for cell in cells]
    if not (known or options.tag_separator or options.hierarchy):
        written = [
            tags or [] if isinstance(c, str) else []
            for c, tags in zip(cells, distinct, strict=True)
        ]
        question_joined_tags(name, [written[code] for code in codes])
    return TagColumn(distinct, codes, replace(options, tag_separator=separator), blanks)


def _distinct_cells(
    column: pd.Series, options: ReadOptions, known: frozenset[str]
) -> tuple[list[Cell], np.ndarray]:
    """Unpack each distinct cell once. Return those, and each row's position among them."""
    cells: list[Cell] = []
    seen: dict[str, int] = {}
    codes, nested = np.empty(len(column), np.intp), dict[int, object]()
    for row, raw in enumerate(column.tolist()):
        codes[row] = seen.setdefault(raw, len(cells)) if isinstance(raw, str) else len(cells)
        if codes[row] < len(cells):
            continue
        cell = unpacked(raw, known)
        if is_nested(cell):
            nested[len(cells)] = cell
            cells.append(None)
        elif isinstance(cell, str):
            unknown = cell in (*_UNKNOWN, options.unknown) or not (cell or options.blank_is_no)
            cells.append(None if unknown else cell)
        elif isinstance(cell, list | tuple | set | frozenset | np.ndarray):
            cells.append(list(map(as_text, cell)))
        else:
            raise InputError(
                f"Column {column.name!r}, {place(column, row)}: {quote(raw)} is not a plain list "
                'of tags; write it like ["a", "b"].'
            )
    are_responses = "response" in str(column.name).lower()
    try:
        found = dict(
            zip(
                nested,
                plain_tags(list(nested.values()), options.hierarchy or "/", are_responses),
                strict=True,
            )
        )
    except InputError as error:
        where = place(column, int(np.isin(codes, list(nested)).argmax()))
        raise InputError(f"Column {column.name!r}, from {where}: {error}") from None
    # Beside objects, a plain text is one tag, as Label Studio writes a lone choice.
    return [
        found.get(k, [c] if found and isinstance(c, str) else c) for k, c in enumerate(cells)
    ], codes


def _unwrapped(cells: list[Cell], known: frozenset[str]) -> list[Cell]:
    """Read `<a><b>` as two tags. `<a>` is one name, unless its column or the model says no."""
    parts = [each_wrapped(c) if isinstance(c, str) and c not in known else [] for c in cells]
    if not any(len(tags) > 1 or known.intersection(tags) for tags in parts):
        return cells
    return [tags or cell for tags, cell in zip(parts, cells, strict=True)]


def _tags(cell: str | list[str], separator: str | None, known: frozenset[str]) -> list[str]:
    if isinstance(cell, list):
        return _cleaned(cell)
    if clean_name(cell) in known and not known.issuperset(_cleaned(split(cell, separator))):
        return [clean_name(cell)]
    return [tag for part in _cleaned(split(cell, separator)) for tag in _as_known(part, known)]


def _as_known(tag: str, known: frozenset[str]) -> list[str]:
    """Split an unknown tag that is nothing but known ones, joined in another way."""
    if not known or tag in known:
        return [tag]
    ways = [_cleaned(split(tag, mark)) for mark in (ANY_COMMA, *SEPARATORS, "#")]
    # A RUN of format 1 may have learnt the halves of a tag with a separator in its brackets.
    ways += [_cleaned(tag.split(mark)) for mark in SEPARATORS]
    return next((tags for tags in (*ways, each_wrapped(tag)) if tags and known >= set(tags)), [tag])


def _cleaned(parts: list[str]) -> list[str]:
    return [tag for tag in map(clean_name, parts) if tag]


def _vectors(
    cells: list[Cell], options: ReadOptions, for_a_model: bool, expected: bool
) -> list[list[str] | None]:
    """Return each cell's values if all of them are vectors of indicators, and else nothing."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    bits = all(map(_BITS.fullmatch, texts)) and len(set(map(len, texts))) == 1
    bits = bits and (expected or len(options.label_names) == len(texts[0]))
    if not (bits or all(map(_NUMBERS.fullmatch, texts))):
        return []
    rows = [
        (list(cell) if bits else re.split(r"[\s,;|]+", cell)) if isinstance(cell, str) else cell
        for cell in cells
    ]
    filled = [row for row in rows if row is not None]
    lengths, values = set(map(len, filled)), {value for row in filled for value in row}
    others = [value for value in values if not _INDICATOR.fullmatch(value)]
    if not all(map(_SHARE.fullmatch, others)):
        return []
    # "[0, 1]" may list two label numbers, but no such list repeats one.
    repeats = any(len(set(row)) < len(row) for row in filled)
    all_pairs = lengths == {2} and not for_a_model and not others
    return rows if filled and (expected or repeats or all_pairs) else []


def _from_vectors(
    name: str,
    rows: list[list[str] | None],
    options: ReadOptions,
    known: Sequence[str] | None,
) -> tuple[list[Tags], ReadOptions]:
    lengths = sorted({len(row) for row in rows if row is not None})
    names = options.label_names or numbered(lengths[0])
    if lengths != [len(names)] or (known and not set(options.renaming.names(names)) & set(known)):
        raise InputError(
            f"Column {name!r} holds vectors of {' or '.join(map(str, lengths[:3]))} values; they "
            "need one length, and --label-names must then give a name for each place."
        )
    meaning = {text: indicator_value(text, options) for text in {v for r in rows for v in r or ()}}
    if not set(meaning.values()) <= {0, 1}:
        raise InputError(
            f"Column {name!r} holds vectors of shares; cut them with --label-cutoff 0.5."
        )
    distinct = [row and [str(i) for i, text in enumerate(row) if meaning[text]] for row in rows]
    return distinct, replace(options, label_names=names)
