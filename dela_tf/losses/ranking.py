"""Losses over pairs of a positive and a negative label."""

import keras
import tensorflow as tf

from dela_tf.losses.cross_entropy import Targets

_LEFT_OUT = -1e9


@keras.saving.register_keras_serializable(package="dela_tf")
def pair_loss(y: tf.Tensor | Targets, scores: tf.Tensor, sharpness: float = 1.0) -> tf.Tensor:
    """The mean of `exp(-sharpness * (positive - negative))` over each row's pairs of scores.

    The mean factorises, so no pair is ever formed. A row without both kinds gives 0.

    Args:
        y: (rows, labels).
        scores: (rows, labels), or with leading axes, such as (samples, rows, labels).

    Returns:
        `scores`' shape without its last axis.
    """
    targets, scaled = Targets.of(y), sharpness * tf.cast(scores, tf.float32)
    sides = ((-scaled, targets.positives), (scaled, targets.negatives))
    return tf.exp(sum(_log_mean_exp(values, weights) for values, weights in sides))


def _log_mean_exp(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    shares = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, axis=-1, keepdims=True))
    offsets = tf.where(shares > 0, tf.math.log(tf.maximum(shares, 1e-30)), _LEFT_OUT)
    return tf.reduce_logsumexp(values + offsets, axis=-1)


def hinge_sums(scores: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For every label p, sums over the labels m that come within a margin of 1 of it.

    Both arguments and both results are (rows, labels). One sort stands in for all pairs.

    Returns:
        `sum_m weights_m * [s_m > s_p - 1]` and `sum_m weights_m * max(0, 1 - s_p + s_m)`.
    """
    labels = scores.shape[-1]
    values = tf.concat([scores - 1, scores], axis=-1)
    order = tf.math.top_k(values, 2 * labels).indices  # Among equals, the earlier comes first.
    places = tf.argsort(order, axis=-1)[:, :labels]
    ordered = tf.gather(tf.concat([tf.zeros_like(weights), weights], -1), order, batch_dims=1)
    terms = (ordered, ordered * tf.gather(values, order, batch_dims=1))
    count, total = (tf.gather(tf.cumsum(term, axis=-1), places, batch_dims=1) for term in terms)
    return count, total - (scores - 1) * count


@keras.saving.register_keras_serializable(package="dela_tf")
def warp_loss(y: tf.Tensor | Targets, scores: tf.Tensor) -> tf.Tensor:
    """Each positive's mean hinge loss against its r violating negatives, times 1 + ... + 1/r.

    `y` and the unbounded `scores` are (rows, labels). Returns (rows,).
    """
    targets, scores = Targets.of(y), tf.cast(scores, tf.float32)
    count, hinges = hinge_sums(scores, targets.negatives)
    harmonic = tf.cumsum(1 / tf.range(1.0, scores.shape[-1] + 2), exclusive=True)
    rank_weight = tf.gather(harmonic, tf.cast(tf.round(count), tf.int32)) / tf.maximum(count, 1)
    return tf.reduce_sum(targets.positives * tf.stop_gradient(rank_weight) * hinges, axis=-1)
