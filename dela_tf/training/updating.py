"""Improves an earlier blend by new rows, when the rows that it learnt from are not at hand.

Each scorer moves from its present weights towards the new rows, by the new rows' share of all rows.
The steps and the blend's weights are also fitted on held-out rows, and those values are taken if
they are clearly better. So a few new rows cannot undo by chance what many old ones taught.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from dela_tf.metrics.cells import Cells
from dela_tf.models.mixing import SCALE_BOUNDS, UNBOUNDED, Prior, fit_with_priors, is_clear_gain
from dela_tf.models.scorers import Blend, Rows, Scorer
from dela_tf.training.blending import Blended
from dela_tf.training.held_out import HeldOut
from dela_tf.training.plan import Plan

_STEP_STRENGTH, _LEAST_STRENGTH = 10.0, 20.0


class _Move:
    """One scorer's way from its earlier weights to those that some rows give it."""

    def __init__(self, scorer: Scorer, plan: Plan) -> None:
        self._scorer, self._earlier = scorer, scorer.get_weights()
        self._update = scorer.updater(plan)

    def make(self, step: float, rows: Rows) -> None:
        """Go a share of the way, from 0 to 1."""
        self._scorer.set_weights(self._earlier)
        if not (step and len(rows.y)):
            return
        self._update(rows.first_labels(self._scorer.num_labels))
        pairs = zip(self._earlier, self._scorer.get_weights(), strict=True)
        self._scorer.set_weights(
            [old + step * (new - old) if old.dtype.kind == "f" else new for old, new in pairs]
        )


def updated(
    earlier: Blend, shares: np.ndarray, missing: int, rows: Rows, held: HeldOut, plan: Plan
) -> Blended:
    """Update the scorers of `earlier` in place, and return their new blend.

    Args:
        earlier: A blend for the rows' features. It may lack their last labels.
        shares: Each scorer's share of it, (scorers,).
        missing: How many rows it learnt from that are not among these.
    """
    if not len(rows.y):
        return Blended(earlier, np.zeros(0), shares)
    cells, count = held.cells, len(earlier.scorers)
    known = cells.label < earlier.num_labels
    factors = np.pad(earlier.factors.numpy(), [(0, 0), (0, cells.width - earlier.num_labels)])
    offset, moves = held.logits(earlier.predicted), [_Move(s, plan) for s in earlier.scorers]
    before, changes = [], []
    for scorer, move, own in zip(earlier.scorers, moves, factors[:, cells.label], strict=True):
        before.append(own * held.logits(scorer.predicted))
        changes.append(own * held.logits(scorer.predicted, partial(move.make, 1.0)) - before[-1])

    strength, usual_step = max(_LEAST_STRENGTH, missing), len(rows.y) / (len(rows.y) + missing)
    low, high = SCALE_BOUNDS
    priors = [
        *[Prior(0.0, strength, (low - 1, high - 1))] * count,
        *[Prior(usual_step, _STEP_STRENGTH, (0.0, 1.0))] * count,
    ]
    terms = [term[known] for term in before + changes]
    no_shift = Prior(0.0, strength, UNBOUNDED)
    found = fit_with_priors(cells.take(known), terms, priors, no_shift, offset[known])
    weights, shift = np.array([prior.mean for prior in priors]), 0.0
    usual = offset[known] + weights @ np.stack(terms)
    fitted = offset[known] + found.factors @ np.stack(terms) + found.shift
    if is_clear_gain(cells.take(known), usual, fitted):
        weights, shift = found.factors, found.shift
    scales = 1 + weights[:count]
    steps = np.minimum(weights[count:] / scales, 1.0)
    refits: list[Callable[[Rows], None]] = [
        partial(move.make, step) for move, step in zip(moves, steps.tolist(), strict=True)
    ]
    for refit in refits if rows.validation else ():
        refit(rows)
    model = Blend.weighted(
        earlier.scorers,
        earlier.factors.numpy() * scales[:, None],
        earlier.bias.numpy() + shift,
        *earlier.competition,
    )
    weights = np.concatenate([scales - 1, scales * steps])
    logits = offset + weights @ np.stack(before + changes) + shift
    return Blended(model, logits, shares * scales / (shares @ scales), refits)


def with_new_labels(old: Blended, fresh: Blended, cells: Cells) -> Blended:
    """Return a blend that scores its first labels by `old`, and the others by `fresh`."""
    kept, total = old.model.num_labels, fresh.model.num_labels
    is_new = np.arange(total) >= kept

    def widened(values: np.ndarray) -> np.ndarray:
        return np.pad(values, [*[(0, 0)] * (values.ndim - 1), (0, total - kept)])

    rivalry, usual_total = old.model.competition
    model = Blend.weighted(
        [*old.model.scorers, *fresh.model.scorers],
        np.vstack([widened(old.model.factors.numpy()), fresh.model.factors.numpy() * is_new]),
        widened(old.model.bias.numpy()) + fresh.model.bias.numpy() * is_new,
        widened(rivalry),
        usual_total,
    )
    logits = (
        np.where(is_new[cells.label], fresh.logits, old.logits) if len(old.logits) else old.logits
    )
    shares = np.concatenate([old.shares * kept, fresh.shares * (total - kept)]) / total
    return Blended(model, logits, shares, old.refits + fresh.refits)
