"""LLSF (Huang, Li, Huang & Wu, ICDM 2015)."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data.matrices import Matrix
from dela_tf.layers.tensors import unit_rows
from dela_tf.models.base import SearchSpace
from dela_tf.models.registry import register
from dela_tf.models.solver import LinearSolverModel
from dela_tf.models.statistics import co_occurrences
from dela_tf.support import checks

_ITERATIONS, _TOLERANCE = 100, 1e-4
_DIRECT_SOLVE_LIMIT = 5_000


@register("llsf")
class LLSF(LinearSolverModel):
    """Sparse linear regression in which related labels share their features.

    On rows of unit length it minimises `|XW - Y|^2 / 2 + alpha * tr(R W'W) / 2 + beta * |W|_1`,
    where `R` is one minus the cosine of two labels' columns. Label k's own features are the
    non-zeros in row k of `heads.kernel`.

    Args:
        num_labels: The number of labels.
        alpha, beta: As above. The loss is a sum over rows, so good values grow with the data.
        gamma: The ridge penalty of the starting point.
        **kwargs: `seed`.
    """

    source = "Huang, Li, Huang & Wu, ICDM 2015"
    use = "A fast linear model that names each label's features."
    cost = "100 products of the data with a features-by-labels matrix."
    departures = (
        "Scores are sigmoid(4 (s - 0.5)) of the regression's s, which keeps its order and its cut.",
        "Unknown labels are left out of the squared error.",
        "The defaults are the authors' for medical; the objective has no best scale, so tune it.",
    )
    scaling = "unit"
    label_limit = 5_000

    def __init__(
        self,
        num_labels: int,
        *,
        alpha: float = 0.125,
        beta: float = 0.125,
        gamma: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.alpha = checks.non_negative("alpha", alpha)
        self.beta = checks.non_negative("beta", beta)
        self.gamma = checks.positive("gamma", gamma)

    def basis(self, features: tf.Tensor) -> tf.Tensor:
        return unit_rows(features)

    def solve(self, x: Matrix, y: np.ndarray) -> None:
        from sklearn.preprocessing import normalize
        from sklearn.utils.extmath import randomized_svd

        x = normalize(x.astype(np.float64))
        known, labels = ~np.isnan(y), np.nan_to_num(y).astype(np.float64)
        coupling = self.alpha * label_distances(y)
        x_norm = randomized_svd(x, 1, n_iter=20, random_state=0)[1][0]
        lipschitz = math.sqrt(2 * (x_norm**4 + np.linalg.norm(coupling, 2) ** 2)) or 1.0
        frequencies = labels.sum(axis=0) / np.maximum(1, known.sum(axis=0))
        w = previous = self._ridge(x, np.where(known, labels, frequencies))
        t, previous_t, monitor = 1.0, 1.0, math.inf
        # The coupling is indefinite and the objective may have no minimum: the cap on the
        # iterations is part of the method.
        for _ in range(_ITERATIONS):
            v = w + (previous_t - 1) / t * (w - previous)
            gradient = x.T @ (known * (x @ v - labels)) + v @ coupling
            previous, w = w, soft_threshold(v - gradient / lipschitz, self.beta / lipschitz)
            previous_t, t = t, (1 + math.sqrt(1 + 4 * t * t)) / 2
            error = np.square(known * (x @ w - labels)).sum()
            last, monitor = monitor, error + (w * (w @ coupling)).sum() + self.beta * (w != 0).sum()
            if abs(last - monitor) <= _TOLERANCE or monitor <= 0:
                break
        self._load_regression(w)

    def _ridge(self, x: Matrix, y: np.ndarray) -> np.ndarray:
        from sklearn.linear_model import Ridge

        solver = "cholesky" if min(x.shape) <= _DIRECT_SOLVE_LIMIT else "sparse_cg"
        fitted = Ridge(self.gamma, fit_intercept=False, solver=solver).fit(sp.csr_matrix(x), y)
        return fitted.coef_.reshape(y.shape[1], -1).T

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        highest = 2.0**10 if wide else 2.0**2
        for name in ("alpha", "beta"):
            hp.Float(name, 2.0**-10, highest, sampling="log")
        hp.Choice("gamma", [0.1, 1.0, 10.0])


def label_distances(y: np.ndarray) -> np.ndarray:
    """One minus the cosine of each pair of label columns, with a zero diagonal."""
    both = co_occurrences(y)
    lengths = np.sqrt(np.maximum(both.diagonal(), 1e-12))
    distances = 1 - both / np.outer(lengths, lengths)
    np.fill_diagonal(distances, 0)
    return distances


def soft_threshold(values: np.ndarray, amount: float) -> np.ndarray:
    """Move every value towards 0 by `amount`, and no further than 0."""
    return values - np.clip(values, -amount, amount)
