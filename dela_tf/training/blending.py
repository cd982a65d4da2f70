"""Fits a network's companions, and weights them all on rows that none of them saw."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dela_tf.errors import InputError, listing
from dela_tf.metrics.cells import Cells
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.batches import ModelInput, tensor_batches
from dela_tf.models.scorers import Blend, Rows, Scorer
from dela_tf.models.scorers.base import FEATURES, SCORERS
from dela_tf.models.scorers.blend import SCALE_BOUNDS, fit_weights, logits_of
from dela_tf.models.scoring import chunks, predict_scores
from dela_tf.models.statistics import prior_logits
from dela_tf.training.plan import Plan
from dela_tf.training.task import Task
from dela_tf.training.validation import Validation, validation_cells


class Blended(NamedTuple):
    """A blend, each scorer's share of it by name, and the setting that each companion got."""

    model: Blend
    shares: dict[str, float]
    settings: list[object]

    def refit(self, rows: Rows) -> None:
        """Fit the companions again on more rows. Call it once the validation figures are taken."""
        for companion, setting in zip(self.model.companions, self.settings, strict=True):
            companion.fit(rows, setting)


def scale(network: MultiLabelModel, validation: Validation) -> tuple[float, float]:
    """Return the factor and the shift of the logits that give the least cross entropy."""
    cells = validation_cells(network, validation)
    found = fit_weights(cells, [logits_of(cells.score)], SCALE_BOUNDS)
    return float(found.factors[0]), found.shift


def blend(network: MultiLabelModel, task: Task, plan: Plan) -> Blended:
    """Add the plan's companions in turn, each at its best setting, and drop any that is idle."""
    held, own = task.validation, (1.0, 0.0)
    if held and plan.settings.calibrate and network.heads is None:  # Heads hold their own scale.
        own = scale(network, held)
    if not plan.companions:
        return Blended(_weighted(network, [], [own[0]], own[1]), {plan.model: 1.0}, [])
    if held is None or network.backbone:
        raise InputError(
            f"Blending in {listing(plan.companions)} needs validation rows, and no backbone; leave "
            "it out."
        )
    rows, sparse = task.rows, network.takes_sparse_batches(held[0])
    companions = [
        SCORERS[title](network.num_labels, task.x.shape[1], **options)
        for title, options in plan.companions.items()
    ]
    for companion in companions:
        companion.fit(rows, companion.settings(rows)[0])

    def of_network(x: ModelInput) -> np.ndarray:
        return own[0] * logits_of(predict_scores(network, x)) + own[1]

    def of_all(x: ModelInput) -> np.ndarray:
        return expit(of_network(x) + sum(_logits(each, x, sparse) for each in companions))

    # Of very many labels, the cells include those that only a companion makes likely.
    cells = Cells.of_chunks(((y, of_all(x)) for x, y in chunks(*held)), held[1].shape)
    terms, settings = [_at(cells, held, of_network)], []
    # Where two scorers favour common labels, one more term lets that count only once.
    rarity = (prior := prior_logits(task.y)).mean() - prior
    extra = [rarity[cells.label]] * any(each.counts_frequencies for each in companions)

    def trials(companion: Scorer) -> Iterator[tuple[float, object, np.ndarray, list[np.ndarray]]]:
        for number, setting in enumerate(companion.settings(rows)):
            if number:
                companion.fit(rows, setting)
            term = _at(cells, held, lambda x: _logits(companion, x, sparse))
            cost = fit_weights(cells, [*terms, term, *extra]).cost
            yield cost, setting, term, companion.get_weights()

    for companion in companions:
        _, setting, term, weights = min(trials(companion), key=lambda trial: trial[0])
        companion.set_weights(weights)
        settings.append(setting)
        terms.append(term)
    useful = np.flatnonzero(~fit_weights(cells, terms + extra).idle[1 : len(terms)])
    found = fit_weights(cells, [terms[0], *(terms[1 + k] for k in useful), *extra])
    kept, count = [companions[k] for k in useful], 1 + len(useful)
    bias = found.shift + found.factors[0] * own[1] + found.factors[count:].sum() * rarity
    model = _weighted(network, kept, [found.factors[0] * own[0], *found.factors[1:count]], bias)
    shares = found.shares[:count] / found.shares[:count].sum()
    titles = [plan.model, *(f"{each.title} companion" for each in kept)]
    return Blended(
        model, dict(zip(titles, shares.tolist(), strict=True)), [settings[k] for k in useful]
    )


def _weighted(
    network: MultiLabelModel,
    companions: list[Scorer],
    factors: list[float],
    bias: np.ndarray | float,
) -> Blend:
    model = Blend(network, companions)
    model.factors.assign(factors)
    model.bias.assign(np.broadcast_to(bias, model.num_labels))
    return model


def _logits(scorer: Scorer, x: ModelInput, sparse: bool) -> np.ndarray:
    batches = tensor_batches(x, scorer.num_labels, sparse)
    return np.concatenate([scorer({FEATURES: batch}).numpy() for batch in batches])


def _at(cells: Cells, held: Validation, logits: Callable[[ModelInput], np.ndarray]) -> np.ndarray:
    """Return the logits of these cells, (cells,), without holding those of all."""
    parts, first = [], 0
    for x, y in chunks(*held):
        own = slice(*np.searchsorted(cells.row, [first, first + len(y)]))
        parts.append(logits(x)[cells.row[own] - first, cells.label[own]])
        first += len(y)
    return np.concatenate(parts).astype(np.float64)
