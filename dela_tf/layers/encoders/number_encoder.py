"""Numbers: selection, missing values and scaling."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

# The typical length of an encoded row. One length for all data lets one L2 penalty suit it all.
ROW_LENGTH = 3.0
_CLIP_DEVIATIONS = 6.0
_BAG_WIDTH, _BAG_DENSITY = 100, 0.25
_OUTLIER_COLUMN = 4.0


def is_bag(width: int, density: float) -> bool:
    """Whether features are like a bag of words: many, and mostly zero."""
    return width >= _BAG_WIDTH and density < _BAG_DENSITY


def fit_numbers(x: Any, scaling: str, keep_count: int | None, flag_missing: bool) -> dict[str, Any]:
    """The arguments of a `NumberEncoder`, from training rows (an array or a CSR matrix).

    Args:
        x: (rows, columns), NaN where missing.
        scaling: "unit" maps each column onto [0, 1], and leaves binary ones alone. "auto" keeps
            the zeros of a bag of words and standardises other data; either way rows come out
            about `ROW_LENGTH` long. "none" changes nothing.
        keep_count: Keep only this many columns, those most often non-zero.
        flag_missing: Add an indicator for each column that has missing values.
    """
    x = sp.csr_matrix(x, dtype=np.float64, copy=True)
    x.eliminate_zeros()
    (rows, width), keep = x.shape, None
    if keep_count is not None and keep_count < width:
        frequency = np.bincount(x.indices[~np.isnan(x.data)], minlength=width)
        keep = np.sort(np.argsort(-frequency, kind="stable")[:keep_count])
        x = x[:, keep]
    mean, variance, low, high = np.nan_to_num(
        [*mean_variance_axis(x, axis=0), *min_max_axis(x, axis=0, ignore_nan=True)]
    )
    center, scale = np.zeros_like(mean), np.ones_like(mean)
    limit = None
    if scaling == "unit":
        binary = np.bincount(x.indices[np.nan_to_num(x.data, nan=1) != 1], minlength=len(mean)) == 0
        center = np.where(binary, 0, low)
        scale = 1 / np.where(binary | (high == low), 1, high - low)
    elif scaling == "auto" and is_bag(len(mean), x.nnz / (rows * len(mean))):
        # Relative sizes carry meaning here (TF-IDF), so only a column on another scale is shrunk.
        largest = np.maximum(high, -low)
        usual = np.median(largest[largest > 0]) if largest.any() else 1.0
        scale = 1 / np.where(largest > _OUTLIER_COLUMN * usual, largest, usual)
        lengths = np.sqrt((x @ sp.diags(scale)).power(2).sum(axis=1))
        scale *= ROW_LENGTH / (np.nanmean(lengths) if (lengths > 0).any() else ROW_LENGTH)
    elif scaling == "auto":
        gain = min(1.0, ROW_LENGTH / np.sqrt(len(mean)))
        varies = (high > low) & (variance > 0)
        center, scale = mean, gain * varies / np.sqrt(np.where(varies, variance, 1))
        limit = gain * _CLIP_DEVIATIONS
    flags = np.unique(x.indices[np.isnan(x.data)]) if flag_missing else np.array([])
    return {
        "width": width,
        "keep": None if keep is None else keep.tolist(),
        "fill": mean.tolist(),
        "center": center.tolist(),
        "scale": np.minimum(scale, 1e30).tolist(),
        "limit": limit and float(limit),
        "flags": flags.tolist(),
    }


class NumberEncoder(keras.layers.Layer):
    """(rows, width) raw numbers -> (rows, output_width). Converts to TFLite's builtin ops.

    In order: take the columns `keep`; replace NaN by `fill`; compute `(x - center) * scale`; clip
    to +-`limit`; append, for the kept columns `flags`, whether the value was missing. A step whose
    argument is None is skipped.
    """

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__(dtype="float32")
        self.keep = None if spec["keep"] is None else np.array(spec["keep"], np.int32)
        self.flags = np.array(spec["flags"], np.int32)
        self.fill, self.center = (np.array(spec[key], np.float32) for key in ("fill", "center"))
        self.limit = spec["limit"]
        self.rescale = keras.layers.Rescaling(np.array(spec["scale"], "f4"), dtype="float32")
        self.output_width = len(spec["scale"]) + len(spec["flags"])
        self.built = True

    def call(self, x: tf.Tensor, constant: Callable[[Any], Any] | None = None) -> tf.Tensor:
        """`constant` puts an array into the graph, for a converter that would round it."""
        if self.keep is not None:
            x = tf.gather(x, self.keep, axis=1)
        missing = tf.not_equal(x, x)
        fill, center = (constant(part) if constant else part for part in (self.fill, self.center))
        x = tf.where(missing, fill, x) - center
        x = x * constant(self.rescale.scale) if constant else self.rescale(x)
        if self.limit:
            x = tf.clip_by_value(x, -self.limit, self.limit)
        if self.flags.size:
            x = tf.concat([x, tf.gather(tf.cast(missing, x.dtype), self.flags, axis=1)], axis=1)
        return x
