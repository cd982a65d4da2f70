"""DELA with the same noise for every label."""

from typing import Any

import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.initializers import linear_dense
from dela_tf.layers.kl_regularizer import KLRegularizer
from dela_tf.layers.stochastic_perturbation import StochasticPerturbation
from dela_tf.losses import Targets, label_cross_entropy
from dela_tf.modeling.base import SearchSpace
from dela_tf.modeling.registry import register
from dela_tf.models.dela.dela_nn import ENCODER_WIDTHS, DELANoNoise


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
        self.log_variance = linear_dense(self.latent_dim, self._seeds, name="log_variance")
        self.perturbation = StochasticPerturbation(self._seeds(), name="perturbation")
        self.kl = KLRegularizer(beta, name="kl")

    @property
    def beta(self) -> float:
        """The weight of the KL term."""
        return self.kl.beta

    @beta.setter
    def beta(self, value: float) -> None:
        self.kl.beta = checks.non_negative("beta", value)

    def build_network(self, num_features: int) -> None:
        super().build_network(num_features)
        self.log_variance.build((None, ENCODER_WIDTHS[-1]))

    def _gates(self, z: tf.Tensor) -> tf.Tensor:
        """Return this step's gates. One row of them stands for all labels."""
        return tf.ones((1, self.latent_dim), z.dtype)

    def _latent_inputs(self, hidden: tf.Tensor) -> list[tf.Tensor]:
        """From the encoder's output, return `[z, log_variance, gates]` for the noise and the KL."""
        z = self.latent(hidden)
        return [z, self.log_variance(hidden), self._gates(z)]

    def _noisy_logits(self, features: tf.Tensor, inputs: list[tf.Tensor]) -> tf.Tensor:
        views = self.perturbation(inputs, training=True)
        shared = views.shape[1] == 1
        return self.heads(self.decoder([features, tf.squeeze(views, 1) if shared else views]))

    def training_logits(self, features: tf.Tensor) -> tf.Tensor:
        self.kl(inputs := self._latent_inputs(self.encoder(features, training=True)))
        return self._noisy_logits(features, inputs)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        inputs = self._latent_inputs(self.encoder(features, training=True))
        logits = self._noisy_logits(features, inputs)
        return label_cross_entropy(targets, logits) + self.kl.row_penalties(inputs), logits

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Float("beta", 1e-5, 10.0, sampling="log")
        super().search_space(hp, wide)
