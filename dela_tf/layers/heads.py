"""The last layers: a classifier for each label, what prepares its input, and what cuts it."""

from collections.abc import Callable, Sequence
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import fan_in_uniform
from dela_tf.layers.tensors import densify
from dela_tf.support import checks

_MARGIN = 0.1  # Beyond the extreme score, for a row with only one kind of label.

_DEVIATION, _EPSILON, _REMEMBERED_ROWS = 0.3, 1e-3, 5000.0

_FLOATS_PER_ROW = 131_072


def gather_rows(table: tf.Tensor, rows: tf.Tensor | slice) -> tf.Tensor:
    """`tf.gather` with a dense gradient. A slice stands for the indices (1, its length).

    A sparse gradient that meets a dense one makes TensorFlow turn the whole table into slices.
    """
    if isinstance(rows, slice):
        return tf.convert_to_tensor(table)[None, rows]
    # With indices of three dimensions, the gradient is a dense scatter.
    return tf.gather_nd(tf.convert_to_tensor(table), tf.expand_dims(rows, -1))


@keras.saving.register_keras_serializable(package="dela_tf")
class LabelHeads(keras.layers.Layer):
    """`logit_k = kernel_k . features_k + bias_k`, for features shared or specific to each label.

    Args:
        num_labels: The number of labels.
        seed: Makes the initial values repeatable.

    Input: (rows, width), shared by all labels, or (rows, labels, width). Output: (rows, labels).
    With `labels=`, indices of shape (rows, drawn) or a slice, the input is (rows, drawn, width)
    and the output (rows, drawn).
    """

    def __init__(self, num_labels: int, seed: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.num_labels = checks.count("num_labels", num_labels)
        self.seed = seed

    def build(self, input_shape: tuple) -> None:
        width = input_shape[-1]
        initializer = fan_in_uniform(width, self.seed)
        self.kernel = self.add_weight((self.num_labels, width), initializer, name="kernel")
        self.bias = self.add_weight((self.num_labels,), "zeros", name="bias")

    def call(self, features: tf.Tensor, labels: tf.Tensor | slice | None = None) -> tf.Tensor:
        if isinstance(features, tf.SparseTensor):
            return tf.sparse.sparse_dense_matmul(features, self.kernel, adjoint_b=True) + self.bias
        if len(features.shape) == 2:
            return tf.nn.bias_add(tf.matmul(features, self.kernel, transpose_b=True), self.bias)
        kernel, bias = self.kernel, self.bias
        if labels is not None:
            kernel, bias = gather_rows(kernel, labels), gather_rows(bias, labels)
        return tf.reduce_sum(features * kernel, axis=-1) + bias

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.num_labels if len(input_shape) == 2 else input_shape[1]

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "num_labels": self.num_labels, "seed": self.seed}


