"""Layers and products whose cost follows the non-zero features of a batch."""

import keras
import tensorflow as tf

from dela_tf.layers.tensors import Block

_CELLS = [tf.TensorSpec((None, 2), tf.int64), tf.TensorSpec((None,)), tf.TensorSpec((2,), tf.int64)]


def _product(cells: tf.Tensor, values: tf.Tensor, shape: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Multiply as CSR, which is seven times as quick as `tf.sparse`. Rows must be in order."""
    ops = tf.raw_ops

    def matrix() -> tf.Tensor:  # A tape cannot keep one, so the gradient makes its own.
        return ops.SparseTensorToCSRSparseMatrix(indices=cells, values=values, dense_shape=shape)

    def gradient(slope: tf.Tensor) -> tf.Tensor:
        transposed = ops.SparseMatrixTranspose(input=matrix(), type=tf.float32)
        return ops.SparseMatrixMatMul(a=transposed, b=slope)

    return tf.custom_gradient(lambda b: (ops.SparseMatrixMatMul(a=matrix(), b=b), gradient))(kernel)


# One trace serves all models, since `tf.custom_gradient` keeps each graph that it is traced in.
_traced_product = tf.function(_product, [*_CELLS, tf.TensorSpec((None, None))], autograph=False)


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
    multiply = _product if tf.executing_eagerly() else _traced_product
    products = (multiply(cells, values, shape, tf.convert_to_tensor(part)) for part in parts)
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


@keras.saving.register_keras_serializable(package="dela_tf")
class FeatureVotes(keras.layers.Layer):
    """Each feature gives its positive value, times a strength, to a few labels.

    The output is `weight * log(1 + sum)` for each label. The weights `labels` and `strengths`,
    both (features, votes), are counted and not trained.

    Input: (rows, features), dense or sparse. Output: float32, (rows, labels).
    """

    def __init__(self, num_labels: int, votes: int, **kwargs: object) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.num_labels, self.votes = num_labels, votes

    def build(self, input_shape: tuple[int | None, int]) -> None:
        shape, fixed = (input_shape[-1], self.votes), {"trainable": False, "autocast": False}
        self.labels = self.add_weight(shape, "zeros", "int32", name="labels", **fixed)
        self.strengths = self.add_weight(shape, "zeros", "float32", name="strengths", **fixed)
        self.weight = self.add_weight((), "ones", "float32", name="weight", **fixed)

    def call(self, features: Block) -> tf.Tensor:
        return self.weight.value * tf.math.log(1 + self.sums(features))

    def sums(self, features: Block) -> tf.Tensor:
        """Return what each label is given, (rows, labels)."""
        if isinstance(features, tf.SparseTensor):
            cells, values = features.indices, features.values
        else:
            cells = tf.where(features > 0)
            values = tf.gather_nd(features, cells)
        rows, (row, feature) = (
            tf.shape(features)[0],
            tf.unstack(tf.cast(cells, tf.int32), 2, axis=1),
        )
        places = row[:, None] * self.num_labels + tf.gather(self.labels.value, feature)
        amounts = tf.nn.relu(tf.cast(values, tf.float32))[:, None] * tf.gather(
            self.strengths.value, feature
        )
        sums = tf.math.unsorted_segment_sum(
            tf.reshape(amounts, [-1]), tf.reshape(places, [-1]), rows * self.num_labels
        )
        return tf.reshape(sums, (rows, self.num_labels))

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "num_labels": self.num_labels, "votes": self.votes}
