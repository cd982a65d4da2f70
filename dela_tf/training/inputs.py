"""Turns what `Classifier` is given into a `Dataset` or a `Stream`."""

from typing import Any, TypeAlias

from dela_tf.data import Dataset, ReadOptions, Schema, Stream
from dela_tf.data.conform import (
    GivenFeatures,
    GivenLabels,
    as_labels,
    conform,
    conform_features,
    from_memory,
)
from dela_tf.errors import InputError, notify, require
from dela_tf.modeling import registry
from dela_tf.training.streaming import most_held_rows

GivenData: TypeAlias = GivenFeatures | Dataset | Stream
GivenValidation: TypeAlias = Dataset | Stream | tuple[GivenFeatures, GivenLabels]


def training_data(
    X: GivenData, y: GivenLabels | None, model: str, **column_kinds: Any
) -> Dataset | Stream:
    """New data. A stream is read whole for a model that a solver fits."""
    if not isinstance(X, Dataset | Stream):
        return from_memory(X, y, ReadOptions(**column_kinds))
    kind = type(X).__name__
    require(y is None, "y", f"left out with a {kind}", "labels")
    if any(column_kinds.values()):
        reader = "`read`" if isinstance(X, Dataset) else "the stream"
        raise InputError(f"With a {kind}, give `text`, `category` and `ignore` to {reader}.")
    if isinstance(X, Stream) and registry.get(model).fits_by_solver:
        notify(f"{model} cannot stream and needs all rows in memory; dela can.")
        return X.whole()
    return X


def validation_rows(given: GivenValidation, schema: Schema) -> Dataset:
    """From a `Dataset` or a pair `(X, y)`, or a sample of a `Stream`."""
    if not isinstance(given, Stream):
        return conformed(schema, *((given, None) if isinstance(given, Dataset) else given))
    most = most_held_rows(len(schema.label_names))
    rows = given.random_rows(most, schema)
    if len(rows) == most:
        notify(f"Validation uses a random {most:,} rows of {given.path}.")
    return rows


def conformed(schema: Schema, X: GivenFeatures | Dataset, y: GivenLabels | None) -> Dataset:
    """Labelled rows with the columns and labels of `schema`."""
    if isinstance(X, Dataset):
        return conform(X, schema)
    x = conform_features(X, schema)
    labels = as_labels(y, x.shape[0], schema.label_names)
    return Dataset(x, labels, labels.names, schema.feature_names, schema.kinds)
