"""Understands each feature column of a table: number, category, text, or to be left out."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from dela_tf.data.cells import as_text, is_collection, place, text_column
from dela_tf.data.numbers import Readings, common_mark, to_numbers
from dela_tf.data.options import ReadOptions
from dela_tf.errors import InputError, listing, notify, quote

NUMBER, CATEGORY, WORDS, CHARACTERS = "number", "category", "text", "characters"
IDENTIFIER, DATE, EMPTY = "identifier", "date", "empty"
USED = (NUMBER, CATEGORY, WORDS, CHARACTERS)
BOOLEAN_WORDS = ("true", "false", "yes", "no")  # As categories, the same in any letter case.

# A DataFrame from `read` carries its kinds under this key of `attrs`.
KINDS_ATTRIBUTE = "dela_tf.kinds"

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|index)$|^id[\W_]|^unnamed)|[a-z](Id|ID)$")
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


def clean_name(name: object) -> str:
    """A column's name without padding, in one Unicode form."""
    return unicodedata.normalize("NFC", as_text(name))


def is_named_like_id(name: object) -> bool:
    """Whether a column is called something like `id`, `row_id` or `userId`."""
    return bool(_ID_NAME.search(str(name)))


def unique_names(raw: Iterable[object]) -> list[str]:
    """`clean_name` of each; they must differ from each other."""
    names = pd.Index([clean_name(name) for name in raw], dtype=object)
    if names.has_duplicates:
        twice = listing(names[names.duplicated()].unique())
        raise InputError(
            f"More than one column is called {twice}; rename or remove the extra ones."
        )
    return list(names)


def with_clean_names(table: pd.DataFrame) -> pd.DataFrame:
    """The table under its `unique_names`."""
    return table.set_axis(pd.Index(unique_names(table.columns), dtype=object), axis="columns")


def _but_for_case(wanted: str, names: Sequence[str]) -> list[str]:
    """The one name that differs from `wanted` only in case, if there is exactly one."""
    hits = [name for name in names if name.casefold() == wanted.casefold()]
    return hits if len(hits) == 1 else []


def notice_lookalikes(values: Iterable[str], what: str) -> None:
    """Point out values that differ only in case, width or a final stop. They stay apart."""
    groups: dict[str, list[str]] = {}
    for value in values:
        key = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
        groups.setdefault(key, []).append(value)
    alike = (group for key, group in groups.items() if len(group) > 1 and key not in BOOLEAN_WORDS)
    if example := next(alike, None):
        notify(f"{listing(example)} count as different {what}; spell them alike if they are one.")


def match(wanted: Sequence[str], names: Sequence[str], flag: str) -> list[str]:
    """The columns that `wanted` names, in its order. Items may be patterns or comma lists."""
    present, found = set(names), []
    for item in map(clean_name, wanted):
        for part in [item] if item in present else map(clean_name, item.split(",")):
            hits = [part] if part in present else [n for n in names if fnmatchcase(n, part)]
            hits = hits or _but_for_case(part, names)
            if not hits:
                close = get_close_matches(part, names, n=1)
                hint = f"did you mean {quote(close[0])}?" if close else f"it has {listing(names)}."
                if part.isdecimal():
                    hint += " If the file has no header row, add --no-header."
                raise InputError(f"There is no column {quote(part)} for {flag}; {hint}")
            found += hits
    return list(dict.fromkeys(found))


