"""One label's logistic regression, for the models that fit one per label."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from dela_tf.data.matrices import Matrix
from dela_tf.modeling.label_statistics import prior_logits

_INTERCEPT_SCALING = 10.0  # LIBLINEAR penalises the intercept too; this makes that negligible.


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
