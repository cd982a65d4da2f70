"""Finds the signs of a misread in data that was read without an error, whatever its format.

Each check has a name. It stops the reading with a question, unless `--accept NAME` is given.
"""

import re
import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.options import ReadOptions
from dela_tf.data.row_keys import input_hashes
from dela_tf.data.tables.annotations import deny_each_other
from dela_tf.data.tables.cells import text_column
from dela_tf.data.tables.columns import CATEGORY, IDENTIFIER, IMAGE, NUMBER, WORDS, is_used
from dela_tf.data.tables.indicators import is_binary
from dela_tf.data.tables.tag_syntax import ANY_COMMA, COMMAS, SEPARATORS, split
from dela_tf.support.errors import InputError, listing, quote

_FEWEST_ROWS, _FEWEST_TOGETHER, _MOST_COLUMNS = 10, 5, 200
_NEARLY_ALL, _NOTICEABLE_SHARE = 0.95, 0.1
_LAYOUT_FOLDER = re.compile(
    r"(?i)(jpeg)?images?|imgs?|pictures|photos|annotations|labels|masks|data|texts|docs"
)
_MARKED = re.compile(r"([^\w\s]+\s*)([^\W\d].*)")
_MEASURED = re.compile(r"(.*?[^\W\d])[\s(\[:=]+-?\d+[.,%\s][-\d.,%\s]*[)\]]?")
_SENTENCE = re.compile(r"(\S+\s+){2,}\S*[.!]|(\S+\s+){5,}\S*[^?:)\]]")


class Symptom(NamedTuple):
    """What looks wrong, and what to do about it.

    Attributes:
        cause: A sentence that says what was seen.
        remedy: What to do if the data is misread and none of the `trials` helps.
        trials: Changes to the reading options that may give the right reading.
    """

    cause: str
    remedy: str
    trials: Sequence[Mapping[str, object]] = ()


class _Seen(NamedTuple):
    """Data with the `asked` options, and the number of labelled `rows` and of each label's.

    `tags` are the labels that any row has, if the rows list their tags.
    """

    data: Dataset
    asked: ReadOptions
    rows: int
    counts: np.ndarray
    tags: list[str]

    def columns(self, *kinds: str) -> list[str]:
        """Return the columns of these kinds, unless the user stated their kind."""
        own = (name for name, kind in (self.data.kinds or {}).items() if kind in kinds)
        return [name for name in own if name not in self.asked.named_inputs][:_MOST_COLUMNS]


def check(
    data: Dataset, asked: ReadOptions, reread: Callable[[ReadOptions], Dataset] | None = None
) -> None:
    """Ask about the first symptom. A flag is advised only if it lets `reread` find no symptom."""
    if found := next(_symptoms(data, asked), None):
        name, symptom = found
        tried = (_advice(trial, asked, reread) for trial in symptom.trials if reread)
        raise _question(name, symptom._replace(remedy=next(filter(None, tried), symptom.remedy)))


def ask_about_unread(files: Sequence[str], asked: ReadOptions) -> None:
    """Ask before a folder is read without some `files` that may hold its tags."""
    if "unread-files" not in asked.accept:
        cause = f"{listing(files, 3)} would not be read, and may hold the tags."
        remedy = "List the tags in one table in the folder, and name its column in --label-list."
        raise _question("unread-files", Symptom(cause, remedy))


def _question(name: str, symptom: Symptom) -> InputError:
    return InputError(
        f"{symptom.cause} {symptom.remedy} If it is right as it is, add --accept {name}."
    )


def _symptoms(data: Dataset, asked: ReadOptions) -> Iterator[tuple[str, Symptom]]:
    # A table that says who labelled each row was written by dela_tf.
    if not data.has_labels or (data.sources is not None and not asked.label_source):
        return
    y = data.sparse_labels
    counts, names = y.counts()[0], data.label_names if data.options.label_list else ()
    tags = [name for name, count in zip(names, counts, strict=False) if count]
    seen = _Seen(data, asked, int((~y.unlabelled).sum()), counts, tags)
    for name, find in _CHECKS.items():
        if name not in asked.accept and (symptom := find(seen)):
            yield name, symptom


