"""Per-label gates and the fast path through the decoder, shared by `dela` and `dela-fs`."""

from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.label_gate_logits import LabelGateLogits
from dela_tf.layers.label_heads import gather_rows
from dela_tf.layers.relaxed_bernoulli_gate import RelaxedBernoulliGate
from dela_tf.losses import Targets, label_cross_entropy, sampled_cross_entropy
from dela_tf.losses.label_sampling import draw_offsets
from dela_tf.models.dela_nn import DELANoNoise


class GatedModel(DELANoNoise):
    """A network in which label k decodes `base + gates_k * direction`.

    Args:
        num_labels: The number of labels.
        temperature: Of the relaxed Bernoulli behind each gate.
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

    def _believed(self, targets: Targets, logits: tf.Tensor) -> Targets:
        """The targets to train on, given this step's logits (rows, labels)."""
        return targets

    def _all_logits(
        self, projected: tf.Tensor, gates: tf.Tensor, direction: tf.Tensor
    ) -> tf.Tensor:
        return self.heads(self.decoder.finish(projected, gates * direction[:, None, :]))

    def _gated_cross_entropy(
        self, projected: tf.Tensor, gates: tf.Tensor, direction: tf.Tensor, targets: Targets
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The cross entropy (rows,) and logits (rows, labels) under `gates` (labels, latent).

        `projected` is `decoder.project(x, base)`, and `direction` is (rows, latent).
        """
        draws = self.sampled_labels
        if draws is None or draws >= self.num_labels:
            logits = self._all_logits(projected, gates, direction)
            return label_cross_entropy(self._believed(targets, logits), logits), logits

        def drawn_logits(labels: tf.Tensor) -> tf.Tensor:
            shift = gather_rows(gates, labels) * direction[:, None, :]
            return self.heads(self.decoder.finish(projected, shift), labels=labels)

        mean_gate = tf.stop_gradient(tf.reduce_mean(gates, axis=0))
        logits = self.heads(self.decoder.finish(projected, mean_gate * direction))
        targets = self._believed(targets, logits)
        offsets = draw_offsets(targets, self.label_seeds)
        return sampled_cross_entropy(targets, logits, drawn_logits, offsets, draws), logits
