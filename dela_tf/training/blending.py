"""Fits a network's companions, and weights them all on rows that none of them saw."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from dela_tf.data.labels import Labels
from dela_tf.data.matrices import FEATURES, Blocks
from dela_tf.errors import InputError, listing
from dela_tf.metrics.cells import Cells
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.scorers import Blend, Rows, Scorer
from dela_tf.models.scorers.base import SCORERS
from dela_tf.models.scorers.blend import SCALE_BOUNDS, Weights, fit_weights, logits_of
from dela_tf.models.scoring import chunks, predict_scores
from dela_tf.models.statistics import prior_logits
from dela_tf.training.plan import Plan
from dela_tf.training.task import Task
from dela_tf.training.validation import Validation, validation_cells

_RIVALRY_ROUNDS = 3


class Blended(NamedTuple):
    """A blend, each scorer's share of it by name, and the setting that each companion got."""

    model: Blend
    shares: dict[str, float]
    settings: list[object]

    def refit(self, rows: Rows) -> None:
        """Fit the companions again on more rows. Call it once the validation figures are taken."""
        for companion, setting in zip(self.model.companions, self.settings, strict=True):
            companion.fit(rows, setting)


class Trial(NamedTuple):
    """A companion at one setting: its logits for the held-out cells, (cells,), and its weights."""

    setting: object
    logits: np.ndarray
    weights: list[np.ndarray]


class Lead(NamedTuple):
    """A network, the scale and the shift of its logits, and so its logits for held-out cells."""

    network: MultiLabelModel
    title: str
    scale: float
    shift: float
    logits: np.ndarray


def scale(network: MultiLabelModel, validation: Validation) -> tuple[float, float]:
    """Return the factor and the shift of the logits that give the least cross entropy."""
    cells = validation_cells(network, validation)
    found = fit_weights(cells, [logits_of(cells.score)], SCALE_BOUNDS)
    return float(found.factors[0]), found.shift


def blend(
    network: MultiLabelModel, task: Task, plan: Plan, earlier: Sequence[Scorer] = ()
) -> Blended:
    """Fit the plan's companions, and weight them and the network on the validation rows."""
    held, own = task.held, (1.0, 0.0)
    if (
        task.validation and plan.settings.calibrate and network.heads is None
    ):  # Heads hold their own scale.
        own = scale(network, task.validation)
    if plan.companions and (held is None or network.backbone):
        raise InputError(
            f"Blending in {listing(plan.companions)} needs validation rows, and no backbone; leave "
            "it out."
        )
    companions = companions_for(rows := task.rows, plan, earlier)
    if not companions or held is None:
        return Blended(_weighted(network, [], [own[0]], own[1]), {plan.model: 1.0}, [])
    for companion in companions:
        companion.fit(rows, companion.settings(rows)[0])

    def of_network(x: Blocks) -> np.ndarray:
        return own[0] * logits_of(predict_scores(network, x.parts[FEATURES])) + own[1]

    def of_all(x: Blocks) -> np.ndarray:
        return expit(of_network(x) + sum(each.predicted(x) for each in companions))

    # Of very many labels, the cells include those that only a companion makes likely.
    cells = Cells.of_chunks(((y, of_all(x)) for x, y in chunks(*held)), held[1].shape)

    def trials(companion: Scorer) -> Iterator[Trial]:
        for number, setting in enumerate(companion.settings(rows)):
            if number:
                companion.fit(rows, setting)
            yield Trial(setting, _at(cells, held, companion.predicted), companion.get_weights())

    return weighed(
        rows,
        companions,
        trials,
        cells,
        Lead(network, plan.model, *own, _at(cells, held, of_network)),
    )[0]


def companions_for(rows: Rows, plan: Plan, earlier: Sequence[Scorer]) -> list[Scorer]:
    """Create those of the plan's companions that have anything to go by, from any `earlier`."""
    created = (SCORERS[title].for_rows(rows, **own) for title, own in plan.companions.items())
    companions = [each for each in created if each is not None]
    for companion, old in itertools.product(companions, earlier):
        if type(companion) is type(old):
            companion.inherit(old)
    return companions


