"""Tuning, cross-validation and comparison."""

from importlib import import_module
from typing import Any

from dela_tf.experiments.benchmark import cross_validate

__all__ = ["HyperModel", "cross_validate", "tune"]


def __getattr__(name: str) -> Any:
    """Import KerasTuner only for those who use it."""
    home = {"HyperModel": "hypermodel", "tune": "search"}.get(name)
    if home is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{home}"), name)
