"""Batch normalisation whose statistics can come from one tensor and apply to another."""

from collections.abc import Callable

import keras
import tensorflow as tf

_DEVIATION, _EPSILON, _REMEMBERED_ROWS = 0.3, 1e-3, 5000.0


@keras.saving.register_keras_serializable(package="dela_tf")
class Standardiser(keras.layers.Layer):
    """Gives each feature a mean of 0 and a fixed deviation, by the moments of recent batches.

    ReLU outputs share a large mean. Without this, a rare label's step moves its score in all rows
    alike, and thousands of such labels hardly learn.

    Input and output: (..., width).
    """

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        kept = {"trainable": False, "autocast": False, "aggregation": "mean", "dtype": "float32"}
        self.mean = self.add_weight(input_shape[-1:], "zeros", name="mean", **kept)
        self.variance = self.add_weight(input_shape[-1:], "ones", name="variance", **kept)
        self.rows = self.add_weight((), "zeros", name="rows", **kept)

    def fitted_to(self, batch: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        """Remember the moments of (rows, width), and return a function that applies just those."""
        mean, variance = tf.nn.moments(tf.cast(batch, tf.float32), axes=[0])
        rows = tf.cast(tf.shape(batch)[0], tf.float32)
        counted = tf.minimum(self.rows.value, _REMEMBERED_ROWS) + rows
        for kept, new in ((self.mean, mean), (self.variance, variance)):
            kept.assign(kept.value + rows / counted * (tf.stop_gradient(new) - kept.value))
        self.rows.assign(counted)
        return lambda x: _standardised(x, mean, variance)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return _standardised(x, self.mean.value, self.variance.value)


def _standardised(x: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    factor = _DEVIATION * tf.math.rsqrt(variance + _EPSILON)
    return (x - tf.cast(mean, x.dtype)) * tf.cast(factor, x.dtype)
