"""What `model.fit` does, on several replicas. Keras' own `fit` fails on more than one worker."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from dela_tf import internals
from dela_tf.data.trainable import AnyLabels
from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.batches import ModelInput, Share, batch_rows
from dela_tf.training.cluster import any_worker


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