class PrototypeHeads(keras.layers.Layer):
    """(rows, features) -> logits (rows, labels). All labels' centres lie in one matrix."""

    def allocate(self, counts: Sequence[int], num_features: int) -> None:
        """Create the weights for this many centres per label."""
        # One idle centre keeps every tensor from being empty.
        self.owners = np.append(np.repeat(np.arange(len(counts)), counts), 0).astype(np.int32)

        def frozen(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        total = len(self.owners)
        self.centres, self.means = frozen("centres", total, num_features), frozen("means", total)
        self.kernel, self.bias = frozen("kernel", total), frozen("bias", len(counts))
        self.floor = frozen("floor")
        self.built = True

    def load(
        self,
        centres: np.ndarray,
        means: np.ndarray,
        kernel: np.ndarray,
        bias: Sequence[float],
        floor: float,
    ) -> None:
        """Set `logit_k = sum(kernel * (distance - means)) + bias_k`, summed over k's centres."""
        self.centres.assign(np.pad(centres, ((0, 1), (0, 0))))
        self.means.assign(np.append(means, 0))
        self.kernel.assign(np.append(kernel, 0))
        self.bias.assign(np.array(bias))
        self.floor.assign(floor)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        x = densify(features)
        squares = tf.reduce_sum(x * x, -1, keepdims=True) + tf.reduce_sum(self.centres**2, -1)
        squared = squares - 2 * tf.matmul(x, self.centres, transpose_b=True)
        terms = (tf.sqrt(tf.maximum(squared, self.floor)) - self.means) * self.kernel
        sums = tf.math.unsorted_segment_sum(tf.transpose(terms), self.owners, self.bias.shape[0])
        return tf.transpose(sums) + self.bias


class InstanceThreshold(keras.layers.Layer):
    """Each row's cut-off as a linear function of its scores: (rows, labels) -> (rows, 1)."""

    def build(self, input_shape: tuple) -> None:
        self.kernel = self.add_weight((input_shape[-1], 1), "zeros", trainable=False, name="kernel")
        self.bias = self.add_weight((1,), "zeros", trainable=False, name="bias")

    def call(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.matmul(scores, self.kernel) + self.bias

    def fit(self, scores: np.ndarray, y: np.ndarray) -> None:
        """Take the weights from `fit_cut`."""
        slope, intercept = fit_cut(scores, y)
        self.kernel.assign(slope[:, None])
        self.bias.assign([intercept])


def fit_cut(scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Regress the midpoint of each row's worst positive and best negative on its scores.

    Both arguments are (rows, labels). Returns the slope, (labels,), and the intercept.
    """
    from sklearn.linear_model import Ridge

    scores = scores.astype(np.float64)
    worst = np.where(y >= 0.5, scores, np.inf).min(axis=1)
    best = np.where(y < 0.5, scores, -np.inf).max(axis=1)
    known = np.isfinite(worst) | np.isfinite(best)
    worst, best = worst[known], best[known]
    upper = np.where(np.isfinite(worst), worst, best + 2 * _MARGIN)
    lower = np.where(np.isfinite(best), best, worst - 2 * _MARGIN)
    # Scores are nearly collinear. A weaker penalty leaves weights that float32 cannot carry.
    fitted = Ridge(alpha=1e-4 * known.sum()).fit(scores[known], (upper + lower) / 2)
    return fitted.coef_, fitted.intercept_


@keras.saving.register_keras_serializable(package="dela_tf")
class Standardiser(keras.layers.Layer):
    """Gives each feature a mean of 0 and a fixed deviation, by the moments of recent batches.

    ReLU outputs share a large mean. Without this, a rare label's step moves its score in all rows
    alike, and thousands of such labels hardly learn.

    Input and output: (..., width).
    """

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        kept = {"trainable": False, "autocast": False, "aggregation": "mean", "dtype": "float32"}
        self.mean = self.add_weight(input_shape[-1:], "zeros", name="mean", **kept)
        self.variance = self.add_weight(input_shape[-1:], "ones", name="variance", **kept)
        self.rows = self.add_weight((), "zeros", name="rows", **kept)

    def fitted_to(self, batch: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        """Remember the moments of (rows, width), and return a function that applies just those."""
        mean, variance = tf.nn.moments(tf.cast(batch, tf.float32), axes=[0])
        rows = tf.cast(tf.shape(batch)[0], tf.float32)
        counted = tf.minimum(self.rows.value, _REMEMBERED_ROWS) + rows
        for kept, new in ((self.mean, mean), (self.variance, variance)):
            kept.assign(kept.value + rows / counted * (tf.stop_gradient(new) - kept.value))
        self.rows.assign(counted)
        return lambda x: _standardised(x, mean, variance)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return _standardised(x, self.mean.value, self.variance.value)


def _standardised(x: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    factor = _DEVIATION * tf.math.rsqrt(variance + _EPSILON)
    return (x - tf.cast(mean, x.dtype)) * tf.cast(factor, x.dtype)


def in_label_chunks(
    function: Callable[..., tf.Tensor],
    inputs: tuple[tf.Tensor, ...],
    num_labels: int,
    floats_per_label: int,
    training: bool | None,
) -> tf.Tensor:
    """Join `function(labels, *inputs)`, each (rows, chunk), over slices of the labels.

    In training, several chunks are each computed again in the backward pass rather than kept.
    """
    size = max(1, _FLOATS_PER_ROW // floats_per_label)
    calls = [partial(function, slice(start, start + size)) for start in range(0, num_labels, size)]
    if training and len(calls) > 1:
        calls = [tf.recompute_grad(call) for call in calls]
    return tf.concat([call(*inputs) for call in calls], axis=1)
