"""The one way from a task and a plan to a run."""

import gc
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.hierarchy import parent_positions
from dela_tf.errors import InputError, listing, notify
from dela_tf.files import PathLike, portable_encoder, to_json
from dela_tf.metrics.baseline import label_frequencies
from dela_tf.metrics.cells import Cells, ScoredChunks
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.diagnosis import diagnose
from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.batches import input_shape
from dela_tf.modeling.scoring import scored_chunks
from dela_tf.run.run import Run
from dela_tf.training import cluster, direct_path, votes
from dela_tf.training.checkpoint import Checkpoint
from dela_tf.training.loop import fit_weights
from dela_tf.training.plan import Plan, storable
from dela_tf.training.progress import ProgressBar
from dela_tf.training.task import Task
from dela_tf.training.updating import warm_model


@dataclass(frozen=True)
class Conduct:
    """How a run is watched, saved and shared out. `Classifier.fit` describes the fields."""

    callbacks: Sequence[keras.callbacks.Callback] = ()
    verbose: bool = False
    checkpoint: PathLike | None = None
    resume: bool = False
    strategy: tf.distribute.Strategy | None = None
    checkpoint_seconds: float = 0.0


def train(
    task: Task,
    plan: Plan,
    start: MultiLabelModel | Run | None = None,
    *,
    initial_epoch: int = 0,
    conduct: Conduct | None = None,
) -> Run:
    """Train a model, choose its decision on the validation rows, and record how it went.

    Args:
        task, plan: The rows, and what to train on them.
        start: A model from `plan.prepared_model` to go on from. It is trained in place.
            Of a run, the weights are copied.
        initial_epoch: The number of epochs that `start` has behind it.
        conduct: By default there are no callbacks, no checkpoint and no replicas.
    """
    started, path = time.perf_counter(), None
    model, history = _trained_network(task, plan, start, initial_epoch, conduct or Conduct())
    if model.has_sparse_step:
        gc.collect()  # The compiled model's objects refer to each other, and keep large tables.
    if plan.settings.direct_path:
        model, path = direct_path.with_direct_path(model, task)
    layer = model.feature_votes
    strength = layer and votes.add_votes(model, layer, task)
    run = concluded(task, plan, model, history, started)
    if layer and strength and task.may_learn_from_validation:
        votes.count_validation_rows_too(layer, strength, task)
    if path is not None and task.may_learn_from_validation:
        direct_path.learn_from_validation_rows(model, path, task)
    return run


def _trained_network(
    task: Task,
    plan: Plan,
    start: MultiLabelModel | Run | None,
    initial_epoch: int,
    conduct: Conduct,
) -> tuple[MultiLabelModel, dict[str, list[float]]]:
    """Run the epochs, and return the model without its optimizer, and the logs of each epoch."""
    settings, callbacks, strategy = plan.settings, conduct.callbacks, conduct.strategy
    with ExitStack() as stack:
        if strategy is not None:
            stack.enter_context(cluster.losing_workers())
            _check_workers_agree(strategy, _identity(plan, task), settings.epochs)
        with strategy.scope() if strategy else nullcontext():
            if isinstance(start, Run):
                start = warm_model(start.model, task, plan)
            model = start or plan.prepared_model(task)
        saver = None
        if model.fits_by_solver:
            _check_solver(model, task, plan, strategy)
        elif conduct.checkpoint is not None:
            saver = Checkpoint(conduct.checkpoint, _identity(plan, task), conduct.resume, strategy)
            saver.least_seconds_apart = conduct.checkpoint_seconds
        if conduct.verbose:
            callbacks = [
                *callbacks,
                stack.enter_context(
                    ProgressBar(settings.monitor, len(task.validation[1]) if task.validation else 0)
                ),
            ]
        history = fit_weights(model, task, settings, callbacks, initial_epoch, saver, strategy)
    return _without_optimizer(model, task, plan), history


def concluded(
    task: Task, plan: Plan, model: MultiLabelModel, history: dict[str, list[float]], started: float
) -> Run:
    """Give a trained model its decision and its record. `started` is from `time.perf_counter`."""
    names, frequencies, held = task.schema.label_names, label_frequencies(task.y), task.validation
    shape = (len(held[1]) if held else 0), len(names)
    parents = parent_positions(names, task.schema.options.hierarchy)
    order = Decision(np.zeros(len(names), np.float32), parents=parents)

    def chunks() -> ScoredChunks:
        return ((y, order.coherent(s)) for y, s in (scored_chunks(model, *held) if held else ()))

    decision = plan.rule.fit(Cells.of_chunks(chunks(), shape), parents)
    diagnosis = (
        diagnose(chunks(), decision, names, frequencies, task.validation_units) if held else {}
    )
    record = {
        "model": plan.model,
        "settings": storable(plan.values()),
        "rows": {"training": len(task.y), "validation": shape[0]},
        "training_seconds": time.perf_counter() - started,
        "history": history,
        "validation_metrics": diagnosis.get("metrics", {}),
        "label_frequencies": frequencies.tolist(),
        "diagnosis": diagnosis,
        "usual_novelty": task.usual_novelty,
    }
    return Run(task.schema, task.encoder, model, decision, record, task.known_rows)


def _check_solver(
    model: MultiLabelModel, task: Task, plan: Plan, strategy: tf.distribute.Strategy | None
) -> None:
    if task.weights is not None:
        raise InputError(
            f"{plan.model} is fitted by a solver, which takes no row weights; leave out --weight "
            "or `sample_weight`, or choose a network such as dela."
        )
    if strategy is not None:
        raise InputError(
            f"{plan.model} is fitted by a solver, on one machine; leave out --distribute."
        )
    if idle := plan.asked_settings:
        notify(f"{type(model).__name__} is fitted by a solver, which ignores {listing(idle)}.")


def _without_optimizer(model: MultiLabelModel, task: Task, plan: Plan) -> MultiLabelModel:
    """Return an uncompiled copy: a third of the size, in float32, and with room for any votes."""
    voting = {name: value for name, value in plan.model_options.items() if name == "votes"}
    copy = type(model).from_config({**model.get_config(), **voting, "dtype": "float32"})
    copy.build(input_shape(task.x))
    if copy.feature_votes is None:
        copy.set_weights(model.get_weights())
    else:
        copy.copy_weights_from(model)
    copy.jit_compile = False
    return copy


def _identity(plan: Plan, task: Task) -> dict[str, Any]:
    """What decides the weights after each epoch. The number of epochs does not."""
    values = {name: value for name, value in storable(plan.values()).items() if name != "epochs"}
    encoders = [portable_encoder(item) for item in task.preparation.get("encoders", ())]  # type: ignore[attr-defined]
    return {
        "model": plan.model,
        "data": task.digest,
        **task.preparation,
        "encoders": encoders,
        **values,
    }


def _check_workers_agree(strategy: tf.distribute.Strategy, *values: object) -> None:
    own = to_json(values, sort_keys=True).encode()
    if cluster.any_worker(strategy, cluster.from_chief(strategy, own) != own):
        raise InputError(
            "The workers differ in their data, settings or seed; give each the same files and the "
            "same command."
        )
