"""How tags are written: the lists that a cell may spell, and what divides them."""

import ast
import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Container, Sequence

from dela_tf.data.tables.cells import as_text, is_collection
from dela_tf.support.errors import InputError, listing, notify, quote

COMMAS = ",\uff0c\u3001\u060c"
ANY_COMMA = "commas"  # The separator that stands for all of them.
SEPARATORS = (*COMMAS, ";", "\uff1b", "\u061b", "|", "\uff5c", "\n")

_WRAPPERS = ("[]", "()", "{}")
_EMPTY_LISTS = ("set()", "character(0)")
# A bracket after a colon is a face, and opens nothing.
_BRACKETED = re.compile(
    r"(?<!:)[(\[{\uff08\u3010][^()\[\]{}\uff08\uff09\u3010\u3011]*[)\]}\uff09\u3011]"
)
_DEEPEST_BRACKETS = 4
_QUOTED = r"""'([^'\\]*)'|"([^"\\]*)\""""
# NumPy prints lists without commas, and Python would join such strings into one.
_QUOTED_LIST = re.compile(rf"(?:(?:{_QUOTED})\s*(?:[,;|]\s*)?)+")
_EACH_WRAPPED = re.compile(r"(?:<[^<>]+>\s*)+|(?:\[[^\[\]]+\]\s*){2,}")
_POSTGRES_ITEM = re.compile(r'"((?:[^"\\]|\\.)*)"|([^",{}]+)')
_POSTGRES_ARRAY = re.compile(r'\{(?:(?:"(?:[^"\\]|\\.)*"|[^",{}\':]+)(?:,|(?=\})))+\}')

_JOINER = re.compile(r" (?:and|und|et|y) |(?:[^\w\0]|_)+")
_JOINERS_TRIED = 12
_WITHIN_NAMES = re.compile(r"[-_.:]| ?\w+ ?")  # These join the words of one name as often.
_NEARLY_ALL, _FEWEST_ROWS_OF_A_NAME = 0.9, 3


def masked(text: str) -> str:
    """Blank out whatever lies in brackets, and keep the length."""
    for _ in range(_DEEPEST_BRACKETS):
        text, count = _BRACKETED.subn(lambda match: "\0" * len(match[0]), text)
        if not count:
            break
    return text


def split(text: str, separator: str | None, whole: Sequence[str] = ()) -> list[str]:
    """Split a text at a separator, except within brackets and within the names `whole`."""
    if separator is None:
        return [text]
    pattern = f"[{COMMAS}]" if separator == ANY_COMMA else re.escape(separator)
    searched = text if re.search(r"[()\[\]{}]", separator) else masked(text)
    for name in sorted((name for name in whole if name in text), key=len, reverse=True):
        bounded = rf"(?<!\w){re.escape(masked(name))}(?!\w)"
        searched = re.sub(bounded, "\0" * len(name), searched)
    edges = [0, *(at for cut in re.finditer(pattern, searched) for at in cut.span()), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def each_wrapped(text: str) -> list[str]:
    """Return the tags of `<a><b>`, `[a][b]` or `'a', 'b'`, or none for any other text."""
    if _EACH_WRAPPED.fullmatch(text):
        return re.findall(r"[<\[](.+?)[>\]]", text)
    return _quoted_items(text)


def unpacked(cell: object, known: Container[str] = ()) -> object:
    """Return a list or a dict if the cell is one or spells one, and otherwise its text.

    None stands for a list that is malformed. A `known` tag is never taken apart.
    """
    if is_collection(cell):
        return cell
    text = as_text(cell)
    if text in known or each_wrapped(text):
        return text
    if text in _EMPTY_LISTS:
        return []
    if text.startswith('c("'):  # As R prints a vector.
        text = text[1:]
    if text[:1] + text[-1:] in _WRAPPERS or text.startswith(('["', "['")):
        return _parse_list(text)
    return text


def _quoted_items(text: str) -> list[str]:
    if not _QUOTED_LIST.fullmatch(text):
        return []
    return [single or double for single, double in re.findall(_QUOTED, text)]


def _parse_list(text: str) -> object:
    inner = text[1:-1].strip()
    outside = masked(inner)
    if text[0] + text[-1] in _WRAPPERS and (quoted := _quoted_items(inner)):
        return quoted
    if '"' in text and _POSTGRES_ARRAY.fullmatch(text):
        return [re.sub(r"\\(.)", r"\1", q) or bare for q, bare in _POSTGRES_ITEM.findall(inner)]
    if not re.search(r"""["\[\]{}]|^'|[,:]\s*'""", inner):
        separator = next((mark for mark in SEPARATORS[:-1] if mark in outside), None)
        if ")" in outside or (text[0] == "(" and inner and separator is None):
            return text  # Tags such as "(none)", or "(a), (b)".
        plain_numbers = re.fullmatch(r"[\d\s.]*|((True|False)\s*)+", inner)
        return inner.split() if plain_numbers else split(inner, separator)
    for parse in (json.loads, ast.literal_eval):
        try:
            parsed = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return parsed if is_collection(parsed) else [parsed]
    return None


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


def names_with_commas(cells: Counter[str]) -> list[str]:
    """Find names such as "Wages, hours and leave" in cells whose tags are joined by commas too.

    Where tags begin with a capital, a piece that does not continues the one before it, provided
    that it follows no other, that the one before it never ends a tag, and that a few rows show
    this. `cells` counts the rows of each cell.
    """
    rows = [split(cell, ", ") for cell in cells if cell]
    if sum(row[0][0].islower() for row in rows if row[0]) > (1 - _NEARLY_ALL) * len(rows):
        return []
    before, after = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for row in rows:
        for first, second in itertools.pairwise(["", *row, ""]):
            after[first].add(second)
            before[second].add(first)

    def continues(piece: str) -> bool:
        return piece[:1].islower() and len(before[piece]) == 1 and "" not in before[piece]

    found = Counter[str]()
    for row in rows:
        names = row[:1]
        for earlier, piece in itertools.pairwise(row):
            names.append(
                f"{names.pop()}, {piece}" if all(map(continues, after[earlier])) else piece
            )
        found.update(dict.fromkeys(set(names) - set(row), cells[", ".join(row)]))
    return [name for name, count in found.items() if count >= _FEWEST_ROWS_OF_A_NAME]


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
    pieces = Counter(piece for tag in tags for piece in split(tag, " + "))
    if any(
        pieces[piece] > 1 for tag in tags if " + " in masked(tag) for piece in split(tag, " + ")
    ):
        raise unclear_separator(name, [" + "])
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
