"""Keras layers, usable in any model."""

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
