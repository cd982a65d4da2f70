"""LIBSVM multi-label files, and the Extreme Classification Repository's variant with a header."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dela_tf.data import limits
from dela_tf.data import sparse as sp
from dela_tf.data.conform import as_matrix
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats.text import read_text, text_blocks
from dela_tf.data.matrices import numbered
from dela_tf.data.tables.columns import DeclaredShape, RawTable
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.tags import Tags
from dela_tf.support.errors import InputError, notify, quote

_HEADER = re.compile(r"(\d{1,30})\s+(\d{1,30})\s+(\d{1,30})")
_ROW = re.compile(r"[^\s:,]*(,\s*[^\s:,]+)*\s*(\s\d+:\S+)+\s*")
_FIRST_FEATURE = re.compile(r"(?<!\S)[^\s:]*:")
_LABEL_NUMBER = re.compile(r"\+?0*(\d+)(\.0*)?")
Block = tuple[int, str]  # Some whole lines, and the number of the first.


def recognises(text: str) -> bool:
    """Whether the first lines look like `1,2 3:0.5 7:1`."""
    lines = [line for _, line in _lines((1, text[:200_000])) if line][:20]
    rows = sum(bool(_ROW.fullmatch(" " + line) or _ROW.fullmatch(line)) for line in lines)
    return bool(lines) and (rows >= len(lines) / 2 or bool(_HEADER.fullmatch(lines[0])))


def read(request: Request) -> Dataset:
    """Read a LIBSVM file. A row may lack labels or features."""
    text = read_text(request.path, request.options.encoding)
    for piece in _pieces(lambda: [(1, text)]):
        return to_dataset(piece, request)
    raise InputError("It has no rows of data; check that it is the right file.")


def pieces(request: Request) -> Iterator[RawTable]:
    """The rows as one column of text, indexed by line number."""
    return _pieces(lambda: text_blocks(request.path, request.options.encoding))


def _lines(block: Block) -> Iterator[tuple[int, str]]:
    lines = block[1].removesuffix("\n").split("\n")
    return enumerate((line.partition("#")[0].strip() for line in lines), block[0])


def _pieces(blocks: Callable[[], Iterable[Block]]) -> Iterator[RawTable]:
    def filled() -> Iterator[tuple[int, str]]:
        return (pair for block in blocks() for pair in _lines(block) if pair[1])

    first, line = next(filled(), (0, ""))
    found = _HEADER.fullmatch(line)
    header = DeclaredShape(*map(int, found.groups())) if found else None
    blank_rows = range(0)
    if header:
        limits.check_shape(features=header.features, labels=header.labels)
        blank_rows = _blank_rows(blocks(), first, header.rows)
    for block in blocks():
        rows = {n: text for n, text in _lines(block) if text or n in blank_rows}
        if header:
            rows.pop(first, None)
        if rows:
            index = pd.Index(list(rows), name="line")
            cells = pd.DataFrame({"row": list(rows.values())}, index, dtype=object)
            yield RawTable(cells, shape=header)


def _blank_rows(blocks: Iterable[Block], header_line: int, rows: int) -> range:
    """The lines that are rows even if blank, which they are if the header's count needs them."""
    count, last_filled, last = -1, 0, 0
    for last, line in (pair for block in blocks for pair in _lines(block)):
        count, last_filled = count + bool(line), last if line else last_filled
    if count == rows:
        return range(0)
    if last_filled <= header_line + rows <= last:
        return range(header_line + 1, header_line + rows + 1)
    raise InputError(
        f"The header promises {rows:,} rows, but there are {count:,}; the file may be cut "
        "short, or the header needs correcting."
    )


def _parse_rows(piece: RawTable) -> tuple[list[Tags], np.ndarray, np.ndarray, list[int]]:
    """Each row's tags; then the indices, values and row ends of a CSR matrix."""
    tags: list[Tags] = []
    indices, values, ends = array("q"), array("d"), [0]
    for number, line in zip(piece.cells.index.tolist(), piece.cells["row"].tolist(), strict=True):
        tags.append(_parse_row(number, line, indices, values))
        ends.append(len(indices))
    return tags, np.array(indices, np.int64), np.array(values), ends


