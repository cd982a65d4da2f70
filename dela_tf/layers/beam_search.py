"""Beam search for a set of labels, unrolled so that it converts to TFLite."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

FORBIDDEN = -1e9  # Infinity would give NaN.

State = list[tf.Tensor]


def beam_search(
    step: Callable[[tf.Tensor, State], tuple[tf.Tensor, State]],
    previous: tf.Tensor,
    state: State,
    num_labels: int,
    width: int,
    lengths: tuple[int, int],
) -> tuple[tf.Tensor, tf.Tensor]:
    """Find each row's likeliest sequence of distinct labels that closes with END.

    Args:
        step: From each path's last token and state, the logits (paths, labels + 1), END being
            last, and the next state. Each row has `width` consecutive paths.
        previous, state: To start from.
        num_labels, width: The labels, and the paths kept at each step.
        lengths: The fewest and the most labels on a path.

    Returns:
        Whether each label is on the best path, and its highest probability along that path; both
        (rows, labels).
    """
    tokens, rows = num_labels + 1, tf.shape(previous)[0] // width
    first_path = tf.range(rows)[:, None] * width
    is_end = (np.arange(tokens) == num_labels).astype("f")
    totals = tf.zeros((rows, 1)) + np.where(np.arange(width), FORBIDDEN, 0).astype("f")
    emitted = peak = tf.zeros((rows * width, tokens))
    finished = []
    for length in range(lengths[1] + 1):
        logits, state = step(previous, state)
        peak = tf.maximum(peak, tf.nn.softmax(logits))
        barred = is_end * (length < lengths[0]) + (1 - is_end) * (length == lengths[1])
        extended = tf.nn.log_softmax(logits) + (emitted + barred) * FORBIDDEN
        extended += tf.reshape(totals, (-1, 1))
        totals, chosen = tf.math.top_k(tf.reshape(extended, (-1, width * tokens)), width)
        parents = tf.reshape(chosen // tokens + first_path, (-1,))
        previous = tf.reshape(chosen % tokens, (-1,))
        emitted, peak, *state = (tf.gather(part, parents) for part in (emitted, peak, *state))
        ended = tf.reshape(tf.cast(previous == num_labels, tf.float32), (-1, width))
        record = tf.reshape(tf.concat([emitted, peak], axis=-1), (-1, width, 2 * tokens))
        finished.append((totals + (1 - ended) * FORBIDDEN, record))
        totals += ended * FORBIDDEN
        emitted += tf.one_hot(previous, tokens)
    totals, records = (tf.concat(parts, axis=1) for parts in zip(*finished, strict=True))
    best = tf.argmax(totals, axis=1, output_type=tf.int32) + tf.range(rows) * totals.shape[1]
    record = tf.gather(tf.reshape(records, (-1, 2 * tokens)), best)
    return record[:, :num_labels], record[:, tokens:-1]
