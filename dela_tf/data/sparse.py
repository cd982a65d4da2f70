"""`scipy.sparse`, imported on first use. A table is tagged without it in the light install."""

import sys
from importlib import import_module
from typing import Any


def issparse(x: object) -> bool:
    """Say whether `x` is a SciPy matrix, which it cannot be before SciPy is imported."""
    return "scipy.sparse" in sys.modules and import_module("scipy.sparse").issparse(x)


def __getattr__(name: str) -> Any:  # SciPy has no types.
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module("scipy.sparse"), name)
