"""Copies of a classifier: what identifies one, and training many without running out of memory."""

import hashlib
import warnings
from collections.abc import Mapping
from typing import Any

import keras
from sklearn.base import clone

from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.support.files import to_json


def chosen_params(classifier: Classifier) -> dict[str, Any]:
    """The parameters that differ from the defaults and bear on the result."""
    defaults = {**Classifier().get_params(), "verbose": classifier.verbose}
    params = classifier.get_params().items()
    return {name: value for name, value in params if repr(value) != repr(defaults[name])}


def digest(value: Any) -> str:
    """A digest of plain JSON values."""
    return hashlib.sha256(to_json(value, sort_keys=True).encode()).hexdigest()[:16]


def free_earlier_models() -> None:
    """Release what Keras and TensorFlow still hold of models that are no longer in use."""
    keras.backend.clear_session(free_memory=True)


def with_options(classifier: Classifier, options: Mapping[str, object]) -> Classifier:
    """An unfitted copy with these settings or model options added."""
    return clone(classifier).set_params(options={**(classifier.options or {}), **options})


def fit_copy(
    classifier: Classifier, rows: Dataset, validation: Dataset | None = None
) -> Classifier:
    """A copy fitted on `rows`, once the memory of earlier copies is freed."""
    free_earlier_models()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The labels .* never vary")  # Usual for rare labels.
        return clone(classifier).fit(rows, validation_data=validation)
