"""A linear model for very many labels, with weights only where a feature has a vote."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.layers.tensors import Block
from dela_tf.models.scorers.base import register
from dela_tf.models.scorers.profile import (
    MOST_ROWS_TWICE,
    DataProfile,
)
from dela_tf.models.scorers.rows import Rows
from dela_tf.models.scorers.votes import Counts, Strength, VoteScorer
from dela_tf.models.statistics import prior_logits

_EPOCHS, _RATE, _DAMPING = 2, 1.5, 0.1
_ROWS_A_STEP, _ROWS_A_CHUNK = 64, 16_384


@register("sparse linear")
class SparseLinearScorer(VoteScorer):
    """Logistic regressions by Adagrad. Unlike votes, they learn which features say the same.

    A step touches only the labels that its rows' features vote for. Unknown cells count as absent.
    """

    turn, switch, counts_frequencies = 60, None, False

    @classmethod
    def suits(cls, data: DataProfile) -> bool:
        return super().suits(data) and data.rows > MOST_ROWS_TWICE

    def settings(self, rows: Rows) -> list[Strength]:
        return [Strength(Counts.shares, 1.0)]  # It only says which weights there are.

    def fit(self, rows: Rows, setting: Strength) -> None:
        super().fit(rows, setting)
        present = self.table.strengths.numpy() > 0
        # A feature's spare places go to one more label, which is never likely.
        labels = tf.constant(np.where(present, self.table.labels.numpy(), self.num_labels))
        weights = tf.Variable(tf.zeros(present.shape))
        step = _stepper(weights, labels, np.append(prior_logits(rows.y), -50).astype(np.float32))
        for x, y, row_weights in _batches(rows):
            step(x.row, x.col, x.data, y.row * (self.num_labels + 1) + y.col, row_weights)
        self.table.strengths.assign(weights.numpy() * present)

    def logits(self, features: Block) -> tf.Tensor:
        return self.table.sums(features)


def _batches(rows: Rows) -> Iterator[tuple[sp.coo_matrix, sp.coo_matrix, np.ndarray]]:
    """Yield shuffled rows' features, labels and weights. A row without tags weighs 0."""
    for epoch in range(_EPOCHS):
        order = np.random.default_rng(epoch).permutation(len(rows.y))
        for start in range(0, len(order), _ROWS_A_CHUNK):
            chunk = rows.take(order[start : start + _ROWS_A_CHUNK])
            ((x, y),) = replace(chunk, weights=None).sparse_chunks(_ROWS_A_CHUNK)
            weights = (y.getnnz(axis=1) > 0) * np.float32(
                1 if chunk.weights is None else chunk.weights
            )
            for own in (slice(k, k + _ROWS_A_STEP) for k in range(0, len(weights), _ROWS_A_STEP)):
                yield x[own].tocoo(), y[own].tocoo(), weights[own]


def _stepper(weights: tf.Variable, labels: tf.Tensor, bias: np.ndarray) -> Callable[..., None]:
    """Return a function that updates `weights` for `labels`, both (features, votes), by a batch."""
    squares, cells = tf.Variable(tf.zeros_like(weights)), _ROWS_A_STEP * len(bias)

    def step(
        rows: tf.Tensor,
        features: tf.Tensor,
        values: tf.Tensor,
        true: tf.Tensor,
        row_weights: tf.Tensor,
    ) -> None:
        voted, values = tf.gather(labels, features), values[:, None]
        places = rows[:, None] * len(bias) + voted
        logits = tf.math.unsorted_segment_sum(values * tf.gather(weights, features), places, cells)
        truth = tf.scatter_nd(true[:, None], tf.ones_like(true, tf.uint8), [cells])
        errors = tf.sigmoid(tf.gather(logits, places) + tf.gather(bias, voted))
        errors -= tf.cast(tf.gather(truth, places), tf.float32)
        used, owners = tf.unique(features)
        slopes = errors * (values * tf.gather(row_weights, rows)[:, None])
        tf.raw_ops.ResourceSparseApplyAdagradV2(
            var=weights.handle,
            accum=squares.handle,
            lr=_RATE,
            epsilon=_DAMPING,
            grad=tf.math.unsorted_segment_sum(slopes, owners, tf.size(used)),
            indices=used,
        )

    kinds = (tf.int32, tf.int32, tf.float32, tf.int32, tf.float32)
    return tf.function(step, [tf.TensorSpec((None,), kind) for kind in kinds], autograph=False)
