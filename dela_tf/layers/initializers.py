"""Seeds and initial values that the layers share."""

import math
from typing import Any

import keras
import numpy as np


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


def relu_dense(units: int, seeds: Seeds, **kwargs: Any) -> keras.layers.Dense:
    """A ReLU layer with a He-uniform kernel and biases from U(0, 0.1)."""
    return keras.layers.Dense(
        units,
        activation="relu",
        kernel_initializer=keras.initializers.HeUniform(seed=seeds()),
        bias_initializer=keras.initializers.RandomUniform(0.0, 0.1, seed=seeds()),
        **kwargs,
    )


def linear_dense(units: int, seeds: Seeds, **kwargs: Any) -> keras.layers.Dense:
    """A linear layer with a kernel from U(-1/sqrt(fan_in), 1/sqrt(fan_in))."""
    initializer = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform", seed=seeds())
    return keras.layers.Dense(units, kernel_initializer=initializer, **kwargs)
