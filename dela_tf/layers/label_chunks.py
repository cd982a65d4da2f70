"""Work that is done per row and label, in chunks of labels that bound its memory."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

_FLOATS_PER_ROW = 131_072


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
