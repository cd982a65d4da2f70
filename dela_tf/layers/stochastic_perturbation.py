"""Gated Gaussian noise on a latent representation."""

from collections.abc import Sequence

import keras
import tensorflow as tf

LOG_VARIANCE_LIMIT = 20.0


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
