"""Matrix products whose cost, and whose gradients, follow the non-zero features of a batch."""

from collections.abc import Callable

import tensorflow as tf

from dela_tf.layers.tensors import Block

_CELLS = [tf.TensorSpec((None, 2), tf.int64), tf.TensorSpec((None,)), tf.TensorSpec((2,), tf.int64)]


# One trace serves all models, since `tf.custom_gradient` keeps each graph that it is traced in.
@tf.function(input_signature=[*_CELLS, tf.TensorSpec((None, None))], autograph=False)
def _product(cells: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Multiply as CSR, which is seven times as quick as `tf.sparse`. Rows must be in order."""
    ops = tf.raw_ops
    x = ops.SparseTensorToCSRSparseMatrix(indices=cells, values=values, dense_shape=shape)
    transposed = ops.SparseMatrixTranspose(input=x, type=tf.float32)

    @tf.custom_gradient
    def times(dense: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        product = ops.SparseMatrixMatMul(a=x, b=dense)
        return product, lambda slope: ops.SparseMatrixMatMul(a=transposed, b=slope)

    return times(kernel)


def sparse_products(x: Block, kernels: list[tf.Variable], by_row: bool) -> list[tf.Tensor]:
    """Multiply (rows, features) by each kernel. No gradient reaches a sparse `x`.

    With `by_row`, only the rows that a sparse `x` needs are read, and only they have a gradient.
    """
    if not isinstance(x, tf.SparseTensor):
        return [tf.matmul(x, tf.cast(kernel, x.dtype)) for kernel in kernels]
    x = tf.sparse.reorder(tf.sparse.retain(x, x.values != 0))  # Input dropout leaves zeros.
    cells, values, shape, parts = x.indices, tf.cast(x.values, tf.float32), x.dense_shape, kernels
    if by_row:
        used, places = tf.unique(cells[:, 1], tf.int64)
        cells = tf.stack([cells[:, 0], places], 1)
        shape = tf.stack([shape[0], tf.size(used, tf.int64)])
        parts = [tf.gather(kernel, used) for kernel in kernels]
    products = (_product(cells, values, shape, tf.convert_to_tensor(part)) for part in parts)
    return [
        tf.cast(tf.ensure_shape(product, (None, kernel.shape[1])), x.dtype)
        for product, kernel in zip(products, kernels, strict=True)
    ]


def looked_up_product(x: tf.SparseTensor, kernel: tf.Variable) -> tf.Tensor:
    """Multiply (rows, features) by a kernel, with the common operations that any export has.

    Once a variable has had a sparse update, TensorFlow copies all of it for any other read.
    """
    terms = tf.cast(tf.gather(kernel, x.indices[:, 1]), x.dtype) * x.values[:, None]
    return tf.math.unsorted_segment_sum(terms, x.indices[:, 0], x.dense_shape[0])
