"""Multi-label classification with DELA, on TensorFlow and Keras.

Names are imported on first use, so that reading data and computing metrics never wait for
TensorFlow.
"""

import pkgutil
from typing import TYPE_CHECKING

from dela_tf.support.lazy import on_first_use, register_with_keras

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier, load
    from dela_tf.data import Dataset, Stream, read
    from dela_tf.support.errors import DataNotice, InputError

__version__ = "0.4.0"
__all__ = ["Classifier", "DataNotice", "Dataset", "InputError", "Stream", "load", "read"]

_HOMES = {
    **dict.fromkeys(("Classifier", "load"), "classifier"),
    **dict.fromkeys(("Dataset", "Stream", "read"), "data"),
    **dict.fromkeys(("DataNotice", "InputError"), "support.errors"),
}
_MODULES = [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]
__getattr__ = on_first_use(__name__, _HOMES | {name: name for name in _MODULES})
register_with_keras()


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES, "__version__"})
