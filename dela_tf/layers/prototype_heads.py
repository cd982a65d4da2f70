"""One linear classifier per label, on the distances to that label's own centres."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.tensors import densify


class PrototypeHeads(keras.layers.Layer):
    """(rows, features) -> logits (rows, labels). All labels' centres lie in one matrix."""

    def allocate(self, counts: Sequence[int], num_features: int) -> None:
        """Create the weights for this many centres per label."""
        # One idle centre keeps every tensor from being empty.
        self.owners = np.append(np.repeat(np.arange(len(counts)), counts), 0).astype(np.int32)

        def frozen(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        total = len(self.owners)
        self.centres, self.means = frozen("centres", total, num_features), frozen("means", total)
        self.kernel, self.bias = frozen("kernel", total), frozen("bias", len(counts))
        self.floor = frozen("floor")
        self.built = True

    def load(
        self,
        centres: np.ndarray,
        means: np.ndarray,
        kernel: np.ndarray,
        bias: Sequence[float],
        floor: float,
    ) -> None:
        """Set `logit_k = sum(kernel * (distance - means)) + bias_k`, summed over k's centres."""
        self.centres.assign(np.pad(centres, ((0, 1), (0, 0))))
        self.means.assign(np.append(means, 0))
        self.kernel.assign(np.append(kernel, 0))
        self.bias.assign(np.array(bias))
        self.floor.assign(floor)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        x = densify(features)
        squares = tf.reduce_sum(x * x, -1, keepdims=True) + tf.reduce_sum(self.centres**2, -1)
        squared = squares - 2 * tf.matmul(x, self.centres, transpose_b=True)
        terms = (tf.sqrt(tf.maximum(squared, self.floor)) - self.means) * self.kernel
        sums = tf.math.unsorted_segment_sum(tf.transpose(terms), self.owners, self.bias.shape[0])
        return tf.transpose(sums) + self.bias
