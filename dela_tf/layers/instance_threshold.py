"""A cut-off for scores that only rank."""

import keras
import numpy as np
import tensorflow as tf

_MARGIN = 0.1  # Beyond the extreme score, for a row with only one kind of label.


class InstanceThreshold(keras.layers.Layer):
    """Each row's cut-off as a linear function of its scores: (rows, labels) -> (rows, 1)."""

    def build(self, input_shape: tuple) -> None:
        self.kernel = self.add_weight((input_shape[-1], 1), "zeros", trainable=False, name="kernel")
        self.bias = self.add_weight((1,), "zeros", trainable=False, name="bias")

    def call(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.matmul(scores, self.kernel) + self.bias

    def fit(self, scores: np.ndarray, y: np.ndarray) -> None:
        """Take the weights from `fit_cut`."""
        slope, intercept = fit_cut(scores, y)
        self.kernel.assign(slope[:, None])
        self.bias.assign([intercept])


def fit_cut(scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Regress the midpoint of each row's worst positive and best negative on its scores.

    Both arguments are (rows, labels). Returns the slope, (labels,), and the intercept.
    """
    from sklearn.linear_model import Ridge

    scores = scores.astype(np.float64)
    worst = np.where(y >= 0.5, scores, np.inf).min(axis=1)
    best = np.where(y < 0.5, scores, -np.inf).max(axis=1)
    known = np.isfinite(worst) | np.isfinite(best)
    worst, best = worst[known], best[known]
    upper = np.where(np.isfinite(worst), worst, best + 2 * _MARGIN)
    lower = np.where(np.isfinite(best), best, worst - 2 * _MARGIN)
    # Scores are nearly collinear. A weaker penalty leaves weights that float32 cannot carry.
    fitted = Ridge(alpha=1e-4 * known.sum()).fit(scores[known], (upper + lower) / 2)
    return fitted.coef_, fitted.intercept_
