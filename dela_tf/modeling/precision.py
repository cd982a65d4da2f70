"""Makes a model's dtype policy hold for its layers, whatever Keras' global policy is."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import keras

from dela_tf import internals


def pass_policy_on(layer: keras.Layer, spared: Sequence[keras.Layer]) -> None:
    """Give a layer's policy to all within it, but for `spared` and any that `needs_float32`."""
    for inner in internals.direct_sublayers(layer):
        if not any(inner is other for other in spared):
            if not getattr(inner, "needs_float32", False):
                inner.dtype_policy = layer.dtype_policy
            pass_policy_on(inner, spared)


def autocast(model: keras.Model) -> AbstractContextManager:
    """Read weights in the compute type, as Keras arranges within `call` but nowhere else."""
    if model.compute_dtype == model.variable_dtype:
        return nullcontext()
    return internals.autocast_scope(model.compute_dtype)
