"""Numbers: selection, missing values and scaling."""

from collections.abc import Iterator, Mapping
from typing import Self, TypedDict

import numpy as np
import pandas as pd
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.matrices import Features, Matrix, dense_array, is_numbered, stack_rows, to_csr
from dela_tf.data.tables.columns import NUMBER, ColumnKind
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, ColumnEncoder, EncodingOptions, Feature, Tensors
from dela_tf.layers.tensors import rows_per_batch

_FILLED_PER_SAMPLE_ROW = 20
_CLIP_DEVIATIONS = 6.0
_BAG_WIDTH, _BAG_DENSITY = 100, 0.25
_OUTLIER_COLUMN = 4.0


class NumberSpec(TypedDict):
    """`NumberEncoder` explains the fields. `width` is the number of raw columns."""

    columns: list[str]
    width: int
    keep: list[int] | None
    fill: list[float]
    center: list[float]
    scale: list[float]
    limit: float | None
    flags: list[int]


def is_bag(width: int, density: float) -> bool:
    """Whether features are like a bag of words: many, and mostly zero."""
    return width >= _BAG_WIDTH and density < _BAG_DENSITY


def fit_numbers(
    x: Matrix, columns: list[str], scaling: str, keep_count: int | None, flag_missing: bool
) -> NumberSpec:
    """Learn how to fill and scale numbers from training rows.

    Args:
        x: (rows, columns), NaN where missing.
        columns: The names of the export's inputs.
        scaling: "unit" maps each column onto [0, 1], and leaves binary ones alone. "auto" keeps
            the zeros of a bag of words and standardises other data; either way rows come out
            about `ROW_LENGTH` long. "none" changes nothing.
        keep_count: Keep only this many columns, those most often non-zero.
        flag_missing: Add an indicator for each column that has missing values.
    """
    from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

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
        scale *= base.ROW_LENGTH / (np.nanmean(lengths) if (lengths > 0).any() else base.ROW_LENGTH)
    elif scaling == "auto":
        gain = min(1.0, base.ROW_LENGTH / np.sqrt(len(mean)))
        varies = (high > low) & (variance > 0)
        center, scale = mean, gain * varies / np.sqrt(np.where(varies, variance, 1))
        limit = gain * _CLIP_DEVIATIONS
    flags = np.unique(x.indices[np.isnan(x.data)]) if flag_missing else np.array([])
    return {
        "columns": columns,
        "width": width,
        "keep": None if keep is None else keep.tolist(),
        "fill": mean.tolist(),
        "center": center.tolist(),
        "scale": np.minimum(scale, 1e30).tolist(),
        "limit": limit and float(limit),
        "flags": flags.tolist(),
    }


