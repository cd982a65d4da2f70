"""One linear classifier per label."""

import keras
import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.initializers import fan_in_uniform


def gather_rows(table: tf.Tensor, rows: tf.Tensor | slice) -> tf.Tensor:
    """`tf.gather` with a dense gradient. A slice stands for the indices (1, its length).

    A sparse gradient that meets a dense one makes TensorFlow turn the whole table into slices.
    """
    if isinstance(rows, slice):
        return tf.convert_to_tensor(table)[None, rows]
    # With indices of three dimensions, the gradient is a dense scatter.
    return tf.gather_nd(tf.convert_to_tensor(table), tf.expand_dims(rows, -1))


@keras.saving.register_keras_serializable(package="dela_tf")
class LabelHeads(keras.layers.Layer):
    """`logit_k = kernel_k . features_k + bias_k`, for features shared or specific to each label.

    Args:
        num_labels: The number of labels.
        seed: Makes the initial values repeatable.

    Input: (rows, width), shared by all labels, or (rows, labels, width). Output: (rows, labels).
    With `labels=`, indices of shape (rows, drawn) or a slice, the input is (rows, drawn, width)
    and the output (rows, drawn).
    """

    def __init__(self, num_labels: int, seed: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.num_labels = checks.count("num_labels", num_labels)
        self.seed = seed

    def build(self, input_shape: tuple) -> None:
        width = input_shape[-1]
        initializer = fan_in_uniform(width, self.seed)
        self.kernel = self.add_weight((self.num_labels, width), initializer, name="kernel")
        self.bias = self.add_weight((self.num_labels,), "zeros", name="bias")

    def call(self, features: tf.Tensor, labels: tf.Tensor | slice | None = None) -> tf.Tensor:
        if isinstance(features, tf.SparseTensor):
            return tf.sparse.sparse_dense_matmul(features, self.kernel, adjoint_b=True) + self.bias
        if len(features.shape) == 2:
            return tf.nn.bias_add(tf.matmul(features, self.kernel, transpose_b=True), self.bias)
        kernel, bias = self.kernel, self.bias
        if labels is not None:
            kernel, bias = gather_rows(kernel, labels), gather_rows(bias, labels)
        return tf.reduce_sum(features * kernel, axis=-1) + bias

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.num_labels if len(input_shape) == 2 else input_shape[1]

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "num_labels": self.num_labels, "seed": self.seed}
