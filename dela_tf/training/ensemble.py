"""Trains the members of `auto`, and weights them."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import keras
import numpy as np

from dela_tf import metrics
from dela_tf.data import stratified_split
from dela_tf.data.matrices import Matrix
from dela_tf.layers.dense import Seeds
from dela_tf.metrics.cells import Cells
from dela_tf.models import registry
from dela_tf.models.base import MultiLabelModel, Options
from dela_tf.models.epochs.loop import FitOptions, trained_network
from dela_tf.models.mixing import fit_weights, logits_of
from dela_tf.models.scoring import predict_scores
from dela_tf.training.plan import default_plan
from dela_tf.training.split import FEWEST_VALIDATION_ROWS
from dela_tf.training.task import Task

Rows = tuple[Matrix, np.ndarray]

_KERNEL_ROWS, _KERNEL_FEATURES = 3_000, 2_000
_PILOT_LABELS = 4
_PLAIN: Options = {"shortlist": None, "sampled_labels": 2}  # Members take full steps on any data.


class Budget(NamedTuple):
    """See `Auto`."""

    seconds: float
    networks: int
    epochs: int | None


class Candidate(NamedTuple):
    """A model of the zoo with its options."""

    title: str
    model: str
    options: Options


def candidates(x: Matrix, y: np.ndarray, budget: Budget) -> Iterator[Candidate]:
    """In the order of their usual worth. It reads the data's shape, and nothing else."""
    epochs = {"epochs": budget.epochs} if budget.epochs else {}
    yield Candidate("dela 1", "dela", epochs)
    yield Candidate("linear, L2", "linear", {"c": 0.3})
    kernels = len(y) <= _KERNEL_ROWS and x.shape[1] <= _KERNEL_FEATURES and not np.isnan(y).any()
    if kernels:
        yield Candidate("kernel-ridge, wide", "kernel-ridge", {"sharpness": 1.0})
        yield Candidate("kernel-ridge, narrow", "kernel-ridge", {"sharpness": 3.0})
    else:  # Plain networks then give the errors that differ from DELA's.
        yield Candidate("bce 1", "bce", epochs)
    yield Candidate("linear, L1", "linear", {"c": 2.0, "penalty": "l1"})
    for number in range(2, budget.networks + 1):
        for model in ("dela",) if kernels else ("dela", "bce"):
            yield Candidate(f"{model} {number}", model, epochs)


def choose_members(
    x: Matrix,
    y: np.ndarray,
    validation: Rows | None,
    budget: Budget,
    seed: int | None,
    say: Callable[[str], None],
) -> tuple[list[MultiLabelModel], list[Options], float]:
    """Return the members that earn a weight, a record of every candidate, and the shift."""
    deadline, seeds = time.monotonic() + budget.seconds, Seeds(seed)
    if validation is None and len(y) >= 10 * FEWEST_VALIDATION_ROWS:
        kept, held = stratified_split(y, (0.9, 0.1), seed)
        x, y, validation = x[kept], y[kept], (x[held], y[held])
    task = Task.of_features(x, y, validation)
    trained: dict[str, MultiLabelModel] = {}
    durations: dict[str, float] = {}
    for candidate in candidates(x, y, budget):
        options, started = {**candidate.options, "seed": seeds()}, time.monotonic()
        if trained and started + _expected_seconds(candidate, x, y, durations) > deadline:
            say(f"auto: no time for {candidate.title}")
            continue
        say(f"auto: training {candidate.title}")
        plan = default_plan(candidate.model, task, options, _PLAIN)
        create, fitting = partial(plan.prepared_model, task), FitOptions([_Deadline(deadline)])
        trained[candidate.title] = trained_network(task, plan, create, fitting)[0]
        durations[candidate.model] = time.monotonic() - started

    weights, shift = np.full(len(trained), 1 / len(trained)), 0.0
    precisions = [_defined(np.nan)] * len(trained)
    if validation is not None:
        scores = [predict_scores(model, validation[0]) for model in trained.values()]
        weights, shift = member_weights(validation[1], scores)
        precisions = [_defined(metrics.average_precision(validation[1], s)) for s in scores]
    chosen = [
        {"title": title, "weight": weight, "average_precision": precision}
        for title, weight, precision in zip(trained, weights.tolist(), precisions, strict=True)
    ]
    say(
        "auto chose " + "; ".join(f"{c['title']}: {c['weight']:.2f}" for c in chosen if c["weight"])
    )
    return (
        [model for model, weight in zip(trained.values(), weights, strict=True) if weight],
        chosen,
        shift,
    )


def member_weights(y: np.ndarray, scores: Sequence[np.ndarray]) -> tuple[np.ndarray, float]:
    """Return the members' factors, which are 0 for idle ones, and the shift of their logits."""
    cells = Cells.of(y, scores[0])
    terms = [logits_of(part[cells.row, cells.label]) for part in scores]
    useful, factors = (
        np.flatnonzero(~fit_weights(cells, terms, among_equals=True).idle),
        np.zeros(len(terms)),
    )
    factors[useful], shift, *_ = fit_weights(cells, [terms[k] for k in useful], among_equals=True)
    return factors, shift


def _expected_seconds(
    candidate: Candidate, x: Matrix, y: np.ndarray, durations: dict[str, float]
) -> float:
    """As long as the last of its kind; the first linear model is timed on a few labels."""
    if candidate.model in durations or candidate.model != "linear":
        return durations.get(candidate.model, 0.0)
    some = y[:, :: -(-y.shape[1] // _PILOT_LABELS)]
    pilot = registry.create("linear", some.shape[1], **candidate.options)
    pilot.build((None, x.shape[1]))
    started = time.monotonic()
    pilot.solve(x, some)
    return (time.monotonic() - started) * y.shape[1] / some.shape[1]


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else value


class _Deadline(keras.callbacks.Callback):
    def __init__(self, deadline: float) -> None:
        super().__init__()
        self.deadline = deadline

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        self.model.stop_training |= time.monotonic() > self.deadline
