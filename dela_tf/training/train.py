"""The one way from a task and a plan to a run."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field

import keras
import tensorflow as tf

from dela_tf.errors import InputError, listing, notify
from dela_tf.files import PathLike, portable_encoder, to_json
from dela_tf.memory import release_memory
from dela_tf.metrics.cells import Cells, ScoredChunks
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.diagnosis import diagnose, label_frequencies
from dela_tf.models.base import MultiLabelModel, Options
from dela_tf.models.batches import input_shape
from dela_tf.models.scoring import scored_chunks
from dela_tf.run.predictor import Record
from dela_tf.run.run import Run
from dela_tf.training import distributed
from dela_tf.training.blending import Blended, blend, scale
from dela_tf.training.callbacks import (
    KeepBest,
    ProgressBar,
    StopOnDivergence,
    ValidationMetrics,
    WeightAverage,
)
from dela_tf.training.checkpoint import Checkpoint, Stateful
from dela_tf.training.distributed import fit_replicas
from dela_tf.training.plan import Plan, Settings, storable
from dela_tf.training.task import Task
from dela_tf.training.updating import warm_model


def run_epochs(
    model: MultiLabelModel,
    task: Task,
    settings: Settings,
    callbacks: Sequence[keras.callbacks.Callback],
    initial_epoch: int,
    checkpoint: Checkpoint | None,
    fitting: "FitOptions",
) -> dict[str, list[float]]:
    """Leave a prepared model with its best epoch's weights, and return the logs of each epoch."""
    x, y, validation, strategy = task.x, task.y, task.validation, fitting.strategy
    own: list[keras.callbacks.Callback] = [StopOnDivergence()]
    # Loss scaling wraps the optimizer.
    adam: keras.Optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    if not isinstance(adam.get_config()["learning_rate"], dict):  # It has no schedule of its own.
        own.insert(0, keras.callbacks.LearningRateScheduler(lambda n, _: settings.rate_at(n)))
    stateful: dict[str, Stateful] = {}
    if settings.averaging and not model.fits_by_solver:
        own.append(stateful.setdefault("average", WeightAverage(settings.averaging)))
    if validation is not None:
        own.append(ValidationMetrics(*validation, names=[settings.monitor]))
        own.append(stateful.setdefault("best", KeepBest(settings.monitor, settings.patience)))
    own.extend(callbacks)
    epochs = settings.epochs
    if checkpoint is not None:
        checkpoint.parts, initial_epoch = stateful, checkpoint.epoch
        own.append(checkpoint)
        if KeepBest.had_stopped(checkpoint.saved("best")):
            epochs = initial_epoch

    schedule = {"batch_size": settings.batch_size, "epochs": epochs, "initial_epoch": initial_epoch}
    if strategy is not None:
        history = fit_replicas(strategy, model, x, y, task.weights, callbacks=own, **schedule)
    else:
        held = {"validation_data": task.dense_validation} if model.fits_by_solver else {}
        given = {"x": x, "y": y, "sample_weight": task.weights, **schedule, **held}
        history = model.fit(**given | fitting.keras_arguments, callbacks=own, verbose=0)
    if validation is not None and settings.calibrate and model.heads is not None:
        model.rescale_logits(*scale(model, validation))
    return (checkpoint or history).history


@dataclass(frozen=True)
class FitOptions:
    """How a run is watched, saved and shared out. `Classifier.fit` describes the fields."""

    callbacks: Sequence[keras.callbacks.Callback] = ()
    verbose: bool = False
    checkpoint: PathLike | None = None
    resume: bool = False
    strategy: tf.distribute.Strategy | None = None
    checkpoint_seconds: float = 0.0
    keras_arguments: Options = field(default_factory=dict)  # They replace ours in `model.fit`.


def train(
    task: Task,
    plan: Plan,
    start: MultiLabelModel | Run | None = None,
    *,
    initial_epoch: int = 0,
    fitting: FitOptions | None = None,
) -> Run:
    """Train a model, choose its decision on the validation rows, and record how it went.

    Args:
        task, plan: The rows, and what to train on them.
        start: A model from `plan.prepared_model` to go on from. It is trained in place.
            Of a run, the weights are copied.
        initial_epoch: The number of epochs that `start` has behind it.
        fitting: By default there are no callbacks, no checkpoint and no replicas.
    """
    started = time.perf_counter()
    network, history = trained_network(task, plan, start, fitting or FitOptions(), initial_epoch)
    if network.has_sparse_step:
        release_memory()  # The compiled model has large tables.
    return build_run(task, plan, blend(network, task, plan), history, started)


