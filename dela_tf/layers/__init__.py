"""Keras layers, usable in any model."""

import keras

from dela_tf.layers.gates import LabelGateLogits, RelaxedBernoulliGate
from dela_tf.layers.heads import LabelHeads
from dela_tf.layers.noise import KLRegularizer, StochasticPerturbation
from dela_tf.layers.pooling import LabelPooling

__all__ = [
    "KLRegularizer",
    "LabelGateLogits",
    "LabelHeads",
    "LabelPooling",
    "RelaxedBernoulliGate",
    "StochasticPerturbation",
]


if keras.backend.backend() != "tensorflow":
    raise ImportError(
        f"dela_tf needs Keras' TensorFlow backend, not {keras.backend.backend()}; set "
        "KERAS_BACKEND=tensorflow before Python starts."
    )
