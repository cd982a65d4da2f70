"""Training on the replicas of a `tf.distribute` strategy, where Keras' own `fit` fails."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf import internals
from dela_tf.data.trainable import AnyLabels
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.batches import ModelInput, Share, batch_rows
from dela_tf.support.errors import InputError, WorkerLostError

_PEER_ERRORS = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)
_EXAMPLE = (
    '{"cluster": {"worker": ["first:2222", "second:2222"]}, "task": {"type": "worker", "index": 0}}'
)


def strategy_from_environment() -> tf.distribute.Strategy:
    """All workers of `TF_CONFIG` if it is set, and otherwise all devices of this machine.

    Call it before any other use of TensorFlow.
    """
    if not os.environ.get("TF_CONFIG"):
        return tf.distribute.MirroredStrategy()
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, task = config["cluster"], config["task"]
        valid = cluster.keys() <= {"chief", "worker"}
        valid &= all(isinstance(addresses, list) for addresses in cluster.values())
        valid &= 0 <= int(task["index"]) < len(cluster[task["type"]])
    except (ValueError, KeyError, TypeError, AttributeError):
        valid = False
    if not valid:
        raise InputError(
            "TF_CONFIG must list a cluster of workers, with at most a chief besides, and name "
            f"this process's place in it, as in {_EXAMPLE}."
        )
    with losing_workers():
        return tf.distribute.MultiWorkerMirroredStrategy()


def is_chief(strategy: tf.distribute.Strategy | None) -> bool:
    """Whether this is the one process that writes files."""
    return strategy is None or bool(strategy.extended.should_checkpoint)


@contextmanager
def losing_workers() -> Iterator[None]:
    """Turn TensorFlow's many reports of a dead peer into one error."""
    try:
        yield
    except _PEER_ERRORS as error:
        raise WorkerLostError(
            "Another worker has stopped, or cannot be reached; start all of them again with "
            "--resume."
        ) from error


def from_chief(strategy: tf.distribute.Strategy | None, content: bytes) -> bytes:
    """The chief's `content`, on every worker. Each of them must call this."""
    if strategy is None:
        return content
    size = int(_chiefs(strategy, np.array([len(content)], np.int64))[0])
    words = np.zeros(size // 8 + 1, np.int64)
    if is_chief(strategy):
        words.view(np.uint8)[:size] = np.frombuffer(content, np.uint8)
    return _chiefs(strategy, words).tobytes()[:size]


def any_worker(strategy: tf.distribute.Strategy | None, flag: bool) -> bool:
    """Whether `flag` is set on any worker. Each of them must call this."""
    return (
        flag if strategy is None else bool(_sum(strategy, lambda _: np.array([flag], np.int64))[0])
    )


def _chiefs(strategy: tf.distribute.Strategy, array: np.ndarray) -> np.ndarray:
    return _sum(strategy, lambda replica: array * (replica == 0))


def _sum(strategy: tf.distribute.Strategy, value_of: Any) -> np.ndarray:
    values = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(value_of(context.replica_id_in_sync_group))
    )
    return strategy.reduce("SUM", values, axis=None).numpy()


def fit_replicas(
    strategy: tf.distribute.Strategy,
    model: MultiLabelModel,
    x: ModelInput,
    y: AnyLabels,
    weights: np.ndarray | None = None,
    *,
    batch_size: int,
    epochs: int,
    initial_epoch: int,
    callbacks: Sequence[keras.callbacks.Callback],
) -> keras.callbacks.History:
    """Train a model that was built and compiled in `strategy`'s scope, by its own `train_step`.

    Every worker holds all of `x` and `y` and shuffles them alike. A batch is that of one process,
    rounded up to a multiple of the replicas, each of which takes an equal share. Callbacks run
    on every worker, and when one sets `stop_training`, all stop at the same step.
    """
    replicas = strategy.num_replicas_in_sync
    batch_size += -batch_size % replicas
    steps = math.ceil(x.shape[0] / batch_size)
    model.check_labels(y, training=True)
    rows = model.adapted_rows(x, y)
    internals.predict_locally(model)  # Callbacks validate on each worker by itself.

    def own_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = replicas // context.num_input_pipelines
        share = Share(context.input_pipeline_id * local, local, replicas)
        sparse, fill = model.takes_sparse_batches(x), model.needs_full_batches
        one_pass = batch_rows(
            (x, y) if weights is None else (x, y, weights),
            batch_size,
            True,
            model.seed,
            initial_epoch,
            sparse,
            fill,
            share,
            model.has_sparse_step,
        )
        return one_pass.repeat()

    @tf.function(autograph=False)
    def step(batches: tf.distribute.DistributedIterator, wants_to_stop: tf.Tensor) -> tf.Tensor:
        def replica_step(batch: tuple[tf.Tensor, ...]) -> tf.Tensor:
            return tf.stack([model.train_step(batch)["loss"], wants_to_stop])

        return strategy.reduce("MEAN", strategy.run(replica_step, (next(batches),)), axis=None)

    batches = iter(strategy.distribute_datasets_from_function(own_batches))
    listeners = keras.callbacks.CallbackList(
        list(callbacks), add_history=True, model=model, epochs=epochs, steps=steps, verbose=0
    )
    model.stop_training = False
    listeners.on_train_begin()
    for epoch in range(initial_epoch, epochs):
        model.reset_metrics()
        listeners.on_epoch_begin(epoch)
        for batch in range(steps):
            listeners.on_train_batch_begin(batch)
            loss, stopping = step(batches, tf.constant(float(model.stop_training))).numpy().tolist()
            listeners.on_train_batch_end(batch, {"loss": loss})
            if stopping:
                break
        listeners.on_epoch_end(epoch, {"loss": loss})
        if any_worker(strategy, model.stop_training):
            break
    listeners.on_train_end()
    if rows is not None:
        model.conclude(*rows)
    return model.history
