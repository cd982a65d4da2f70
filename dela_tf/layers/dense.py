"""Fully connected layers: their initial values, a stack of them, and DELA's decoder."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.tensors import Block

_FIRST_WIDTH = 256


class Seeds:
    """Hands out a different seed at each call; all None if the first was None."""

    def __init__(self, seed: int | None) -> None:
        self._generator = None if seed is None else np.random.default_rng(seed)

    def __call__(self) -> int | None:
        return None if self._generator is None else int(self._generator.integers(1, 2**31 - 1))


def fan_in_uniform(fan_in: int, seed: int | None) -> keras.Initializer:
    """U(-1/sqrt(fan_in), 1/sqrt(fan_in))."""
    limit = 1 / math.sqrt(fan_in)
    return keras.initializers.RandomUniform(-limit, limit, seed=seed)


KERNELS: dict[str, Callable[..., keras.Initializer]] = {
    "he": keras.initializers.HeUniform,
    "glorot": keras.initializers.GlorotUniform,
    "4 glorot": partial(keras.initializers.VarianceScaling, 16.0, "fan_avg", "uniform"),
    "fan in": partial(keras.initializers.VarianceScaling, 1 / 3, "fan_in", "uniform"),
    "small": partial(keras.initializers.RandomUniform, -0.01, 0.01),
}


def relu_dense(
    units: int, seeds: Seeds, slope: float = 0.0, kernel: str = "he", **kwargs: object
) -> keras.layers.Dense:
    """A ReLU layer, leaky if it has a `slope`, with biases from U(0, 0.1)."""
    return keras.layers.Dense(
        units,
        activation=partial(tf.nn.leaky_relu, alpha=slope) if slope else "relu",
        kernel_initializer=KERNELS[kernel](seed=seeds()),
        bias_initializer=keras.initializers.RandomUniform(0.0, 0.1, seed=seeds()),
        **kwargs,
    )


def linear_dense(
    units: int, seeds: Seeds, kernel: str = "fan in", **kwargs: object
) -> keras.layers.Dense:
    """A layer without an activation, by default with a kernel from U(+-1/sqrt(fan_in))."""
    return keras.layers.Dense(units, kernel_initializer=KERNELS[kernel](seed=seeds()), **kwargs)


@keras.saving.register_keras_serializable(package="dela_tf")
class ReLUStack(keras.layers.Layer):
    """Dense ReLU layers of the given widths, each followed by dropout.

    Args:
        widths, dropout, seed: Of the ReLU layers.
        slope: Makes them leaky.
        outputs: The width of a last, linear layer, if there is to be one.
        kernels: How the ReLU layers and the linear one start; keys of `initializers.KERNELS`.

    Input: (rows, features), dense or sparse. Output: (rows, width).
    """

    def __init__(
        self,
        widths: Sequence[int],
        dropout: float = 0.0,
        seed: int | None = None,
        slope: float = 0.0,
        outputs: int | None = None,
        kernels: Sequence[str] = ("he", "fan in"),
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.widths, self.dropout, self.seed = tuple(widths), dropout, seed
        self.slope, self.outputs, self.kernels = slope, outputs, tuple(kernels)
        self.width = outputs or self.widths[-1]
        seeds = Seeds(seed)
        self.dense = [
            relu_dense(width, seeds, slope, kernels[0], name=f"dense_{i}")
            for i, width in enumerate(widths)
        ]
        self.seed_generator = keras.random.SeedGenerator(seeds())
        self.last = linear_dense(outputs, seeds, kernels[1], name="last") if outputs else None

    def build(self, input_shape: tuple) -> None:
        for layer, width in zip(self.dense, (input_shape[-1], *self.widths), strict=False):
            layer.build((None, width))
        if self.last is not None:
            self.last.build((None, self.widths[-1]))

    def call(self, x: tf.Tensor, training: bool | None = False) -> tf.Tensor:
        return self.after_first(self.dense[0](x) if self.dense else x, training)

    def after_first(self, x: tf.Tensor, training: bool | None = False) -> tf.Tensor:
        """Go on from the first layer's output, (rows, its width)."""
        for number, layer in enumerate(self.dense):
            x = layer(x) if number else x
            if training and self.dropout:
                x = keras.random.dropout(x, self.dropout, seed=self.seed_generator)
        return x if self.last is None else self.last(x)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.width

    def get_config(self) -> dict[str, object]:
        lists = {"widths": list(self.widths), "kernels": list(self.kernels)}
        plain = {name: getattr(self, name) for name in ("dropout", "seed", "slope", "outputs")}
        return {**super().get_config(), **lists, **plain}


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
