"""Vectors in one column, such as stored embeddings."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.matrices import Features, Matrix
from dela_tf.data.tables.columns import VECTOR, ColumnKind
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, ColumnEncoder, EncodingOptions, Feature, Tensors
from dela_tf.encoders.numbers import NumberEncoder, fit_numbers
from dela_tf.features.vectors import stacked


@base.register("vectors")
class VectorEncoder(NumberEncoder):
    """Scales one column's values as numbers are scaled. A missing vector is the mean one."""

    kinds = (ColumnKind(VECTOR),)

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix]]:
        for name in cls.own_columns(kinds):
            if width := max(map(len, table[name])):
                x = stacked(table[name], name, width)
                encoder = cls(fit_numbers(x, [name], options.scaling, None, flag_missing=False))
                yield encoder, encoder.encode_matrix(x)

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        return {self.columns[0]: self.lite_spec}

    def inputs(self, x: Features) -> Arrays:
        return {self.columns[0]: stacked(x[self.columns[0]], self.columns[0], self.spec["width"])}

    def encode(self, x: Features) -> Matrix:
        return self.encode_matrix(self.inputs(x)[self.columns[0]])

    def lite_input(self, inputs: Tensors) -> tf.Tensor:
        return inputs[self.columns[0]]

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        ColumnEncoder.describe_for_client(self, encoding)

    def features(self, schema: Schema) -> list[Feature]:
        return [Feature(f"{self.columns[0]}[{i}]", is_centred=True) for i in range(self.width)]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        return {self.columns[0]: self.sample_matrix(random, rows, gaps)}
