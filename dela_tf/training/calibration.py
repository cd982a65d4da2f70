"""Platt scaling, shared by all labels so that no ranking changes."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

# Pulls towards no change, with the weight of a few validation cells.
_PRIOR_STRENGTH = 5.0
_SCALE_BOUNDS = (0.25, 4.0)


def fit_calibration(y: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The scale and shift of the logits with the least cross entropy on `y` (NaN if unknown)."""
    known = ~np.isnan(y)
    truth = y[known].astype(np.float64)
    logits = logit(np.clip(scores[known].astype(np.float64), 1e-12, 1 - 1e-7))
    identity = np.array([1.0, 0.0])

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        moved, change = parameters[0] * logits + parameters[1], parameters - identity
        error = expit(moved) - truth
        value = (np.logaddexp(0, moved) - truth * moved).sum() + _PRIOR_STRENGTH * change @ change
        return value, np.array([error @ logits, error.sum()]) + 2 * _PRIOR_STRENGTH * change

    scale, shift = minimize(cost, identity, jac=True, bounds=[_SCALE_BOUNDS, (None, None)]).x
    return float(scale), float(shift)