def _advice(
    trial: Mapping[str, object], asked: ReadOptions, reread: Callable[[ReadOptions], Dataset]
) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            data = reread(options := replace(asked, **trial))  # type: ignore[arg-type]
    except InputError:
        return None
    # The flag itself must not be what silences a check.
    if next(_symptoms(data, replace(options, tag_separator=asked.tag_separator)), None):
        return None
    flags = " ".join(_flag(name, value) for name, value in trial.items() if value is not None)
    instead = " in place of --label-list" * ("label_list" in trial)
    labels = listing(data.label_names)
    return f"With {flags}{instead}, it has {len(data):,} rows and the labels {labels}."


def _flag(name: str, value: object) -> str:
    if name == "header":
        return "--no-header"
    flag = f"--{name.removesuffix('_column').replace('_', '-')}"
    if isinstance(value, list):
        return " ".join(f"{flag} {shlex.quote(item)}" for item in value)
    return flag if value is True else f"{flag} {shlex.quote(str(value))}"


def _unused_flag(seen: _Seen) -> Symptom | None:
    asked, used, kinds = seen.asked, seen.data.options, (seen.data.kinds or {}).values()
    has_own_place = used.label_list in ("labels", "__label__") and not asked.label_source
    is_named = fnmatchcase(used.label_list or "", (asked.label_list or "").casefold())
    flags = {
        "--labels or --label-list": asked.locates_labels and has_own_place and not is_named,
        "--tag-separator": asked.tag_separator and (used.labels or not seen.data.kinds),
        "--hierarchy": asked.hierarchy
        and seen.rows >= _FEWEST_ROWS
        and not any(asked.hierarchy in name for name in seen.data.label_names),
        "--image-root": asked.image_root and IMAGE not in kinds,
    }
    if flag := next((flag for flag, is_unused in flags.items() if is_unused), None):
        cause = f"{flag} had no effect: the labels are {listing(seen.data.label_names)}."
        return Symptom(cause, "Correct the flag, or leave it out.")
    return None


def _header_is_a_row(seen: _Seen) -> Symptom | None:
    asked = seen.asked
    if not asked.header or asked.labels or asked.label_list or seen.data.options.labels:
        return None
    name, table = next(filter(_SENTENCE.fullmatch, seen.columns(WORDS)), None), seen.data.table
    # A survey's question is a sentence too, but the other names in its header are no values.
    others = (n for n in table if n != name) if name else ()
    are_values = (re.search(r"\d", n) or n in set(text_column(table[n])) for n in others)
    if name and all(are_values):
        cause = f"The column's name {quote(name)} looks like one of its texts."
        return Symptom(cause, "If so, give the file a header row.", [{"header": False}])
    return None


def _second_header(seen: _Seen) -> Symptom | None:
    if len(seen.data) < _FEWEST_ROWS:
        return None
    table, lacking = seen.data.table, []
    for name in seen.columns(NUMBER, IDENTIFIER):
        blank = (table[name].isna() | (table[name] == "")).to_numpy()
        if blank[0] and not blank[1:].any():
            lacking.append(name)
    if len(lacking) < 2:
        return None
    cause = f"Only the first row has no {listing(lacking)}, so it may be a second header row."
    return Symptom(cause, "If so, keep one header row.")


def _columns_of_options(seen: _Seen) -> Symptom | None:
    """One tag, or yes and no as tags, beside other columns of the same form."""
    if seen.rows < _FEWEST_ROWS or not 0 < len(seen.tags) <= 2 or not seen.data.kinds:
        return None
    table, own = seen.data.table, str(seen.data.options.label_list)
    are_answers = is_binary(pd.Series(seen.tags))

    def is_alike(name: str) -> bool:
        values = set(text_column(table[name])) - {""}
        if are_answers:
            return {value.lower() for value in values} <= {tag.lower() for tag in seen.tags}
        return len(seen.tags) == len(values) == 1 and (table[name] == "").any()

    if not (alike := list(filter(is_alike, seen.columns(CATEGORY, NUMBER)))):
        return None
    cause = (
        f"{quote(own)} holds only {listing(seen.tags)}, and {listing(alike)} are inputs like it."
    )
    trial = {"label_list": None, "labels": [own, *alike]}
    return Symptom(cause, "If each is one label, give them one header row.", [trial] * are_answers)


