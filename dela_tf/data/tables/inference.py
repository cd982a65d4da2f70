"""Infers each column's kind from its values, and finds the columns that copy the labels."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dela_tf.data.labels import Labels
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import is_collection
from dela_tf.data.tables.columns import (
    ADDED_KINDS,
    CATEGORY,
    CHARACTERS,
    DATE,
    DATETIME,
    EMPTY,
    IDENTIFIER,
    IMAGE,
    LABEL_COPY,
    LIST,
    NUMBER,
    VECTOR,
    WORDS,
    Column,
    is_used,
)
from dela_tf.data.tables.indicators import indicator_value
from dela_tf.data.tables.lists import kind_of_lists
from dela_tf.data.tables.names import (
    clean_name,
    is_frame_index,
    is_named_like_id,
    match,
    notice_lookalikes,
)
from dela_tf.data.tables.numbers import Readings
from dela_tf.data.tables.pictures import (
    existing_pictures,
    holds_pictures,
    missing_pictures,
    picture_root,
)
from dela_tf.data.tables.privacy import is_private_column
from dela_tf.support.errors import InputError, listing, notify, quote

_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})"
    r"|\d\d?[-/ ][A-Za-z]{3,9}[-/ ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}|\d\d?\. \d\d?\. \d{4}"
    "|[0-9]{4}\u5e74[0-9]{1,2}\u6708[0-9]{1,2}\u65e5"
    r")((T|,? (at )?)\d\d?:\d\d.*)?"
)
_ZERO_PADDED = re.compile(r"0\d+")
_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]*\s?[^\W\d]{1,4}|[A-Z]{3} [+-]?\d[\d.,]*")
_UNSPACED_SCRIPT = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
)
_SMALLEST_PHONE_NUMBER = 1e6
_MOST_COPIES = 10
_ENOUGH_ROWS = 20  # With fewer, all-different values say little.

_FEWEST_ROWS, _FEWEST_OF_A_KIND = 20, 3  # With fewer, a column can equal a label by chance.
_ROWS_TRIED, _NEARLY_ALL = 1000, 0.9
_LABEL_LIKE = re.compile(r"(?i)label|tag|class|target")


def infer_kinds(
    table: Mapping[str, Column],
    options: ReadOptions,
    declared: Mapping[str, str] | None = None,
    y: Labels | None = None,
) -> tuple[dict[str, str], dict[str, str]]:
    """Return each column's kind, and the `FileConventions.plain_kinds`.

    A kind comes from `options`, else from `declared`, else from the values and the labels `y`.
    """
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
    free = [name for name in names if name not in settled]
    copies = label_copies({name: table[name] for name in free}, y) if y else []
    special = dict.fromkeys(copies, LABEL_COPY)
    special |= dict.fromkeys(
        existing_pictures(table, free, picture_root(options), not options.image), IMAGE
    )
    plain = {name: settled.get(name) or _infer(table[name], name in special) for name in names}
    kinds = plain | special
    kinds |= dict.fromkeys(missing_pictures(table, kinds, free), IMAGE)
    private = [name for name in free if _is_private(table[name], kinds[name])]
    special |= dict.fromkeys(private, IDENTIFIER)
    kinds |= special
    for name in (name for name in names if kinds[name] == CATEGORY):
        values = map(clean_name, table[name].filled.unique())
        notice_lookalikes(values, name)
    back = "naming a column's kind, as with --category, brings it back"
    if private:
        notify(f"Left out {listing(private)} as identifiers that hold private data; {back}.")
    for kind, reason in (
        (IDENTIFIER, "as identifiers; --text, --category or --number brings a column back"),
        (LABEL_COPY, f"as copies of the labels, which new rows will not have; {back}"),
        (DATE, "as dates; --date brings a column back"),
        (EMPTY, "as empty"),
    ):
        if left_out := [name for name in free if kinds[name] == kind and name not in private]:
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
    alone = sum(map(is_used, kinds.values())) == 1
    return kinds, {n: plain[n] for n in special if not (alone and kinds[n] == IMAGE)}


def _is_private(column: Column, kind: str) -> bool:
    if kind == NUMBER:  # Most columns of numbers are too small, and are never spelt out.
        is_long = np.nanmax(abs(column.readings.values["."]), initial=0) >= _SMALLEST_PHONE_NUMBER
        return bool(is_long) and is_private_column(column.filled, holds_numbers=True)
    is_text = kind in (CATEGORY, WORDS, CHARACTERS, IDENTIFIER, LIST)
    counts_rows = kind == IDENTIFIER and is_named_like_id(column.cells.name)
    return is_text and is_private_column(column.filled, holds_numbers=counts_rows)


def _are_printed_lists(column: Column) -> bool:
    first = column.filled[:_ENOUGH_ROWS]
    return len(first) > 0 and all(text[0] + text[-1] == "[]" for text in first)


def _infer(parsed: Column, is_special: bool) -> str:
    try:
        return _plain_kind(parsed)
    except InputError:  # Its question need not be asked of a column whose use is settled.
        if is_special:
            return IDENTIFIER
        raise


def _plain_kind(parsed: Column) -> str:
    column, named_like_id = parsed.cells, is_named_like_id(parsed.cells.name)
    if column.isna().all():
        return EMPTY
    if holds_pictures(parsed):
        return IMAGE
    if column.name == "id" and _is_nearly_unique(parsed):
        return IDENTIFIER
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
        if len(distinct) > 0.5 * len(texts) and _mean_words(distinct) >= 4:
            return WORDS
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


def _is_nearly_unique(column: Column) -> bool:
    """Say whether values repeat only a few times, as in an export with a row for each annotator."""
    return bool(column.filled.nunique() * _MOST_COPIES >= len(column.cells) >= _ENOUGH_ROWS)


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
    words = _mean_words(distinct)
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
    return CHARACTERS if len(texts) and _mean_words(texts) < 1.2 else WORDS


def _mean_words(texts: pd.Series) -> float:
    return sum(map(len, map(str.split, texts.tolist()))) / len(texts)


def label_copies(columns: Mapping[str, Column], y: Labels) -> list[str]:
    """Return the columns that are one label's indicator, or that spell out each row's tags.

    A category that merely decides a label, under values and a name of its own, is no copy.
    """
    labelled = np.flatnonzero(~y.unlabelled)
    if len(labelled) < _FEWEST_ROWS:
        return []
    y, step = y[labelled], max(1, len(labelled) // _ROWS_TRIED)
    indicators, positives = _Indicators(y), y[::step].positives.tolil().rows
    tags = [tuple(y.names[label] for label in row) for row in positives]
    return [
        name
        for name, column in columns.items()
        if indicators.repeated_by(column.cells.iloc[labelled])
        or _lists_labels(column.cells.iloc[labelled[::step]], y.names)
        or _spells(Column(column.cells.iloc[labelled[::step]]), tags)
    ]


def _lists_labels(cells: pd.Series, names: list[str]) -> bool:
    """Say whether the cells are lists of the labels' names, such as a model's suggestions."""
    lists = (
        [cell for cell in cells.tolist() if is_collection(cell)] if cells.dtype == object else []
    )
    items = {
        item for cell in lists for item in cell if isinstance(item, str) and not item.isdecimal()
    }
    shared = len(items.intersection(names))
    return shared > 1 and shared >= min(len(items) * _NEARLY_ALL, len(names))


class _Indicators:
    """Compares a column of yes and no with all labels at once."""

    def __init__(self, y: Labels) -> None:
        self.names, (self.positives, self.known) = y.names, y.counts()
        self.on = y.positives.astype(np.float32).T.tocsr()
        self.unknown = y.cells.T.tocsr()
        self.unknown.data = np.isnan(self.unknown.data).astype(np.float32)

    def repeated_by(self, cells: pd.Series) -> bool:
        codes, values = pd.factorize(Column(cells).texts if cells.dtype == object else cells)
        if len(values) > 4:
            return False
        as_no = ReadOptions(blank_is_no=True)
        meanings = np.array([indicator_value(value, as_no) for value in (*values, None)])
        if not np.isin(np.nan_to_num(meanings), (-1, 0, 1)).all():
            return False
        yes = (meanings[codes] == 1).astype(np.float32)
        both = self.on @ yes
        either = self.positives + yes.sum() - self.unknown @ yes - both
        varies = np.minimum(self.positives, self.known - self.positives) >= _FEWEST_OF_A_KIND
        alike = np.flatnonzero((both >= _NEARLY_ALL * either) & (both > 0))
        return any(
            (varies[k] and both[k] == either[k]) or _names(self.names[k], str(cells.name))
            for k in alike
        )


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _names(label: str, text: str) -> bool:
    return bool(_words(label)) and set(_words(label)) <= set(_words(text))


def _spells(column: Column, tags: list[tuple[str, ...]]) -> bool:
    if len(set(tags)) < 2 or (
        pd.api.types.is_numeric_dtype(column.cells.dtype)
        and not _LABEL_LIKE.search(str(column.cells.name))
    ):
        return False
    cells = [tuple(_words(text)) for text in column.texts]
    own = [{word for tag in row for word in _words(tag)} for row in tags]
    by_name = [set(cell) <= words for cell, words in zip(cells, own, strict=True) if cell]
    filled = len(by_name) >= _NEARLY_ALL * sum(map(bool, tags))
    if filled and sum(by_name) >= _NEARLY_ALL * len(by_name):
        return True
    # Numbers or other names: then each set of tags has its own spelling, and these recur.
    pairs = len(set(zip(cells, tags, strict=True)))
    one_to_one = pairs == len(set(cells)) == len(set(tags))
    numbers = all(word.isdecimal() or word in ("true", "false") for c in set(cells) for word in c)
    is_list = numbers and any(len(cell) > 1 for cell in cells)
    named = bool(_LABEL_LIKE.search(str(column.cells.name)))
    return one_to_one and pairs < len(cells) and (is_list or named)
