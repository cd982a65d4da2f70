"""LIBSVM multi-label files, and the Extreme Classification Repository's variant with a header."""

import re
from array import array
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dela_tf.data import limits
from dela_tf.data.conform import as_matrix
from dela_tf.data.dataset import Dataset, numbered
from dela_tf.data.readers.text import read_text
from dela_tf.data.request import Request
from dela_tf.data.tags import Tags
from dela_tf.errors import InputError, notify, quote

_HEADER = re.compile(r"(\d{1,30})\s+(\d{1,30})\s+(\d{1,30})")
_ROW = re.compile(r"[^\s:,]*(,\s*[^\s:,]+)*\s*(\s\d+:\S+)+\s*")
_FIRST_FEATURE = re.compile(r"(?<!\S)[^\s:]*:")
_LABEL_NUMBER = re.compile(r"\+?0*(\d+)(\.0*)?")


def recognises(text: str) -> bool:
    """Whether the first lines look like `1,2 3:0.5 7:1`."""
    lines = [line for _, line in _lines(text[:200_000])[:20]]
    rows = sum(bool(_ROW.fullmatch(" " + line) or _ROW.fullmatch(line)) for line in lines)
    return bool(lines) and (rows >= len(lines) / 2 or bool(_HEADER.fullmatch(lines[0])))


def read(request: Request) -> Dataset:
    """Read a LIBSVM file."""
    return parse(read_text(request.path, request.options.encoding), request)


def _lines(text: str) -> list[tuple[int, str]]:
    stripped = (line.partition("#")[0].strip() for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(stripped, 1) if line]


def parse(text: str, request: Request) -> Dataset:
    """Read a LIBSVM file from its text. A row may lack labels or features."""
    lines, options, like = _lines(text), request.options, request.like
    if not lines:
        raise InputError("It has no rows of data; check that it is the right file.")
    header = _HEADER.fullmatch(lines[0][1])
    if header:
        rows, width, label_count = map(int, header.groups())
        limits.check_shape(rows, width, label_count)
        lines = _declared_rows(text, lines, rows)

    tags: list[Tags] = []
    indices, values, ends = array("q"), array("d"), [0]
    for number, line in lines:
        tags.append(_parse_row(number, line, indices, values))
        ends.append(len(indices))
    index = np.array(indices, np.int64)

    def refuse(cells: np.ndarray, problem: str) -> None:
        for cell in np.flatnonzero(cells)[:1]:
            number = lines[int(np.searchsorted(ends, cell, side="right")) - 1][0]
            raise InputError(f"Line {number}: feature {index[cell]} {problem}.")

    base = options.index_base
    if base is None:
        base = 0 if header or (index == 0).any() else 1
    refuse(index < base, f"lies below the first index, {base}; set --index-base for this file")
    seen = int(index.max(initial=base - 1)) + 1 - base
    limits.check_shape(features=seen)
    if header:
        refuse(index - base >= width, f"lies past the header's {width}; see --index-base")
    else:
        width = len(like.feature_names) if like else seen
    x = sp.csr_matrix((np.array(values), index - base, ends), shape=(len(lines), max(width, seen)))
    if seen > width:
        notify(f"Left out features past the model's {width}; the data has up to {seen}.")
        x = x[:, :width]
    x, options = as_matrix(x), replace(options, index_base=base)
    if not request.with_labels:
        return Dataset(x, None, [], numbered(width), options=options)
    if header and not like and not options.label_names:
        _check_declared_labels(lines, tags, label_count)
        request = replace(request, options=replace(options, label_names=numbered(label_count)))
    return Dataset(x, *request.tag_matrix(tags), numbered(width), options=options)


def _declared_rows(text: str, lines: list[tuple[int, str]], rows: int) -> list[tuple[int, str]]:
    """The lines after the header. If the count needs them, blank lines are rows with nothing."""
    (first, _), *body = lines
    if len(body) == rows:
        return body
    present = dict(body)
    if lines[-1][0] <= first + rows <= text.count("\n"):
        return [(number, present.get(number, "")) for number in range(first + 1, first + rows + 1)]
    raise InputError(
        f"The header promises {rows:,} rows, but there are {len(body):,}; the file may be cut "
        "short, or the header needs correcting."
    )


def _parse_row(number: int, line: str, indices: array, values: array) -> Tags:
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


def _check_declared_labels(lines: list[tuple[int, str]], tags: list[Tags], count: int) -> None:
    declared = set(numbered(count))
    for (number, _), row in zip(lines, tags, strict=True):
        for tag in set(row or ()) - declared:
            raise InputError(
                f"Line {number}: the label {quote(tag)} is not among the header's 0 to "
                f"{count - 1}; correct one of them."
            )
