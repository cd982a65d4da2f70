"""From a column that holds each row's tags, however they are joined or wrapped, to labels."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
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
from dela_tf.data.tables.names import clean_name, folded
from dela_tf.data.tables.nested_tags import is_nested, plain_tags
from dela_tf.data.tables.tag_syntax import (
    ANY_COMMA,
    SEPARATORS,
    each_wrapped,
    find_separator,
    names_with_commas,
    question_joined_tags,
    split,
    unpacked,
)
from dela_tf.support.errors import InputError, listing, notify, quote

Tags = list[str] | None  # None: the row's labels are unknown.

Cell = str | list[str] | None  # Text that is yet to be split, tags, or unknown.

_FAILED_FORMULAS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!")
_UNKNOWN = ("?", "NaN", "nan", *_FAILED_FORMULAS)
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
    if names is not None and (strangers := seen - set(names)):
        alike = Counter(map(folded, names))
        known = {folded(name): name for name in names if alike[folded(name)] == 1}
        spellings = {tag: known.get(folded(tag), tag) for tag in strangers}
        seen = _distinct(rows := _respelt(rows, spellings))
    if names is None:
        names = sorted(seen, key=lambda tag: (0, len(tag), tag) if tag.isdecimal() else (1, 0, tag))
    elif new := seen - set(names):
        notify(f"Left out {len(new)} tags that the model never saw: {listing(sorted(new))}.")
    limits.check_shape(labels=len(names))
    return Labels.from_tags(rows, names)


def usual_spellings(counts: Counter[str], options: ReadOptions) -> dict[str, str]:
    """Map each tag to the commonest of those that are `folded` alike, with a notice.

    A spelling that the descriptions or a label map have stays as it is, and comes first.
    """
    stated = {*options.descriptions, *options.renaming.old_names, *options.label_names}
    usual: dict[str, str] = {}
    for tag in sorted(counts, key=lambda tag: (tag in stated, counts[tag], tag)):
        usual[folded(tag)] = tag
    keeps_all = "case" in options.accept
    found = {tag: tag if keeps_all or tag in stated else usual[folded(tag)] for tag in counts}
    if moved := [tag for tag, own in found.items() if tag != own]:
        notify(
            f"{listing(moved)} count as {listing(found[tag] for tag in moved)}, since they differ "
            "only in case, width or a final stop; --accept case keeps them apart."
        )
    return found


def _respelt(rows: list[Tags], spellings: Mapping[str, str]) -> list[Tags]:
    return [row and [spellings.get(tag, tag) for tag in row] for row in rows]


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
        judged: If the cells say yes or no to each tag, the tags that each one speaks of. The
            others are then unknown.
    """

    distinct: list[Tags]
    codes: np.ndarray
    options: ReadOptions
    blanks: Blanks
    vectors: bool = False
    judged: list[Tags] | None = None

    def counts(self) -> Counter[str]:
        """Count the rows of each tag. One that is only ever denied has 0."""
        found = Counter(dict.fromkeys(_distinct(self.judged or []), 0))
        for tags, rows in zip(self.distinct, np.bincount(self.codes).tolist(), strict=False):
            found.update(dict.fromkeys(tags or (), rows))
        return found

    def labels(self, known: Sequence[str] | None) -> Labels:
        """Convert the tags to a trained model's `known` labels, or else to those that occur."""
        names, renaming = self.options.label_names, self.options.renaming
        tags = named(self.distinct, names) if names else self.distinct
        if self.judged is not None:
            judged = tag_labels(self.judged, known or names or None, renaming)
            limits.check_shape(rows=len(tags), labels=len(judged.names))
            own = tag_labels(
                tags, known or names or judged.names, renaming if known else LabelMap(None, None)
            )
            y = Labels.of(np.where(judged.toarray() == 1, own.toarray(), np.nan), judged.names)
            is_judged = np.array(list(map(bool, self.judged)), bool)
            return y.only(is_judged)[self.codes]
        if not (known or names):
            tags = _respelt(tags, usual_spellings(self.counts(), self.options))
        return tag_labels(tags, known or names or None, renaming)[self.codes]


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
    if answers := _yes_or_no(column, options):
        return answers
    cells, codes = _distinct_cells(column, options, labels)
    unknown = np.flatnonzero(np.array([cell is None for cell in cells], bool)[codes])
    blank = np.array([sum(as_text(cell) == "" for cell in column.iloc[unknown].tolist())])
    as_vectors = _vectors(cells, options, bool(known), vectors)
    blanks = Blanks([name], blank, np.array([bool(as_vectors) or [] in cells]), any(cells))
    if as_vectors:
        distinct, options = _from_vectors(name, as_vectors, options, known)
        return TagColumn(distinct, codes, options, blanks, vectors=True)
    separator = options.tag_separator
    whole = [tag for tag in (*labels, *options.descriptions) if set(tag) & set(SEPARATORS)]
    if separator is None:
        cells = _unwrapped(cells, labels)
        texts = {c for c in cells if isinstance(c, str)} - labels
        separator = find_separator(name, {_without(text, whole) for text in texts})
    if separator == "," and not (known or options.tag_separator):
        whole += names_with_commas(Counter(c for k in codes if isinstance(c := cells[k], str)))
    distinct = [None if cell is None else _tags(cell, separator, labels, whole) for cell in cells]
    if not (known or options.tag_separator or options.hierarchy):
        written = [
            tags or [] if isinstance(c, str) else []
            for c, tags in zip(cells, distinct, strict=True)
        ]
        question_joined_tags(name, [written[code] for code in codes])
    return TagColumn(distinct, codes, replace(options, tag_separator=separator), blanks)


