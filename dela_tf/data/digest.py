"""A digest that tells whether stored work belongs to the same data."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.kinds import IMAGE
from dela_tf.data.labels import Labels
from dela_tf.files import to_json


class DataDigest:
    """Covers the values, names and column kinds of the parts that it is given."""

    def __init__(self, *parts: Dataset | None) -> None:
        self._hash = hashlib.sha256()
        for part in filter(None, parts):
            self.add(part)

    def add(self, data: Dataset) -> None:
        """Take in more rows."""
        x = data.x
        if isinstance(x, pd.DataFrame):
            arrays = [row_hashes(x, data.kinds or {})]
        elif not isinstance(x, np.ndarray):
            arrays = [x.data, x.indices.astype("i8"), x.indptr.astype("i8")]
        else:
            arrays = [x]
        for array in itertools.chain(arrays, _label_arrays(data)):
            self._hash.update(np.ascontiguousarray(array).data)
        names = [x.shape, data.feature_names, data.label_names, data.kinds]
        self._hash.update(to_json(names).encode())

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]


def row_hashes(table: pd.DataFrame, kinds: Mapping[str, str]) -> np.ndarray:
    """Hash each row of a converted table, to uint64 of shape (rows,)."""
    pictures = [name for name, kind in kinds.items() if kind == IMAGE]
    table = table.assign(**{name: [picture.key for picture in table[name]] for name in pictures})
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def _label_arrays(data: Dataset) -> Iterator[np.ndarray]:
    """Stored digests are of the dense labels, so these are made dense a few rows at a time."""
    y = data.sparse_labels if isinstance(data.stored_labels, Labels) else data.labels
    step = limits.rows_per_chunk(y.shape[1])
    return (np.asarray(y[start : start + step]) for start in range(0, len(y), step))


def data_digest(*parts: Dataset | None) -> str:
    """The digest of data in memory."""
    return str(DataDigest(*parts))
