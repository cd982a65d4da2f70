"""From data to a run: `prepare` makes a `Task`, `plan_for` a `Plan`, and `train` the `Run`."""

from dela_tf.models.epochs.callbacks import (
    DivergedError,
    KeepBest,
    StopOnSignal,
    ValidationMetrics,
    WeightAverage,
)
from dela_tf.models.epochs.distributed import is_chief, strategy_from_environment
from dela_tf.models.epochs.settings import Settings
from dela_tf.models.optimizers import FusedAdam, SparseAdam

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
