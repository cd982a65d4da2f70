"""Infers each column's kind from its values."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dela_tf.data.column import Column
from dela_tf.data.kinds import (
    ADDED_KINDS,
    CATEGORY,
    CHARACTERS,
    DATE,
    DATETIME,
    EMPTY,
    IDENTIFIER,
    IMAGE,
    LIST,
    NUMBER,
    VECTOR,
    WORDS,
)
from dela_tf.data.list_columns import kind_of_lists
from dela_tf.data.names import (
    clean_name,
    is_frame_index,
    is_named_like_id,
    match,
    notice_lookalikes,
)
from dela_tf.data.numbers import Readings
from dela_tf.data.options import ReadOptions
from dela_tf.data.picture_columns import holds_pictures, picture_root, unflagged_pictures
from dela_tf.errors import InputError, listing, notify, quote

_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4})([T ]\d\d?:\d\d.*)?"
)
_ZERO_PADDED = re.compile(r"0\d+")
_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]*\s?[^\W\d]{1,4}|[A-Z]{3} [+-]?\d[\d.,]*")
_UNSPACED_SCRIPT = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
)
_ENOUGH_ROWS = 20  # With fewer, all-different values say little.


def infer_kinds(
    table: Mapping[str, Column], options: ReadOptions, declared: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Each column's kind: from `options`, else from `declared`, else from its values."""
    names, asked = list(table), {}
    for kind, flag, wanted in (
        (NUMBER, "--number", options.number),
        (CATEGORY, "--category", options.category),
        (IMAGE, "--image", options.image),
        (DATETIME, "--date", options.date),
        (LIST, "--category-list", options.category_list),
        (VECTOR, "--vector", options.vector),
    ):
        asked.update(dict.fromkeys(match(wanted, names, flag), kind))
    for name in match(options.text, names, "--text"):
        asked[name] = _text_kind(table[name].filled)
    if options.id_column and options.id_column in names:
        asked.setdefault(options.id_column, IDENTIFIER)
    settled = {**(declared or {}), **asked}
    kinds = {name: settled.get(name) or _infer(table[name]) for name in names}
    free = [name for name in names if name not in settled]
    kinds |= dict.fromkeys(unflagged_pictures(table, kinds, free, picture_root(options)), IMAGE)
    for name in (name for name in names if kinds[name] == CATEGORY):
        notice_lookalikes(map(clean_name, table[name].filled.unique()), f"values of {name!r}")
    for kind, reason in (
        (IDENTIFIER, "as identifiers; --text, --category or --number brings a column back"),
        (DATE, "as dates; --date brings a column back"),
        (EMPTY, "as empty"),
    ):
        if left_out := [name for name in names if kinds[name] == kind and name not in settled]:
            notify(f"Left out {listing(left_out)} {reason}.")
    if lists := [name for name in free if kinds[name] == LIST]:
        notify(
            f"Read {listing(lists)} as inputs that list categories; --ignore leaves a column out."
        )
    strings = (name for name in free if kinds[name] in (CATEGORY, WORDS, CHARACTERS, IDENTIFIER))
    if printed := [name for name in strings if _are_printed_lists(table[name])]:
        notify(
            f"The cells of {listing(printed)} look like lists; see --vector and --category-list."
        )
    return kinds


def _are_printed_lists(column: Column) -> bool:
    first = column.filled[:_ENOUGH_ROWS]
    return len(first) > 0 and all(text[0] + text[-1] == "[]" for text in first)


def _infer(parsed: Column) -> str:
    column, named_like_id = parsed.cells, is_named_like_id(parsed.cells.name)
    if column.isna().all():
        return EMPTY
    if holds_pictures(parsed):
        return IMAGE
    for kind in ADDED_KINDS.values():
        if kind.recognises is not None and kind.recognises(parsed):
            return kind.name
    if column.dtype.kind in "mM":
        return DATE
    if pd.api.types.is_numeric_dtype(column.dtype) and column.dtype.kind != "b":
        return _number_kind(parsed.readings, named_like_id)
    if of_lists := kind_of_lists(parsed):
        return of_lists
    texts = parsed.filled
    if texts.empty:
        return EMPTY
    distinct = pd.Series(texts.unique(), dtype=object)
    all_different = len(distinct) >= 0.95 * len(texts)
    if named_like_id and all_different:
        return IDENTIFIER
    if isinstance(column.dtype, pd.CategoricalDtype):
        return IDENTIFIER if all_different and len(texts) >= _ENOUGH_ROWS else CATEGORY
    if not distinct.isin(("true", "false")).all():
        readings = parsed.readings
        if readings.numeric.sum() > (~readings.missing).sum() / 2:
            whole = not (np.nan_to_num(readings.values["."]) % 1).any()
            if not (whole and distinct.str.fullmatch(_ZERO_PADDED).any()):
                return _number_kind(readings, named_like_id)
            if not all_different:
                notify(f"Read {column.name!r} as codes for their leading zeros; see --number.")
    return _string_kind(column, texts, distinct)


def _number_kind(readings: Readings, named_like_id: bool) -> str:
    values = readings.values["."][~readings.missing]
    if not np.isfinite(values).all() or (values % 1).any():
        return NUMBER
    if is_frame_index(readings.column.name):
        return IDENTIFIER
    different = len(np.unique(values)) == len(values) > 1
    counts_rows = len(values) >= _ENOUGH_ROWS and (np.diff(values) == 1).all()
    return IDENTIFIER if different and (named_like_id or counts_rows) else NUMBER


def _string_kind(column: pd.Series, texts: pd.Series, distinct: pd.Series) -> str:
    variety, lengths = len(distinct) / len(texts), distinct.str.len()
    words = distinct.str.split().str.len().mean()
    if distinct.str.fullmatch(_DATE).mean() > 0.9:
        return DATE
    if variety > 0.5 and len(distinct) > 10 and distinct.str.fullmatch(_WITH_UNIT).mean() > 0.9:
        raise InputError(
            f"Column {column.name!r} holds numbers with a unit, such as {quote(distinct[0])}; "
            "remove the unit, or name the column in --category or --ignore."
        )
    unspaced = distinct.str.contains(_UNSPACED_SCRIPT).mean() > 0.5
    sentences = words >= 4 or (unspaced and lengths.mean() >= 8)
    phrases = words >= 1.5 or unspaced
    if (sentences and (variety > 0.1 or len(distinct) > 30)) or (phrases and variety > 0.5):
        return _text_kind(distinct)
    if variety < 0.95 or len(texts) < _ENOUGH_ROWS:
        return CATEGORY
    # Identifiers are short or of even length; chemical formulas and sequences are neither.
    uneven = lengths.mean() >= 12 and lengths.std() > 0.25 * lengths.mean()
    return CHARACTERS if uneven else IDENTIFIER


def _text_kind(texts: pd.Series) -> str:
    """Text without spaces is read as character n-grams."""
    return CHARACTERS if len(texts) and texts.str.split().str.len().mean() < 1.2 else WORDS
