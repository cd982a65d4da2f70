"""Checks what the metrics are given."""

import numpy as np
from numpy.typing import ArrayLike

from dela_tf.support.errors import InputError


def checked(y_true: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Labels (0, 1, or NaN for unknown) and finite scores, as dense arrays of one 2-D shape."""
    y, s = (
        np.asarray(part.toarray() if hasattr(part, "toarray") else part)
        for part in (y_true, scores)
    )
    if y.ndim != 2 or y.shape != s.shape:
        raise InputError(
            f"Labels and scores must both be (rows, labels); received {y.shape} and {s.shape}."
        )
    y = y.astype(np.float32, copy=False)
    s = s if s.dtype.kind == "f" else s.astype(np.float64)
    if not ((y == 0) | (y == 1) | np.isnan(y)).all():
        raise InputError("Labels must be 0, 1, or NaN for unknown; recode -1/+1 as 0/1.")
    if not np.isfinite(s).all():
        raise InputError("Scores must be finite; these hold NaN or infinity.")
    return y, s


def total_of_defined(values: np.ndarray) -> np.ndarray:
    """The sum and the number of the values that are not NaN, (2,)."""
    defined = values[~np.isnan(values)]
    return np.array([defined.sum(), defined.size], np.float64)


def mean_of_defined(values: np.ndarray) -> float:
    """The mean of the values that are not NaN, or NaN if there are none."""
    return float(ratio(*total_of_defined(values)))


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: float = np.nan) -> np.ndarray:
    """`top / bottom`, and `otherwise` where `bottom` is 0."""
    out = np.full(np.broadcast(top, bottom).shape, otherwise, np.float64)
    return np.divide(top, bottom, out=out, where=np.asarray(bottom) != 0)
