"""A digest that tells whether stored work belongs to the same data."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dela_tf.data import limits
from dela_tf.data.dataset import Dataset
from dela_tf.data.kinds import IMAGE, VECTOR, is_used
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import to_csr
from dela_tf.files import to_json


class DataDigest:
    """Covers the values, names and column kinds of the parts that it is given."""

    def __init__(self, *parts: Dataset | None, sparse_labels: bool = False) -> None:
        self._hash, self._sparse_labels = hashlib.sha256(), sparse_labels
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
        arrays += [part for part in (data.weights, data.groups, data.times) if part is not None]
        for array in itertools.chain(arrays, _label_arrays(data, self._sparse_labels)):
            self._hash.update(np.ascontiguousarray(array).data)
        names = [x.shape, data.feature_names, data.label_names, data.kinds]
        self._hash.update(to_json(names).encode())

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]


def row_hashes(table: pd.DataFrame, kinds: Mapping[str, str]) -> np.ndarray:
    """Hash each row of a converted table, to uint64 of shape (rows,)."""
    pictures = [name for name, kind in kinds.items() if kind == IMAGE]
    table = table.assign(**{name: [picture.key for picture in table[name]] for name in pictures})
    vectors = [name for name, kind in kinds.items() if kind == VECTOR]
    table = table.assign(
        **{name: [cell.tobytes().hex() for cell in table[name]] for name in vectors}
    )
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def input_hashes(data: Dataset) -> np.ndarray:
    """Hash what a model reads of each row, to uint64 of shape (rows,)."""
    if data.kinds is not None:
        kinds = {name: kind for name, kind in data.kinds.items() if is_used(kind)}
        return (
            row_hashes(data.table[list(kinds)], kinds) if kinds else np.zeros(len(data), np.uint64)
        )
    width = math.prod(data.x.shape[1:])
    direction, sums = np.random.default_rng(0).random(width), [np.zeros(0)]
    step = max(1, len(data)) if sp.issparse(data.x) else limits.rows_per_chunk(width)
    for start in range(0, len(data), step):
        rows = to_csr(data.x[start : start + step].reshape(-1, width)).sorted_indices()
        rows.data = np.nan_to_num(rows.data, nan=np.pi)
        sums.append(rows @ direction)
    return pd.util.hash_array(np.concatenate(sums))


def _label_arrays(data: Dataset, sparse: bool) -> Iterator[np.ndarray]:
    """Stored digests are of the dense labels, so these are made dense a few rows at a time."""
    if sparse or len(data) * len(data.label_names) > limits.MAX_LABEL_CELLS:
        cells, unlabelled = data.sparse_labels.cells, data.sparse_labels.unlabelled
        return iter([cells.data, cells.indices.astype("i8"), cells.indptr.astype("i8"), unlabelled])
    y = data.sparse_labels if isinstance(data.stored_labels, Labels) else data.labels
    step = limits.rows_per_chunk(y.shape[1])
    return (np.asarray(y[start : start + step]) for start in range(0, len(y), step))


def data_digest(*parts: Dataset | None) -> str:
    """The digest of data in memory."""
    return str(DataDigest(*parts))