def trained_network(
    task: Task,
    plan: Plan,
    start: MultiLabelModel | Run | None,
    fitting: FitOptions,
    initial_epoch: int = 0,
) -> tuple[MultiLabelModel, dict[str, list[float]]]:
    """Run the epochs, and return the model without its optimizer, and the logs of each epoch."""
    settings, callbacks, strategy = plan.settings, fitting.callbacks, fitting.strategy
    with ExitStack() as stack:
        if strategy is not None:
            stack.enter_context(distributed.losing_workers())
            _check_workers_agree(strategy, _identity(plan, task), settings.epochs)
        with strategy.scope() if strategy else nullcontext():
            if isinstance(start, Run):
                start = start.model.network and warm_model(start.model.network, task, plan)
            model = start or plan.prepared_model(task)
        saver = None
        if model.fits_by_solver:
            _check_solver(model, task, plan, strategy)
        elif fitting.checkpoint is not None:
            saver = Checkpoint(fitting.checkpoint, _identity(plan, task), fitting.resume, strategy)
            saver.least_seconds_apart = fitting.checkpoint_seconds
        if fitting.verbose:
            callbacks = [
                *callbacks,
                stack.enter_context(
                    ProgressBar(settings.monitor, len(task.validation[1]) if task.validation else 0)
                ),
            ]
        history = run_epochs(model, task, settings, callbacks, initial_epoch, saver, fitting)
    return _without_optimizer(model, task), history


def build_run(
    task: Task, plan: Plan, blended: Blended, history: dict[str, list[float]], started: float
) -> Run:
    """Give a blend its decision and its record. `started` is from `time.perf_counter`."""
    held, order = task.held, task.undecided

    def chunks() -> ScoredChunks:
        scored = scored_chunks(blended.model, *held) if held else ()
        return ((y, order.coherent(scores)) for y, scores in scored)

    shape = (len(held[1]) if held else 0), len(order.thresholds)
    decision = plan.rule.fit(Cells.of_chunks(chunks(), shape), order.parents)
    run = recorded_run(task, plan, blended, decision, held and chunks(), history, started)
    if plan.refits and task.may_learn_from_validation and blended.model.companions:
        blended.refit(task.all_rows)
    run.record["training_seconds"] = time.perf_counter() - started
    return run


def recorded_run(
    task: Task,
    plan: Plan,
    blended: Blended,
    decision: Decision,
    held_out: ScoredChunks | None,
    history: dict[str, list[float]],
    started: float,
) -> Run:
    """Judge a blend by the labels and the scores of rows that were `held_out`, and record that."""
    names, frequencies, model = task.schema.label_names, label_frequencies(task.y), blended.model
    units = task.validation_units
    diagnosis = diagnose(held_out, decision, names, frequencies, units) if held_out else {}
    rows = {"training": len(task.y), "validation": diagnosis.get("rows", 0)}
    record: Record = {
        "model": plan.model,
        "shares": blended.shares,
        "settings": storable(plan.values()),
        "rows": rows if task.folds is None else {**rows, "folds": len(task.folds)},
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


def _without_optimizer(model: MultiLabelModel, task: Task) -> MultiLabelModel:
    """Return an uncompiled copy, which is a third of the size and computes in float32."""
    copy = type(model).from_config({**model.get_config(), "dtype": "float32"})
    copy.build(input_shape(task.x))
    for own, trained in zip(copy.weights, model.weights, strict=True):
        own.assign(trained)  # One at a time, since the tables of a sparse step are large.
    copy.jit_compile = False
    return copy


def _identity(plan: Plan, task: Task) -> Options:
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
    if distributed.any_worker(strategy, distributed.from_chief(strategy, own) != own):
        raise InputError(
            "The workers differ in their data, settings or seed; give each the same files and the "
            "same command."
        )
