"""Unbiased estimates of a loss from a few sampled labels."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from dela_tf.layers.tensors import Block
from dela_tf.losses.cross_entropy import Targets, cell_cross_entropy, label_cross_entropy

_UNIFORM_SHARE = 0.1


def _width(x: tf.Tensor) -> int | tf.Tensor:
    return x.shape[-1] or tf.cast(tf.shape(x)[-1], tf.float32)


def proposal(targets: Targets, logits: tf.Tensor) -> tf.Tensor:
    """Where to look: the root of each label's error, mixed 9:1 with uniform. (rows, labels).

    Every entry is above 0, every row sums to 1, and no gradient flows through.
    """
    scores = tf.stop_gradient(tf.sigmoid(tf.cast(logits, tf.float32)))
    error = tf.sqrt(tf.abs(scores - targets.values)) * targets.weights + 1e-12
    share = (1 - _UNIFORM_SHARE) / tf.reduce_sum(error, axis=-1, keepdims=True)
    return error * share + _UNIFORM_SHARE / _width(logits)


def systematic_sample(q: tf.Tensor, offsets: tf.Tensor, draws: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Draw labels at evenly spaced points of each row's cumulative distribution.

    Args:
        q: Probabilities, (rows, labels).
        offsets: Uniform in [0, 1), (rows, 1).
        draws: How many labels to draw per row.

    Returns:
        The labels and their importance weights `1 / (draws * q)`, both (rows, draws).
    """
    points = (offsets + tf.range(draws, dtype=tf.float32)) / draws
    count = q.shape[-1]
    if count is None:  # A shortlist, whose length varies.
        labels = tf.searchsorted(tf.cumsum(q, axis=-1, exclusive=True)[:, 1:], points, "right")
        labels = tf.ensure_shape(labels, (None, draws))
        return labels, 1 / (draws * tf.gather(q, labels, batch_dims=1))
    # Running sums are slow, so find a block of labels first and then a label within it.
    width = math.isqrt(count - 1) + 1
    padded = tf.pad(q, ((0, 0), (0, -count % width)))
    blocks = tf.reshape(padded, (-1, padded.shape[-1] // width, width))
    starts = tf.cumsum(tf.reduce_sum(blocks, axis=-1), axis=-1, exclusive=True)
    block = _last_at_or_below(starts[:, None, :], points)
    inner = tf.cumsum(tf.gather(blocks, block, batch_dims=1), axis=-1, exclusive=True)
    within = _last_at_or_below(inner, points - tf.gather(starts, block, batch_dims=1))
    labels = tf.minimum(block * width + within, count - 1)  # Rounding may reach the padding.
    return labels, 1 / (draws * tf.gather(q, labels, batch_dims=1))


def _last_at_or_below(starts: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(starts[..., 1:] <= points[..., None], tf.int32), axis=-1)


def draw_offsets(targets: Targets, seeds: keras.random.SeedGenerator) -> tf.Tensor:
    """The randomness of `systematic_sample`, (rows, 1)."""
    return keras.random.uniform((tf.shape(targets.values)[0], 1), dtype="float32", seed=seeds)


def draw_cells(
    targets: Targets, logits: tf.Tensor, offsets: tf.Tensor, draws: int
) -> tuple[tf.Tensor, Targets, tf.Tensor]:
    """Draw from `proposal`: the cells (rows, draws, 2), their targets and importance weights."""
    labels, importance = systematic_sample(proposal(targets, logits), offsets, draws)
    rows = tf.broadcast_to(tf.range(tf.shape(labels)[0])[:, None], tf.shape(labels))
    cells = tf.stack([rows, labels], axis=-1)
    return cells, Targets(*(tf.gather_nd(part, cells) for part in targets)), importance


def sampled_cross_entropy(
    targets: Targets,
    approximate_logits: tf.Tensor,
    exact_logits: Callable[[tf.Tensor], tf.Tensor],
    offsets: tf.Tensor,
    draws: int,
) -> tf.Tensor:
    """Estimate the summed cross entropy of logits that are too costly to compute for all labels.

    The cheap approximation serves as a control variate: its loss is taken over all labels, and
    the drawn labels correct it. The value and the gradient are both unbiased.

    Args:
        targets: (rows, labels).
        approximate_logits: (rows, labels).
        exact_logits: Maps label indices (rows, draws) to their true logits (rows, draws).
        offsets, draws: As for `systematic_sample`.

    Returns:
        (rows,).
    """
    cells, drawn, importance = draw_cells(targets, approximate_logits, offsets, draws)
    exact = cell_cross_entropy(drawn, exact_logits(cells[..., 1]))
    approximate = cell_cross_entropy(drawn, tf.gather_nd(approximate_logits, cells))
    correction = tf.reduce_sum(importance * (exact - approximate), axis=-1)
    return label_cross_entropy(targets, approximate_logits) + correction


class Shortlist(NamedTuple):
    """Some labels, such that a weighted sum over them estimates the sum over all.

    Attributes:
        labels: Their distinct numbers, (listed,).
        weights: How many labels each stands for, (listed,).
        targets: Their cells, (rows, listed), with those weights included.
    """

    labels: tf.Tensor
    weights: tf.Tensor
    targets: Targets


def draw_shortlist(
    y: Block,
    num_labels: int,
    draws: int,
    seeds: keras.random.SeedGenerator,
    positive_weight: Sequence[float] | None = None,
) -> Shortlist:
    """List the labels that are positive or unknown anywhere in `y`, and `draws` uniform ones.

    The former count once. Every other label is a negative in all rows, and counts
    `num_labels / draws` times for each time that it is drawn, which is once on average.
    """
    if isinstance(y, tf.SparseTensor):
        cells, values, rows = y.indices, y.values, y.dense_shape[0]
    else:
        cells, rows = tf.where(y != 0), tf.shape(y, tf.int64)[0]
        values = tf.gather_nd(y, cells)
    drawn = keras.random.randint((draws,), 0, num_labels, seed=seeds)
    labels, places = tf.unique(tf.concat([cells[:, 1], tf.cast(drawn, tf.int64)], 0), tf.int64)
    own, count = places[:-draws], tf.size(labels, tf.int64)
    times = tf.math.unsorted_segment_sum(tf.ones(draws), places[-draws:], count)
    is_own = tf.range(count) <= tf.reduce_max(own)  # `unique` keeps the order.
    weights = tf.where(is_own, 1.0, times * (num_labels / draws))
    listed = tf.scatter_nd(
        tf.stack([cells[:, 0], own], 1), tf.cast(values, tf.float32), [rows, count]
    )
    truth, known = Targets.from_labels(tf.ensure_shape(listed, (None, None)))
    if positive_weight is not None:
        known *= 1 + truth * (tf.gather(tf.constant(list(positive_weight)), labels) - 1)
    return Shortlist(labels, weights, Targets(truth, known * weights))