def infer_kinds(
    table: pd.DataFrame, options: ReadOptions, declared: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Each column's kind: from `options`, else from `declared`, else from its values."""
    names, asked = list(table.columns), {}
    for kind, wanted in ((NUMBER, options.number), (CATEGORY, options.category)):
        asked.update(dict.fromkeys(match(wanted, names, f"--{kind}"), kind))
    for name in match(options.text, names, "--text"):
        asked[name] = _text_kind(_filled(table[name]))
    if options.id_column and options.id_column in names:
        asked.setdefault(options.id_column, IDENTIFIER)
    settled = {**(declared or {}), **asked}
    kinds = {name: settled.get(name) or _infer(table[name]) for name in names}
    for name in (name for name in names if kinds[name] == CATEGORY):
        notice_lookalikes(map(clean_name, _filled(table[name]).unique()), f"values of {name!r}")
    for kind, reason in (
        (IDENTIFIER, "as identifiers; --text, --category or --number brings a column back"),
        (DATE, "as dates; turn them into numbers or categories to use them"),
        (EMPTY, "as empty"),
    ):
        if left_out := [name for name in names if kinds[name] == kind and name not in settled]:
            notify(f"Left out {listing(left_out)} {reason}.")
    return kinds


def _filled(column: pd.Series) -> pd.Series:
    texts = text_column(column)
    return texts[texts != ""]


def _infer(column: pd.Series) -> str:
    named_like_id = is_named_like_id(column.name)
    if column.isna().all():
        return EMPTY
    if column.dtype.kind in "mM":
        return DATE
    if pd.api.types.is_numeric_dtype(column.dtype) and column.dtype.kind != "b":
        return _number_kind(Readings.of(column), named_like_id)
    for row, cell in enumerate(column.tolist() if column.dtype == object else ()):
        if is_collection(cell):
            raise InputError(
                f"Column {column.name!r} holds a list at {place(column, row)}; give each value "
                "its own column, or name it in --label-list, --text or --ignore."
            )
    texts = _filled(column)
    if texts.empty:
        return EMPTY
    distinct = pd.Series(texts.unique(), dtype=object)
    all_different = len(distinct) >= 0.95 * len(texts)
    if named_like_id and all_different:
        return IDENTIFIER
    if isinstance(column.dtype, pd.CategoricalDtype):
        return IDENTIFIER if all_different and len(texts) >= _ENOUGH_ROWS else CATEGORY
    if not distinct.isin(("true", "false")).all():
        readings = Readings.of(column)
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


def convert(
    table: pd.DataFrame, kinds: Mapping[str, str], decimal: str | None = None, doubt: bool = False
) -> pd.DataFrame:
    """The columns in `kinds`, as floats (NaN if missing) or as text ("" if missing).

    Columns that models leave out may be absent. `decimal` and `doubt` are as for `to_numbers`.
    """
    others = [name for name in table.columns if name not in kinds]
    lacking = (name for name in kinds if name not in table)
    table = table.rename(columns={hit: n for n in lacking for hit in _but_for_case(n, others)})
    if absent := [name for name, kind in kinds.items() if kind in USED and name not in table]:
        raise InputError(
            f"The model needs the columns {listing(absent)}, but the data has "
            f"{listing(table.columns)}; add or rename them."
        )
    present = [name for name in kinds if name in table]
    sparse = {name for name in present if isinstance(table[name].dtype, pd.SparseDtype)}
    readings = {n: Readings.of(table[n]) for n in present if kinds[n] == NUMBER and n not in sparse}
    likely = common_mark(readings.values())
    columns = {}
    for name in present:
        if name in readings:
            columns[name] = to_numbers(readings.pop(name), decimal, likely, doubt)
        elif kinds[name] == NUMBER:
            to_numbers(Readings.of(table[name]), None, None, False)  # Checked, and left sparse.
            columns[name] = table[name].array
        else:
            texts = text_column(table[name])
            columns[name] = (texts.map(clean_name) if kinds[name] in USED else texts).to_numpy()
    converted = pd.DataFrame(columns, index=pd.RangeIndex(len(table)))
    converted.attrs[KINDS_ATTRIBUTE] = _Kinds(kinds)
    return converted


class _Kinds(dict):
    """Never changed, so pandas need not copy it for every column access."""

    def __deepcopy__(self, memo: dict) -> "_Kinds":
        return self
