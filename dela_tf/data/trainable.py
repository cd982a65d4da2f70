"""Whether there is anything to learn from a data set."""

import numpy as np

from dela_tf.data.dataset import Dataset
from dela_tf.errors import InputError, listing, notify


def check_trainable(data: Dataset) -> None:
    """Refuse labels that nothing can be learnt from, and point out constant ones."""
    y = data.labels
    positive, negative = (y == 1).any(axis=0), (y == 0).any(axis=0)
    if len(data) < 2 or not data.x.shape[1]:
        raise InputError(f"Training needs two rows and a feature; the shape is {data.x.shape}.")
    if y.size and np.isnan(y).all():
        raise InputError("Every label is unknown, so there is nothing to learn; add labels.")
    if not positive.any():
        raise InputError("No row has any label; check the label columns with `dela inspect`.")
    if not negative.any():
        raise InputError(
            "No label is ever known to be absent; if blank means no, add --blank-is-no."
        )
    if constant := [data.label_names[index] for index in np.flatnonzero(~(positive & negative))]:
        notify(f"The labels {listing(constant)} never vary in training, and cannot be learnt.")
