"""The loop that trains one network, and the plan that it follows."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import dense_array
from dela_tf.data.trainable import AnyLabels
from dela_tf.models import registry
from dela_tf.models.base import MultiLabelModel, Options
from dela_tf.models.batches import ModelInput, fitting_rows, input_shape
from dela_tf.models.epochs.callbacks import (
    KeepBest,
    ProgressBar,
    Stateful,
    StopOnDivergence,
    ValidationMetrics,
    WeightAverage,
)
from dela_tf.models.epochs.distributed import fit_replicas, losing_workers
from dela_tf.models.epochs.settings import Settings
from dela_tf.models.epochs.validation import Validation, validation_cells
from dela_tf.models.mixing import SCALE_BOUNDS, fit_weights, logits_of
from dela_tf.models.optimizers import FusedAdam, SparseAdam
from dela_tf.models.statistics import prior_logits
from dela_tf.support.errors import InputError, listing, notify
from dela_tf.support.files import PathLike

History: TypeAlias = dict[str, list[float]]


class Examples(Protocol):
    """Encoded training rows with their labels and weights, and any validation rows."""

    @property
    def x(self) -> ModelInput: ...
    @property
    def y(self) -> AnyLabels: ...
    @property
    def weights(self) -> np.ndarray | None: ...
    @property
    def validation(self) -> Validation | None: ...


class Saver(Protocol):
    """A callback that stores each epoch, and that may resume after `epoch` of them."""

    epoch: int
    history: History
    parts: dict[str, Stateful]

    def saved(self, part: str) -> list[np.ndarray]:
        """Return the stored state of one of `parts`."""


@dataclass(frozen=True)
class NetworkPlan:
    """A model of the zoo with its options, and the settings to train it by.

    Attributes:
        asked_settings: The names of the settings for gradient descent that the user chose.
    """

    model: str
    model_options: Options
    settings: Settings
    asked_settings: tuple[str, ...] = ()

    def create_model(self, num_labels: int) -> MultiLabelModel:
        """Return a new, unbuilt model. A backbone is copied, so that every fit starts alike."""
        options = dict(self.model_options)
        if isinstance(backbone := options.get("backbone"), keras.Layer):
            options["backbone"] = copy.deepcopy(backbone)
        return registry.create(self.model, num_labels, **options, dtype=self.settings.precision)

    def prepared_model(self, rows: Examples) -> MultiLabelModel:
        """Return a new model that is built, adapted to the rows' labels and compiled."""
        model = self.create_model(rows.y.shape[1])
        model.build(input_shape(rows.x))
        if model.reads_training_labels:
            model.adapt(fitting_rows(rows.y)[-1])
        if self.settings.label_prior:
            model.set_label_prior(prior_logits(rows.y))
        self.compile(model)
        return model

    def compile(self, model: MultiLabelModel) -> None:
        """Give a built model the optimizer that suits its training step."""
        settings = self.settings
        rates = settings.learning_rate, settings.l2, settings.gate_rate
        if model.has_sparse_step:
            tables = model.sparse_tables, settings.table_rate
            model.compile(SparseAdam(*rates, *tables, global_clipnorm=settings.clip_norm))
        else:
            model.compile(FusedAdam(*rates, global_clipnorm=settings.clip_norm))
        model.optimizer.build(model.trainable_weights)

    def values(self) -> Options:
        """Return every option and setting by name, defaults included."""
        return {**registry.options(self.model), **self.model_options, **vars(self.settings)}


@dataclass(frozen=True)
class FitOptions:
    """How a training is watched, saved and shared out. `Classifier.fit` describes the first six.

    Attributes:
        keras_arguments: Arguments of `model.fit` that replace ours.
        model: A model from `prepared_model` to train in place, as a tuner needs.
        initial_epoch: The number of epochs that `model` has behind it.
        open_saver: Returns the callback that writes the `checkpoint` of a plan, if there is one.
    """

    callbacks: Sequence[keras.callbacks.Callback] = ()
    verbose: bool = False
    checkpoint: PathLike | None = None
    resume: bool = False
    strategy: tf.distribute.Strategy | None = None
    checkpoint_seconds: float = 0.0
    keras_arguments: Options = field(default_factory=dict)
    model: MultiLabelModel | None = None
    initial_epoch: int = 0
    open_saver: Callable[[NetworkPlan], Saver | None] = lambda plan: None

    def scope(self) -> AbstractContextManager[object]:
        """Return the context in which a model's variables must be created."""
        return self.strategy.scope() if self.strategy else nullcontext()


