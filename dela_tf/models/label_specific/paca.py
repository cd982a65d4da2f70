"""PACA (Hang, Zhang, Feng & Song, AAAI 2022)."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf import checks
from dela_tf.errors import require
from dela_tf.layers.gaussians import Gaussian
from dela_tf.layers.label_chunks import in_label_chunks
from dela_tf.layers.label_flow import COMPONENTS, HIDDEN, LabelFlow
from dela_tf.layers.relu_stack import ReLUStack
from dela_tf.layers.tensors import densify, joined
from dela_tf.losses import Targets, label_cross_entropy
from dela_tf.losses.label_sampling import draw_cells, draw_offsets
from dela_tf.modeling.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.modeling.registry import register


@register("paca")
class PACA(MultiLabelModel):
    """Each label has a positive and a negative density over a latent space; the likelier one wins.

    The loss per row is

        reconstruction of x + alpha * cross entropy
        + label_weight * (KL(feature encoder || label encoder) + reconstruction of y)

    Features should lie in [0, 1].

    Args:
        num_labels: The number of labels.
        alpha, label_weight: As above.
        latent_dim: From 2 to 256.
        sampled_labels: Labels per row whose densities a training step computes. The loss stays
            unbiased. None takes them all, which is the exact objective.
        dropout: After each layer of the two encoders.
        **kwargs: See `MultiLabelModel`.
    """

    source = "Hang, Zhang, Feng & Song, AAAI 2022"
    use = "Prototype-like label-specific features, learnt end to end; for few labels."
    cost = "Two flows per row and label: the slowest model here to predict."
    departures = (
        "It follows third-party copies of the authors' code; the defaults and training are ours.",
        "Training samples labels, most often those that the label decoder gets wrong from the "
        "features; `sampled_labels=None` is the exact loss.",
        "Each label's affine map is a table, and the flows work in logarithms throughout.",
        "A batch of binary features is rebuilt under cross entropy, any other under squared error.",
        "Unknown labels are left out of the loss, and are 0.5 to the label encoder.",
    )
    scaling = "unit"
    label_limit = 5_000

    def __init__(
        self,
        num_labels: int,
        *,
        alpha: float = 10.0,
        label_weight: float = 0.1,
        latent_dim: int = 16,
        sampled_labels: int | None = 8,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.alpha = checks.positive("alpha", alpha)
        self.label_weight = checks.non_negative("label_weight", label_weight)
        self.latent_dim = checks.count("latent_dim", latent_dim, least=2)
        require(latent_dim <= HIDDEN, "latent_dim", f"at most {HIDDEN}", latent_dim)
        self.sampled_labels = checks.optional_count("sampled_labels", sampled_labels)
        self.dropout = checks.fraction("dropout", dropout)
        self.feature_encoder = self._network(
            "feature_encoder", (256, 512, 256), 2 * latent_dim, dropout
        )
        self.label_encoder = self._network("label_encoder", (512, 256), 2 * latent_dim, dropout)
        self.instance_map = self._network("instance_map", (256, 256), latent_dim)
        self.label_decoder = self._network("label_decoder", (256, 512), num_labels)
        self.flows = [
            LabelFlow(num_labels, self._seeds(), name=n) for n in ("positive", "negative")
        ]
        self.noise_seeds = keras.random.SeedGenerator(self._seeds())

    def _network(self, name: str, widths: tuple, outputs: int, dropout: float = 0.0) -> ReLUStack:
        return ReLUStack(widths, dropout, self._seeds(), outputs=outputs, name=name)

    def build_network(self, num_features: int) -> None:
        self.feature_decoder = self._network("feature_decoder", (256, 512, 256), num_features)
        self.feature_encoder.build((None, num_features))
        self.label_encoder.build((None, self.num_labels))
        self.instance_map.build((None, num_features + self.latent_dim))
        readers: list[keras.Layer] = [self.feature_decoder, self.label_decoder, *self.flows]
        for layer in readers:
            layer.build((None, self.latent_dim))

    def _log_ratio(self, labels: tf.Tensor | slice, z: tf.Tensor) -> tf.Tensor:
        positive, negative = (flow.log_density(z, labels) for flow in self.flows)
        return tf.reduce_sum(positive - negative, axis=-1)

    def _all_logits(self, z: tf.Tensor, training: bool) -> tf.Tensor:
        floats = self.floats_per_row // self.num_labels
        return in_label_chunks(self._log_ratio, (z,), self.num_labels, floats, training)

    def _instance(self, features: tf.Tensor, latent: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.instance_map(joined(features, latent)), tf.float32)

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        latent = Gaussian.split(self.feature_encoder(features, training=False)).mean
        return self._all_logits(self._instance(features, latent), training=False)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.shape(targets.values)[0]
        from_x = Gaussian.split(self.feature_encoder(features, training=True))
        from_y = Gaussian.split(self.label_encoder(targets.filled, training=True))
        shape = (2, rows, self.latent_dim)
        normal = keras.random.normal(shape, dtype="float32", seed=self.noise_seeds)
        z = self._instance(features, from_x.sample(normal[0]))
        if self.sampled_labels is None or self.sampled_labels >= self.num_labels:
            logits = self._all_logits(z, training=True)
            entropy = label_cross_entropy(targets, logits)
        else:
            logits = self.label_decoder(from_x.mean)  # A cheap guess at where the errors are.
            offsets = draw_offsets(targets, self.noise_seeds)
            cells, drawn, importance = draw_cells(targets, logits, offsets, self.sampled_labels)
            drawn = drawn._replace(weights=drawn.weights * importance)
            entropy = label_cross_entropy(drawn, self._log_ratio(cells[..., 1], z))
        rebuilt_y = label_cross_entropy(targets, self.label_decoder(from_y.sample(normal[1])))
        rebuilt_x = _reconstruction(features, self.feature_decoder(z))
        loss = rebuilt_x + self.label_weight * (from_x.kl(from_y) + rebuilt_y)
        return loss + self.alpha * entropy, logits

    def set_label_prior(self, logits: np.ndarray) -> None:
        """Move the rarer side's density away from the origin, in a direction of the label's own."""
        shape = self.num_labels, self.latent_dim
        signs = np.random.default_rng(self._seeds()).choice([-1.0, 1.0], shape)
        for flow, odds in zip(self.flows, (logits, -logits), strict=True):
            flow.shift.assign(signs * np.sqrt(2 * np.maximum(-odds, 0) / self.latent_dim)[:, None])

    @property
    def floats_per_row(self) -> int:
        return self.num_labels * self.latent_dim * 3 * COMPONENTS

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        return {"l2": 1e-5} if recipe == "paper" else {}

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        super().search_space(hp, wide)
        hp.Float("alpha", 1.0, 50.0, sampling="log")
        hp.Float("label_weight", 1e-4, 10.0, sampling="log")
        if wide:
            hp.Choice("latent_dim", [16, 32, 64])


def _reconstruction(features: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The error per row. The clip undoes input dropout's rescaling of binary features."""
    x = tf.stop_gradient(tf.clip_by_value(tf.cast(densify(features), tf.float32), 0.0, 1.0))
    logits = tf.cast(logits, tf.float32)
    entropy = label_cross_entropy(Targets(x, tf.ones_like(x)), logits)
    squared = tf.reduce_sum(tf.square(tf.sigmoid(logits) - x), axis=-1)
    return tf.where(tf.reduce_all(x * (1 - x) == 0), entropy, squared)
