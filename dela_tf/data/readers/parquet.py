"""Parquet. Nested structures become columns such as `user.age`."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.request import Request
from dela_tf.data.table import Survey, from_piece
from dela_tf.errors import InputError

__all__ = ["Survey", "from_piece", "pieces", "read"]


def read(request: Request) -> Dataset:
    """Read a Parquet file."""
    with _opened(request) as file:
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
    return from_piece(table, request)


def pieces(request: Request) -> Iterator[pd.DataFrame]:
    """The file as tables of a few megabytes."""
    with _opened(request) as file:
        batches, size, first = [], 0, 1
        for batch in file.iter_batches(batch_size=1024):
            batches.append(batch)
            if (size := size + max(batch.nbytes, 64 * len(batch))) >= limits.BLOCK_BYTES:
                yield (table := _table(batches, file.schema_arrow, first))
                batches, size, first = [], 0, first + len(table)
        if batches:
            yield _table(batches, file.schema_arrow, first)


@contextmanager
def _opened(request: Request) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(request.path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It is not a whole Parquet file ({error}); write it again.") from None


def _table(batches: list[pa.RecordBatch], schema: pa.Schema, first_row: int) -> pd.DataFrame:
    stored = pa.Table.from_batches(batches, schema).flatten()
    table = stored.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    for field in schema:  # Hugging Face stores a picture as its bytes, or else as its path.
        if pa.types.is_struct(field.type) and set(field.type.names) == {"bytes", "path"}:
            content, path = (table[f"{field.name}.{part}"] for part in ("bytes", "path"))
            table[field.name] = content.astype(object).where(content.notna(), path)
            table = table.drop(columns=[content.name, path.name])
    table = table.rename(columns={"__index_level_0__": "index"})
    return table.set_axis(pd.RangeIndex(first_row, first_row + len(table), name="row"))
