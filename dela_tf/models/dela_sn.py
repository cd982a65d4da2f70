"""DELA with the same noise for every label."""

from typing import TYPE_CHECKING, Any

import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.initializers import linear_dense
from dela_tf.layers.kl_regularizer import gated_kl
from dela_tf.layers.stochastic_perturbation import StochasticPerturbation
from dela_tf.losses import Targets, label_cross_entropy
from dela_tf.models.dela_nn import ENCODER_WIDTHS, DELANoNoise
from dela_tf.models.registry import register

if TYPE_CHECKING:
    from keras_tuner import HyperParameters


@register("dela-sn")
class DELASharedNoise(DELANoNoise):
    """DELA with every gate open: all labels see the same noisy `z`.

    Args:
        num_labels: The number of labels.
        beta: The weight of the KL term. The cross entropy is summed over labels and the KL
            averaged over them, so the paper's Eq. 7 has `beta / num_labels` in this place.
        **kwargs: See `DELANoNoise`.
    """

    use = "To see what DELA's gates add to its noise."

    def __init__(self, num_labels: int, *, beta: float = 1e-4, **kwargs: Any) -> None:
        super().__init__(num_labels, **kwargs)
        self.beta = checks.non_negative("beta", beta)
        self.log_variance = linear_dense(self.latent_dim, self._seeds, name="log_variance")
        self.perturbation = StochasticPerturbation(self._seeds(), name="perturbation")

    def build_network(self, num_features: int) -> None:
        super().build_network(num_features)
        self.log_variance.build((None, ENCODER_WIDTHS[-1]))

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        hidden = self.encoder(features, training=True)
        z, log_variance = self.latent(hidden), self.log_variance(hidden)
        noise = self.perturbation.sample_noise(log_variance)
        entropy, logits, gates = self._noisy_cross_entropy(features, z, noise, targets)
        return entropy + self.beta * gated_kl(z, log_variance, gates), logits

    def _noisy_cross_entropy(
        self, features: tf.Tensor, z: tf.Tensor, noise: tf.Tensor, targets: Targets
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The cross entropy (rows,), the logits (rows, labels) and the gates that were used."""
        logits = self.heads(self.decoder([features, z + noise]))
        return label_cross_entropy(targets, logits), logits, tf.ones((1, self.latent_dim))

    @classmethod
    def search_space(cls, hp: "HyperParameters", wide: bool) -> None:
        hp.Float("beta", 1e-5, 10.0, sampling="log")
        super().search_space(hp, wide)
