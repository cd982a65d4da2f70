"""Recipes, the optimizer, callbacks and the training loop."""

from dela_tf.modeling.optimizer import FusedAdam
from dela_tf.modeling.sparse_optimizer import SparseAdam
from dela_tf.training.callbacks import DivergedError, KeepBest, ValidationMetrics, WeightAverage
from dela_tf.training.cluster import is_chief, strategy_from_environment
from dela_tf.training.interruption import StopOnSignal
from dela_tf.training.settings import Settings

__all__ = [
    "DivergedError",
    "FusedAdam",
    "KeepBest",
    "Settings",
    "SparseAdam",
    "StopOnSignal",
    "ValidationMetrics",
    "WeightAverage",
    "is_chief",
    "strategy_from_environment",
]
