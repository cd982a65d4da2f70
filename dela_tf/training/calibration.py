"""Platt scaling, shared by all labels so that no ranking changes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from dela_tf.metrics.cells import Cells

# Pulls towards no change, with the weight of a few validation cells.
_PRIOR_STRENGTH = 5.0
_SCALE_BOUNDS = (0.25, 4.0)


def fit_calibration(cells: Cells) -> tuple[float, float]:
    """Return the scale and the shift of the logits that give the least cross entropy."""
    truth, logits = cells.truth.astype(np.float32), [logits_of(cells.score)]
    (scale,), shift, _ = fit_mixture(truth, logits, _SCALE_BOUNDS, cells.weight)
    return float(scale), shift


def logits_of(scores: np.ndarray) -> np.ndarray:
    """Invert the sigmoid, in float64 and without infinities."""
    return logit(np.clip(scores.astype(np.float64), 1e-12, 1 - 1e-7))


def fit_mixture(
    y: np.ndarray,
    logits: Sequence[np.ndarray],
    bounds: tuple[float, float],
    weights: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, float, float]:
    """Weight several sets of (rows, labels) logits, and shift their sum, to suit `y`.

    The cells may also come as vectors without unknown ones, each with one of `weights`.

    Returns:
        The weights, which lie within `bounds`; the shift; and the penalised cross entropy.
    """
    from scipy.optimize import minimize

    known = ~np.isnan(y)
    truth = y[known].astype(np.float64)
    terms = np.stack([*(part[known] for part in logits), np.ones_like(truth)])
    mean = np.append(np.full(len(logits), 1 / len(logits)), 0.0)

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        moved, change = parameters @ terms, parameters - mean
        value = (
            weights * (np.logaddexp(0, moved) - truth * moved)
        ).sum() + _PRIOR_STRENGTH * change @ change
        return value, terms @ (weights * (expit(moved) - truth)) + 2 * _PRIOR_STRENGTH * change

    found = minimize(cost, mean, jac=True, bounds=[*[bounds] * len(logits), (None, None)])
    return found.x[:-1], float(found.x[-1]), float(found.fun)
