"""Binary cross entropy with unknown labels and per-label weights."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from dela_tf.layers.tensors import with_slope


class Targets(NamedTuple):
    """Labels in [0, 1] and the weight of each cell, both (rows, labels). Unknown cells weigh 0."""

    values: tf.Tensor
    weights: tf.Tensor

    @classmethod
    def from_labels(cls, y: tf.Tensor, positive_weight: Sequence[float] | None = None) -> "Targets":
        """Read `y`, in which NaN marks an unknown label. `positive_weight` is (labels,)."""
        y = tf.cast(y, tf.float32)
        weights = tf.cast(tf.equal(y, y), tf.float32)
        values = tf.math.multiply_no_nan(y, weights)
        if positive_weight is not None:
            weights *= 1 + values * (tf.constant(list(positive_weight), tf.float32) - 1)
        return cls(values, weights)

    @classmethod
    def of(cls, y: "tf.Tensor | Targets") -> "Targets":
        """`y` itself, or the targets of plain labels."""
        return y if isinstance(y, cls) else cls.from_labels(y)

    @property
    def positives(self) -> tf.Tensor:
        """The weight of each cell as a positive, (rows, labels)."""
        return self.values * self.weights

    @property
    def negatives(self) -> tf.Tensor:
        """The weight of each cell as a negative, (rows, labels)."""
        return (1 - self.values) * self.weights

    @property
    def filled(self) -> tf.Tensor:
        """The labels as a network's input, with 0.5 for an unknown one."""
        return tf.where(self.weights > 0, self.values, 0.5)


def cell_cross_entropy(targets: Targets, logits: tf.Tensor) -> tf.Tensor:
    """The weighted cross entropy of every cell, in the shape of `logits`."""
    s = tf.cast(logits, tf.float32)
    entropy = tf.nn.relu(s) - s * targets.values + tf.math.log1p(tf.exp(-tf.abs(s)))
    # The closed-form gradient takes a third of the operations that autodiff would.
    entropy = with_slope(entropy, s, tf.sigmoid(s) - targets.values)
    return tf.stop_gradient(targets.weights) * entropy


def label_cross_entropy(targets: Targets, logits: tf.Tensor) -> tf.Tensor:
    """Cross entropy summed over the labels: (rows, labels) -> (rows,)."""
    return tf.reduce_sum(cell_cross_entropy(targets, logits), axis=-1)


@keras.saving.register_keras_serializable(package="dela_tf")
def summed_cross_entropy(y: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    """Cross entropy of scores in [0, 1], summed over the known labels: (rows, labels) -> (rows,).

    Give it to the `compile` of a model that ends in DELA. Keras' own takes the mean instead.
    """
    targets = Targets.from_labels(y)
    cells = keras.ops.binary_crossentropy(targets.values, scores)
    return tf.reduce_sum(targets.weights * cells, axis=-1)
