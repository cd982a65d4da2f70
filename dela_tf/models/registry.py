"""The zoo's models by name, and from a `.keras` file."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import keras

from dela_tf.support import checks
from dela_tf.support.errors import InputError, listing, quote

ModelClass = TypeVar("ModelClass", bound=type)

_LAYERS = ("backbone", "front_ends")  # These options cannot be set on a command line.
_MODELS: dict[str, type] = {}


def register(name: str, stored_as: str | None = None) -> Callable[[ModelClass], ModelClass]:
    """Add a model class to the zoo under `name`, and make it loadable from `.keras` files.

    Those files call the class by its own name, or by `stored_as`.
    """

    def add(cls: ModelClass) -> ModelClass:
        _MODELS[name] = keras.saving.register_keras_serializable("dela_tf", stored_as)(cls)
        return cls

    return add


def names() -> list[str]:
    """The names of all models."""
    return sorted(_MODELS)


def get(name: str) -> Any:
    """The class registered as `name`."""
    return _MODELS[checks.choice("model", name, names())]


def options(name: str) -> dict[str, Any]:
    """The keyword options that a model takes, with their defaults."""
    return get(name).options()


def create(name: str, num_labels: int, **model_options: Any) -> Any:
    """Build a model by name: `create("dela", num_labels=374, beta=1e-4)`."""
    known = options(name)
    if unknown := sorted(model_options.keys() - known.keys() - {"dtype", "trainable"}):
        raise InputError(
            f"The model {name!r} has no option {listing(unknown)}; it takes {listing(known, 30)}."
        )
    return get(name)(num_labels, **model_options)


def describe(name: str) -> dict[str, Any]:
    """What `dela models` and the manual say of a model."""
    cls = get(name)
    return {
        "name": name,
        "class": cls.__name__,
        "summary": cls.__doc__.splitlines()[0],
        **{field: getattr(cls, field) for field in ("source", "use", "cost", "departures")},
        "label_limit": cls.label_limit,
        "masks_unknown_labels": cls.masks_unknown_labels,
        "options": {key: value for key, value in options(name).items() if key not in _LAYERS},
    }


def load_keras_file(path: Path) -> keras.Model:
    """The model in `path`, uncompiled. Layers that would run stored code are refused."""
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} does not load as a Keras model ({quote(error, limit=150)}); if it has custom "
            "layers, export it from Python with `dela_tf.serving`."
        ) from None
