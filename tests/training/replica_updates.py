"""Run as a script: prints how far apart two steps on one and on two replicas leave the weights."""

import json

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.gates import RelaxedBernoulliGate
from dela_tf.models import DELA
from dela_tf.models.epochs.distributed import fit_replicas
from dela_tf.training import FusedAdam
from tests.samples import matrix_task

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

# Every row gets the same draws, whichever replica it is on.
keras.random.normal = lambda shape, **_: tf.broadcast_to(tf.sin(tf.range(50.0)), shape)
keras.random.uniform = lambda shape, **_: tf.fill(shape, 0.37)
RelaxedBernoulliGate.sample_relaxed = lambda _, logits: tf.sigmoid(logits)
X, Y = matrix_task(rows=32)


def change(devices, beta=0.5, l2=0.1, clip=None):
    strategy = tf.distribute.MirroredStrategy(devices) if devices else tf.distribute.get_strategy()
    with strategy.scope():
        model = DELA(6, beta=beta, seed=0)
        model.build((None, 20))
        # With so large an epsilon Adam is near SGD, and a wrongly scaled gradient shows.
        model.compile(FusedAdam(1.0, l2, epsilon=1.0, global_clipnorm=clip))
        model.optimizer.build(model.trainable_weights)
    before = model.get_weights()
    if devices:
        fit_replicas(strategy, model, X, Y, batch_size=16, epochs=1, initial_epoch=0, callbacks=[])
    else:
        model.fit(X, Y, batch_size=16, verbose=0)
    return np.concatenate(
        [(a - b).ravel() for a, b in zip(model.get_weights(), before, strict=True)]
    )


def gap(first, second):
    return float(np.linalg.norm(first - second) / np.linalg.norm(first))


TWO, plain = ["CPU:0", "CPU:1"], change(None)
gaps = {
    "replicas": gap(plain, change(TWO)),
    "clipped": gap(change(None, clip=0.1), change(TWO, clip=0.1)),
    "doubled_kl": gap(plain, change(None, beta=1.0)),
    "doubled_l2": gap(plain, change(None, l2=0.2)),
}
print(json.dumps(gaps))
