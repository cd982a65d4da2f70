"""Seeds and initial values that the layers share."""

import math
from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf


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
