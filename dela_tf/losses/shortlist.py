"""The few labels that one training step scores, weighted so that the loss stays unbiased."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from dela_tf.layers.tensors import Block
from dela_tf.losses.cross_entropy import Targets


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
