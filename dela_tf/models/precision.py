"""Makes a model's dtype policy hold for its layers, whatever Keras' global policy is."""

from contextlib import AbstractContextManager, nullcontext

import keras


def pass_policy_on(layer: keras.Layer, spared: keras.Layer | None) -> None:
    """Give a layer's policy to all within it, but for `spared` and any that `needs_float32`."""
    for inner in layer._flatten_layers(include_self=False, recursive=False):
        if inner is not spared:
            if not getattr(inner, "needs_float32", False):
                inner.dtype_policy = layer.dtype_policy
            pass_policy_on(inner, spared)


def autocast(model: keras.Model) -> AbstractContextManager:
    """Read weights in the compute type, as Keras arranges within `call` but nowhere else."""
    if model.compute_dtype == model.variable_dtype:
        return nullcontext()
    return keras.src.backend.common.AutocastScope(model.compute_dtype)