def _folder_names(seen: _Seen) -> Symptom | None:
    may_be_folders = IMAGE in (seen.data.kinds or {}).values() or not seen.asked.locates_labels
    if may_be_folders and seen.tags and all(map(_LAYOUT_FOLDER.fullmatch, seen.tags)):
        cause = f"The tags would be {listing(seen.tags)}, which are named like a tool's folders."
        return Symptom(cause, "Name the folder or the table that holds the real tags.")
    return None


def _common_label(seen: _Seen) -> Symptom | None:
    if seen.rows < 2 * _FEWEST_ROWS or not seen.tags or seen.asked.hierarchy:
        return None
    most, name = seen.counts.max(), seen.data.label_names[seen.counts.argmax()]
    if most < _NEARLY_ALL * seen.rows or name in seen.data.options.descriptions:
        return None
    cause = f"The tag {quote(name)} is on {most:,.0f} of the {seen.rows:,} labelled rows."
    remedy = "If it means that nothing was chosen, drop it with --label-map."
    return Symptom(cause, remedy, [{"blank_is_no": True}] * (not seen.asked.blank_is_unknown))


def _label_for_each_row(seen: _Seen) -> Symptom | None:
    if seen.rows < 2 * _FEWEST_ROWS or seen.data.options.descriptions:
        return None
    if len(seen.tags) >= _NEARLY_ALL * seen.rows and seen.counts.sum() <= seen.rows:
        cause = f"Nearly every row has a tag of its own, such as {listing(seen.tags[:3])}."
        return Symptom(cause, "If these are row numbers or texts, name another --label-list.")
    return None


def _joined_labels(seen: _Seen) -> Symptom | None:
    if seen.asked.tag_separator or seen.asked.hierarchy:
        return None
    tags = set(seen.tags)
    for mark in (*SEPARATORS, "+", "&", " and "):
        pieces = {t: {p.strip() for p in split(t, mark)} for t in seen.tags if mark in t}
        joined = [tag for tag, own in pieces.items() if len(own) > 1 and own <= tags]
        if joined and len(joined) >= _NOTICEABLE_SHARE * len(tags):
            cause = f"Tags such as {listing(joined[:3])} are made of other tags."
            return Symptom(cause, "If they are lists, write them so.", [{"tag_separator": mark}])
    return None


def _stray_marks(seen: _Seen) -> Symptom | None:
    tags = set(seen.tags)
    marked = [hit for tag in seen.tags if (hit := _MARKED.fullmatch(tag)) and hit[2] in tags]
    if seen.asked.tag_separator or len(marked) < max(2, _NOTICEABLE_SHARE * len(tags)):
        return None
    cause = f"The tags {listing([marked[0][0], marked[0][2]])} differ only in a mark, as do others."
    trial = {"tag_separator": f"{seen.data.options.tag_separator or ''}{marked[0][1]}"}
    return Symptom(cause, "If the mark is no part of a name, remove it.", [trial])


def _measured_labels(seen: _Seen) -> Symptom | None:
    """Tags that end in a score or in the corners of a box."""
    found = [hit for tag in seen.tags if (hit := _MEASURED.fullmatch(tag[:200]))]
    is_rare = 2 * (seen.counts == 1).sum() > len(seen.tags) >= _FEWEST_ROWS
    if is_rare and 2 * len(found) > len(seen.tags) and 2 * len({h[1] for h in found}) < len(found):
        cause = f"Most tags are one of a few names and some numbers, such as {quote(found[0][0])}."
        return Symptom(cause, "If the numbers are scores or places, remove them.")
    return None


