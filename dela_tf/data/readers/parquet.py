"""Parquet."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.request import Request
from dela_tf.data.table import interpret
from dela_tf.errors import InputError


def read(request: Request) -> Dataset:
    """Read a Parquet file. Nested structures become columns such as `user.age`."""
    try:
        with pq.ParquetFile(request.path) as file:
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
            stored = pa.Table.from_batches(batches, file.schema_arrow).flatten()
        table = stored.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It is not a whole Parquet file ({error}); write it again.") from None
    table = table.rename(columns={"__index_level_0__": "index"})
    return interpret(table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row")), request)