@base.register("numbers")
class NumberEncoder(ColumnEncoder[NumberSpec]):
    """Encodes all numeric columns of a table together, in operations that TFLite has built in.

    In order, it takes the columns `keep`, replaces NaN by `fill`, computes `(x - center) * scale`
    and clips that to +-`limit`. It then appends, for the kept columns `flags`, whether the value
    was missing. A step whose field is None is skipped.
    """

    kinds = (ColumnKind(NUMBER),)

    def __init__(self, spec: NumberSpec) -> None:
        super().__init__(spec)
        self.keep = None if spec["keep"] is None else np.array(spec["keep"], np.int32)
        self.flags = np.array(spec["flags"], np.int32)
        self.statistics = np.array([spec["fill"], spec["center"], spec["scale"]], np.float32)

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix]]:
        if names := cls.own_columns(kinds):
            x = _as_matrix(table[names])
            encoder = cls(fit_numbers(x, names, options.scaling, None, flag_missing=True))
            yield encoder, encoder.encode_matrix(x)

    @property
    def width(self) -> int:
        return len(self.spec["scale"]) + len(self.flags)

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        return dict.fromkeys(self.columns, tf.TensorSpec((None,), tf.float32))

    def graph(self, inputs: Tensors) -> tf.Tensor:
        return self.lite_graph(self.lite_input(inputs), tf.constant)

    def encode(self, x: Features) -> Matrix:
        return self.encode_matrix(_as_matrix(x[self.columns]))

    def encode_matrix(self, x: Matrix) -> Matrix:
        """Encode raw numbers (rows, columns). Sparse ones stay so if scaling keeps their zeros."""
        if not sp.issparse(x) or self.statistics[1].any():
            step = rows_per_batch(x.shape[1])
            batches = (dense_array(x[i : i + step]) for i in range(0, x.shape[0], step))
            return stack_rows([self.lite_graph(batch, tf.constant).numpy() for batch in batches])
        x = to_csr(x if self.keep is None else x[:, self.keep]).copy()
        x.sum_duplicates()
        flags = x[:, self.flags]
        flags.data = np.isnan(flags.data).astype(np.float32)
        x.data = self._scaled(x.data, *self.statistics[:, x.indices]).numpy()
        x = sp.hstack([x, flags], format="csr")
        x.eliminate_zeros()
        return x

    def _scaled(
        self, x: tf.Tensor, fill: tf.Tensor, center: tf.Tensor, scale: tf.Tensor
    ) -> tf.Tensor:
        x, limit = (tf.where(tf.not_equal(x, x), fill, x) - center) * scale, self.spec["limit"]
        return tf.clip_by_value(x, -limit, limit) if limit else x

    def lite_input(self, inputs: Tensors) -> tf.Tensor:
        return tf.stack([inputs[name] for name in self.columns], axis=1)

    @property
    def lite_spec(self) -> tf.TensorSpec:
        return tf.TensorSpec((None, self.spec["width"]), tf.float32)

    def lite_graph(self, x: tf.Tensor, constant: base.Constant) -> tf.Tensor:
        if self.keep is not None:
            x = tf.gather(x, self.keep, axis=1)
        scaled = self._scaled(x, *map(constant, self.statistics))
        missing = tf.cast(tf.not_equal(x, x), tf.float32)
        if not self.statistics[2].any():  # The converter makes a product with zeros lose its rows.
            scaled = tf.minimum(missing, 0.0)
        if not self.flags.size:
            return scaled
        return tf.concat([scaled, tf.gather(missing, self.flags, axis=1)], axis=1)

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        encoding["numbers"] = self.columns

    def features(self, schema: Schema) -> list[Feature]:
        names = self.columns if schema.kinds else schema.feature_names
        if is_numbered(names):
            names = [f"feature {name}" for name in names]
        kept = names if self.keep is None else [names[index] for index in self.keep]
        centred = (self.statistics[1] != 0) & bool(self.spec["limit"])
        values = [Feature(name, is_centred=both) for name, both in zip(kept, centred, strict=True)]
        return values + [Feature(f"{kept[index]} is missing") for index in self.flags]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        return dict(zip(self.columns, self.sample_matrix(random, rows, gaps).T, strict=True))

    def sample_matrix(self, random: np.random.Generator, rows: int, gaps: bool) -> np.ndarray:
        """Make up raw numbers of shape (rows, columns), each column on its own scale."""
        _, center, scale = self.statistics.astype(np.float64)
        spread = np.divide(0.3, scale, out=np.ones_like(scale), where=scale > 0)
        drawn = center + spread * random.standard_normal((rows, len(scale)))
        if not center.any():  # They are made as sparse as such data tends to be.
            drawn = abs(drawn) * (random.random(drawn.shape) < _FILLED_PER_SAMPLE_ROW / len(scale))
        numbers = np.zeros((rows, self.spec["width"]), np.float32)
        numbers[:, slice(None) if self.keep is None else self.keep] = drawn
        if gaps:
            numbers[::3, random.integers(numbers.shape[1])] = np.nan
        return numbers


def _as_matrix(table: pd.DataFrame) -> Matrix:
    """Convert to float32, which is all the precision that an export's inputs have."""
    if not any(isinstance(dtype, pd.SparseDtype) for dtype in table.dtypes):
        return table.to_numpy(np.float32)
    columns = [to_csr(column.to_numpy(np.float32)[None]) for _, column in table.items()]
    return sp.vstack(columns).T.tocsr()
