"""What models read off the training labels, (rows, labels) with NaN for unknown."""

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from dela_tf.data.trainable import AnyLabels, label_counts


def prior_logits(y: AnyLabels) -> np.ndarray:
    """The logit of each label's smoothed frequency, (labels,)."""
    positives, known = label_counts(y)
    return logit((positives + 0.5) / (known + 1)).astype(np.float32)


def co_occurrences(y: np.ndarray) -> np.ndarray:
    """How many rows have both labels, (labels, labels)."""
    on = sp.csr_matrix(np.nan_to_num(y), dtype=np.float64)
    return (on.T @ on).toarray()


def label_graph(y: np.ndarray) -> np.ndarray:
    """The mean of P(k | l) and P(l | k), with a zero diagonal: (labels, labels)."""
    both = co_occurrences(y)
    conditional = both / np.maximum(both.diagonal(), 1e-6)
    np.fill_diagonal(conditional, 0)
    return (conditional + conditional.T) / 2
