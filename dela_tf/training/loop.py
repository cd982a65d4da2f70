"""Trains a model by its settings."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from dela_tf.models import MultiLabelModel
from dela_tf.models.label_statistics import prior_logits
from dela_tf.training.calibration import fit_calibration
from dela_tf.training.callbacks import KeepBest, StopOnDivergence, ValidationMetrics, WeightAverage
from dela_tf.training.optimizer import FusedAdam
from dela_tf.training.scoring import predict_scores
from dela_tf.training.settings import Settings


def prepare(model: MultiLabelModel, x_shape: tuple, y: np.ndarray, settings: Settings) -> None:
    """Build and compile a new model for features of `x_shape` and the training labels `y`."""
    model.build((None, *x_shape[1:]))
    model.adapt(y)
    if settings.label_prior:
        model.set_label_prior(prior_logits(y))
    rates = settings.learning_rate, settings.l2, settings.gate_rate
    model.compile(FusedAdam(*rates, global_clipnorm=settings.clip_norm))
    model.optimizer.build(model.trainable_weights)


def train(
    model: MultiLabelModel,
    x: Any,
    y: np.ndarray,
    validation: tuple[Any, np.ndarray] | None,
    settings: Settings,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    initial_epoch: int = 0,
) -> keras.callbacks.History:
    """Train a model from `prepare`, and leave it with the weights of its best validation epoch.

    `x` is an array or a CSR matrix, and `y` is (rows, labels). `callbacks` see the averaged
    weights and the validation score.
    """
    own: list[keras.callbacks.Callback] = [
        keras.callbacks.LearningRateScheduler(lambda epoch, _: settings.rate_at(epoch)),
        StopOnDivergence(),
    ]
    if settings.averaging and not model.fits_by_solver:
        own.append(WeightAverage(settings.averaging))
    if validation is not None:
        own.append(ValidationMetrics(*validation, names=[settings.monitor]))
        own.append(KeepBest(settings.monitor, settings.patience))
    history = model.fit(
        x,
        y,
        batch_size=settings.batch_size,
        epochs=settings.epochs,
        initial_epoch=initial_epoch,
        callbacks=[*own, *callbacks],
        verbose=0,
        **({"validation_data": validation} if model.fits_by_solver else {}),
    )
    if validation is not None and settings.calibrate and model.heads is not None:
        model.rescale_logits(*fit_calibration(validation[1], predict_scores(model, validation[0])))
    return history
