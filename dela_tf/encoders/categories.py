"""Categories: one indicator per known value."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Self, TypedDict

import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.cells import BOOLEAN_WORDS
from dela_tf.data.kinds import CATEGORY, ColumnKind
from dela_tf.data.matrices import Matrix
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, ColumnEncoder, EncodingOptions, Feature, Tensors
from dela_tf.layers.tensors import rows_per_batch

MOST_VALUES = 1000


class CategorySpec(TypedDict):
    """Each column's known values, and the value of an indicator that is on."""

    columns: list[str]
    vocabularies: list[list[str]]
    weight: float


def normalize(values: tf.Tensor) -> tf.Tensor:
    """Strip padding, and fold the case of yes/no and true/false, which spreadsheets change."""
    values = tf.strings.strip(values)
    lower = tf.strings.lower(values)
    return tf.where(tf.strings.regex_full_match(lower, "|".join(BOOLEAN_WORDS)), lower, values)


@base.register("categories")
class CategoryEncoder(ColumnEncoder[CategorySpec]):
    """Encodes all categorical columns together, as `weight` where a column holds a known value.

    A value outside its column's vocabulary sets nothing. A missing value is "", and can be in
    the vocabulary like any other. All columns share one table, keyed by "column:value".
    """

    kinds = (ColumnKind(CATEGORY),)

    def __init__(self, spec: CategorySpec) -> None:
        super().__init__(spec)
        known = enumerate(spec["vocabularies"])
        self.table = base.lookup_table([f"{i}:{value}" for i, values in known for value in values])

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix]]:
        names, vocabularies, active = cls.own_columns(kinds), [], 0
        for name in names:
            values = normalize(tf.constant(base.utf8(table[name]))).numpy()
            common = Counter(values).most_common(MOST_VALUES)
            if len(common) <= 2:  # The usual value of a two-valued column says nothing more.
                common = common[1:]
            vocabularies.append([value.decode() for value, _ in common])
            active += sum(count for _, count in common)
        if names:
            weight = min(1.0, base.ROW_LENGTH / np.sqrt(max(1.0, active / len(table))))
            encoder = cls({"columns": names, "vocabularies": vocabularies, "weight": float(weight)})
            yield encoder, encoder.encode(table)

    @property
    def width(self) -> int:
        return sum(map(len, self.spec["vocabularies"]))

    @property
    def batch_rows(self) -> int:
        return rows_per_batch(len(self.columns))

    def graph(self, inputs: Tensors) -> tf.SparseTensor:
        values = tf.stack([inputs[name] for name in self.columns], axis=1)
        prefixes = tf.constant([f"{index}:" for index in range(len(self.columns))])
        positions = self.table.lookup(prefixes + normalize(values))
        found = tf.where(positions >= 0)
        cells = tf.stack([found[:, 0], tf.gather_nd(positions, found)], axis=1)
        weights = tf.fill(tf.shape(found)[:1], np.float32(self.spec["weight"]))
        return tf.SparseTensor(cells, weights, [tf.shape(values, tf.int64)[0], self.width])

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        encoding["categories"] = self.spec

    def features(self, schema: Schema) -> list[Feature]:
        return [
            Feature(f"{column} = {value}" if value else f"{column} is blank")
            for column, values in zip(self.columns, self.spec["vocabularies"], strict=True)
            for value in values
        ]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        pairs = zip(self.columns, self.spec["vocabularies"], strict=True)
        return {name: base.utf8(base.pick(random, known[:20], rows, gaps)) for name, known in pairs}
