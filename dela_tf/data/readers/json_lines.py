"""JSON Lines, and a JSON list of objects."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.readers.text import read_text
from dela_tf.data.request import Request
from dela_tf.data.table import interpret
from dela_tf.errors import InputError, listing


def read(request: Request) -> Dataset:
    """One object is one row. Nested objects become columns such as `user.age`."""
    text = read_text(request.path, request.options.encoding)
    if text.lstrip().startswith("["):
        unit, records = "row", dict(enumerate(_parse(text, 1), 1))
    else:
        lines = enumerate(text.split("\n"), 1)
        unit, records = "line", {n: _parse(line, n) for n, line in lines if line.strip()}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f'{unit.capitalize()} {number} is not an object like {{"a": 1}}.')
    rows = [dict(_flattened(record)) for record in records.values()]
    return interpret(pd.DataFrame(rows, pd.Index(list(records), name=unit), dtype=object), request)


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
