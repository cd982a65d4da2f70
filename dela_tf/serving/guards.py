"""Checks within an export's graph. A server checks no shapes, and many operations broadcast."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

import tensorflow as tf

from dela_tf.encoders.base import Tensors


def required(condition: tf.Tensor, message: str) -> AbstractContextManager[None]:
    """Make the operations within the block fail with `message`, unless all of `condition` holds."""
    check = tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[message])
    return tf.control_dependencies([check])


def with_checked_shapes(inputs: Tensors, specs: Mapping[str, tf.TensorSpec]) -> Tensors:
    """Return the inputs, which fail unless each has its spec's shape and all have as many rows."""
    inputs = {name: tf.ensure_shape(inputs[name], spec.shape) for name, spec in specs.items()}
    rows = tf.stack([tf.shape(values)[0] for values in inputs.values()])
    with required(rows == rows[0], "Every input needs the same number of rows."):
        return {name: tf.identity(values) for name, values in inputs.items()}
