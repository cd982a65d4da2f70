"""Trains the members of `auto`, and weights them."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.special import softmax

from dela_tf import metrics
from dela_tf.data import stratified_split
from dela_tf.data.matrices import Matrix
from dela_tf.layers.initializers import Seeds
from dela_tf.modeling import registry
from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.scoring import predict_scores
from dela_tf.training import recipes
from dela_tf.training.split import FEWEST_VALIDATION_ROWS
from dela_tf.training.task import Task
from dela_tf.training.train import Conduct, train

Rows = tuple[Matrix, np.ndarray]

# Pulls the weights towards equal ones, as strongly as this much validation log-likelihood.
_PRIOR_STRENGTH = 10.0
_LEAST_WEIGHT = 0.04
_KERNEL_ROWS, _KERNEL_FEATURES = 3_000, 2_000
_PILOT_LABELS = 4


class Budget(NamedTuple):
    """See `Auto`."""

    seconds: float
    networks: int
    epochs: int | None


class Candidate(NamedTuple):
    """A model of the zoo with its options."""

    title: str
    model: str
    options: dict[str, Any]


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
) -> tuple[list[MultiLabelModel], list[dict[str, Any]]]:
    """The members that earn a weight, and a record of every candidate that was trained."""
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
        plan = recipes.plan("default", candidate.model, x, y, options, quick=False)
        trained[candidate.title] = train(task, plan, conduct=Conduct([_Deadline(deadline)])).model
        durations[candidate.model] = time.monotonic() - started

    weights, precisions = np.full(len(trained), 1 / len(trained)), [_defined(np.nan)] * len(trained)
    if validation is not None:
        scores = np.stack([predict_scores(model, validation[0]) for model in trained.values()])
        weights = mixture_weights(validation[1], scores)
        precisions = [_defined(metrics.average_precision(validation[1], s)) for s in scores]
    chosen = [
        {"title": title, "weight": weight, "average_precision": precision}
        for title, weight, precision in zip(trained, weights.tolist(), precisions, strict=True)
    ]
    say(
        "auto chose " + "; ".join(f"{c['title']}: {c['weight']:.2f}" for c in chosen if c["weight"])
    )
    return [
        model for model, weight in zip(trained.values(), weights, strict=True) if weight
    ], chosen


def mixture_weights(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Weights (members,) for `scores` (members, rows, labels), by penalised cross entropy.

    A small validation set leaves them nearly equal. Those that end up negligible become 0.
    """
    from scipy.optimize import minimize

    known = ~np.isnan(y)
    likelihoods = np.where(y == 1, scores, 1 - scores)[:, known].astype(np.float64) + 1e-7

    def cost(free: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(free)
        mixed = weights @ likelihoods
        value = -np.log(mixed).sum() - _PRIOR_STRENGTH * np.log(weights).mean()
        pull = weights * (likelihoods @ (1 / mixed)) + _PRIOR_STRENGTH / len(weights)
        return value, weights * pull.sum() - pull

    start = np.zeros(len(scores))
    weights = softmax(minimize(cost, start, jac=True, bounds=[(-10, 10)] * len(start)).x)
    weights[weights < min(_LEAST_WEIGHT, weights.max())] = 0
    return weights / weights.sum()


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
