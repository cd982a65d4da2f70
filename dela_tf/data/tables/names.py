"""Names of columns and labels: cleaning them, and finding the ones that a user means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

import pandas as pd

from dela_tf.data.tables.cells import BOOLEAN_WORDS, as_text
from dela_tf.data.tables.privacy import safe_to_show
from dela_tf.support.errors import InputError, listing, notify, quote

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|index)$|^id[\W_]|^unnamed)|[a-z](Id|ID)$")

_INDEX_NAME = re.compile(r"unnamed_1|Unnamed: 0(\.\d+)?|__index_level_\d+__")


def clean_name(name: object) -> str:
    """A column's name without padding, in one Unicode form."""
    return unicodedata.normalize("NFC", as_text(name))


def is_named_like_id(name: object) -> bool:
    """Whether a column is called something like `id`, `row_id` or `userId`."""
    return bool(_ID_NAME.search(str(name)))


def is_frame_index(name: object) -> bool:
    """Whether a column is called as the index of a data frame is, once that is saved."""
    return bool(_INDEX_NAME.fullmatch(str(name)))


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


def but_for_case(wanted: str, names: Sequence[str]) -> list[str]:
    """The one name that differs from `wanted` only in case, if there is exactly one."""
    hits = [name for name in names if name.casefold() == wanted.casefold()]
    return hits if len(hits) == 1 else []


def loosely(name: object) -> str:
    """Return a column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


def respelt(names: Sequence[str], known: Iterable[str]) -> list[str]:
    """Spell each name as `known` does, where the two are alike once `folded` and none clashes."""
    known = set(known)
    if known.issuperset(names):
        return list(names)
    spellings: dict[str, list[str]] = {}
    for name in known.difference(names):
        spellings.setdefault(folded(name), []).append(name)
    strangers = Counter(folded(name) for name in names if name not in known)
    found = {key: same[0] for key, same in spellings.items() if len(same) == strangers[key] == 1}
    return [name if name in known else found.get(folded(name), name) for name in names]


def folded(name: str) -> str:
    """Return what a name shares with those that differ only in case, width or a final stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".") or name


def notice_lookalikes(values: Iterable[str], column: str) -> None:
    """Point out values that differ only in case, width or a final stop. They stay apart."""
    groups: dict[str, list[str]] = {}
    for value in values:
        groups.setdefault(folded(value), []).append(value)
    alike = (group for key, group in groups.items() if len(group) > 1 and key not in BOOLEAN_WORDS)
    if example := next(alike, None):
        notify(
            f"{listing(map(safe_to_show, example))} count as different values of {column!r}; "
            "spell them alike if they are one."
        )


def match(
    wanted: Sequence[str], names: Sequence[str], flag: str, required: bool = True
) -> list[str]:
    """The columns that `wanted` names, in its order. Items may be patterns or comma lists."""
    present, found = set(names), []
    for item in map(clean_name, wanted):
        for part in [item] if item in present else map(clean_name, item.split(",")):
            hits = [part] if part in present else [n for n in names if fnmatchcase(n, part)]
            hits = hits or but_for_case(part, names)
            if required and not hits:
                close = get_close_matches(part, names, n=1)
                hint = f"did you mean {quote(close[0])}?" if close else f"it has {listing(names)}."
                if part.isdecimal():
                    hint += " If the file has no header row, add --no-header."
                raise InputError(f"There is no column {quote(part)} for {flag}; {hint}")
            found += hits
    return list(dict.fromkeys(found))
