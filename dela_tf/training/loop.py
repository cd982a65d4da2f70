"""Trains a model by its settings."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.models import MultiLabelModel
from dela_tf.models.batches import fitting_rows
from dela_tf.models.label_statistics import prior_logits
from dela_tf.training.calibration import fit_calibration
from dela_tf.training.callbacks import KeepBest, StopOnDivergence, ValidationMetrics, WeightAverage
from dela_tf.training.checkpoint import Checkpoint
from dela_tf.training.distributed import fit_replicas
from dela_tf.training.optimizer import FusedAdam
from dela_tf.training.scoring import predict_scores
from dela_tf.training.settings import Settings


def prepare(model: MultiLabelModel, x_shape: tuple, y: Any, settings: Settings) -> None:
    """Build and compile a new model for features of `x_shape` and the training labels `y`."""
    model.build((None, *x_shape[1:]))
    model.adapt(fitting_rows(y)[-1])
    if settings.label_prior:
        model.set_label_prior(prior_logits(y))
    rates = settings.learning_rate, settings.l2, settings.gate_rate
    model.compile(FusedAdam(*rates, global_clipnorm=settings.clip_norm))
    model.optimizer.build(model.trainable_weights)


def train(
    model: MultiLabelModel,
    x: Any,
    y: Any,
    validation: tuple[Any, np.ndarray] | None,
    settings: Settings,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    initial_epoch: int = 0,
    checkpoint: Checkpoint | None = None,
    strategy: tf.distribute.Strategy | None = None,
) -> keras.callbacks.History:
    """Train a model from `prepare`, and leave it with the weights of its best validation epoch.

    `x` is an array, a CSR matrix or a `DiskMatrix`, and `y` is (rows, labels). `callbacks` see the
    averaged weights and the validation score. With a `strategy`, prepare the model in its scope.
    """
    own: list[keras.callbacks.Callback] = [
        keras.callbacks.LearningRateScheduler(lambda epoch, _: settings.rate_at(epoch)),
        StopOnDivergence(),
    ]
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
        history = fit_replicas(strategy, model, x, y, callbacks=own, **schedule)
    else:
        held = {"validation_data": validation} if model.fits_by_solver else {}
        history = model.fit(x, y, callbacks=own, verbose=0, **schedule, **held)
    if checkpoint is not None:
        history.history = checkpoint.history
    if validation is not None and settings.calibrate and model.heads is not None:
        model.rescale_logits(*fit_calibration(validation[1], predict_scores(model, validation[0])))
    return history
