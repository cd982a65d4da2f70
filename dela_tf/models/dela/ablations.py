"""DELA's network, its noise and its gates, each of which makes an ablation by itself."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import LatentDecoder, ReLUStack, linear_dense
from dela_tf.layers.gates import LabelGateLogits, RelaxedBernoulliGate
from dela_tf.layers.heads import LabelHeads, gather_rows
from dela_tf.layers.noise import KLRegularizer, StochasticPerturbation
from dela_tf.losses import Targets, label_cross_entropy, sampled_cross_entropy
from dela_tf.losses.sampling import draw_offsets
from dela_tf.models.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.models.registry import register
from dela_tf.support import checks

ENCODER_WIDTHS = (256, 512, 256)

# Maps gates, (labels, latent) or (rows, labels, latent), to views (rows, labels, latent).
Views: TypeAlias = Callable[[tf.Tensor], tf.Tensor]


@register("dela-nn")
class DELANoNoise(MultiLabelModel):
    """DELA without noise or KL: a plain network of the same shape.

    An encoder `x -> 256 -> 512 -> 256 -> z`, a decoder `[x, z] -> 256 -> 512`, and a linear head
    per label.

    Args:
        num_labels: The number of labels.
        latent_dim: The width of `z`.
        dropout: The dropout rate after each encoder layer.
        head_width: The width of the decoder's last layer, and so of each head.
        **kwargs: See `MultiLabelModel`.
    """

    source = "Hang & Zhang, ICML 2022"
    use = "To see what DELA's noise adds; it is also a strong plain network."
    cost = "One pass of a small network per row."
    heads: LabelHeads

    def __init__(
        self,
        num_labels: int,
        *,
        latent_dim: int = 50,
        dropout: float = 0.0,
        head_width: int = 512,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.latent_dim = checks.count("latent_dim", latent_dim)
        self.dropout = checks.fraction("dropout", dropout)
        self.head_width = checks.count("head_width", head_width)
        self.encoder = ReLUStack(ENCODER_WIDTHS, dropout, self._seeds(), name="encoder")
        self.latent = linear_dense(latent_dim, self._seeds, name="latent")
        self.decoder = LatentDecoder(self._seeds(), head_width, name="decoder")
        self.heads = LabelHeads(num_labels, self._seeds(), name="heads")

    def build_network(self, num_features: int) -> None:
        decoder_input = [(None, num_features), (None, self.latent_dim)]
        self.encoder.build((None, num_features))
        self.latent.build((None, ENCODER_WIDTHS[-1]))
        self.decoder.build(decoder_input)
        self.heads.build(self.decoder.compute_output_shape(decoder_input))

    def _forward(self, features: tf.Tensor, training: bool) -> tf.Tensor:
        z = self.latent(self.encoder(features, training=training))
        return self.heads(self.decoder([features, z]))

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return self._forward(features, training=False)

    def training_logits(self, features: tf.Tensor) -> tf.Tensor:
        return self._forward(features, training=True)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        logits = self._forward(features, training=True)
        return label_cross_entropy(targets, logits), logits

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        if recipe == "paper":  # It tunes the rate, its decay and beta per data set.
            return {"learning_rate": 3e-3, "halve_every": 4, "epochs": 50, "patience": None}
        return {"dropout": 0.1, "beta": 0.1}

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        super().search_space(hp, wide)
        if wide:
            hp.Float("dropout", 0.0, 0.7, step=0.1)
            hp.Choice("latent_dim", [16, 32, 50, 64, 128])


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