def trained_network(
    rows: Examples, plan: NetworkPlan, create: Callable[[], MultiLabelModel], fitting: FitOptions
) -> tuple[MultiLabelModel, History]:
    """Train the compiled model that `create` returns, or else the one in `fitting`.

    Returns a copy with the best epoch's weights and no optimizer, and the logs of each epoch.
    """
    callbacks, settings = list(fitting.callbacks), plan.settings
    with ExitStack() as stack:
        if fitting.strategy is not None:
            stack.enter_context(losing_workers())
        saver = fitting.open_saver(plan)
        with fitting.scope():
            model = fitting.model or create()
        if model.fits_by_solver:
            _check_solver(model, rows, plan, fitting)
        if fitting.verbose:
            held = len(rows.validation[1]) if rows.validation else 0
            callbacks.append(stack.enter_context(ProgressBar(settings.monitor, held)))
        history = _run_epochs(model, rows, settings, callbacks, saver, fitting)
    if rows.validation is not None and settings.calibrate and model.heads is not None:
        model.rescale_logits(*best_scale(model, rows.validation))
    return _without_optimizer(model, rows.x), history


def best_scale(network: MultiLabelModel, validation: Validation) -> tuple[float, float]:
    """Return the factor and the shift of the logits that give the least cross entropy."""
    cells = validation_cells(network, validation)
    found = fit_weights(cells, [logits_of(cells.score)], SCALE_BOUNDS)
    return float(found.factors[0]), found.shift


def _run_epochs(
    model: MultiLabelModel,
    rows: Examples,
    settings: Settings,
    callbacks: Sequence[keras.callbacks.Callback],
    saver: Saver | None,
    fitting: FitOptions,
) -> History:
    x, y, validation, strategy = rows.x, rows.y, rows.validation, fitting.strategy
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
    first, epochs = fitting.initial_epoch, settings.epochs
    if saver is not None:
        saver.parts, first = stateful, saver.epoch
        own.append(saver)
        if KeepBest.had_stopped(saver.saved("best")):
            epochs = first

    schedule = {"batch_size": settings.batch_size, "epochs": epochs, "initial_epoch": first}
    if strategy is not None:
        logs = fit_replicas(strategy, model, x, y, rows.weights, callbacks=own, **schedule)
    else:
        given = {"x": x, "y": y, "sample_weight": rows.weights, **schedule}
        if model.fits_by_solver:
            given["validation_data"] = validation and (validation[0], dense_array(validation[1]))
        logs = model.fit(**given | fitting.keras_arguments, callbacks=own, verbose=0)
    return (saver or logs).history


def _check_solver(
    model: MultiLabelModel, rows: Examples, plan: NetworkPlan, fitting: FitOptions
) -> None:
    if rows.weights is not None:
        raise InputError(
            f"{plan.model} is fitted by a solver, which takes no row weights; leave out --weight "
            "or `sample_weight`, or choose a network such as dela."
        )
    if fitting.strategy is not None:
        raise InputError(
            f"{plan.model} is fitted by a solver, on one machine; leave out --distribute."
        )
    if idle := plan.asked_settings:
        notify(f"{type(model).__name__} is fitted by a solver, which ignores {listing(idle)}.")


def _without_optimizer(model: MultiLabelModel, x: ModelInput) -> MultiLabelModel:
    """Return an uncompiled copy, which is a third of the size and computes in float32."""
    plain = type(model).from_config({**model.get_config(), "dtype": "float32"})
    plain.build(input_shape(x))
    for own, trained in zip(plain.weights, model.weights, strict=True):
        own.assign(trained)  # One at a time, since the tables of a sparse step are large.
    plain.jit_compile = False
    return plain
