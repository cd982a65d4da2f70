"""Fits new scorers, and weights them on rows that none of them saw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from dela_tf.metrics.cells import Cells
from dela_tf.models.mixing import Weights, fit_weights
from dela_tf.models.scorers import Blend, Rows, Scorer
from dela_tf.models.statistics import prior_logits
from dela_tf.training.held_out import HeldOut

_RIVALRY_ROUNDS = 3


@dataclass(frozen=True)
class Blended:
    """A blend, and what is needed to judge it and to finish it.

    Attributes:
        logits: Its logits for the held-out cells, (cells,).
        shares: How much of their spread comes from each scorer, (scorers,).
        refits: Each of these fits one scorer on all the rows that it is given, at its best setting.
    """

    model: Blend
    logits: np.ndarray
    shares: np.ndarray
    refits: list[Callable[[Rows], None]] = field(default_factory=list)


class _Trial(NamedTuple):
    """A scorer at one setting: its logits for the held-out cells, (cells,), and its weights."""

    setting: object
    logits: np.ndarray
    weights: list[np.ndarray]


def fit_once(scorers: Sequence[Scorer], rows: Rows) -> None:
    """Fit each scorer at its first setting."""
    for scorer in scorers:
        scorer.fit(rows, scorer.settings(rows)[0])


def blend(rows: Rows, scorers: Sequence[Scorer], held: HeldOut, are_fitted: bool) -> Blended:
    """Add the scorers in turn, each at its best setting, and drop any companion that is idle.

    With `are_fitted`, each has been fitted at its first setting, on the rows that are not `held`.
    """
    if len(scorers) == 1 and scorers[0].leads:
        return Blended(Blend(scorers), np.zeros(0), np.ones(1))
    alone = np.array([scorer.stands_alone(rows) for scorer in scorers])
    mixer = _Mixer(held.cells, alone.sum(axis=0) == 0, rows, scorers)
    trials: list[_Trial] = []
    for scorer in scorers:
        terms = [trial.logits for trial in trials]
        tried = _trials(scorer, rows, held, are_fitted)
        trials.append(best := min(tried, key=lambda t: mixer.fit([*terms, t.logits]).cost))
        if not scorer.leads:
            scorer.set_weights(best.weights)
    idle = mixer.fit([trial.logits for trial in trials]).idle
    useful = [k for k, s in enumerate(scorers) if s.leads or alone[k].any() or not idle[k]]
    kept, terms = [scorers[k] for k in useful], [trials[k].logits for k in useful]
    model, logits, shares = mixer.finish(kept, terms, alone[useful])
    refits = [_fitter(scorers[k], trials[k].setting) for k in useful if not scorers[k].leads]
    return Blended(model, logits, shares, refits)


def _fitter(scorer: Scorer, setting: object) -> Callable[[Rows], None]:
    return partial(lambda setting, rows: scorer.fit(rows, setting), setting)


def _trials(scorer: Scorer, rows: Rows, held: HeldOut, is_fitted: bool) -> Iterator[_Trial]:
    for number, setting in enumerate(scorer.settings(rows)):
        fit = None if is_fitted and not number else _fitter(scorer, setting)
        logits = held.logits(scorer.predicted, fit)
        yield _Trial(setting, logits, [] if scorer.leads else scorer.get_weights())


class _Mixer:
    """Fits a blend's weights on the held-out cells of the labels that the rows teach.

    Args:
        cells: All held-out cells.
        taught: Booleans of shape (labels,). Any other label is predicted by one scorer alone.
    """

    def __init__(
        self, cells: Cells, taught: np.ndarray, rows: Rows, scorers: Sequence[Scorer]
    ) -> None:
        self._all, self._taught_labels, self._taught = cells, taught, taught[cells.label]
        self._cells, self._has_lead = cells.take(self._taught), any(s.leads for s in scorers)
        # Where two scorers favour common labels, one more term lets that count only once.
        self._rarity = (prior := prior_logits(rows.y)).mean() - prior
        self._extra = [self._rarity[cells.label]] * any(s.counts_frequencies for s in scorers)

    def fit(self, terms: list[np.ndarray], *last: np.ndarray) -> Weights:
        """Weight logits for all cells, (cells,), and any `last` ones for the taught cells."""
        own = [term[self._taught] for term in terms + self._extra]
        return fit_weights(self._cells, [*own, *last], among_equals=not self._has_lead)

    def _row_totals(self, terms: list[np.ndarray], found: Weights) -> np.ndarray:
        """Return the log-sum-exp of each taught cell's row."""
        stacked = np.stack(terms + self._extra)[:, self._taught]
        logits = found.factors[: len(stacked)] @ stacked + found.shift
        odds = self._cells.weight * np.exp(np.clip(logits, -500, 500))
        return np.log(np.bincount(self._cells.row, odds)[self._cells.row])

    def finish(
        self, scorers: list[Scorer], terms: list[np.ndarray], alone: np.ndarray
    ) -> tuple[Blend, np.ndarray, np.ndarray]:
        """Return the blend, its logits for the cells, and each scorer's share.

        `alone` marks the labels that each scorer predicts by itself, (scorers, labels).
        """
        found, count, cells = self.fit(terms), len(terms), self._all
        rivalry, excess = 0.0, np.zeros(1)
        if self._has_lead and self._extra and cells.whole.all() and self._taught.any():
            for _ in range(_RIVALRY_ROUNDS):  # The totals depend on the weights.
                found = self.fit(terms, (before := self._row_totals(terms, found)).mean() - before)
            rivalry, excess = float(found.factors[-1]), self._row_totals(terms, found)
        factors = np.repeat(found.factors[:count, None], cells.width, axis=1)
        bias = found.shift + found.factors[count : count + len(self._extra)].sum() * self._rarity
        for place, labels in enumerate(alone):
            if labels.any() and not labels.all():
                factors[:, labels], bias[labels] = np.eye(count)[:, [place]], 0
        logits = (factors[:, cells.label] * terms).sum(axis=0) + bias[cells.label]
        logits[self._taught] -= rivalry * (excess - excess.mean())
        model = Blend.weighted(scorers, factors, bias, rivalry * self._taught_labels, excess.mean())
        return model, logits, found.shares[:count] / found.shares[:count].sum()