def weighed(
    rows: Rows,
    companions: list[Scorer],
    trials: Callable[[Scorer], Iterator[Trial]],
    cells: Cells,
    lead: Lead | None = None,
) -> tuple[Blended, np.ndarray]:
    """Add the companions in turn, each at its best setting, and drop any that is idle.

    Returns the blend, and its logits for the held-out `cells`, (cells,).
    """
    alone = [companion.stands_alone(rows) for companion in companions]
    taught = ~np.any(alone, axis=0)[cells.label]
    taught_cells = cells.take(taught)
    terms, settings, first = [lead.logits] if lead else [], [], int(lead is not None)
    # Where two scorers favour common labels, one more term lets that count only once.
    rarity = (prior := prior_logits(rows.y)).mean() - prior
    extra = [rarity[cells.label]] * any(each.counts_frequencies for each in companions)

    def fitted(some: list[np.ndarray], *last: np.ndarray) -> Weights:
        own = [term[taught] for term in some + extra]
        return fit_weights(taught_cells, [*own, *last], among_equals=not lead)

    def totals(found: Weights) -> np.ndarray:
        """Return the log-sum-exp of each taught cell's row."""
        own = found.factors[: len(terms + extra)] @ np.stack(terms + extra)[:, taught] + found.shift
        odds = taught_cells.weight * np.exp(np.clip(own, -500, 500))
        return np.log(np.bincount(taught_cells.row, odds)[taught_cells.row])

    for companion in companions:
        best = min(trials(companion), key=lambda trial: fitted([*terms, trial.logits]).cost)
        companion.set_weights(best.weights)
        settings.append(best.setting)
        terms.append(best.logits)
    idle = fitted(terms).idle[first : len(terms)]
    useful = [k for k, labels in enumerate(alone) if labels.any() or not idle[k]]
    terms = terms[:first] + [terms[first + k] for k in useful]
    found, count, rivalry = fitted(terms), len(terms), 0.0
    if lead and extra and cells.whole.all() and taught.any():
        for _ in range(_RIVALRY_ROUNDS):  # The totals depend on the weights.
            found = fitted(terms, (before := totals(found)).mean() - before)
        rivalry = float(found.factors[-1])
    factors = np.repeat(found.factors[:count, None], cells.width, axis=1)
    bias = found.shift + found.factors[count : count + len(extra)].sum() * rarity
    for place, labels in enumerate((alone[k] for k in useful), first):
        if labels.any() and not labels.all():
            factors[:, labels], bias[labels] = np.eye(count)[:, [place]], 0
    logits = (factors[:, cells.label] * terms).sum(axis=0) + bias[cells.label]
    kept = [companions[k] for k in useful]
    titles = [f"{each.title} companion" if lead else each.title for each in kept]
    if lead:
        bias, titles = bias + factors[0] * lead.shift, [lead.title, *titles]
        factors[0] *= lead.scale
    shares = (found.shares[:count] / found.shares[:count].sum()).tolist()
    model = _weighted(lead.network if lead else None, kept, factors, bias, rivalry > 0)
    if model.rivals:
        model.rivalry.assign(rivalry * ~np.any(alone, axis=0))
        model.usual_total.assign(usual := (excess := totals(found)).mean())
        logits[taught] -= rivalry * (excess - usual)
    return Blended(
        model, dict(zip(titles, shares, strict=True)), [settings[k] for k in useful]
    ), logits


def _weighted(
    network: MultiLabelModel | None,
    companions: list[Scorer],
    factors: ArrayLike,
    bias: ArrayLike,
    rivals: bool = False,
) -> Blend:
    model = Blend(network, companions, rivals)
    model.factors.assign(np.broadcast_to(factors, model.factors.shape))
    model.bias.assign(np.broadcast_to(bias, model.num_labels))
    return model


def _at(
    cells: Cells, held: tuple[Blocks, np.ndarray | Labels], logits: Callable[[Blocks], np.ndarray]
) -> np.ndarray:
    """Return the logits of these cells, (cells,), without holding those of all."""
    parts, first = [], 0
    for x, y in chunks(*held):
        own = slice(*np.searchsorted(cells.row, [first, first + len(y)]))
        parts.append(logits(x)[cells.row[own] - first, cells.label[own]])
        first += len(y)
    return np.concatenate(parts).astype(np.float64)
