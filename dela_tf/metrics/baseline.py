"""The baseline that ignores the features."""

from typing import Any

import numpy as np

from dela_tf.data.trainable import label_counts
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.inputs import ratio


def frequency_baseline(y_train: np.ndarray, rows: int) -> tuple[np.ndarray, Decision]:
    """Scores (rows, labels) that are the training frequencies, and the rule that goes with them.

    The rule gives every row the most frequent labels, as many as a training row has on average.
    """
    return frequency_scores(label_frequencies(y_train), rows)


def label_frequencies(y: Any) -> np.ndarray:
    """Each label's share of the rows in which it is known, (labels,)."""
    return ratio(*label_counts(y), 0.0)


def usual_label_count(frequency: np.ndarray) -> int:
    """The rounded mean of labels per row, and at least 1, from `label_frequencies`."""
    return max(1, round(float(frequency.sum())))


def frequency_scores(frequency: np.ndarray, rows: int) -> tuple[np.ndarray, Decision]:
    """`frequency_baseline` from `label_frequencies`."""
    decision = Decision(np.full(len(frequency), 0.5, np.float32), usual_label_count(frequency))
    return np.tile(frequency, (rows, 1)), decision
