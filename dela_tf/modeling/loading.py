"""Opens a `.keras` file, with a clear error if it cannot be."""

import zipfile
from pathlib import Path

import keras

from dela_tf.errors import InputError, quote


def load_keras_file(path: Path) -> keras.Model:
    """The model in `path`, uncompiled. Layers that would run stored code are refused."""
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} does not load as a Keras model ({quote(error, limit=150)}); if it has custom "
            "layers, export it from Python with `dela_tf.serving`."
        ) from None
