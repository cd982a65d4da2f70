"""The information-bottleneck penalty on gated noise."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.stochastic_perturbation import bounded

_SMALLEST_GATE = 1e-6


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
