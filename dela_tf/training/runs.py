"""One training run, from a plan and a task to a float32 model free of training state."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

import keras
import tensorflow as tf

from dela_tf.errors import InputError
from dela_tf.files import PathLike, to_json
from dela_tf.models import MultiLabelModel
from dela_tf.training import cluster, loop
from dela_tf.training.checkpoint import Checkpoint
from dela_tf.training.progress import ProgressBar
from dela_tf.training.recipes import Plan, note_idle_settings, storable
from dela_tf.training.task import Task
from dela_tf.training.trained import without_optimizer


def run(
    plan: Plan,
    task: Task,
    overrides: dict[str, Any],
    callbacks: Sequence[keras.callbacks.Callback],
    verbose: bool,
    checkpoint: PathLike | None,
    resume: bool,
    strategy: tf.distribute.Strategy | None,
) -> tuple[MultiLabelModel, dict[str, list[float]]]:
    """The trained model, and the logs of each epoch. The arguments are `Classifier.fit`'s."""
    with ExitStack() as stack:
        if strategy is not None:
            stack.enter_context(cluster.losing_workers())
            _check_workers_agree(strategy, _identity(plan, task), plan.settings.epochs)
        with strategy.scope() if strategy else nullcontext():
            model = plan.create_model(task.y.shape[1])
            if strategy is not None and model.fits_by_solver:
                raise InputError(
                    f"{plan.model} is fitted by a solver, on one machine; leave out --distribute."
                )
            note_idle_settings(model, overrides)
            loop.prepare(model, task.x.shape, task.y, plan.settings)
        saver = None
        if checkpoint is not None and not model.fits_by_solver:
            saver = Checkpoint(checkpoint, _identity(plan, task), resume, strategy)
        if verbose:
            callbacks = [*callbacks, stack.enter_context(ProgressBar(plan.settings.monitor))]
        data = task.x, task.y, task.validation
        history = loop.train(
            model, *data, plan.settings, callbacks, checkpoint=saver, strategy=strategy
        )
    return without_optimizer(model, task.x.shape), history.history


def _identity(plan: Plan, task: Task) -> dict[str, Any]:
    """What decides the weights after each epoch. The number of epochs does not."""
    values = {name: value for name, value in storable(plan.values()).items() if name != "epochs"}
    return {"model": plan.model, "data": task.digest, **task.encoding, **values}


def _check_workers_agree(strategy: tf.distribute.Strategy, *values: Any) -> None:
    own = to_json(values, sort_keys=True).encode()
    if cluster.any_worker(strategy, cluster.from_chief(strategy, own) != own):
        raise InputError(
            "The workers differ in their data, settings or seed; give each the same files and the "
            "same command."
        )