def to_dataset(piece: RawTable, request: Request) -> Dataset:
    """Read rows from `pieces`."""
    header, options, like = piece.shape, request.options, request.like
    tags, index, values, ends = _parse_rows(piece)

    def refuse(cells: np.ndarray, problem: str) -> None:
        if cells.any():
            cell = cells.argmax()
            number = piece.cells.index[int(np.searchsorted(ends, cell, side="right")) - 1]
            raise InputError(f"Line {number}: feature {index[cell]} {problem}.")

    base = options.index_base
    if base is None:
        base = 0 if header or (index == 0).any() else 1
    refuse(index < base, f"lies below the first index, {base}; set --index-base for this file")
    seen = int(index.max(initial=base - 1)) + 1 - base
    limits.check_shape(features=seen)
    if header:
        width = header.features
        refuse(index - base >= width, f"lies past the header's {width}; see --index-base")
    else:
        width = len(like.feature_names) if like else seen
    x = sp.csr_matrix((values, index - base, ends), shape=(len(piece), max(width, seen)))
    if seen > width:
        notify(f"Left out features past the model's {width}; the data has up to {seen}.")
        x = x[:, :width]
    x, options = as_matrix(x), replace(options, index_base=base)
    if not request.with_labels:
        return Dataset(x, None, [], numbered(width), options=options)
    y = _with_declared_labels(piece, tags, request).tag_labels(tags)
    return Dataset(x, y, y.names, numbered(width), options=options)


class Survey:
    """Finds the labels, the first index and the width of all pieces together."""

    def __init__(self, request: Request) -> None:
        self.request = self._naming = request
        self._tags: set[str] = set()
        self._extremes: set[int] = set()

    def add(self, piece: RawTable) -> None:
        """Take note of one piece."""
        tags, index, _, _ = _parse_rows(piece)
        self._naming = _with_declared_labels(piece, tags, self.request)
        self._tags.update(tag for row in tags for tag in row or ())
        self._extremes.update([index.min(), index.max()] if len(index) else [])
        limits.check_shape(features=max(self._extremes, default=0), labels=len(self._tags))

    def describe(self, sample: RawTable) -> tuple[Dataset, list[str]]:
        """The sample's features, read as the whole would be, and all label names."""
        widest = " ".join(f"{index}:0" for index in sorted(self._extremes))
        padded = pd.concat([sample.cells, pd.DataFrame({"row": [widest]}, [0], dtype=object)])
        features = to_dataset(sample.with_cells(padded), replace(self.request, with_labels=False))
        return features.take(slice(-1)), self._naming.tag_labels([list(self._tags)]).names


def _parse_row(number: Any, line: str, indices: array, values: array) -> Tags:
    """Append the row's features, and return its tags."""
    feature = _FIRST_FEATURE.search(line)
    cut = feature.start() if feature else len(line)
    tags = [tag.strip() for tag in line[:cut].split(",") if tag.strip()]
    start = len(indices)
    for tag in tags:
        if len(tag.split()) > 1:
            raise InputError(
                f"Line {number}: {quote(tag)} is not one label; divide them by commas."
            )
    for pair in line[cut:].split():
        index, _, value = pair.partition(":")
        try:
            indices.append(int(index))
            values.append(float(value))
        except (ValueError, OverflowError):
            raise InputError(
                f"Line {number}: {quote(pair)} is not of the form index:value; correct it."
            ) from None
    if len(set(indices[start:])) < len(indices) - start:
        raise InputError(f"Line {number} gives a feature twice; remove one.")
    if tags == ["?"]:
        return None
    return [found[1] if (found := _LABEL_NUMBER.fullmatch(tag)) else tag for tag in tags]


def _with_declared_labels(piece: RawTable, tags: list[Tags], request: Request) -> Request:
    """The request with the header's labels as its label names, unless it has better ones."""
    header = piece.shape
    if not header or request.like or request.options.label_names:
        return request
    names = numbered(header.labels)
    declared = set(names)
    for number, row in zip(piece.cells.index, tags, strict=True):
        for tag in set(row or ()) - declared:
            raise InputError(
                f"Line {number}: the label {quote(tag)} is not among the header's 0 to "
                f"{header.labels - 1}; correct one of them."
            )
    return replace(request, options=replace(request.options, label_names=names))
