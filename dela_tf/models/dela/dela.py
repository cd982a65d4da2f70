"""DELA (Hang & Zhang, ICML 2022)."""

from typing import Any

import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.candidate_confidence import CandidateConfidence
from dela_tf.losses import Targets
from dela_tf.modeling.registry import register
from dela_tf.models.dela.dela_sn import DELASharedNoise
from dela_tf.models.dela.gated import GatedModel


@register("dela")
class DELA(GatedModel, DELASharedNoise):
    """Learns which latent features are useless for each label, and to ignore them.

    In training, label k reads `z + gates_k * noise`, where a gate of 1 marks a feature as not
    informative and a closed gate is 0.5. The loss per row is

        sum_k BCE(logit_k, y_k) + beta * mean_k KL(N(z, gates_k^2 * variance) || N(0, I))

    Prediction adds no noise, and so takes one decoder pass for all labels.

    Args:
        num_labels: The number of labels.
        beta: The weight of the KL term. Default 1e-4.
        latent_dim: The width of `z`. Default 50.
        temperature: Positive float. Lower values give gate samples closer to 0 and 1. Default 2/3.
        sampled_labels: Labels per row that get their own decoder pass in a training step.
            Default 2; None is the exact objective.
        dropout: The dropout rate after each encoder layer. Default 0.
        candidates: Allow that a given label is false. Each then counts as a positive only by its
            confidence, and as a negative by the rest; see `CandidateConfidence`. Default False.
        backbone, front_ends, input_dropout, positive_weight, seed: See `MultiLabelModel`.

    Example:
        >>> model = DELA(num_labels=374, beta=1e-4)
        >>> model.compile(optimizer="adam", metrics=["average_precision"])

    Reference:
        Hang & Zhang, "Dual Perspective of Label-Specific Feature Learning for Multi-Label
        Classification", ICML 2022.
    """

    use = "The first choice for most data."
    cost = "Little more than a plain network's, whatever the number of labels."
    closed_gate = 0.5  # At 0 a closed gate would have no variance, and an infinite KL.

    def __init__(self, num_labels: int, *, candidates: bool = False, **kwargs: Any) -> None:
        super().__init__(num_labels, **kwargs)
        self.candidates = checks.flag("candidates", candidates)
        if candidates:
            self.confidence = CandidateConfidence(name="confidence")

    def _soft_targets(self, targets: Targets, logits: tf.Tensor) -> Targets:
        if not self.candidates:
            return targets
        known = tf.sign(targets.weights)
        values = self.confidence(targets.values, known, tf.cast(logits, tf.float32), training=True)
        return targets._replace(values=values)

    def _gates(self, z: tf.Tensor) -> tf.Tensor:
        return self.gate(self.gate_logits(z), training=True)

    def training_logits(self, features: tf.Tensor) -> tf.Tensor:
        if self.candidates:
            raise self._cannot_nest("`candidates`")
        return super().training_logits(features)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        z, log_variance, gates = inputs = self._latent_inputs(features)
        noise = self.perturbation.sample_noise(log_variance)

        def views(own: tf.Tensor) -> tf.Tensor:
            return self.perturbation([z, log_variance, own], noise=noise)

        entropy, logits = self._gated_cross_entropy(features, gates, views, targets)
        return entropy + self.kl.row_penalties(inputs), logits
