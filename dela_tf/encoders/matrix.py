"""Input that is one array rather than a table."""

from typing import TypedDict

import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import Features, Matrix, dense_array
from dela_tf.encoders.base import Arrays, ColumnEncoder, Tensors, register
from dela_tf.encoders.numbers import NumberEncoder
from dela_tf.support.errors import require

MATRIX_INPUT = "features"


@register("matrix")
class MatrixEncoder(NumberEncoder):
    """Encodes a matrix of numbers, which an export takes as its one input `features`."""

    kinds = ()  # type: ignore[assignment]

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        return {MATRIX_INPUT: self.lite_spec}

    def inputs(self, x: Features) -> Arrays:
        return {MATRIX_INPUT: dense_array(x)}

    def encode(self, x: Features) -> Matrix:
        return self.encode_matrix(x)

    def lite_input(self, inputs: Tensors) -> tf.Tensor:
        return inputs[MATRIX_INPUT]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        return {MATRIX_INPUT: self.sample_matrix(random, rows, gaps)}


class ArraySpec(TypedDict):
    """The input's name, and the shape of each of its rows."""

    columns: list[str]
    shape: list[int]


@register("array")
class ArrayEncoder(ColumnEncoder[ArraySpec]):
    """Passes an array on unchanged, such as the pixels that a model's own backbone reads."""

    @property
    def width(self) -> int:
        """0, since the array has no features that could be named."""
        return 0

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        return {self.columns[0]: self.lite_spec}

    @property
    def lite_spec(self) -> tf.TensorSpec:
        return tf.TensorSpec((None, *self.spec["shape"]), tf.float32)

    def inputs(self, x: Features) -> Arrays:
        return {self.columns[0]: dense_array(self.encode(x))}

    def encode(self, x: Features) -> Matrix:
        shape, wanted = list(x.shape[1:]), self.spec["shape"]
        require(shape == wanted, "x", f"of shape {wanted} in each row", shape)
        return x

    def graph(self, inputs: Tensors) -> tf.Tensor:
        return inputs[self.columns[0]]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        return {self.columns[0]: random.random((rows, *self.spec["shape"]), np.float32)}
