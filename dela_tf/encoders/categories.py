"""Categories: one indicator per known value."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.matrices import Features, Matrix
from dela_tf.data.tables.cells import BOOLEAN_WORDS
from dela_tf.data.tables.columns import CATEGORY, ColumnKind
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, ColumnEncoder, EncodingOptions, Feature, Tensors
from dela_tf.features.categories import (
    UNKNOWN,
    Categories,
    CategorySpec,
    feature_keys,
    loosely,
    normal,
)

MOST_VALUES = 1000
_WHOLE_NUMBER = r"^0*([0-9]+)(?:\.0+)?$"


def _spellings(seen: list[str], wanted: set[str]) -> dict[str, str]:
    """Map the loose form of each `wanted` value to it, unless another value shares that form."""
    forms = list(map(loosely, seen))
    counts, pairs = Counter(forms), zip(forms, seen, strict=True)
    return {form: value for form, value in pairs if value in wanted and counts[form] == 1}


@base.register("categories")
class CategoryEncoder(ColumnEncoder[CategorySpec]):
    """Encodes all categorical columns together, as `weight` where a column holds a known value.

    A value outside its column's vocabulary sets nothing, unless it is a known one respelt. A
    missing value is "", and can be in the vocabulary like any other.
    """

    kinds = (ColumnKind(CATEGORY),)

    def __init__(self, spec: CategorySpec) -> None:
        super().__init__(spec)
        self.categories = Categories(spec)
        positions = self.categories.positions
        self.table = base.lookup_table(list(positions), list(positions.values()))

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix]]:
        if names := cls.own_columns(kinds):
            encoder = cls(cls._fitted(table[names], options))
            yield encoder, encoder.encode(table)

    @staticmethod
    def _fitted(table: pd.DataFrame, options: EncodingOptions) -> CategorySpec:
        vocabularies, spellings, active = [], [], 0
        for name, column in table.items():
            counts = dict(Counter(map(normal, column.tolist())).most_common())
            storable = (
                value for value, rows in counts.items() if options.stores(name, value, rows)
            )
            common = list(itertools.islice(storable, MOST_VALUES))
            spellings.append(_spellings(list(counts), set(common)))
            if len(counts) <= 2:  # The usual value of a two-valued column says nothing more.
                common = [value for value in common if value != next(iter(counts))]
            vocabularies.append(common)
            active += sum(counts[value] for value in common)
        return {
            "columns": list(table),
            "vocabularies": vocabularies,
            "weight": float(min(1.0, base.ROW_LENGTH / np.sqrt(max(1.0, active / len(table))))),
            "spellings": spellings,
            "fewest_rows": options.fewest_rows,
        }

    def extended(self, table: pd.DataFrame, options: EncodingOptions) -> tuple[Self, np.ndarray]:
        old, spec = self.spec, self._fitted(table[self.columns], options)
        spec["weight"] = old["weight"]
        for i in range(len(self.columns)) if old["fewest_rows"] >= options.fewest_rows else ():
            fresh, earlier = spec["vocabularies"][i], old["vocabularies"][i]
            spec["vocabularies"][i] = base.grown(fresh, earlier, MOST_VALUES)
            spec["spellings"][i] = old["spellings"][i] | spec["spellings"][i]
        return type(self)(spec), pd.Index(feature_keys(old), dtype=object).get_indexer(
            feature_keys(spec)
        )

    @property
    def width(self) -> int:
        return sum(map(len, self.spec["vocabularies"]))

    def encode(self, x: Features) -> Matrix:
        return self.categories.encode(x).to_csr()

    def unseen(self, x: Features) -> dict[str, Counter[str]]:
        found = {}
        for i, name in enumerate(self.columns):
            # Of two values one has no feature, and without `spellings` that one is not on record.
            if len(self.spec["vocabularies"][i]) > 1 or self.spec["spellings"][i]:
                unknown = np.equal(self.categories.find(i, x[name].tolist()), UNKNOWN)
                found[name] = Counter(filter(None, np.asarray(x[name])[unknown]))
        return found

    def graph(self, inputs: Tensors) -> tf.SparseTensor:
        values = tf.strings.strip(tf.stack([inputs[name] for name in self.columns], axis=1))
        lower = base.lowered(values)
        values = tf.where(
            tf.strings.regex_full_match(lower, "|".join(BOOLEAN_WORDS)), lower, values
        )
        columns = tf.constant([str(index) for index in range(len(self.columns))])
        exact = self.table.lookup(columns + ":" + values)
        loose = self.table.lookup(
            columns + "~" + tf.strings.regex_replace(lower, _WHOLE_NUMBER, r"\1")
        )
        positions = tf.where(exact >= 0, exact, loose)
        found = tf.where(positions >= 0)
        cells = tf.stack([found[:, 0], tf.gather_nd(positions, found)], axis=1)
        weights = tf.fill(tf.shape(found)[:1], np.float32(self.spec["weight"]))
        return tf.SparseTensor(cells, weights, [tf.shape(positions, tf.int64)[0], self.width])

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
