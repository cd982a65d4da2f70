"""Digests that tell whether stored work belongs to the same data and settings."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.files import to_json


def data_digest(*parts: Dataset | None) -> str:
    """A digest of the values, names and column kinds."""
    digest = hashlib.sha256()
    for data in filter(None, parts):
        x = data.x
        if isinstance(x, pd.DataFrame):
            arrays = [pd.util.hash_pandas_object(x, index=False).to_numpy()]
        else:
            arrays = (
                [x.data, x.indices.astype("i8"), x.indptr.astype("i8")] if sp.issparse(x) else [x]
            )
        for array in (*arrays, data.labels):
            digest.update(np.ascontiguousarray(array).data)
        digest.update(to_json([x.shape, data.feature_names, data.label_names, data.kinds]).encode())
    return digest.hexdigest()[:16]


def chosen_params(classifier: Classifier) -> dict[str, Any]:
    """The parameters that differ from the defaults and bear on the result."""
    defaults = {**Classifier().get_params(), "verbose": classifier.verbose}
    params = classifier.get_params().items()
    return {name: value for name, value in params if repr(value) != repr(defaults[name])}


def digest(value: Any) -> str:
    """A digest of plain JSON values."""
    return hashlib.sha256(to_json(value, sort_keys=True).encode()).hexdigest()[:16]
