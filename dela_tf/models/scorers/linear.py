"""A logistic regression beside the network. On few rows it is often the better of the two."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy.special import expit, logit

from dela_tf.data.matrices import Matrix, dense_array
from dela_tf.files import Json
from dela_tf.layers.heads import LabelHeads
from dela_tf.layers.tensors import Block
from dela_tf.models.scorers.base import BIAS_PENALTY, Rows, Scorer, register
from dela_tf.models.statistics import fit_each_label, prior_logits

_ITERATIONS = 60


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

    def build_weights(self, **options: Json) -> None:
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

    def logits(self, features: Block) -> tf.Tensor:
        return self.heads(features)


def fit_regression(
    x: Matrix,
    y: np.ndarray,
    inverse_penalty: float,
    start: np.ndarray,
    row_weights: np.ndarray | None = None,
    common_bias: float | None = None,
) -> np.ndarray:
    """Fit all labels' regressions at once, leaving out unknown cells.

    `start` and the result are the kernel with the bias as its last row, (features + 1, labels).
    The bias is pulled towards any `common_bias`.
    """
    from scipy.optimize import minimize

    known, truth = ~np.isnan(y), np.nan_to_num(y)
    if row_weights is not None:
        known = known * row_weights[:, None]

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape).astype(np.float32)
        kernel, logits = weights[:-1], x @ weights[:-1] + weights[-1]
        entropy = np.maximum(logits, 0) - truth * logits + np.log1p(np.exp(-abs(logits)))
        error = known * (expit(logits) - truth)
        value = (known * entropy).sum(dtype="d") + (kernel**2).sum(dtype="d") / (
            2 * inverse_penalty
        )
        gradient = np.vstack([x.T @ error + kernel / inverse_penalty, error.sum(axis=0)])
        if common_bias is not None:
            value += BIAS_PENALTY * ((weights[-1] - common_bias) ** 2).sum(dtype="d")
            gradient[-1] += 2 * BIAS_PENALTY * (weights[-1] - common_bias)
        return value, gradient.ravel().astype(np.float64)

    options = {"maxiter": _ITERATIONS, "maxcor": 5}
    found = minimize(cost, start.ravel(), method="L-BFGS-B", jac=True, options=options)
    return found.x.reshape(start.shape).astype(np.float32)
