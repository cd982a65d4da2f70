"""Parquet. Nested structures become columns such as `user.age`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.tables.columns import IDENTIFIER, RawTable
from dela_tf.data.tables.names import clean_name, is_frame_index
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import Survey, to_dataset
from dela_tf.support.errors import InputError

__all__ = ["Survey", "pieces", "read", "to_dataset", "unpacked_size"]


def read(request: Request) -> Dataset:
    """Read a Parquet file."""
    with _opened(request.path) as file:
        metadata = file.metadata
        limits.check_bytes(metadata.num_rows * metadata.num_columns * 4)
        groups = range(metadata.num_row_groups)
        limits.check_bytes(sum(metadata.row_group(i).total_byte_size for i in groups))
        # Dictionary encoding hides the true size, so count it as it unpacks.
        batches, size = [], 0
        for batch in file.iter_batches(batch_size=1024):
            size += batch.nbytes
            limits.check_bytes(size)
            batches.append(batch)
        table = _table(batches, file.schema_arrow, 1)
    return to_dataset(table, request)


def pieces(request: Request) -> Iterator[RawTable]:
    """The file as tables of a few megabytes."""
    with _opened(request.path) as file:
        batches, size, first = [], 0, 1
        for batch in file.iter_batches(batch_size=1024):
            batches.append(batch)
            if (size := size + max(batch.nbytes, 64 * len(batch))) >= limits.BLOCK_BYTES:
                yield (table := _table(batches, file.schema_arrow, first))
                batches, size, first = [], 0, first + len(table)
        if batches:
            yield _table(batches, file.schema_arrow, first)


def unpacked_size(path: Path) -> tuple[int, int]:
    """Estimate the bytes that the file takes in memory, and count its rows."""
    with _opened(path) as file:
        rows, groups = file.metadata.num_rows, range(file.metadata.num_row_groups)
        stated = sum(file.metadata.row_group(i).total_byte_size for i in groups)
        # Dictionary encoding hides the true size, which the first rows show.
        first = next(file.iter_batches(batch_size=64), None)
        return max(stated, first.nbytes * rows // len(first) if first else 0), rows


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It is not a whole Parquet file ({error}); write it again.") from None


def _table(batches: list[pa.RecordBatch], schema: pa.Schema, first_row: int) -> RawTable:
    stored = pa.Table.from_batches(batches, schema)
    while any(map(pa.types.is_struct, stored.schema.types)):
        stored = stored.flatten()
    table = stored.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    for name in (n.removesuffix(".bytes") for n in stored.column_names if n.endswith(".bytes")):
        if f"{name}.path" in table:  # Hugging Face stores a picture as its bytes, or else its path.
            content, path = table.pop(f"{name}.bytes"), table.pop(f"{name}.path")
            table[name] = content.astype(object).where(content.notna(), path)
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [n for n in levels if isinstance(n, str) and n in table]
    index = [name for name in index if is_frame_index(name) or table[name].is_unique]
    renamed = {} if "index" in table else {"__index_level_0__": "index"}
    table = table.rename(columns=renamed)
    declared = {renamed.get(name, name): IDENTIFIER for name in index}
    classes = _class_names(schema)
    for name in classes.keys() & set(table):  # Hugging Face gives an unlabelled row the class -1.
        if (hidden := np.array([_is_hidden(cell) for cell in table[name].tolist()])).any():
            table[name] = table[name].astype(object).mask(hidden, "?")
    numbers = pd.RangeIndex(first_row, first_row + len(table), name="row")
    return RawTable(table.set_axis(numbers), declared, classes)


def _is_hidden(cell: object) -> bool:
    return -1 in cell.tolist() if isinstance(cell, np.ndarray) else cell == -1


def _class_names(schema: pa.Schema) -> dict[str, tuple[str, ...]]:
    """Return the names that Hugging Face stored for class numbers, by their dotted path."""

    def within(feature: object, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        if isinstance(feature, list):
            yield from within(feature[0], path)
        elif not isinstance(feature, dict):
            raise TypeError(feature)
        elif feature.get("_type") == "ClassLabel":
            yield ".".join(path), tuple(map(clean_name, feature["names"]))
        elif "_type" in feature:
            yield from within(feature.get("feature", {}), path)
        else:
            yield from (pair for key, own in feature.items() for pair in within(own, (*path, key)))

    try:
        return dict(
            within(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"], ())
        )
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}  # Another writer's metadata, or none.