def _yes_or_no(column: pd.Series, options: ReadOptions) -> TagColumn | None:
    """Read a column of objects that give each tag a yes or a no, as spaCy's `cats` do."""
    first = next((cell for cell in column.head(100).tolist() if as_text(cell)), None)
    if not isinstance(unpacked(first), Mapping):
        return None
    cells = [unpacked(cell) for cell in column.tolist()]
    if not all(isinstance(cell, Mapping) or cell in ("", "?") for cell in cells):
        return None
    rows = [
        {clean_name(tag): indicator_value(value, options) for tag, value in cell.items()}
        if isinstance(cell, Mapping)
        else {}
        for cell in cells
    ]
    values = {value for row in rows for value in row.values() if not np.isnan(value)}
    if not values or not values <= {-1, 0, 1}:
        return None
    tags: list[Tags] = [
        [tag for tag, value in row.items() if value == 1] if isinstance(cell, Mapping) else None
        for row, cell in zip(rows, cells, strict=True)
    ]
    judged: list[Tags] = [
        [tag for tag, value in row.items() if not np.isnan(value)] for row in rows
    ]
    gaps = sum(len(own or ()) < len(row) for own, row in zip(judged, rows, strict=True))
    blanks = Blanks([str(column.name)], np.array([gaps]), np.array([values != {1}]), True)
    # Objects that never say no list their tags, unless some are blank or were never asked about.
    says_no = values != {1} or gaps or options.blank_is_unknown
    return TagColumn(
        tags, np.arange(len(rows)), options, blanks, judged=judged if says_no else None
    )


def _distinct_cells(
    column: pd.Series, options: ReadOptions, known: frozenset[str]
) -> tuple[list[Cell], np.ndarray]:
    """Unpack each distinct cell once. Return those, and each row's position among them."""
    cells: list[Cell] = []
    seen: dict[str, int] = {}
    codes, nested = np.empty(len(column), np.intp), dict[int, Collection[object]]()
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


def _without(text: str, names: Sequence[str]) -> str:
    for name in names:
        text = text.replace(name, "_")
    return text


def _tags(
    cell: str | list[str], separator: str | None, known: frozenset[str], whole: Sequence[str]
) -> list[str]:
    """Split a cell, but not within the names that are to stay `whole`."""
    if isinstance(cell, list):
        return _cleaned(cell)
    if clean_name(cell) in known and not known.issuperset(_cleaned(split(cell, separator))):
        return [clean_name(cell)]
    return [
        tag for part in _cleaned(split(cell, separator, whole)) for tag in _as_known(part, known)
    ]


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
