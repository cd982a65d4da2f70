"""One label's logistic regression, for the models that fit one per label."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from dela_tf.data.matrices import Matrix
from dela_tf.modeling.label_statistics import prior_logits


def fit_logistic(x: Matrix, y: np.ndarray, **options: Any) -> tuple[np.ndarray, float]:
    """The coefficients (features,) and intercept for `y` (rows,), on the rows where it is known.

    A label with one class gets its smoothed frequency. `options` go to scikit-learn.
    """
    known = ~np.isnan(y)
    if len(np.unique(y[known])) < 2:
        return np.zeros(x.shape[1]), float(prior_logits(y[:, None])[0])
    if not known.all():
        x, y = x[known], y[known]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = LogisticRegression(**options).fit(x, y.astype(int))
    return fitted.coef_[0], float(fitted.intercept_[0])