def _cut_names(seen: _Seen) -> Symptom | None:
    """Tags that always come together: two parts of a name, or a name and its number."""
    by_commas = seen.data.options.tag_separator in (ANY_COMMA, *COMMAS)
    by_commas &= not seen.asked.tag_separator
    if not (by_commas or any(map(str.isdecimal, seen.tags))):
        return None
    names, described = seen.data.label_names, seen.data.options.descriptions
    least = max(_FEWEST_TOGETHER, _NOTICEABLE_SHARE * seen.rows)
    by_label = seen.data.sparse_labels.positives.tocsc()
    first: dict[bytes, str] = {}
    for k in np.flatnonzero((seen.counts >= least) & (seen.counts < seen.rows)):
        rows = by_label[:, k].nonzero()[0].tobytes()
        if (other := first.setdefault(rows, names[k])) != names[k] and other not in described:
            cause = f"The tags {listing([other, names[k]])} always come together."
            if other.isdecimal() != names[k].isdecimal():
                return Symptom(cause, "If the numbers are the tags' ids, remove them.")
            if by_commas:
                remedy = "If the comma is part of a name, list the names in --label-descriptions."
                return Symptom(cause, remedy)
    return None


def _one_tag_a_row(seen: _Seen) -> Symptom | None:
    if not deny_each_other(data := seen.data):
        return None
    items = len(set(input_hashes(data)))
    ids = [
        n for n in seen.columns(IDENTIFIER, NUMBER, CATEGORY) if data.table[n].nunique() == items
    ]
    # Rows of a few categories and counts are alike by nature, and no column tells them all apart.
    if not (ids or {WORDS, IMAGE} & {*(data.kinds or {}).values()}):
        return None
    cause = "Many rows are alike but for their one tag, and so deny each other's tags."
    remedy = (
        "If each is one tag of an item, name the item's column with --id, and --ignore any that "
        "varies within an item."
    )
    # A column of measurements may tell the items apart too, but it must stay an input.
    names = [n for n in ids if not pd.to_numeric(data.table[n], errors="coerce").mod(1).any()]
    return Symptom(cause, remedy, [{"id_column": name} for name in names[:1]])


def _repeated_rows(seen: _Seen) -> Symptom | None:
    data = seen.data
    if (
        seen.rows < _FEWEST_ROWS
        or not seen.tags
        or not {WORDS, IMAGE} & {*(data.kinds or {}).values()}
    ):
        return None
    y, used = data.sparse_labels, {n: k for n, k in (data.kinds or {}).items() if is_used(k)}
    inputs = input_hashes(data.replace(x=data.table[list(used)], kinds=used))[~y.unlabelled]
    has_tags = pd.Series(np.diff(y.positives.indptr)[~y.unlabelled] > 0).groupby(inputs)
    # A text that occurs in many more rows than there are annotators is a stock phrase.
    mixed = (has_tags.any() & ~has_tags.all() & (has_tags.size() <= _FEWEST_ROWS)).sum()
    if mixed < max(_FEWEST_TOGETHER, 2 * _NOTICEABLE_SHARE * has_tags.ngroups):
        return None
    cause = (
        f"{mixed:,} of the {has_tags.ngroups:,} different rows occur both with tags and without."
    )
    return Symptom(cause, "If an empty list means that a row was not done, leave such rows out.")


_CHECKS: dict[str, Callable[[_Seen], Symptom | None]] = {
    "unused-flag": _unused_flag,
    "header": _header_is_a_row,
    "first-row": _second_header,
    "option-columns": _columns_of_options,
    "folder-names": _folder_names,
    "common-label": _common_label,
    "unique-labels": _label_for_each_row,
    "joined-labels": _joined_labels,
    "stray-marks": _stray_marks,
    "measured-labels": _measured_labels,
    "cut-names": _cut_names,
    "one-tag-a-row": _one_tag_a_row,
    "repeated-rows": _repeated_rows,
}
