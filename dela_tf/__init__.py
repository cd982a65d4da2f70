"""Multi-label classification with DELA, on TensorFlow and Keras.

Names are imported on first use, so that reading data and computing metrics never wait for
TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier, load
    from dela_tf.data import Dataset, Stream, read
    from dela_tf.errors import DataNotice, InputError

__version__ = "0.1.0"
__all__ = ["Classifier", "DataNotice", "Dataset", "InputError", "Stream", "load", "read"]

_HOMES = {
    "Classifier": "classifier",
    "load": "classifier",
    "Dataset": "data",
    "Stream": "data",
    "read": "data",
    "DataNotice": "errors",
    "InputError": "errors",
}
_MODULES = (
    "data",
    "datasets",
    "metrics",
    "layers",
    "losses",
    "models",
    "training",
    "experiments",
    "serving",
)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"dela_tf.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"dela_tf.{name}")
    raise AttributeError(f"module 'dela_tf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES, "__version__"})
