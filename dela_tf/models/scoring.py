"""Prediction in batches of bounded memory."""

from collections.abc import Iterator
from typing import TypeAlias, TypeVar, cast

import numpy as np

from dela_tf.data.labels import Labels
from dela_tf.data.limits import rows_per_chunk
from dela_tf.data.matrices import Blocks, dense_array
from dela_tf.metrics.cells import ScoredChunks
from dela_tf.models.batches import ModelInput, tensor_batches
from dela_tf.models.fitting import MultiLabelFitting

_Input = TypeVar("_Input", bound=ModelInput)
Scoring: TypeAlias = MultiLabelFitting


def predict_scores(model: Scoring, x: ModelInput) -> np.ndarray:
    """Return scores of shape (rows, labels), without the start-up cost of `predict`."""
    scores, done = np.empty((x.shape[0], model.num_labels), np.float32), 0
    for batch in tensor_batches(x, model.floats_per_row, model.takes_sparse_batches(x)):
        part = model.scores(batch)
        scores[done : (done := done + len(part))] = part
    return scores


def chunks(x: _Input, y: np.ndarray | Labels) -> Iterator[tuple[_Input, np.ndarray]]:
    """Yield input and dense labels, so few rows at a time that their scores can be held."""
    step = rows_per_chunk(y.shape[1])
    for start in range(0, len(y), step):
        rows = x if step >= len(y) else x[start : start + step]
        yield (
            cast(_Input, Blocks(rows) if type(rows) is dict else rows),
            dense_array(y[start : start + step]),
        )


def scored_chunks(model: Scoring, x: ModelInput, y: np.ndarray | Labels) -> ScoredChunks:
    """Yield labels and scores, both (some rows, labels), few enough at a time to hold."""
    return ((labels, predict_scores(model, rows)) for rows, labels in chunks(x, y))
