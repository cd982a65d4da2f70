"""DELA's decoder, split so that the work common to all labels is done once."""

import math

import keras
import tensorflow as tf

from dela_tf.layers.initializers import Seeds, relu_dense
from dela_tf.layers.tensors import Block

_FIRST_WIDTH = 256


@keras.saving.register_keras_serializable(package="dela_tf")
class LatentDecoder(keras.layers.Layer):
    """ReLU layers `[x, z] -> 256 -> width`.

    The first layer is a sum of two products, so the one with `x` is formed once per row
    (`project`), and only the narrow views of `z` are multiplied for each label (`finish`).

    Inputs: `[x, z]`, (rows, features) and (rows, latent). Output: (rows, width). With views of
    shape (rows, views, latent) in place of `z`, the output is (rows, views, width).
    """

    def __init__(self, seed: int | None = None, width: int = 512, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.seed, self.width = seed, width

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
        self.second = relu_dense(self.width, seeds, name="second")
        self.second.build((None, _FIRST_WIDTH))

    def project(self, x: Block) -> tf.Tensor:
        """Return the first layer's product with `x`, (rows, 256)."""
        return keras.ops.matmul(x, self.x_kernel)  # Unlike tf.matmul, it takes a sparse x.

    def finish(self, projected: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
        """Decode (rows, latent) or (rows, views, latent); the last axis becomes `width`."""
        # The bias goes last: Grappler's oneDNN fusion corrupts "matmul, bias, add, ReLU".
        if len(z.shape) == 2:
            first = projected + tf.matmul(z, self.z_kernel)
            return self.second(tf.nn.relu(tf.nn.bias_add(first, self.bias)))
        # Views are folded into rows: one large product is faster than a batch of small ones.
        _, views, latent = z.shape
        moved = tf.matmul(tf.reshape(z, (-1, latent)), self.z_kernel)
        first = (projected + self.bias)[:, None, :] + tf.reshape(moved, (-1, views, _FIRST_WIDTH))
        decoded = self.second(tf.nn.relu(tf.reshape(first, (-1, _FIRST_WIDTH))))
        return tf.reshape(decoded, (-1, views, self.width))

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        return self.finish(self.project(inputs[0]), inputs[1])

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        return *input_shape[1][:-1], self.width

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "seed": self.seed, "width": self.width}
