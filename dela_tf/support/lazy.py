"""Public names that are imported on first use, since TensorFlow and KerasTuner take seconds."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import wrapt

_BELOW_THE_ZOO = ("internals", "layers", "losses", "embedders", "encoders", "models")


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`. `homes` gives each name's module, which may be the name itself."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        return module if homes[name] == name else getattr(module, name)

    return find


def register_with_keras() -> None:
    """Import the zoo as soon as Keras is imported, so that `keras.saving.load_model` knows it."""

    def import_zoo(keras: ModuleType) -> None:
        # If one of these is importing Keras, it is half done, and the zoo could not import it.
        under_way = any(f"dela_tf.{name}" in sys.modules for name in _BELOW_THE_ZOO)
        if not under_way and keras.backend.backend() == "tensorflow":
            import_module("dela_tf.models")
            import_module("dela_tf.run.migrations").register_keras_classes()

    wrapt.register_post_import_hook(import_zoo, "keras")


def import_keras_without_extras() -> None:
    """Import Keras, but not the libraries of its galleries and wrappers, which take a second.

    Those parts of Keras are then missing from the process, so this is for commands alone.
    """
    hidden = [name for name in ("matplotlib", "sklearn") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("keras")
    finally:
        for name in hidden:
            del sys.modules[name]
