"""Trains one of many copies of a classifier."""

import gc
import warnings
from collections.abc import Mapping

import keras
from sklearn.base import clone

from dela_tf.classifier import Classifier
from dela_tf.data import Dataset


def free_earlier_models() -> None:
    """Release what Keras and TensorFlow still hold of models that are no longer in use."""
    keras.backend.clear_session()
    gc.collect()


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
