"""Turns what `Classifier` is given into a `Dataset` or a `Stream`."""

from dataclasses import replace
from typing import TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

from dela_tf.data import Dataset, ReadOptions, Schema, Stream
from dela_tf.data.conform import (
    GivenFeatures,
    GivenLabels,
    as_labels,
    as_picture_table,
    conform,
    conform_features,
    from_memory,
    relabelled,
    with_described_labels,
    without_skipped_rows,
)
from dela_tf.data.dataset import FileConventions
from dela_tf.data.reading import merged
from dela_tf.data.stream import SAMPLE_ROWS
from dela_tf.data.tables.names import with_clean_names
from dela_tf.data.tables.roles import given_roles, read_roles, role_columns
from dela_tf.support.errors import InputError, listing, notify, require
from dela_tf.training.split import Split

GivenData: TypeAlias = GivenFeatures | Dataset | Stream
GivenValidation: TypeAlias = Dataset | Stream | tuple[GivenFeatures, GivenLabels | None]


def training_data(
    X: GivenData, y: GivenLabels | None, options: ReadOptions, own_backbone: bool
) -> Dataset | Stream:
    """Convert new data. Arrays of pictures are left as they are for a model's `own_backbone`."""
    if not isinstance(X, Dataset | Stream):
        pictures = None if own_backbone else as_picture_table(X)
        if pictures is not None:
            X, options = pictures, replace(options, image=list(pictures))
        return with_described_labels(from_memory(X, y, options))
    kind = type(X).__name__
    require(y is None, "y", f"left out with a {kind}", "labels")
    if options.label_map and isinstance(X, Dataset):
        own = ReadOptions(label_map=options.label_map).over(X.options)
        X, options = (
            relabelled(X.replace(options=own), own.renaming),
            replace(options, label_map=None),
        )
    if options.descriptions and isinstance(X, Dataset):
        own = ReadOptions(label_descriptions=options.label_descriptions)
        X, options = (
            with_described_labels(X.replace(options=own.over(X.options))),
            replace(options, label_descriptions=None),
        )
    if given := options.given():
        reader = "`read`" if isinstance(X, Dataset) else "the stream"
        raise InputError(f"With a {kind}, give {listing(given)} to {reader}.")
    if isinstance(X, Stream) and X.options.descriptions and not X.schema.options.locates_labels:
        return X.random_rows(SAMPLE_ROWS)  # No row is labelled, so a sample says all.
    return X


def update_data(
    X: GivenData, y: GivenLabels | None, options: ReadOptions, earlier: Schema
) -> Dataset:
    """Convert an update's rows: with the earlier inputs, and the earlier labels before new ones."""
    if isinstance(X, Dataset | Stream):
        schema = earlier.relabelled(options.over(X.options))
        data = training_data(X, y, options, own_backbone=False)
    else:
        schema = earlier.relabelled(options)
        data = conformed(schema.with_open_labels(), X, y, options)
    if isinstance(data, Stream):
        notify("An update cannot stream, and needs all rows in memory.")
        data = data.whole()
    data = merged([conform(data, schema.with_open_labels())], schema.label_names)
    own = ReadOptions(label_descriptions=options.label_descriptions)
    data = with_described_labels(
        data.replace(options=own.over(data.options.over(schema.options))), in_use=False
    )
    if new := data.label_names[len(schema.label_names) :]:
        notify(
            f"The new labels {listing(new)} follow the earlier model's {len(schema.label_names)}."
        )
    return data


def validation_rows(given: GivenValidation, schema: Schema, options: ReadOptions) -> Dataset:
    """Convert a `Dataset` or a pair `(X, y)`, or draw a sample of a `Stream`."""
    if not isinstance(given, Stream):
        X, y = (given, None) if isinstance(given, Dataset) else given
        return conformed(schema, X, y, options)
    most = Split().most_held_rows(len(schema.label_names))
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
    by_name = isinstance(y, pd.DataFrame) and schema.options.hierarchy  # It may lack the parents.
    labels = as_labels(
        y, x.shape[0], options.over(schema.options), None if by_name else schema.label_names or None
    )
    data = Dataset(x, labels, labels.names, schema.feature_names, schema.kinds)
    if isinstance(y, pd.DataFrame):
        data = data.replace(options=ReadOptions(labels=labels.names))
    if isinstance(X, pd.DataFrame):
        table, options = with_clean_names(X), options.over(schema.options)
        roles = role_columns(list(table.columns), options, required=False)
        data = data.replace(
            **read_roles(table, roles, options, schema.conventions or FileConventions())
        )
    return without_skipped_rows(conform(data, schema))


def with_given_roles(
    data: Dataset | Stream, sample_weight: ArrayLike | None, groups: ArrayLike | None
) -> Dataset | Stream:
    """Attach the arguments of `fit`, which take the place of any such columns."""
    if sample_weight is None and groups is None:
        return data
    if isinstance(data, Stream):
        raise InputError(
            "A stream takes its weights and groups from columns; give it `weight` or `group`."
        )
    return data.replace(**given_roles(len(data), sample_weight, groups))
