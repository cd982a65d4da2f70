"""The learnt logits behind each label's gates."""

import keras
import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.initializers import Seeds, fan_in_uniform


@keras.saving.register_keras_serializable(package="dela_tf")
class LabelGateLogits(keras.layers.Layer):
    """A trainable label table passed through a dense layer: one logit per label and feature.

    The table starts from U(-10, 10) and the bias at 2, so that most gates start open.

    Args:
        num_labels: The number of labels.
        seed: Makes the initial values repeatable.

    Input: `z`, (rows, latent), of which only the width is read. Output: (labels, latent).
    """

    def __init__(self, num_labels: int, seed: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.num_labels = checks.count("num_labels", num_labels)
        self.seed = seed

    def build(self, input_shape: tuple) -> None:
        width, seeds = input_shape[-1], Seeds(self.seed)
        spread = keras.initializers.RandomUniform(-10, 10, seed=seeds())
        self.table = self.add_weight((self.num_labels, width), spread, name="table")
        self.kernel = self.add_weight((width, width), fan_in_uniform(width, seeds()), name="kernel")
        self.bias = self.add_weight((width,), keras.initializers.Constant(2.0), name="bias")

    def call(self, z: tf.Tensor) -> tf.Tensor:
        return self.of_rows(self.table)

    def of_rows(self, rows: tf.Tensor) -> tf.Tensor:
        """Return the logits of some rows of the table, (labels, latent)."""
        return tf.nn.bias_add(tf.matmul(rows, self.kernel), self.bias)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return self.num_labels, input_shape[-1]

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "num_labels": self.num_labels, "seed": self.seed}
