"""Prediction in batches of bounded memory."""

import numpy as np

from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.batches import ModelInput, tensor_batches


def predict_scores(model: MultiLabelModel, x: ModelInput) -> np.ndarray:
    """Return scores of shape (rows, labels), without the start-up cost of `predict`."""
    scores, done = np.empty((x.shape[0], model.num_labels), np.float32), 0
    for batch in tensor_batches(x, model.floats_per_row, model.takes_sparse_batches(x)):
        part = model.predict_on_batch(batch)
        scores[done : (done := done + len(part))] = part
    return scores
