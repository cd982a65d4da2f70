"""Prediction in batches of bounded memory."""

from typing import Any

import numpy as np

from dela_tf.layers.tensors import dense_array, rows_per_batch, sparse_tensor
from dela_tf.models import MultiLabelModel


def predict_scores(model: MultiLabelModel, x: Any) -> np.ndarray:
    """Scores (rows, labels) for an array or a CSR matrix, without `predict`'s start-up cost."""
    sparse = model.takes_sparse_batches(x)
    width = 0 if sparse else int(np.prod(x.shape[1:]))
    step = rows_per_batch(max(model.floats_per_row, width))
    scores = np.empty((x.shape[0], model.num_labels), np.float32)
    for start in range(0, x.shape[0], step):
        batch = (sparse_tensor if sparse else dense_array)(x[start : start + step])
        scores[start : start + step] = model.predict_on_batch(batch)
    return scores
