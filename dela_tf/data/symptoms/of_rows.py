"""The signs of a misread that lie in the flags, the header and the inputs."""

import re
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from dela_tf.data.row_keys import input_hashes
from dela_tf.data.symptoms.seen import FEWEST_ROWS, FEWEST_TOGETHER, NOTICEABLE_SHARE, Seen, Symptom
from dela_tf.data.tables.annotations import deny_each_other
from dela_tf.data.tables.cells import text_column
from dela_tf.data.tables.columns import CATEGORY, IDENTIFIER, IMAGE, NUMBER, WORDS, is_used
from dela_tf.data.tables.indicators import is_binary
from dela_tf.support.errors import listing, quote

_TYPE = re.compile(r"(?i)(str(ing)?|text|list|array|object|categor(y|ical)|varchar)(\W.*)?")
_SENTENCE = re.compile(r"(\S+\s+){2,}\S*[.!]|(\S+\s+){5,}\S*[^?:)\]]")


def unused_flag(seen: Seen) -> Symptom | None:
    """Find a flag that the reader did not use."""
    asked, used, kinds = seen.asked, seen.data.options, (seen.data.kinds or {}).values()
    has_own_place = used.label_list in ("labels", "__label__") and not asked.label_source
    is_named = fnmatchcase(used.label_list or "", (asked.label_list or "").casefold())
    flags = {
        "--labels or --label-list": asked.locates_labels and has_own_place and not is_named,
        "--tag-separator": asked.tag_separator and (used.labels or not seen.data.kinds),
        "--hierarchy": asked.hierarchy
        and seen.rows >= FEWEST_ROWS
        and not any(asked.hierarchy in name for name in seen.data.label_names),
        "--image-root": asked.image_root and IMAGE not in kinds,
    }
    if flag := next((flag for flag, is_unused in flags.items() if is_unused), None):
        cause = f"{flag} had no effect: the labels are {listing(seen.data.label_names)}."
        return Symptom(cause, "Correct the flag, or leave it out.")
    return None


def header_is_a_row(seen: Seen) -> Symptom | None:
    """Find a column of text whose name is one of its texts."""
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


def second_header(seen: Seen) -> Symptom | None:
    """Find a first row that is unlike the others."""
    if len(seen.data) < FEWEST_ROWS:
        return None
    table, lacking = seen.data.table, []
    for name in seen.columns(NUMBER, IDENTIFIER):
        blank = (table[name].isna() | (table[name] == "")).to_numpy()
        if blank[0] and not blank[1:].any():
            lacking.append(name)
    if len(lacking) > 1:
        unlike = f"has no {listing(lacking)}"
    elif tag := _tag_like_a_heading(seen):
        unlike = f"has the tag {quote(tag)}"
    else:
        return None
    cause = f"Only the first row {unlike}, so it may be a second header row."
    return Symptom(cause, "If so, keep one header row.")


def _tag_like_a_heading(seen: Seen) -> str | None:
    """Return the first row's tag, if it is the only rare one, and is a type or unusually long."""
    own, rare = seen.data.sparse_labels.positives[:1].indices, np.flatnonzero(seen.counts == 1)
    if not (len(seen.tags) > 1 and len(own) == 1 and np.array_equal(own, rare)):
        return None
    tag = seen.data.label_names[own[0]]
    longest = max(len(other.split()) for other in seen.tags if other != tag)
    is_phrase = len(tag.split()) > longest + 1 and tag.replace(" ", "").rstrip("?.:").isalpha()
    return tag if is_phrase or _TYPE.fullmatch(tag) else None


def columns_of_options(seen: Seen) -> Symptom | None:
    """Find one tag, or yes and no as tags, beside other columns of the same form."""
    if seen.rows < FEWEST_ROWS or not 0 < len(seen.tags) <= 2 or not seen.data.kinds:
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


def tags_among_inputs(seen: Seen) -> Symptom | None:
    """Find columns such as those into which a list of tags has spilled."""
    if seen.rows < FEWEST_ROWS:
        return None
    tags = {tag for tag in seen.tags if not tag.isdecimal()}

    def holds_tags(name: str) -> bool:
        cells = text_column(seen.data.table[name])
        values = set(cells) - {""}
        named = sum(not is_binary(pd.Series([tag])) for tag in values & tags)
        if named <= max(1, len(values) / 2):
            return False
        # A further tag is never one that its row has already, but a true input often is.
        labels = pd.Index(seen.data.label_names).get_indexer(cells)
        rows = np.flatnonzero(labels >= 0)
        return not seen.data.sparse_labels.positives[rows, labels[rows]].any()

    if not (found := list(filter(holds_tags, seen.columns(CATEGORY)))):
        return None
    remedy = "If they hold more of each row's tags, give them all the name of the column of tags."
    return Symptom(f"The inputs {listing(found)} hold the names of tags.", remedy)


def rows_without_inputs(seen: Seen) -> Symptom | None:
    """Find an item's further tags on the rows below it, as merged cells leave them."""
    used = [name for name, kind in (seen.data.kinds or {}).items() if is_used(kind)]
    if seen.rows < FEWEST_ROWS or not seen.columns(WORDS) or seen.counts.sum() > seen.rows:
        return None
    table, has_tag = seen.data.table[used], np.diff(seen.data.sparse_labels.positives.indptr) > 0
    empty = ((table.isna() | (table == "")).all(axis=1).to_numpy() & has_tag).sum()
    if not seen.tags or empty < 2 * NOTICEABLE_SHARE * seen.rows:
        return None
    cause = f"{empty:,} rows have one tag, and no input at all."
    return Symptom(cause, "If such a row adds a tag to the row above, list the tags in one cell.")


def one_tag_a_row(seen: Seen) -> Symptom | None:
    """Find items that have a row for each of their tags."""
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


def repeated_rows(seen: Seen) -> Symptom | None:
    """Find inputs that occur both with tags and without."""
    data = seen.data
    if (
        seen.rows < FEWEST_ROWS
        or not seen.tags
        or not {WORDS, IMAGE} & {*(data.kinds or {}).values()}
    ):
        return None
    y, used = data.sparse_labels, {n: k for n, k in (data.kinds or {}).items() if is_used(k)}
    inputs = input_hashes(data.replace(x=data.table[list(used)], kinds=used))[~y.unlabelled]
    has_tags = pd.Series(np.diff(y.positives.indptr)[~y.unlabelled] > 0).groupby(inputs)
    # A text that occurs in many more rows than there are annotators is a stock phrase.
    mixed = (has_tags.any() & ~has_tags.all() & (has_tags.size() <= FEWEST_ROWS)).sum()
    if mixed < max(FEWEST_TOGETHER, 2 * NOTICEABLE_SHARE * has_tags.ngroups):
        return None
    cause = (
        f"{mixed:,} of the {has_tags.ngroups:,} different rows occur both with tags and without."
    )
    return Symptom(cause, "If an empty list means that a row was not done, leave such rows out.")
