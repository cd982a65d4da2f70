"""DELA with feature selection in place of noise."""

import tensorflow as tf

from dela_tf.losses import Targets
from dela_tf.modeling.registry import register
from dela_tf.models.dela.gated import GatedModel, Views


@register("dela-fs")
class DELAFeatureSelection(GatedModel):
    """DELA that selects features instead of adding noise: label k reads `gates_k * z`.

    There is no KL term. At prediction a gate is on where its logit is above 0, which is our
    choice, and every label needs its own decoder pass. See `GatedModel` for the arguments.
    """

    use = "To compare selecting features with ignoring them."
    cost = "Trains like DELA; predicts with one decoder pass per label."
    departures = (*GatedModel.departures, "Prediction uses the gates whose logit is above 0.")
    closed_gate = 0.0

    def _gates_and_views(self, features: tf.Tensor, training: bool) -> tuple[tf.Tensor, Views]:
        z = self.latent(self.encoder(features, training=training))
        gates = self.gate(self.gate_logits(z), training=training)
        return gates, lambda own: own * z[:, None, :]

    def _forward(self, features: tf.Tensor, training: bool) -> tf.Tensor:
        gates, views = self._gates_and_views(features, training)
        return self.heads(self.decoder([features, views(gates)]))

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        return self._gated_cross_entropy(
            self.decoder.project(features), *self._gates_and_views(features, True), targets
        )

    @property
    def floats_per_row(self) -> int:
        return self.num_labels * self.heads.kernel.shape[1]
