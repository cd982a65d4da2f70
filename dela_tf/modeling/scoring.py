"""Prediction in batches of bounded memory."""

from collections.abc import Iterator

import numpy as np

from dela_tf.data.labels import Labels
from dela_tf.data.limits import rows_per_chunk
from dela_tf.data.matrices import Blocks, dense_array
from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.batches import ModelInput, tensor_batches


def predict_scores(model: MultiLabelModel, x: ModelInput) -> np.ndarray:
    """Return scores of shape (rows, labels), without the start-up cost of `predict`."""
    scores, done = np.empty((x.shape[0], model.num_labels), np.float32), 0
    for batch in tensor_batches(x, model.floats_per_row, model.takes_sparse_batches(x)):
        part = model.predict_on_batch(batch)
        scores[done : (done := done + len(part))] = part
    return scores


def scored_chunks(
    model: MultiLabelModel, x: ModelInput, y: np.ndarray | Labels
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield labels and scores, both (some rows, labels), few enough at a time to hold."""
    step = rows_per_chunk(model.num_labels)
    for start in range(0, len(y), step):
        rows = x if step >= len(y) else x[start : start + step]
        yield (
            dense_array(y[start : start + step]),
            predict_scores(model, Blocks(rows) if type(rows) is dict else rows),
        )
