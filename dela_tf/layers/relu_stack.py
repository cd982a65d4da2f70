"""A multi-layer perceptron."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from dela_tf.layers.initializers import Seeds, relu_dense


@keras.saving.register_keras_serializable(package="dela_tf")
class ReLUStack(keras.layers.Layer):
    """Dense ReLU layers of the given widths, each followed by dropout.

    Input: (rows, features), dense or sparse. Output: (rows, widths[-1]).
    """

    def __init__(
        self, widths: Sequence[int], dropout: float = 0.0, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.widths, self.dropout, self.seed = tuple(widths), dropout, seed
        seeds = Seeds(seed)
        self.dense = [relu_dense(width, seeds, name=f"dense_{i}") for i, width in enumerate(widths)]
        self.seed_generator = keras.random.SeedGenerator(seeds())

    def build(self, input_shape: tuple) -> None:
        for layer, width in zip(self.dense, (input_shape[-1], *self.widths), strict=False):
            layer.build((None, width))

    def call(self, x: tf.Tensor, training: bool | None = False) -> tf.Tensor:
        for layer in self.dense:
            x = layer(x)
            if training and self.dropout:
                x = keras.random.dropout(x, self.dropout, seed=self.seed_generator)
        return x

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.widths[-1]

    def get_config(self) -> dict[str, Any]:
        own = {"widths": list(self.widths), "dropout": self.dropout, "seed": self.seed}
        return {**super().get_config(), **own}
