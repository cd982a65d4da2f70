"""TFRecord files of `tf.train.Example`. The one reader that needs TensorFlow."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from dela_tf.data import limits
from dela_tf.data.tables.columns import RawTable
from dela_tf.data.tables.names import match
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import Survey, find_label_columns, to_dataset
from dela_tf.support.errors import InputError

__all__ = ["Survey", "pieces", "to_dataset"]


def pieces(request: Request) -> Iterator[RawTable]:
    """One example is one row. A list of numbers `v` becomes the columns `v_0`, `v_1`..."""
    rows, size, first = [], 0, 1
    for example in _examples(request):
        features = example.features.feature.items()
        rows.append({name: _values(feature) for name, feature in features})
        if (size := size + example.ByteSize() + 64) >= limits.BLOCK_BYTES:
            yield _table(rows, first, request)
            rows, size, first = [], 0, first + len(rows)
    if rows:
        yield _table(rows, first, request)


def _examples(request: Request) -> Iterator[Any]:
    import tensorflow as tf
    from google.protobuf.message import DecodeError

    with request.path.open("rb") as file:
        compression = "GZIP" if file.read(3) == b"\x1f\x8b\x08" else ""
    try:
        records = tf.data.TFRecordDataset(str(request.path), compression).batch(64)
        for batch in records.as_numpy_iterator():
            yield from map(tf.train.Example.FromString, batch)
    except (tf.errors.DataLossError, DecodeError):
        raise InputError(
            "It is cut short, or is not a TFRecord file of tf.train.Example; write it again."
        ) from None


def _values(feature: Any) -> list[Any]:
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []


def _table(rows: list[dict[str, list[Any]]], first: int, request: Request) -> RawTable:
    names = sorted({name for row in rows for name in row})
    tags = find_label_columns(names, request) if request.options.label_list else []
    whole = match(
        [*request.options.vector, *request.options.category_list], names, "", required=False
    )
    columns: dict[str, Any] = {}
    for name in names:
        cells = [row.get(name) for row in rows]
        lengths = {len(cell) for cell in cells if cell}
        width = max(lengths, default=1)
        numbers = not any(isinstance(cell[0], bytes) for cell in cells if cell)
        if name in (*tags, *whole) or len(lengths) > 1 or (width > 1 and not numbers):
            columns[name] = pd.Series(cells, dtype=object)
            continue
        parts = zip(*(cell or [None] * width for cell in cells), strict=True)
        for index, part in enumerate(parts):
            column = pd.Series(part, dtype=None if None not in part and numbers else object)
            columns[f"{name}_{index}" if width > 1 else name] = column
    table = pd.DataFrame(columns, pd.RangeIndex(len(rows)))
    numbers = pd.RangeIndex(first, first + len(rows), name="row")
    return RawTable(table.set_axis(numbers), optional_columns=True)
