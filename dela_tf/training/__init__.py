"""Recipes, the optimizer, callbacks and the training loop."""

from dela_tf.models.optimizers import FusedAdam, SparseAdam
from dela_tf.training.callbacks import (
    DivergedError,
    KeepBest,
    StopOnSignal,
    ValidationMetrics,
    WeightAverage,
)
from dela_tf.training.distributed import is_chief, strategy_from_environment
from dela_tf.training.plan import Settings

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
