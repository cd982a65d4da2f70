"""Tensor operations that layers share: conversions, dense and sparse, and stable logarithms."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data.matrices import DiskMatrix, Matrix, RowSource, nonzero_count

Block: TypeAlias = tf.Tensor | tf.SparseTensor

# Below this share of non-zero cells, a sparse product beats a dense one on a CPU.
_SPARSE_PRODUCT_DENSITY = 0.01
_FLOATS_PER_BATCH = 8_000_000
_MOST_ROWS = 1024

# log(erfc(z) / t) + z^2 as a polynomial in t = 1 / (1 + z / 2), to 1.2e-7 (Press et al., 1992).
_ERFC_SERIES = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)


def rows_per_batch(floats_per_row: int) -> int:
    """How many rows of this width to handle at a time."""
    return max(1, min(_MOST_ROWS, _FLOATS_PER_BATCH // max(1, floats_per_row)))


def is_sparse(x: object) -> bool:
    """Whether the rows of `x` are SciPy matrices."""
    return sp.issparse(x) or isinstance(x, DiskMatrix)


def is_very_sparse(x: Matrix | RowSource) -> bool:
    """Whether `x` is a sparse matrix that is best multiplied as a sparse tensor."""
    return is_sparse(x) and nonzero_count(x) < _SPARSE_PRODUCT_DENSITY * math.prod(x.shape)


def sparse_cells(x: sp.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """The (cells, 2) int64 indices and (cells,) float32 values of a SciPy matrix."""
    cells = x.tocoo()
    return np.stack([cells.row, cells.col], axis=1).astype(np.int64), cells.data.astype(np.float32)


def sparse_tensor(x: sp.csr_matrix) -> tf.SparseTensor:
    """A SciPy matrix as a float32 sparse tensor."""
    return tf.SparseTensor(*sparse_cells(x), x.shape)


def to_matrix(block: Block) -> Matrix:
    """Convert a (rows, width) tensor to an array, or to a CSR matrix if it is sparse."""
    if not isinstance(block, tf.SparseTensor):
        return block.numpy()
    shape = tuple(block.dense_shape.numpy())
    return sp.csr_matrix((block.values.numpy(), block.indices.numpy().T), shape=shape)


def densify(value: Any) -> Any:
    """Make every `tf.SparseTensor` in a nested structure dense."""

    def dense(part: Any) -> Any:
        if not isinstance(part, tf.SparseTensor):
            return part
        return tf.ensure_shape(
            tf.scatter_nd(part.indices, part.values, part.dense_shape), part.shape
        )

    return tf.nest.map_structure(dense, value)


def dense_columns(x: Block, first: int, count: int) -> tf.Tensor:
    """Return some columns of a dense or sparse (rows, width), as dense (rows, count)."""
    if isinstance(x, tf.SparseTensor):
        return densify(tf.sparse.slice(x, [0, first], [x.dense_shape[0], count]))
    return x[:, first : first + count]


def with_slope(value: tf.Tensor, x: tf.Tensor, slope: tf.Tensor | float) -> tf.Tensor:
    """`value`, with `slope` as its elementwise derivative by `x`.

    `tf.custom_gradient` would keep every graph that it is traced in for the life of the process.
    """
    return tf.stop_gradient(value) + (x - tf.stop_gradient(x)) * tf.stop_gradient(slope)


def unit_rows(x: Block) -> tf.Tensor:
    """Scale each row of a dense or sparse tensor to length 1. A row of zeros stays."""
    x = densify(x)
    return x * tf.math.rsqrt(tf.maximum(tf.reduce_sum(x * x, axis=-1, keepdims=True), 1e-24))


def joined(x: Block, other: tf.Tensor) -> tf.Tensor:
    """A dense or sparse (rows, a) beside a (rows, b), dense and in the type of the first."""
    return tf.concat([densify(x), tf.cast(other, x.dtype)], axis=-1)


def row_ids(ragged: tf.RaggedTensor) -> tf.Tensor:
    """Return each value's row, (values,). `value_rowids` would cost rows times the longest one."""
    ends = ragged.row_splits[1:]
    return tf.searchsorted(ends, tf.range(ragged.row_splits[-1]), "right", tf.int64)


def logit(probability: tf.Tensor) -> tf.Tensor:
    """The inverse of the sigmoid, finite at 0 and 1."""
    inside = tf.clip_by_value(tf.cast(probability, tf.float32), 1e-30, 1 - 1e-7)
    return tf.math.log(inside) - tf.math.log(1 - inside)


def log_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """`log(sigmoid(x))`. TFLite's own softplus overflows."""
    return tf.minimum(x, 0.0) - tf.math.log1p(tf.exp(-tf.abs(x)))


def probit_logit(x: tf.Tensor) -> tf.Tensor:
    """The logit of the standard normal distribution function."""
    z = tf.abs(x) * math.sqrt(0.5)
    t = 1 / (1 + z / 2)
    log_tail = tf.math.log(t / 2) - z * z + tf.math.polyval(list(_ERFC_SERIES), t)
    size = tf.math.log(1 - tf.exp(log_tail)) - log_tail
    return tf.where(x < 0, -size, size)


def total(terms: Sequence[tf.Tensor]) -> tf.Tensor:
    """Add tensors in their order. The maximum keeps a graph from reordering the additions."""
    return functools.reduce(lambda first, second: tf.maximum(first + second, -np.inf), terms)
