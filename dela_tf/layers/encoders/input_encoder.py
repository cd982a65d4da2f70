"""All of a data set's encoders as one layer, used in training, prediction and exports alike."""

import math
from typing import Any

import keras
import numpy as np
import pandas as pd
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data import columns
from dela_tf.data.dataset import Features, stack_rows, take_rows
from dela_tf.errors import InputError, listing, require
from dela_tf.layers.encoders.category_encoder import CategoryEncoder, fit_categories
from dela_tf.layers.encoders.number_encoder import NumberEncoder, fit_numbers
from dela_tf.layers.encoders.text_encoder import TextEncoder, fit_text
from dela_tf.layers.tensors import dense_array, densify, rows_per_batch

MATRIX_INPUT = "features"
_SPARSE_STORAGE_DENSITY = 0.25


class InputEncoder(keras.layers.Layer):
    """Raw inputs -> features: first the numbers, then the categories, then each text column.

    The input is a dict: `{"features": (rows, width)}` for a matrix, or one (rows,) tensor per
    column for a table. `spec`, from `fit`, is plain JSON and holds everything that was learnt.
    """

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__(dtype="float32", name="input_encoder")
        self._spec = _Untracked(spec)
        self.numbers = NumberEncoder(spec["numbers"]) if spec["numbers"] else None
        self.categories = CategoryEncoder(spec["categories"]) if spec["categories"] else None
        self.texts = [TextEncoder(text) for text in spec["texts"]]
        self.built = True
        self._encode_chunk = tf.function(
            self._blocks, input_signature=[self.input_specs], autograph=False
        )

    @property
    def spec(self) -> dict[str, Any]:
        """What was learnt from the training rows."""
        return self._spec.value

    @classmethod
    def fit(
        cls,
        x: Features,
        kinds: dict[str, str] | None,
        scaling: str = "auto",
        max_features: float | None = None,
    ) -> "InputEncoder":
        """Learn the encoders from training rows.

        Args:
            x: A matrix, or a table from `columns.convert`. Arrays of more than two dimensions,
                such as images, pass through unchanged.
            kinds: The table's column kinds; None for a matrix.
            scaling: See `fit_numbers`.
            max_features: Keep this many of a matrix's columns or of a text's terms, the most
                frequent ones. Below 1, it is a share of the matrix's columns.
        """
        count = max_features
        if max_features is not None and max_features < 1:
            require(kinds is None, "max_features", "a whole number for a table", max_features)
            count = max(1, math.floor(max_features * x.shape[1]))
        count = None if count is None else int(count)
        spec: dict[str, Any] = {"shape": None, "numbers": None, "categories": None, "texts": []}
        if kinds is None:
            numbers = fit_numbers(x, scaling, count, flag_missing=False) if x.ndim == 2 else None
            return cls({**spec, "shape": list(x.shape[1:]), "numbers": numbers})

        if names := [name for name in kinds if kinds[name] == columns.NUMBER]:
            fitted = fit_numbers(_numbers(x[names]), scaling, None, flag_missing=True)
            spec["numbers"] = {"columns": names, **fitted}
        if names := [name for name in kinds if kinds[name] == columns.CATEGORY]:
            fitted = fit_categories(np.stack([_utf8(x[name]) for name in names], axis=1))
            spec["categories"] = {"columns": names, **fitted}
        for name in (name for name in kinds if kinds[name] in (columns.WORDS, columns.CHARACTERS)):
            if (text := fit_text(_utf8(x[name]), kinds[name], count))["vocabulary"]:
                spec["texts"].append({"column": name, **text})
        encoder = cls(spec)
        if not encoder.output_width:
            raise InputError(
                f"No column among {listing(kinds)} gives features to learn from; name the ones to "
                "use with --text, --category or --number."
            )
        return encoder

    @property
    def output_width(self) -> int:
        """The number of features that come out; 0 if the input passes through."""
        parts = (self.numbers, self.categories, *self.texts)
        return sum(part.output_width for part in parts if part is not None)

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        """The raw inputs by name."""
        if self.spec["shape"] is not None:
            return {MATRIX_INPUT: tf.TensorSpec((None, *self.spec["shape"]), tf.float32)}
        strings = [*self._columns("categories"), *(text["column"] for text in self.spec["texts"])]
        return {
            **dict.fromkeys(self._columns("numbers"), tf.TensorSpec((None,), tf.float32)),
            **dict.fromkeys(strings, tf.TensorSpec((None,), tf.string)),
        }

    def _columns(self, block: str) -> list[str]:
        return self.spec[block]["columns"] if self.spec[block] else []

    def raw_numbers(self, inputs: dict[str, tf.Tensor]) -> list[tf.Tensor]:
        """The numeric inputs as one unscaled tensor, in a list that is empty if there are none."""
        if self.spec["shape"] is not None:
            return [inputs[MATRIX_INPUT]]
        names = self._columns("numbers")
        return [tf.stack([inputs[name] for name in names], axis=1)] if names else []

    def encoded_strings(self, inputs: dict[str, tf.Tensor]) -> list[Any]:
        """The category block and the text blocks, the latter sparse."""
        blocks = []
        if self.categories is not None:
            values = [inputs[name] for name in self._columns("categories")]
            blocks.append(self.categories(tf.stack(values, axis=1)))
        for layer, text in zip(self.texts, self.spec["texts"], strict=True):
            blocks.append(layer(inputs[text["column"]]))
        return blocks

    def _blocks(self, inputs: dict[str, tf.Tensor]) -> list[Any]:
        numbers = self.raw_numbers(inputs)
        scaled = numbers if self.numbers is None else [self.numbers(x) for x in numbers]
        return scaled + self.encoded_strings(inputs)

    def call(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        features = tf.concat(densify(self._blocks(inputs)), axis=1)
        width = self.output_width
        return tf.ensure_shape(features, (None, width)) if width else features

    def as_inputs(self, x: Features) -> dict[str, np.ndarray]:
        """Rows of a conformed matrix or table as the layer's input."""
        if self.spec["shape"] is not None:
            return {MATRIX_INPUT: dense_array(x)}
        return {
            name: _utf8(x[name]) if spec.dtype == tf.string else x[name].to_numpy(np.float32)
            for name, spec in self.input_specs.items()
        }

    def transform(self, x: Features) -> Any:
        """Encode a conformed matrix or table in chunks. The result is CSR if it is mostly zero."""
        if not self.output_width:
            shape, wanted = list(x.shape[1:]), self.spec["shape"]
            require(shape == wanted, "x", f"of shape {wanted} in each row", shape)
            return x
        dense_width = self.output_width - sum(text.output_width for text in self.texts)
        step, chunks = rows_per_batch(max(dense_width, x.shape[1])), []
        for start in range(0, x.shape[0], step):
            blocks = self._encode_chunk(self.as_inputs(take_rows(x, slice(start, start + step))))
            chunk = sp.hstack([_scipy(block) for block in blocks], format="csr")
            mostly_zero = chunk.nnz < _SPARSE_STORAGE_DENSITY * math.prod(chunk.shape)
            chunks.append(chunk if mostly_zero else chunk.toarray())
        return stack_rows(chunks or [np.zeros((0, self.output_width), np.float32)])


class _Untracked:
    """Keeps Keras from wrapping every item of a long vocabulary."""

    def __init__(self, value: dict[str, Any]) -> None:
        self.value = value


def _utf8(column: pd.Series) -> np.ndarray:
    return np.array([text.encode() for text in column.tolist()], dtype=object)


def _numbers(table: pd.DataFrame) -> Any:
    """As float32, which is all the precision that an export's inputs have."""
    if not any(isinstance(dtype, pd.SparseDtype) for dtype in table.dtypes):
        return table.to_numpy(np.float32)
    return sp.vstack([sp.csr_matrix(column.to_numpy(np.float32)) for _, column in table.items()]).T


def _scipy(block: Any) -> sp.csr_matrix:
    if isinstance(block, tf.SparseTensor):
        shape = tuple(block.dense_shape.numpy())
        return sp.csr_matrix((block.values.numpy(), block.indices.numpy().T), shape=shape)
    values = block.numpy()
    cells = np.flatnonzero(values != 0)  # Far quicker than SciPy's own search.
    return sp.csr_matrix((values.flat[cells], divmod(cells, values.shape[1])), shape=values.shape)
