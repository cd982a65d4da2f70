"""Per-label gates and the fast path through the decoder, shared by `dela` and `dela-fs`."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.label_gate_logits import LabelGateLogits
from dela_tf.layers.label_heads import gather_rows
from dela_tf.layers.relaxed_bernoulli_gate import RelaxedBernoulliGate
from dela_tf.losses import Targets, label_cross_entropy, sampled_cross_entropy
from dela_tf.losses.label_sampling import draw_offsets
from dela_tf.models.dela.dela_nn import DELANoNoise

# Maps gates, (labels, latent) or (rows, labels, latent), to views (rows, labels, latent).
Views: TypeAlias = Callable[[tf.Tensor], tf.Tensor]


class GatedModel(DELANoNoise):
    """A network in which label k decodes its own view of `z`, which its gates shape.

    Args:
        num_labels: The number of labels.
        temperature: Positive float. Lower values give gate samples closer to 0 and 1.
        sampled_labels: How many labels per row get their own decoder pass in a training step.
            The loss stays unbiased. None passes them all, which is the exact objective.
        **kwargs: See `DELANoNoise`.
    """

    departures: ClassVar[tuple[str, ...]] = (
        "Training samples labels for an unbiased estimate of the loss; `sampled_labels=None` is "
        "the exact one.",
    )
    closed_gate: float

    def __init__(
        self,
        num_labels: int,
        *,
        temperature: float = 2 / 3,
        sampled_labels: int | None = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.sampled_labels = checks.optional_count("sampled_labels", sampled_labels)
        self.gate_logits = LabelGateLogits(num_labels, self._seeds(), name="gate_logits")
        self.gate = RelaxedBernoulliGate(temperature, self.closed_gate, self._seeds(), name="gate")
        self.temperature = self.gate.temperature
        self.label_seeds = keras.random.SeedGenerator(self._seeds())

    def build_network(self, num_features: int) -> None:
        super().build_network(num_features)
        self.gate_logits.build((None, self.latent_dim))

    def gate_probabilities(self) -> np.ndarray:
        """The probability that each gate is 1, (labels, latent)."""
        return tf.sigmoid(self.gate_logits(tf.zeros((1, self.latent_dim)))).numpy()

    def _soft_targets(self, targets: Targets, logits: tf.Tensor) -> Targets:
        """Return the targets to train on, given this step's logits (rows, labels)."""
        return targets

    def _gated_cross_entropy(
        self, projected: tf.Tensor, gates: tf.Tensor, views: Views, targets: Targets
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the cross entropy (rows,) and the logits (rows, labels) under `gates`."""
        draws = self.sampled_labels
        if draws is None or draws >= self.num_labels:
            logits = self.heads(self.decoder.finish(projected, views(gates)))
            return label_cross_entropy(self._soft_targets(targets, logits), logits), logits

        def drawn_logits(labels: tf.Tensor) -> tf.Tensor:
            decoded = self.decoder.finish(projected, views(gather_rows(gates, labels)))
            return self.heads(decoded, labels=labels)

        mean_gate = tf.stop_gradient(tf.reduce_mean(gates, axis=0, keepdims=True))
        logits = self.heads(self.decoder.finish(projected, tf.squeeze(views(mean_gate), 1)))
        targets = self._soft_targets(targets, logits)
        offsets = draw_offsets(targets, self.label_seeds)
        return sampled_cross_entropy(targets, logits, drawn_logits, offsets, draws), logits
