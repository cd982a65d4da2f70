"""fastText's lines, such as `__label__a __label__b some text`."""

import re
from collections.abc import Iterator

import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.formats.grid import notice_empty
from dela_tf.data.formats.text import text_blocks
from dela_tf.data.tables.columns import WORDS, RawTable, is_used
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import Survey, to_dataset
from dela_tf.data.tables.tag_syntax import split
from dela_tf.support.errors import InputError

__all__ = ["Survey", "pieces", "read", "recognises", "to_dataset"]

PREFIX = "__label__"
_LABEL = re.compile(rf"(?<![^\s,;|]){PREFIX}(\S+?)(?:[,;|]+(?={PREFIX})|[,;|]*(?!\S))")


def recognises(head: str, request: Request) -> bool:
    """Say whether most lines have labels, or else the model was trained on such lines."""
    lines = [line for line in head.split("\n", 100)[:100] if line.strip()]
    labelled = sum(bool(_LABEL.search(line)) for line in lines) > len(lines) / 2
    return labelled or bool(request.like and request.like.options.label_list == PREFIX)


def read(request: Request) -> Dataset:
    """Read each line as a text and its labels. In a line without any, they are unknown."""
    tables = list(pieces(request, whole=True))
    if not tables:
        raise InputError("It is empty; check that it is the right file.")
    return to_dataset(tables[0].with_cells(pd.concat(t.cells for t in tables)), request)


def pieces(request: Request, whole: bool = False) -> Iterator[RawTable]:
    """Yield the file as tables of a few megabytes."""
    kinds = (request.like.kinds if request.like else None) or {}
    used = [name for name, kind in kinds.items() if is_used(kind)]
    column = used[0] if len(used) == 1 else "text"
    for first, block in text_blocks(request.path, request.options.encoding, whole):
        lines = {n: line for n, line in enumerate(block.split("\n"), first) if line.strip()}
        if not lines:
            continue
        if request.like and not request.with_labels and len(lines) <= max(lines) - first:
            notice_empty("line")
        rows = [(_LABEL.sub("", line), _tags(line, request) or None) for line in lines.values()]
        table = pd.DataFrame(rows, pd.Index(list(lines), name="line"), [column, PREFIX], object)
        yield RawTable(table, {column: WORDS}, label_list=PREFIX)


def _tags(line: str, request: Request) -> list[str]:
    separator = request.options.tag_separator
    return [tag for word in _LABEL.findall(line) for tag in split(word, separator)]
