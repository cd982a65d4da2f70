"""The signs of a misread that lie in the tags' names and counts."""

import re
from collections import defaultdict

import numpy as np

from dela_tf.data.symptoms.seen import FEWEST_ROWS, FEWEST_TOGETHER, NOTICEABLE_SHARE, Seen, Symptom
from dela_tf.data.tables.columns import IMAGE
from dela_tf.data.tables.tag_syntax import ANY_COMMA, COMMAS, SEPARATORS, split
from dela_tf.support.errors import listing, quote

_NEARLY_ALL = 0.95
_LAYOUT_FOLDER = re.compile(
    r"(?i)(jpeg)?images?|imgs?|pictures|photos|annotations|labels|masks|data|texts|docs"
)
_MARKED = re.compile(r"([^\w\s]+\s*)([^\W\d].*)")
_ANSWER = r"(?:yes|no|true|false|-?\d{1,3}(?:[.,]\d+)?\s?%?)"
# What may be written before or after a tag's name: an answer, a score, a rank or a box.
_REMARK = re.compile(
    rf"(?i)^(?:\[[ x]\]|\d+[.)]\s|not[ _-])\s*|\s*(?:[:=]\s*{_ANSWER}|[(\[]{_ANSWER}[)\]])$"
    r"|(?:\s-?\d[\d.]*){4,}$|\s\d*\.\d+$"
)


def folder_names(seen: Seen) -> Symptom | None:
    """Find tags that are all named like a tool's folders."""
    may_be_folders = IMAGE in (seen.data.kinds or {}).values() or not seen.asked.locates_labels
    if may_be_folders and seen.tags and all(map(_LAYOUT_FOLDER.fullmatch, seen.tags)):
        cause = f"The tags would be {listing(seen.tags)}, which are named like a tool's folders."
        return Symptom(cause, "Name the folder or the table that holds the real tags.")
    return None


def common_label(seen: Seen) -> Symptom | None:
    """Find a tag on nearly every row."""
    fewest = FEWEST_ROWS * (1 if (seen.counts == seen.rows).sum() > 1 else 2)
    if seen.rows < fewest or not seen.tags or seen.asked.hierarchy:
        return None
    most, name = seen.counts.max(), seen.data.label_names[seen.counts.argmax()]
    if most < _NEARLY_ALL * seen.rows or name in seen.data.options.descriptions:
        return None
    cause = f"The tag {quote(name)} is on {most:,.0f} of the {seen.rows:,} labelled rows."
    remedy = "If it means that nothing was chosen, drop it with --label-map."
    return Symptom(cause, remedy, [{"blank_is_no": True}] * (not seen.asked.blank_is_unknown))


def label_for_each_row(seen: Seen) -> Symptom | None:
    """Find tags that are as many as the rows."""
    fewest = FEWEST_ROWS * (1 if all(map(str.isdecimal, seen.tags)) else 2)
    if seen.rows < fewest or seen.data.options.descriptions:
        return None
    if len(seen.tags) >= _NEARLY_ALL * seen.rows and seen.counts.sum() <= seen.rows:
        cause = f"Nearly every row has a tag of its own, such as {listing(seen.tags[:3])}."
        return Symptom(cause, "If these are row numbers or texts, name another --label-list.")
    return None


def joined_labels(seen: Seen) -> Symptom | None:
    """Find tags that are made of other tags."""
    if seen.asked.tag_separator or seen.asked.hierarchy:
        return None
    tags = set(seen.tags)
    # Names hold these too, but a row with several tags would show that another mark divides them.
    within_names = "_- " * bool(seen.counts.sum() <= seen.rows)
    for mark in (*SEPARATORS, "+", "&", " and ", *within_names):
        pieces = {t: {p.strip() for p in split(t, mark)} for t in seen.tags if mark in t}
        joined = [tag for tag, own in pieces.items() if len(own) > 1 and own <= tags]
        if joined and len(joined) >= NOTICEABLE_SHARE * len(tags):
            cause = f"Tags such as {listing(joined[:3])} are made of other tags."
            return Symptom(cause, "If they are lists, write them so.", [{"tag_separator": mark}])
    return None


def stray_marks(seen: Seen) -> Symptom | None:
    """Find tags that are other tags with a piece of a separator before them."""
    tags = set(seen.tags)
    marked = [hit for tag in seen.tags if (hit := _MARKED.fullmatch(tag)) and hit[2] in tags]
    if seen.asked.tag_separator or len(marked) < max(2, NOTICEABLE_SHARE * len(tags)):
        return None
    cause = f"The tags {listing([marked[0][0], marked[0][2]])} differ only in a mark, as do others."
    trial = {"tag_separator": f"{seen.data.options.tag_separator or ''}{marked[0][1]}"}
    return Symptom(cause, "If the mark is no part of a name, remove it.", [trial])


def remarks_in_labels(seen: Seen) -> Symptom | None:
    """Find tags that are a few names, each with several answers, scores or boxes."""
    forms = defaultdict[str, list[str]](list)
    for tag in seen.tags:
        forms[_REMARK.sub("", tag[:200])].append(tag)
    varied = [own for name, own in forms.items() if name and len(own) > 1]
    if len(varied) < 2 or 2 * sum(map(len, varied)) <= len(seen.tags):
        return None
    cause = f"Most tags share their name with another, as {listing(varied[0][:2])} do."
    return Symptom(cause, "If the rest is an answer or a score, list only the tags that apply.")


def cut_names(seen: Seen) -> Symptom | None:
    """Find tags that always come together: two parts of a name, or a name and its number."""
    by_commas = seen.data.options.tag_separator in (ANY_COMMA, *COMMAS)
    by_commas &= not seen.asked.tag_separator
    if not (by_commas or any(map(str.isdecimal, seen.tags))):
        return None
    names, described = seen.data.label_names, seen.data.options.descriptions
    least = max(FEWEST_TOGETHER, NOTICEABLE_SHARE * seen.rows)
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
