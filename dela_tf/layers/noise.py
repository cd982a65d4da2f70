"""Gaussian noise on a latent representation, and the penalty that keeps it from vanishing."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from dela_tf.support import checks

LOG_VARIANCE_LIMIT = 20.0

_SMALLEST_GATE = 1e-6


def bounded(log_variance: tf.Tensor) -> tf.Tensor:
    """Clip a log-variance so that its exponential stays finite."""
    return tf.clip_by_value(log_variance, -LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT)


@keras.saving.register_keras_serializable(package="dela_tf")
class StochasticPerturbation(keras.layers.Layer):
    """Gives each label its own noisy view of `z`: `z_k = z + gates_k * noise`.

    `noise ~ N(0, exp(log_variance))` is drawn once per row and shared by all labels. Outside
    training there is no noise, so every view equals `z`.

    Args:
        seed: Makes the draws repeatable.

    Inputs: `[z, log_variance, gates]`, of shapes (rows, latent), (rows, latent), and
    (labels, latent) or (rows, labels, latent). Output: (rows, labels, latent).
    """

    def __init__(self, seed: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.built = True

    def sample_noise(self, log_variance: tf.Tensor) -> tf.Tensor:
        """Draw the noise alone, (rows, latent), to give to several calls as `noise`."""
        standard = keras.random.normal(
            tf.shape(log_variance), dtype=log_variance.dtype, seed=self.seed_generator
        )
        return standard * tf.exp(0.5 * bounded(log_variance))

    def call(
        self,
        inputs: Sequence[tf.Tensor],
        training: bool | None = False,
        noise: tf.Tensor | None = None,
    ) -> tf.Tensor:
        z, log_variance, gates = inputs
        if noise is None:
            noise = self.sample_noise(log_variance) if training else tf.zeros_like(z)
        return z[:, None, :] + gates * noise[:, None, :]

    def compute_output_shape(self, input_shape: Sequence[tuple]) -> tuple:
        (rows, latent), _, gates = input_shape
        return rows, gates[-2], latent

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "seed": self.seed}


def gated_kl(
    z: tf.Tensor, log_variance: tf.Tensor, gates: tf.Tensor, shares: tf.Tensor | None = None
) -> tf.Tensor:
    """Mean over labels k of `KL(N(z, gates_k^2 * variance) || N(0, I))`, in float32.

    The mean passes through to the gates, so no rows x labels x latent tensor is formed.

    Args:
        z, log_variance: (rows, latent).
        gates: (labels, latent) or (rows, labels, latent). A gate of 0 has an infinite
            divergence, and counts as 1e-6.
        shares: If the labels are a sample, the share of all that each stands for, (labels,).

    Returns:
        (rows,).
    """
    z, log_variance, gates = (tf.cast(t, tf.float32) for t in (z, bounded(log_variance), gates))
    gates = tf.maximum(gates, _SMALLEST_GATE)
    mean_square, mean_log = (
        tf.reduce_mean(part, axis=-2) if shares is None else tf.tensordot(shares, part, [[0], [-2]])
        for part in (tf.square(gates), tf.math.log(gates))
    )
    terms = tf.square(z) + mean_square * tf.exp(log_variance) - log_variance - (1 + 2 * mean_log)
    return 0.5 * tf.reduce_sum(terms, axis=-1)


@keras.saving.register_keras_serializable(package="dela_tf")
class KLRegularizer(keras.layers.Layer):
    """Adds `beta` times the batch mean of `gated_kl` to the model's loss, and returns `z`.

    Use the returned `z` downstream: a Functional model keeps only the layers on the way to its
    outputs.

    Args:
        beta: The penalty's weight, at least 0.

    Inputs: `[z, log_variance, gates]`, as for `StochasticPerturbation`. Output: (rows, latent).
    """

    def __init__(self, beta: float = 1e-4, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.beta = checks.non_negative("beta", beta)
        self.built = True

    def row_penalties(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Return each row's penalty, (rows,), for a caller that weights rows itself."""
        return self.beta * gated_kl(*inputs)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        self.add_loss(tf.reduce_mean(self.row_penalties(inputs)))
        return inputs[0]

    def compute_output_shape(self, input_shape: Sequence[tuple]) -> tuple:
        return input_shape[0]

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "beta": self.beta}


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
