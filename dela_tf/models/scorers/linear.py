"""A logistic regression beside the network. On few rows it is often the better of the two."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from dela_tf.data.matrices import Matrix, dense_array
from dela_tf.layers.heads import LabelHeads
from dela_tf.layers.tensors import Block
from dela_tf.models.epochs.loop import NetworkPlan
from dela_tf.models.epochs.settings import Settings
from dela_tf.models.scorers.base import BIAS_PENALTY, Scorer, register
from dela_tf.models.scorers.profile import (
    LARGE_ROWS,
    SMALL_ROWS,
    DataProfile,
)
from dela_tf.models.scorers.rows import Rows
from dela_tf.models.statistics import fit_each_label, prior_logits
from dela_tf.support.errors import InputError

_ITERATIONS = 60
_MOST_WEIGHTS, _MOST_CELLS = 2_000_000, 3_000_000  # L-BFGS holds several copies.
_FEWEST_ROWS_BESIDE_AN_ENCODER = 20  # Below this, the scorer only dilutes the pooling.


class Penalty(NamedTuple):
    """`inverse` is as `C` in scikit-learn. Under L1 a label uses few features."""

    inverse: float
    is_l1: bool = False


_L2 = (Penalty(0.3), Penalty(2.0), Penalty(12.0))
_L1 = (Penalty(3.0, is_l1=True), Penalty(12.0, is_l1=True))


@register("linear")
class LinearScorer(Scorer[Penalty]):
    """One logistic regression for each label. With `tries_l1`, sparse ones are tried too.

    With `shrinks_bias`, a label that few rows happen to lack is not ruled out.
    """

    turn, switch, is_light = 10, "direct_path", True

    @classmethod
    def suits(cls, data: DataProfile) -> bool:
        helps = (
            data.has_embeddings
            or not data.has_network
            or (data.has_text and data.rows <= LARGE_ROWS)
            or (data.is_bag and data.rows <= SMALL_ROWS)
        )
        is_quick = (data.has_folds and not data.has_many_labels) or (
            data.in_memory
            and data.features * data.labels <= _MOST_WEIGHTS
            and data.rows * data.labels <= _MOST_CELLS
        )
        pooling_learns = data.has_wordings and data.has_tokens and not data.has_many_labels
        dilutes = pooling_learns and data.rows < _FEWEST_ROWS_BESIDE_AN_ENCODER
        return helps and is_quick and not (data.has_linear_path or dilutes)

    @classmethod
    def options_for(cls, data: DataProfile, settings: Settings) -> Mapping[str, object]:
        if not data.in_memory:
            raise InputError(
                "`direct_path` needs validation rows and data in memory; leave it out."
            )
        tries_l1 = data.rows <= SMALL_ROWS and not data.has_embeddings
        return {"tries_l1": tries_l1, "shrinks_bias": data.has_folds}

    def build_weights(self, tries_l1: bool = False, shrinks_bias: bool = False) -> None:
        self.heads = LabelHeads(self.num_labels, dtype="float32")
        self.heads.build((None, self.num_features))
        self.heads.kernel.assign(tf.zeros_like(self.heads.kernel))

    def settings(self, rows: Rows) -> list[Penalty]:
        return [*_L2, *(_L1 if self.options.get("tries_l1") and rows.weights is None else ())]

    def fit(self, rows: Rows, setting: Penalty) -> None:
        y, (kernel, bias) = dense_array(rows.y), self.heads.get_weights()
        if setting.is_l1:
            self.heads.set_weights(fit_each_label(rows.x[:], y, setting.inverse, "l1", seed=0))
            return
        start = np.vstack([kernel.T, bias if kernel.any() else prior_logits(y)]).astype(np.float64)
        common = (
            logit(rows.tags_per_row / (self.num_labels + 1))
            if self.options.get("shrinks_bias")
            else None
        )
        weights = fit_regression(rows.x[:], y, setting.inverse, start, rows.weights, common)
        self.heads.set_weights([weights[:-1].T, weights[-1]])

    def updater(self, plan: NetworkPlan) -> Callable[[Rows], None]:
        """The penalty pulls towards the present weights, and not towards 0."""

        def update(rows: Rows) -> None:
            kernel, bias = self.heads.get_weights()
            x, y, start = rows.x[:], dense_array(rows.y), np.zeros((kernel.shape[1] + 1, len(bias)))
            change = fit_regression(
                x, y, _L2[1].inverse, start, rows.weights, 0, x @ kernel.T + bias
            )
            self.heads.set_weights([kernel + change[:-1].T, bias + change[-1]])

        return update

    def logits(self, features: Block) -> tf.Tensor:
        return self.heads(features)


def fit_regression(
    x: Matrix,
    y: np.ndarray,
    inverse_penalty: float,
    start: np.ndarray,
    row_weights: np.ndarray | None = None,
    common_bias: float | None = None,
    offset: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Fit all labels' regressions at once, leaving out unknown cells.

    `start` and the result are the kernel with the bias as its last row, (features + 1, labels).
    The bias is pulled towards any `common_bias`. `offset`, (rows, labels), is added to the logits.
    """
    from scipy.optimize import minimize

    known, truth, parts = ~np.isnan(y), np.nan_to_num(y), _by_density(x)
    if row_weights is not None:
        known = known * row_weights[:, None]

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape).astype(np.float32)
        kernel = weights[:-1]
        logits = sum((part @ kernel[columns] for columns, part in parts), weights[-1] + offset)
        entropy = np.maximum(logits, 0) - truth * logits + np.log1p(np.exp(-abs(logits)))
        error = known * (expit(logits) - truth)
        penalty = (kernel**2).sum(dtype="d") / (2 * inverse_penalty)
        value, gradient = (known * entropy).sum(dtype="d") + penalty, weights / inverse_penalty
        for columns, part in parts:
            gradient[:-1][columns] += part.T @ error
        gradient[-1] = error.sum(axis=0)
        if common_bias is not None:
            value += BIAS_PENALTY * ((weights[-1] - common_bias) ** 2).sum(dtype="d")
            gradient[-1] += 2 * BIAS_PENALTY * (weights[-1] - common_bias)
        return value, gradient.ravel().astype(np.float64)

    options = {"maxiter": _ITERATIONS, "maxcor": 5}
    with threadpool_limits(1):  # The threads of NumPy and of SciPy would wait for each other.
        found = minimize(cost, start.ravel(), method="L-BFGS-B", jac=True, options=options)
    return found.x.reshape(start.shape).astype(np.float32)


def _by_density(x: Matrix) -> list[tuple[np.ndarray | slice, Matrix]]:
    """Divide a matrix by columns. An embedding's are multiplied far quicker as a dense array."""
    if not sp.issparse(x):
        return [(slice(None), x)]
    is_dense = (x := sp.csr_matrix(x)).getnnz(axis=0) > x.shape[0] / 2
    if not is_dense.any():
        return [(slice(None), x)]
    dense = np.flatnonzero(is_dense)
    return [(dense, x[:, dense].toarray()), (slice(None), x @ sp.diags(~is_dense, dtype=x.dtype))]
