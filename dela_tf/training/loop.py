"""The epochs of one training run."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from dela_tf.modeling.base import MultiLabelModel
from dela_tf.training.calibration import fit_calibration
from dela_tf.training.callbacks import KeepBest, StopOnDivergence, ValidationMetrics, WeightAverage
from dela_tf.training.checkpoint import Checkpoint
from dela_tf.training.distributed import fit_replicas
from dela_tf.training.settings import Settings
from dela_tf.training.task import Task
from dela_tf.training.validation import validation_cells


def fit_weights(
    model: MultiLabelModel,
    task: Task,
    settings: Settings,
    callbacks: Sequence[keras.callbacks.Callback],
    initial_epoch: int,
    checkpoint: Checkpoint | None,
    strategy: tf.distribute.Strategy | None,
) -> dict[str, list[float]]:
    """Leave a prepared model with its best epoch's weights, and return the logs of each epoch."""
    x, y, validation = task.x, task.y, task.validation
    own: list[keras.callbacks.Callback] = [StopOnDivergence()]
    # Loss scaling wraps the optimizer.
    adam: keras.Optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    if not isinstance(adam.get_config()["learning_rate"], dict):  # It has no schedule of its own.
        own.insert(0, keras.callbacks.LearningRateScheduler(lambda n, _: settings.rate_at(n)))
    stateful: dict[str, Any] = {}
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
        history = model.fit(
            x, y, sample_weight=task.weights, callbacks=own, verbose=0, **schedule, **held
        )
    if validation is not None and settings.calibrate and model.heads is not None:
        model.rescale_logits(*fit_calibration(validation_cells(model, validation)))
    return (checkpoint or history).history
