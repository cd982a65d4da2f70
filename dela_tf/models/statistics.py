"""What is fitted without a network: label frequencies and graphs, and logistic regressions."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from dela_tf.data.matrices import Matrix
from dela_tf.data.trainable import AnyLabels, label_counts

_INTERCEPT_SCALING = 10.0  # LIBLINEAR penalises the intercept too; this makes that negligible.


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


def fit_logistic(x: Matrix, y: np.ndarray, **options: Any) -> tuple[np.ndarray, float]:
    """The coefficients (features,) and intercept for `y` (rows,), on the rows where it is known.

    A label with one class gets its smoothed frequency. `options` go to scikit-learn.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    known = ~np.isnan(y)
    if len(np.unique(y[known])) < 2:
        return np.zeros(x.shape[1]), float(prior_logits(y[:, None])[0])
    if not known.all():
        x, y = x[known], y[known]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = LogisticRegression(**options).fit(x, y.astype(int))
    return fitted.coef_[0], float(fitted.intercept_[0])


def fit_each_label(
    x: Matrix,
    y: np.ndarray,
    c: float,
    penalty: str,
    seed: int | None,
    positive_weight: Sequence[float] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit by LIBLINEAR, and return the kernel, (labels, features), and the bias, (labels,)."""
    rows = sp.csr_matrix(x, dtype=np.float64)
    fits = [
        fit_logistic(
            rows,
            column,
            C=c,
            l1_ratio=float(penalty == "l1"),
            solver="liblinear",
            intercept_scaling=_INTERCEPT_SCALING,
            class_weight={0: 1.0, 1: weight},
            random_state=seed,
        )
        for column, weight in zip(y.T, positive_weight or [1.0] * y.shape[1], strict=True)
    ]
    kernel, bias = zip(*fits, strict=True)
    return np.array(kernel), np.array(bias)
