"""A column of vectors as a matrix."""

from collections.abc import Collection

import numpy as np

from dela_tf.support.errors import InputError


def stacked(cells: Collection[np.ndarray], column: str, width: int) -> np.ndarray:
    """Return the vectors as float32 of shape (rows, width), with NaN for a missing one."""
    if others := set(map(len, cells)) - {0, width}:
        raise InputError(
            f"Column {column!r} holds vectors of {min(others)} numbers, and the model takes "
            f"{width}; make them as the training rows' were made."
        )
    missing = np.full(width, np.nan, np.float32)
    return np.stack([cell if len(cell) else missing for cell in cells])
