"""JSON Lines, and a JSON list of objects."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.readers.text import read_text, text_blocks
from dela_tf.data.request import Request
from dela_tf.data.table import Survey, from_piece
from dela_tf.errors import InputError, listing

__all__ = ["Survey", "from_piece", "pieces", "read"]


def read(request: Request) -> Dataset:
    """One object is one row. Nested objects become columns such as `user.age`."""
    text = read_text(request.path, request.options.encoding)
    if text.lstrip().startswith("["):
        return from_piece(_table(dict(enumerate(_parse(text, 1), 1)), "row"), request)
    return from_piece(_line_table(text, 1), request)


def pieces(request: Request) -> Iterator[pd.DataFrame]:
    """The file as tables of a few megabytes."""
    for first_line, text in text_blocks(request.path, request.options.encoding):
        if first_line == 1 and text.lstrip().startswith("["):
            raise InputError(
                "One JSON list cannot be streamed; write an object per line, or add --no-stream."
            )
        if text.strip():
            yield _line_table(text, first_line)


def _line_table(text: str, first_line: int) -> pd.DataFrame:
    lines = enumerate(text.split("\n"), first_line)
    return _table({n: _parse(line, n) for n, line in lines if line.strip()}, "line")


def _table(records: dict[int, Any], unit: str) -> pd.DataFrame:
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f'{unit.capitalize()} {number} is not an object like {{"a": 1}}.')
    rows = [dict(_flattened(record)) for record in records.values()]
    table = pd.DataFrame(rows, pd.Index(list(records), name=unit), dtype=object)
    table.attrs["optional_columns"] = True
    return table


def _parse(text: str, first_line: int) -> Any:
    def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(f"{listing(k for k in record if keys.count(k) > 1)} is given twice")
        return record

    try:
        return json.loads(text.lstrip("\ufeff"), object_pairs_hook=unique_keys)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"Line {line} is not valid JSON ({getattr(error, 'msg', error)}); write one whole "
            "object per line."
        ) from None


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
