"""Diagonal Gaussians that a network puts out."""

from typing import NamedTuple

import tensorflow as tf

from dela_tf.layers.stochastic_perturbation import bounded


class Gaussian(NamedTuple):
    """A mean and a log-variance, each (rows, latent), in float32."""

    mean: tf.Tensor
    log_variance: tf.Tensor

    @classmethod
    def split(cls, outputs: tf.Tensor) -> "Gaussian":
        """From the two halves of (rows, 2 * latent)."""
        mean, log_variance = tf.split(tf.cast(outputs, tf.float32), 2, axis=-1)
        return cls(mean, bounded(log_variance))

    def sample(self, normal: tf.Tensor) -> tf.Tensor:
        """A draw, from standard normal noise of the mean's shape."""
        return self.mean + tf.exp(self.log_variance / 2) * normal

    def kl(self, other: "Gaussian") -> tf.Tensor:
        """KL(self || other), (rows,)."""
        gap = self.log_variance - other.log_variance
        distance = tf.square(self.mean - other.mean) / (tf.exp(other.log_variance) + 1e-6)
        return tf.reduce_sum(tf.exp(gap) - gap - 1 + distance, axis=-1) / 2
