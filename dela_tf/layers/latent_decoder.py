"""DELA's decoder, split so that the work common to all labels is done once."""

import math
from typing import Any

import keras
import tensorflow as tf

from dela_tf.layers.initializers import Seeds, relu_dense

_FIRST_WIDTH, _SECOND_WIDTH = 256, 512


@keras.saving.register_keras_serializable(package="dela_tf")
class LatentDecoder(keras.layers.Layer):
    """ReLU layers `[x, z] -> 256 -> 512`.

    The first layer is linear in `z`, so for views `z + shift_k` the product with `[x, z]` is
    formed once per row (`project`) and only the narrow shifts are multiplied per view (`finish`).

    Inputs: `[x, z]`, (rows, features) and (rows, latent). Output: (rows, 512).
    """

    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed

    def build(self, input_shape: list[tuple]) -> None:
        features, latent = (shape[-1] for shape in input_shape)
        seeds = Seeds(self.seed)
        he_limit = math.sqrt(6 / (features + latent))

        def uniform(name: str, shape: tuple, low: float, high: float) -> keras.Variable:
            initializer = keras.initializers.RandomUniform(low, high, seed=seeds())
            return self.add_weight(shape, initializer, name=name)

        self.x_kernel = uniform("x_kernel", (features, _FIRST_WIDTH), -he_limit, he_limit)
        self.z_kernel = uniform("z_kernel", (latent, _FIRST_WIDTH), -he_limit, he_limit)
        self.bias = uniform("bias", (_FIRST_WIDTH,), 0.0, 0.1)
        self.second = relu_dense(_SECOND_WIDTH, seeds, name="second")
        self.second.build((None, _FIRST_WIDTH))

    def project(self, x: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
        """The first layer before its ReLU, (rows, 256)."""
        from_x = keras.ops.matmul(x, self.x_kernel)  # Unlike tf.matmul, it takes a sparse x.
        # The bias goes last: Grappler's oneDNN fusion corrupts "matmul, bias, add, ReLU".
        return tf.nn.bias_add(from_x + tf.matmul(z, self.z_kernel), self.bias)

    def finish(self, projected: tf.Tensor, shift: tf.Tensor | None = None) -> tf.Tensor:
        """Decode `z + shift`: (rows, 512), or (rows, views, 512) for (rows, views, latent)."""
        if shift is None:
            return self.second(tf.nn.relu(projected))
        if len(shift.shape) == 2:
            return self.finish(projected + tf.matmul(shift, self.z_kernel))
        # Views are folded into rows: one large product is faster than a batch of small ones.
        _, views, latent = shift.shape
        moved = tf.matmul(tf.reshape(shift, (-1, latent)), self.z_kernel)
        first = projected[:, None, :] + tf.reshape(moved, (-1, views, _FIRST_WIDTH))
        decoded = self.finish(tf.reshape(first, (-1, _FIRST_WIDTH)))
        return tf.reshape(decoded, (-1, views, _SECOND_WIDTH))

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        return self.finish(self.project(*inputs))

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        return input_shape[0][0], _SECOND_WIDTH

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "seed": self.seed}
