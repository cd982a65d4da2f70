"""Finds what divides the tags in a column, or asks."""

import re
from collections import Counter
from collections.abc import Sequence

from dela_tf.data.tag_cells import ANY_COMMA, COMMAS, SEPARATORS, masked, split
from dela_tf.errors import InputError, listing, notify, quote

_JOINER = re.compile(r" (?:and|und|et|y) |(?:[^\w\0]|_)+")
_JOINERS_TRIED = 12
_WITHIN_NAMES = re.compile(r"[-_.:]| ?\w+ ?")  # These join the words of one name as often.
_NEARLY_ALL = 0.9


def find_separator(name: str, texts: set[str]) -> str | None:
    """Return the one usual separator that a column's distinct `texts` hold, if any."""
    marks = [{mark for mark in SEPARATORS if mark in text} for text in map(masked, texts)]
    found = [mark for mark in SEPARATORS if any(mark in present for present in marks)]
    if len(found) > 1:
        if set(found) <= set(COMMAS) and max(map(len, marks)) == 1:
            return ANY_COMMA
        raise unclear_separator(name, found)
    if found:
        return found[0]
    # As doccano writes them. The end of "c#" and the start of "#tag" divide nothing.
    inside = not any(re.search(r"(^|\W)#|#($|\W)", text) for text in texts)
    return "#" if inside and _piece_count(texts, "#") else None


def unclear_separator(name: str, found: Sequence[str | None]) -> InputError:
    """Return the error for a column of tags in which each of `found` may be the separator."""
    return InputError(
        f"The tags in column {name!r} may be divided by {listing(found)}; say what divides them "
        "with --tag-separator (one that no cell holds keeps each cell whole)."
    )


def question_joined_tags(name: str, rows: Sequence[Sequence[str]]) -> None:
    """Ask about a column whose rows have one tag each, built from the pieces of the others."""
    single = [row[0] for row in rows if len(row) == 1]
    if len(single) < _NEARLY_ALL * sum(map(bool, rows)):
        return
    tags = set(single)
    joiners = Counter(mark for tag in sorted(tags) for mark in _JOINER.findall(masked(tag)))
    tried = [mark for mark, _ in joiners.most_common(_JOINERS_TRIED)]
    tried += [mark.strip() for mark in tried if not _WITHIN_NAMES.fullmatch(mark.strip())]
    counts = {mark: count for mark in tried if mark and (count := _piece_count(tags, mark))}
    if not counts:
        return
    best = min(counts, key=lambda mark: (counts[mark], len(mark), mark))
    if len(single) == sum(map(bool, rows)) and not _WITHIN_NAMES.fullmatch(best):
        raise unclear_separator(name, [best])
    notify(
        f"Nearly every row has one tag in column {name!r}, and those tags share their pieces; if "
        f"{quote(best)} divides them, say so with --tag-separator."
    )


def _piece_count(cells: set[str], mark: str) -> int:
    """Count the tags that splitting at `mark` gives, or return 0 unless they look like tags."""
    parts = [[piece.strip() for piece in split(cell, mark) if piece.strip()] for cell in cells]
    several = [pieces for pieces in parts if len(pieces) > 1]
    alone = {pieces[0] for pieces in parts if len(pieces) == 1}
    shared = {piece for pieces in several for piece in pieces}
    recombines = len(several) > len(shared) or any(map(alone.issuperset, several))
    return len(shared | alone) * recombines
