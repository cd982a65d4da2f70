"""Turns what `Classifier` is given into a `Dataset` or a `Stream`."""

from dataclasses import replace
from typing import TypeAlias

from dela_tf.data import Dataset, ReadOptions, Schema, Stream
from dela_tf.data.conform import (
    GivenFeatures,
    GivenLabels,
    as_labels,
    as_picture_table,
    conform,
    conform_features,
    from_memory,
    without_skipped_rows,
)
from dela_tf.errors import InputError, listing, notify, require
from dela_tf.training.streaming import most_held_rows

GivenData: TypeAlias = GivenFeatures | Dataset | Stream
GivenValidation: TypeAlias = Dataset | Stream | tuple[GivenFeatures, GivenLabels]


def training_data(
    X: GivenData, y: GivenLabels | None, options: ReadOptions, own_backbone: bool
) -> Dataset | Stream:
    """Convert new data. Arrays of pictures are left as they are for a model's `own_backbone`."""
    if not isinstance(X, Dataset | Stream):
        pictures = None if own_backbone else as_picture_table(X)
        if pictures is not None:
            X, options = pictures, replace(options, image=list(pictures))
        return from_memory(X, y, options)
    kind = type(X).__name__
    require(y is None, "y", f"left out with a {kind}", "labels")
    if given := options.given():
        reader = "`read`" if isinstance(X, Dataset) else "the stream"
        raise InputError(f"With a {kind}, give {listing(given)} to {reader}.")
    return X


def validation_rows(given: GivenValidation, schema: Schema, options: ReadOptions) -> Dataset:
    """Convert a `Dataset` or a pair `(X, y)`, or draw a sample of a `Stream`."""
    if not isinstance(given, Stream):
        X, y = (given, None) if isinstance(given, Dataset) else given
        return conformed(schema, X, y, options)
    most = most_held_rows(len(schema.label_names))
    rows = given.random_rows(most, schema)
    if len(rows) == most:
        notify(f"Validation uses a random {most:,} rows of {given.path}.")
    return rows


def conformed(
    schema: Schema, X: GivenFeatures | Dataset, y: GivenLabels | None, options: ReadOptions
) -> Dataset:
    """Labelled rows with the columns and labels of `schema`."""
    if isinstance(X, Dataset):
        return conform(X, schema)
    x = conform_features(X, schema, None, options)
    labels = as_labels(y, x.shape[0], schema.label_names)
    return without_skipped_rows(
        Dataset(x, labels, labels.names, schema.feature_names, schema.kinds)
    )
