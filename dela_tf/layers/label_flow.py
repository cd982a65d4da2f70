"""A density per label, as one conditional deep sigmoidal flow (Huang et al., ICML 2018)."""

import math

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.initializers import Seeds, fan_in_uniform
from dela_tf.layers.label_heads import gather_rows
from dela_tf.layers.logits import log_sigmoid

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
