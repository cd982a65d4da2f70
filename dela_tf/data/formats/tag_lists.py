"""The lists of tags that people keep: plain lists, codebooks, taxonomies and vocabularies."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from dela_tf.data.formats import delimited, sources
from dela_tf.data.formats.text import read_text
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import as_text
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.tag_syntax import find_separator, split
from dela_tf.support.errors import InputError, listing, notify

Pairs = list[tuple[str, str]]  # Each tag with its description, which may be empty.
_KIND = "label|tag|class|category|categories|topic|intent|subject"
_LABEL_HEADING = re.compile(rf"(?i)(({_KIND})e?s?[\W_]?)?(name|id|code|key|uri)?s?")
_OTHER_LABEL_HEADING = re.compile(
    rf"(?i)(sub|short|pref)?[\W_]?({_KIND}|theme|code|term|option|concept)s?([\W_]?(name|label|en))?"
)
_TEXT_HEADING = re.compile(r"(?i).*(descr|definition|meaning).*|text|title")
_LEVEL_HEADING = re.compile(r"(?i)(level|tier|l)[\W_]?\d")
_SHEET = re.compile(rf"(?i).*({_KIND}|code|theme|taxonomy).*")
_URI = re.compile(r"<\S+>|\w+://\S+")
_COMMENT, _EMPHASIS = re.compile(r"\s*(#+(\s|$)|//)"), re.compile(r"(\*\*|`)(.+?)\1")
_BULLET, _NUMBER = re.compile(r"^[-*\u2022]\s+"), re.compile(r"^\d+( -|[.),])\s+")
_MARKS = (": ", " - ", " \u2013 ", " \u2014 ", " = ")  # Between a name and its description.
_CODE = re.compile(r"[A-Za-z]{0,3}[-_ ]?[\d.]+[a-z]?|[A-Z]{1,4}")
_FEWEST_WORDS_OF_A_SENTENCE, _MOST_TITLE_ROWS = 3, 10
LEVELS = " > "


def tag_list(path: Path, sheet: str | None, data_sheet: object) -> Pairs:
    """Read a text file or a table. Of a workbook, the data's own sheet is not the list."""
    if (suffix := sources.unpacked_name(path).suffix.lower()) == ".md":
        return _of_markdown(read_text(path))
    if suffix in (".txt", ""):
        lines = read_text(path).split("\n")
        rows = (re.split(r'"? *[,;] *"?', line.strip('" \r')) for line in lines[:_MOST_TITLE_ROWS])
        is_table = any(row[1:] and _is_heading(row) for row in rows)
        return _of_table(small_table(path)) if is_table else _of_lines(lines)
    if sheet is None and sources.format_of(path) == "xlsx":
        sheets = sources.reader_of(path).filled_sheets(Request(path, ".xlsx", ReadOptions()))
        others = [name for name in sheets if name != data_sheet] or sheets
        if len(others) > 1 and len(others := list(filter(_SHEET.fullmatch, others))) != 1:
            raise InputError(
                f"Its sheets are {listing(sheets)}; name the one with the tags, as in "
                f"--label-descriptions '{path.name}#{sheets[-1]}'."
            )
        sheet = next(iter(others), None)
    return _of_table(small_table(path, sheet))


def small_table(path: Path, sheet: str | None = None) -> list[list[str]]:
    """Return a small table's rows, with any heading."""
    if (form := sources.format_of(path)) not in ("delimited", "plain", "xlsx"):
        raise InputError(f"A file about labels cannot be read as {form}; save it as CSV.")
    options = ReadOptions(header=False, sheet=sheet)
    pieces = (sources.reader_of(path) if form == "xlsx" else delimited).pieces(
        Request(path, sources.unpacked_name(path).suffix.lower(), options)
    )
    return [list(map(as_text, row)) for raw in pieces for row in raw.cells.to_numpy()]


def names_the_list(key: object) -> bool:
    """Say whether a key, such as `labels` or `names`, says that its value lists the tags."""
    return _is_heading([str(key)])


def of_records(records: Sequence[Mapping[str, object]]) -> Pairs:
    """Read JSON objects as the rows of a table."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    return _of_table([keys, *([as_text(record.get(key)) for key in keys] for record in records)])


def _of_markdown(text: str) -> Pairs:
    """Read a page's table, or its headings with a description under each, or else its lines."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")

    def plain(node: SyntaxTreeNode) -> str:
        leaves = (each for each in node.walk() if not each.children)
        return "".join(" " if each.type == "softbreak" else each.content for each in leaves)

    page = SyntaxTreeNode(parser.parse(text))
    if tables := [node for node in page.children if node.type == "table"]:
        rows = ([row for row in table.walk() if row.type == "tr"] for table in tables)
        return [
            pair
            for own in rows
            for pair in _of_table([list(map(plain, row.children)) for row in own])
        ]
    level = max((node.tag for node in page.children if node.type == "heading"), default=None)
    headings = [node for node in page.children if node.tag == level]
    below = [node.next_sibling for node in headings if node.next_sibling]
    # A heading may also be that of a group, above lines that each hold a name.
    texts = [node for node in below if node.type == "paragraph" and _is_prose(node[0].content)]
    if len(texts) == len(headings) > 1:
        return list(zip(map(plain, headings), map(plain, texts), strict=True))
    return _of_lines([_EMPHASIS.sub(r"\2", line) for line in text.split("\n")])


