"""fastText's lines, such as `__label__a __label__b some text`."""

import re
from collections.abc import Iterator

import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.kinds import WORDS, is_used
from dela_tf.data.readers.grid import notice_empty
from dela_tf.data.readers.text import text_blocks
from dela_tf.data.request import Request
from dela_tf.data.table import from_piece
from dela_tf.data.table_survey import Survey
from dela_tf.errors import InputError

__all__ = ["Survey", "from_piece", "pieces", "read", "recognises"]

PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){PREFIX}(\S+)")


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
    return from_piece(pd.concat(tables), request)


def pieces(request: Request, whole: bool = False) -> Iterator[pd.DataFrame]:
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
        rows = [(_LABEL.sub("", line), _LABEL.findall(line) or None) for line in lines.values()]
        table = pd.DataFrame(rows, pd.Index(list(lines), name="line"), [column, PREFIX], object)
        table.attrs = {"label_list": PREFIX, "declared": {column: WORDS}}
        yield table
