"""Keras layers, usable in any model."""

from dela_tf.layers.kl_regularizer import KLRegularizer
from dela_tf.layers.label_gate_logits import LabelGateLogits
from dela_tf.layers.label_heads import LabelHeads
from dela_tf.layers.relaxed_bernoulli_gate import RelaxedBernoulliGate
from dela_tf.layers.stochastic_perturbation import StochasticPerturbation

__all__ = [
    "KLRegularizer",
    "LabelGateLogits",
    "LabelHeads",
    "RelaxedBernoulliGate",
    "StochasticPerturbation",
]