def _is_prose(paragraph: str) -> bool:
    first, *others = paragraph.split("\n")
    is_a_list = others and (not paragraph.endswith(".") or ": " in first)
    return len(first.split()) >= _FEWEST_WORDS_OF_A_SENTENCE and not is_a_list


def _of_lines(lines: list[str]) -> Pairs:
    """Read a tag on each line, perhaps with a bullet or a description. Indents make paths."""
    lines = [line.rstrip() for line in lines if line.strip() and not _COMMENT.match(line)]
    if lines[1:] and lines[0].endswith(":") and _is_heading([lines[0][:-1]]):
        lines = lines[1:]
    texts = [_BULLET.sub("", line.strip().removesuffix(":")) for line in lines]
    if all(map(_NUMBER.match, texts)):
        texts = [_NUMBER.sub("", text) for text in texts]
    mark = next((mark for mark in _MARKS if _describes(mark, texts)), "\t")
    if len(texts) == 1 and mark not in texts[0]:
        return [(name.strip(), "") for name in split(texts[0], find_separator("tags", {*texts}))]
    pairs, above = [], list[tuple[int, str]]()
    for line, text in zip(lines, texts, strict=True):
        name, _, description = text.partition(mark)
        indent = len(line.removesuffix(line.lstrip()).expandtabs(2)) // 2  # One space is a slip.
        above = [*(level for level in above if level[0] < indent), (indent, name.strip())]
        pairs.append((LEVELS.join(name for _, name in above), description))
    has_heading = pairs and _is_heading(pairs[0]) and len(pairs) > 1 and pairs[0][1]
    return pairs[bool(has_heading) :]


def _describes(mark: str, texts: list[str]) -> bool:
    """Say whether each line is a name of its own, this mark, and several words."""
    parts = [text.partition(mark) for text in texts]
    is_sentence = [len(rest.split()) >= _FEWEST_WORDS_OF_A_SENTENCE for _, _, rest in parts]
    are_names = len({name for name, _, _ in parts}) == len(parts) and "\t" not in "".join(texts)
    return are_names and all(found for _, found, _ in parts) and 2 * sum(is_sentence) > len(parts)


def _is_heading(row: Sequence[str]) -> bool:
    patterns = _LABEL_HEADING, _OTHER_LABEL_HEADING, _TEXT_HEADING, _LEVEL_HEADING
    known = [cell for cell in row if cell and any(each.fullmatch(cell) for each in patterns)]
    return len(known) >= min(2, len(row))


def _of_table(cells: list[list[str]]) -> Pairs:
    if not cells:
        return []
    table = list(zip(*filter(any, zip(*cells, strict=True)), strict=True))
    start = next(
        (k for k, row in enumerate(table[:_MOST_TITLE_ROWS]) if all(row) or _is_heading(row)), 0
    )
    first, *rows = table[start if _is_heading(table[start]) else 0 :]
    texts = [k for k, name in enumerate(first) if _TEXT_HEADING.fullmatch(name)]
    described = [row[texts[0]] if len(texts) == 1 else "" for row in rows]
    if len(levels := [k for k, name in enumerate(first) if _LEVEL_HEADING.fullmatch(name)]) > 1:
        return list(zip(_paths([[row[k] for k in levels] for row in rows]), described, strict=True))
    if len(first) > 1 and _URI.fullmatch(first[0]):  # A vocabulary of Annif has no heading.
        return [(row[0], row[1]) for row in (first, *rows)]
    if (label := _label_column(first, rows, texts)) is not None:
        return list(zip((row[label] for row in rows), described, strict=True))
    if len(first) > 2:
        raise InputError(
            f"It has the columns {listing(first)}; keep two, the label and then its description."
        )
    if len(first) == 2 and len(first[1].split()) >= _FEWEST_WORDS_OF_A_SENTENCE:
        return [(name, text) for name, text in (first, *rows)]
    if _is_heading(first[:1]) or _TEXT_HEADING.fullmatch("".join(first[1:])):
        return [(row[0], "".join(row[1:])) for row in rows]
    raise InputError(
        f"Its first row, {listing(first)}, may be a heading or a label; begin the file with the "
        f"heading {','.join(['label', 'description'][: len(first)])}."
    )


def _label_column(
    heading: Sequence[str], rows: Sequence[Sequence[str]], texts: list[int]
) -> int | None:
    """Return the one column that names each tag beside the descriptions: by words, if any does."""
    if len(texts) != 1:
        return None
    found = []
    for k, name in enumerate(heading):
        cells = [row[k] for row in rows if row[k]]
        is_named = _LABEL_HEADING.fullmatch(name) or _OTHER_LABEL_HEADING.fullmatch(name)
        if name and is_named and k not in texts:
            is_code = all(map(_CODE.fullmatch, cells))
            rank = -len(set(cells)), is_code, not _LABEL_HEADING.fullmatch(name)
            found.append((rank, k))
    found.sort()
    if not found or (len(found) > 1 and found[0][0] == found[1][0]):
        return None
    if len(found) > 1:
        notify(f"The column {heading[found[0][1]]!r} of the descriptions names the tags.")
    return found[0][1]


def _paths(rows: list[list[str]]) -> list[str]:
    """Join each row's levels. A blank before a filled level stands for the one above it."""
    paths, above = [], list[str]()
    for row in rows:
        depth = max((k + 1 for k, cell in enumerate(row) if cell), default=0)
        above = [cell or "".join(above[k : k + 1]) for k, cell in enumerate(row[:depth])]
        paths.append(LEVELS.join(filter(None, above)))
    return paths
