"""Matrix products whose cost, and whose gradients, follow the non-zero features of a batch."""

import tensorflow as tf

from dela_tf.layers.tensors import Block


def sparse_products(x: Block, kernels: list[tf.Variable]) -> list[tf.Tensor]:
    """Multiply (rows, features) by each kernel, reading only the rows that a sparse `x` needs."""
    if not isinstance(x, tf.SparseTensor):
        return [tf.matmul(x, tf.cast(kernel, x.dtype)) for kernel in kernels]
    x = tf.sparse.retain(x, x.values != 0)  # Input dropout leaves zeros.
    used, places = tf.unique(x.indices[:, 1], tf.int64)
    shape = [x.dense_shape[0], tf.size(used, tf.int64)]
    compact = tf.SparseTensor(
        tf.stack([x.indices[:, 0], places], 1), tf.cast(x.values, tf.float32), shape
    )
    products = (
        tf.sparse.sparse_dense_matmul(compact, tf.gather(kernel, used)) for kernel in kernels
    )
    return [
        tf.cast(tf.ensure_shape(product, (None, kernel.shape[1])), x.dtype)
        for product, kernel in zip(products, kernels, strict=True)
    ]
