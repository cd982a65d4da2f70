"""Whether there is anything to learn from a data set."""

from collections.abc import Container
from typing import TypeAlias

import numpy as np

from dela_tf.data.dataset import Dataset
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import DiskMatrix
from dela_tf.support.errors import InputError, listing, notify

AnyLabels: TypeAlias = np.ndarray | Labels | DiskMatrix


def check_trainable(data: Dataset) -> None:
    """Refuse labels that teach nothing, and point out constant ones."""
    check_labels(data.x.shape, data.sparse_labels, data.label_names)


def label_counts(y: AnyLabels) -> tuple[np.ndarray, np.ndarray]:
    """For each label, how many rows have it and how many know it: (labels,) twice."""
    if isinstance(y, Labels | DiskMatrix):
        return y.counts()
    return np.asarray(np.nansum(y, axis=0, dtype=np.float64)), (~np.isnan(y)).sum(axis=0)


def check_labels(
    x_shape: tuple, y: AnyLabels, names: list[str], named: Container[str] = ()
) -> None:
    """`check_trainable` for labels (rows, labels) wherever they are kept.

    A label that is `named` can be predicted although it never varies.
    """
    positives, known = label_counts(y)
    positive, negative = positives > 0, known > positives
    if x_shape[0] < 2 or not x_shape[1]:
        raise InputError(f"Training needs two rows and a feature; the shape is {x_shape}.")
    if len(known) and not known.any():
        raise InputError(
            "Every label is unknown, so there is nothing to learn; add labels, or "
            "--label-descriptions."
        )
    if not positive.any():
        raise InputError("No row has any label; check the label columns with `dela inspect`.")
    if not negative.any():
        raise InputError(
            "No label is ever known to be absent; if blank means no, add --blank-is-no."
        )
    if constant := [
        names[index]
        for index in np.flatnonzero(~(positive & negative))
        if names[index] not in named
    ]:
        notify(f"The labels {listing(constant)} never vary in training, and cannot be learnt.")


def rows_by_label_count(data: Dataset) -> np.ndarray:
    """Count the labelled rows that have exactly one label, and those that do not: (2,)."""
    y = data.sparse_labels
    single = np.count_nonzero(y.cells @ np.ones(len(y.names)) == 1)  # An unknown cell gives NaN.
    return np.array([single, np.count_nonzero(~y.unlabelled) - single])


def labelled_rows(data: Dataset) -> np.ndarray:
    """Mark the rows of which any label is known, (rows,)."""
    y = data.sparse_labels
    unknown = np.bincount(y.cells.tocoo().row, np.isnan(y.cells.data), len(y))
    return ~y.unlabelled & (unknown < len(y.names))


def is_labelled(data: Dataset) -> bool:
    """Say whether any label of any row is known."""
    return bool(labelled_rows(data).any())
