"""A digest that tells whether stored work belongs to the same data."""

import hashlib

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dela_tf.data.dataset import Dataset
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
            arrays = [pd.util.hash_pandas_object(x, index=False).to_numpy()]
        elif sp.issparse(x):
            arrays = [x.data, x.indices.astype("i8"), x.indptr.astype("i8")]
        else:
            arrays = [x]
        for array in (*arrays, data.labels):
            self._hash.update(np.ascontiguousarray(array).data)
        names = [x.shape, data.feature_names, data.label_names, data.kinds]
        self._hash.update(to_json(names).encode())

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]


def data_digest(*parts: Dataset | None) -> str:
    """The digest of data in memory."""
    return str(DataDigest(*parts))
