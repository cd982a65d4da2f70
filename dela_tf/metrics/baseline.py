"""The baseline that ignores the features."""

import numpy as np

from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.inputs import ratio


def frequency_baseline(y_train: np.ndarray, rows: int) -> tuple[np.ndarray, Decision]:
    """Scores (rows, labels) that are the training frequencies, and the rule that goes with them.

    The rule gives every row the most frequent labels, as many as a training row has on average.
    """
    frequency = ratio((y_train == 1).sum(axis=0), (~np.isnan(y_train)).sum(axis=0), 0.0)
    decision = Decision(np.full(len(frequency), 0.5, np.float32), max(1, round(frequency.sum())))
    return np.tile(frequency, (rows, 1)), decision
