"""Fits the weights by which several scorers' logits are added up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from dela_tf.metrics.cells import Cells

_PRIOR_STRENGTH = 5.0  # Pulls towards the plain mean, with the weight of a few held-out cells.
_STRONG_PRIOR = 50.0  # Where no scorer leads, the mean is hard to beat.
_LEAST_SHARE = 0.02
_FEWEST_ROWS_TO_JUDGE, _STANDARD_ERRORS = 5, 2.5
WEIGHT_BOUNDS, SCALE_BOUNDS = (0.0, 30.0), (0.25, 4.0)
UNBOUNDED = (-np.inf, np.inf)


class Weights(NamedTuple):
    """The logits are `factors @ terms + shift`, at the penalised cross entropy `cost`.

    `shares` says how much of their spread comes from each term. Both arrays are (terms,).
    """

    factors: np.ndarray
    shift: float
    cost: float
    shares: np.ndarray

    @property
    def idle(self) -> np.ndarray:
        """Booleans of shape (terms,), for the terms that add nothing."""
        return self.shares < min(_LEAST_SHARE, self.shares.max())


class Prior(NamedTuple):
    """A weight costs `strength` times its squared distance from `mean`, and stays in `bounds`."""

    mean: float
    strength: float
    bounds: tuple[float, float] = WEIGHT_BOUNDS


def fit_weights(
    cells: Cells,
    terms: Sequence[np.ndarray],
    bounds: tuple[float, float] = WEIGHT_BOUNDS,
    among_equals: bool = False,
) -> Weights:
    """Weight several scorers' logits for held-out `cells`, each (cells,), and shift their sum.

    The weights are pulled towards the plain mean, and strongly so `among_equals`.
    """
    strength = _STRONG_PRIOR if among_equals else _PRIOR_STRENGTH
    priors = [Prior(1 / len(terms), strength, bounds)] * len(terms)
    return fit_with_priors(cells, terms, priors, Prior(0.0, strength, UNBOUNDED))


def fit_with_priors(
    cells: Cells,
    terms: Sequence[np.ndarray],
    priors: Sequence[Prior],
    shift: Prior,
    offset: np.ndarray | float = 0.0,
) -> Weights:
    """Do as `fit_weights` does, with a prior for each term, for logits that start at `offset`."""
    from scipy.optimize import minimize

    truth = cells.truth.astype(np.float64)
    stacked = np.stack([*terms, np.ones_like(truth)])
    mean, strength, bounds = map(np.array, zip(*priors, shift, strict=True))

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        moved, change = parameters @ stacked + offset, parameters - mean
        softplus = np.maximum(moved, 0) + np.log1p(np.exp(-np.abs(moved)))  # `logaddexp` is slow.
        entropy = cells.weight @ (softplus - truth * moved)
        slope = stacked @ (cells.weight * (np.exp(moved - softplus) - truth))
        pull = strength * change
        return entropy + pull @ change, slope + 2 * pull

    found = minimize(cost, mean, jac=True, bounds=bounds)
    spreads = abs(found.x[:-1]) * (stacked[:-1].std(axis=1) if len(truth) else 1) + 1e-12
    return Weights(found.x[:-1], float(found.x[-1]), float(found.fun), spreads / spreads.sum())


def is_clear_gain(cells: Cells, before: np.ndarray, after: np.ndarray) -> bool:
    """Say whether the rows' cross entropy falls by more than chance, given logits (cells,)."""
    change = np.logaddexp(0, before) - np.logaddexp(0, after) - cells.truth * (before - after)
    gains = np.bincount(np.unique(cells.row, return_inverse=True)[1], cells.weight * change)
    if len(gains) < _FEWEST_ROWS_TO_JUDGE:
        return False
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))


def logits_of(scores: np.ndarray) -> np.ndarray:
    """Invert the sigmoid, in float64 and without infinities."""
    return logit(np.clip(scores.astype(np.float64), 1e-12, 1 - 1e-7))
