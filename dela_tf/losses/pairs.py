"""The exponential loss over pairs of a positive and a negative label (Zhang & Zhou, 2006)."""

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
