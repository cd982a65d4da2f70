"""Logarithms of probabilities that stay accurate in the tails, in TFLite's builtin operations."""

import math

import tensorflow as tf

# log(erfc(z) / t) + z^2 as a polynomial in t = 1 / (1 + z / 2), to 1.2e-7 (Press et al., 1992).
_ERFC_SERIES = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)


def logit(probability: tf.Tensor) -> tf.Tensor:
    """The inverse of the sigmoid, finite at 0 and 1."""
    inside = tf.clip_by_value(tf.cast(probability, tf.float32), 1e-30, 1 - 1e-7)
    return tf.math.log(inside) - tf.math.log(1 - inside)


def log_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """`log(sigmoid(x))`. TFLite's own softplus overflows."""
    return tf.minimum(x, 0.0) - tf.math.log1p(tf.exp(-tf.abs(x)))


def probit_logit(x: tf.Tensor) -> tf.Tensor:
    """The logit of the standard normal distribution function."""
    z = tf.abs(x) * math.sqrt(0.5)
    t = 1 / (1 + z / 2)
    log_tail = tf.math.log(t / 2) - z * z + tf.math.polyval(list(_ERFC_SERIES), t)
    size = tf.math.log(1 - tf.exp(log_tail)) - log_tail
    return tf.where(x < 0, -size, size)
