"""PACA (Hang, Zhang, Feng & Song, AAAI 2022), with its flows (Huang et al., ICML 2018)."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import ReLUStack, Seeds, fan_in_uniform
from dela_tf.layers.heads import gather_rows, in_label_chunks
from dela_tf.layers.noise import Gaussian
from dela_tf.layers.tensors import densify, joined, log_sigmoid
from dela_tf.losses import Targets, label_cross_entropy
from dela_tf.losses.sampling import draw_cells, draw_offsets
from dela_tf.models.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.models.registry import register
from dela_tf.support import checks
from dela_tf.support.errors import require

HIDDEN, COMPONENTS = 256, 16
# Over (w, log on, t, log a), with log off = log on - t: the terms of the total, on, off and slope.
_TERMS = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, -1, 0], [1, 2, -1, 1]], np.float32)
_SOFTPLUS_OF_ONE = math.log(math.e - 1)


class LabelFlow(keras.layers.Layer):
    """Maps `z` onto a standard normal, by weights that all labels share and an embedding for each.

    Its methods take z, (rows, latent), and `labels`, a slice or indices of shape (rows, drawn).
    They return (rows, drawn, latent), in float32.
    """

    def __init__(self, num_labels: int, seed: int | None = None, **kwargs: object) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.needs_float32 = True
        self.num_labels, self.seed = num_labels, seed

    def build(self, input_shape: tuple) -> None:
        latent, seeds = input_shape[-1], Seeds(self.seed)
        self.per_coordinate = 3 * (HIDDEN // latent)
        degrees, coordinates = np.arange(HIDDEN) % (latent - 1) + 1, np.arange(1, latent + 1)
        self.in_mask = (coordinates[:, None] <= degrees).astype("f")
        self.out_mask = (degrees[:, None] < coordinates.repeat(self.per_coordinate)).astype("f")

        def uniform(name: str, shape: tuple, fan_in: int) -> keras.Variable:
            return self.add_weight(
                shape, fan_in_uniform(fan_in, seeds()), name=name, autocast=False
            )

        def constant(name: str, values: np.ndarray) -> keras.Variable:
            start = values.astype("f")
            return self.add_weight(start.shape, lambda *_, **__: start, name=name, autocast=False)

        self.in_kernel = uniform("in_kernel", self.in_mask.shape, latent)
        self.embedding = uniform("embedding", (self.num_labels, HIDDEN), HIDDEN)
        self.out_kernel = uniform("out_kernel", self.out_mask.shape, HIDDEN)
        self.out_bias = uniform("out_bias", self.out_mask.shape[1:], HIDDEN)
        self.mixer = uniform("mixer", (3 * COMPONENTS, self.per_coordinate), self.per_coordinate)
        # Slopes start near 1, and so the whole flow near the identity.
        start = np.repeat([_SOFTPLUS_OF_ONE, 0, 0], COMPONENTS)[:, None]
        self.mixer_bias = constant("mixer_bias", start)
        self.scale = constant("scale", np.full((self.num_labels, latent), _SOFTPLUS_OF_ONE))
        self.shift = constant("shift", np.zeros((self.num_labels, latent)))

    def transform(self, z: tf.Tensor, labels: tf.Tensor | slice) -> tuple[tf.Tensor, tf.Tensor]:
        """The normal variable, and the log of its derivative by the same coordinate of z."""
        embedding, scale, shift = (
            gather_rows(table, labels) for table in (self.embedding, self.scale, self.shift)
        )
        drawn, latent = scale.shape[1:]
        hidden = tf.nn.elu(tf.matmul(z, self.in_kernel * self.in_mask)[:, None, :] + embedding)
        outputs = tf.matmul(tf.reshape(hidden, (-1, HIDDEN)), self.out_kernel * self.out_mask)
        outputs = tf.reshape(outputs + self.out_bias, (-1, self.per_coordinate))
        # Components go first: sums over a short last axis are slow.
        mixed = tf.matmul(self.mixer, outputs, transpose_b=True) + self.mixer_bias
        cells = tf.reshape(tf.tile(z, (1, drawn)), (1, -1))
        v, log_slope = (
            tf.reshape(part, (-1, drawn, latent))
            for part in _sigmoidal(cells, *tf.split(mixed, 3, axis=0))
        )
        scale = _softplus(scale)
        return scale * v + shift, log_slope + tf.math.log(scale)

    def log_density(self, z: tf.Tensor, labels: tf.Tensor | slice) -> tf.Tensor:
        """Each coordinate's share of the log density."""
        normal, log_slope = self.transform(z, labels)
        return log_slope - tf.square(normal) / 2 - math.log(2 * math.pi) / 2


def _sigmoidal(z: tf.Tensor, a: tf.Tensor, b: tf.Tensor, w: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """`logit(sum_r softmax(w)_r * sigmoid(softplus(a_r) * z + b_r))`, and its log derivative."""
    a = _softplus(a)
    t = a * z + b
    parts = tf.stack([w, log_sigmoid(t), t, tf.math.log(a)])
    # One product, not four sums: the gradients of those share buffers, and TensorFlow then adds
    # them in an order that depends on its threads, so that a seed no longer fixes the result.
    terms = tf.reshape(tf.matmul(_TERMS, tf.reshape(parts, (4, -1))), (4, COMPONENTS, -1))
    total, on, off, slope = map(_log_sum_exp, tf.unstack(terms))
    return on - off, slope + total - on - off


def _softplus(x: tf.Tensor) -> tf.Tensor:
    return tf.maximum(-log_sigmoid(-x), 1e-6)


def _log_sum_exp(x: tf.Tensor) -> tf.Tensor:
    """Over axis 0. TensorFlow's own has a check that TFLite lacks."""
    top = tf.stop_gradient(tf.reduce_max(x, axis=0))
    return top + tf.math.log(tf.reduce_sum(tf.exp(x - top), axis=0))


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
