"""JSON Lines, and a JSON list of objects."""

import json
from collections.abc import Iterator, Mapping

import pandas as pd

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats import coco
from dela_tf.data.formats.grid import notice_empty
from dela_tf.data.formats.text import read_text, text_blocks
from dela_tf.data.layouts import LAYOUTS
from dela_tf.data.tables.columns import RawTable
from dela_tf.data.tables.names import respelt, unique_names
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import Survey, to_dataset
from dela_tf.support.errors import InputError, listing

__all__ = ["Survey", "pieces", "read", "to_dataset"]

_FEW_KEYS = 100  # With more, those that a model does not read are dropped at once.


def read(request: Request) -> Dataset:
    """One object is one row. Nested objects become columns such as `user.age`."""
    text = read_text(request.path, request.options.encoding)
    first, _, rest = text.strip().partition("\n")
    is_lines = first.startswith("{") and first.rstrip().endswith("}") and rest
    if is_lines or not (
        first.startswith("[") or first.strip() == "{" or not rest or request.suffix == ".json"
    ):
        return to_dataset(_line_table(text, 1, request), request)
    document = parse_json(text, 1)
    if coco.recognises(document):
        return coco.read(document, request)
    return to_dataset(_table(dict(enumerate(_rows(document, request), 1)), "row", request), request)


def _rows(document: object, request: Request) -> list[object]:
    """Return a list, or the one list of objects that an API's answer wraps, or a lone row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    known = {name.partition(".")[0].casefold() for name in request.known_columns}
    is_row = known & {key.casefold() for key in document} or "annotations" in document
    return lists[0] if len(lists) == 1 and not is_row else [document]


def pieces(request: Request) -> Iterator[RawTable]:
    """The file as tables of a few megabytes."""
    for first_line, text in text_blocks(request.path, request.options.encoding):
        if first_line == 1 and text.lstrip().startswith("["):
            raise InputError(
                "One JSON list cannot be streamed; write an object per line, or add --no-stream."
            )
        if text.strip():
            yield _line_table(text, first_line, request)


def _line_table(text: str, first_line: int, request: Request) -> RawTable:
    lines = enumerate(text.split("\n"), first_line)
    records = {n: parse_json(line, n) for n, line in lines if line.strip()}
    if request.like and not request.with_labels and len(records) <= max(records) - min(records):
        notice_empty("line")
    return _table(records, "line", request)


def _table(records: dict[int, object], unit: str, request: Request) -> RawTable:
    # Keys match whatever their case, as columns do: the model's spelling holds, or else the first.
    known = set(request.known_columns) if request.like else set()
    spellings: dict[tuple[str, ...], list[str]] = {}
    folded = {name.casefold(): name for name in known}
    whole, rows = (request.options.label_list or "").casefold(), []
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f'{unit.capitalize()} {number} is not an object like {{"a": 1}}.')
        for layout in LAYOUTS:
            record = layout.record(record, request)
        cells = list(_flattened(record, whole))
        keys = tuple(key for key, _ in cells)
        if keys not in spellings:
            names = unique_names(keys)
            alike = [folded.setdefault(name.casefold(), name) for name in names]
            spellings[keys] = respelt(names, [*alike, *known.intersection(names)])
        rows.append(dict(zip(spellings[keys], (value for _, value in cells), strict=True)))
    if request.like and request.like.kinds and not request.with_labels and len(folded) > _FEW_KEYS:
        rows = [
            {k: v for k, v in row.items() if k in known or k.casefold() == "id"} for row in rows
        ]
    limits.check_filling(len(rows), len({key for row in rows for key in row}), sum(map(len, rows)))
    table = pd.DataFrame(rows, pd.Index(list(records), name=unit), dtype=object)
    return RawTable(table, optional_columns=True)


def parse_json(text: str, first_line: int) -> object:
    def unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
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


def _flattened(
    record: Mapping[str, object], whole: str, prefix: str = ""
) -> Iterator[tuple[str, object]]:
    """Yield each value under its path. The object at `whole` holds tags, and stays as it is."""
    for key, value in record.items():
        if isinstance(value, dict) and (prefix + key).casefold() != whole:
            yield from _flattened(value, whole, f"{prefix}{key}.")
        elif isinstance(value, str) and f"{prefix}{key}.choices".casefold() == whole:
            yield f"{prefix}{key}.choices", [value]  # Label Studio writes one choice as plain text.
        else:
            yield prefix + key, value
