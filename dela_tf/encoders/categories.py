"""Categories: one indicator per known value."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NotRequired, Self, TypedDict

import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.cells import BOOLEAN_WORDS
from dela_tf.data.kinds import CATEGORY, ColumnKind
from dela_tf.data.matrices import Features, Matrix
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, ColumnEncoder, EncodingOptions, Feature, Tensors
from dela_tf.layers.tensors import rows_per_batch

MOST_VALUES = 1000
_UNKNOWN, _FEATURELESS = -1, -2
_WHOLE_NUMBER = r"^0*([0-9]+)(?:\.0+)?$"


class CategorySpec(TypedDict):
    """Each column's known values, and the value of an indicator that is on.

    `spellings` maps the `loosely` spelt form of a value to that value, where only one of the
    training rows' values has that form. A known value without a feature is among them too.
    """

    columns: list[str]
    vocabularies: list[list[str]]
    weight: float
    spellings: NotRequired[list[dict[str, str]]]


def normalize(values: tf.Tensor) -> tf.Tensor:
    """Strip padding, and fold the case of yes/no and true/false, which spreadsheets change."""
    values = tf.strings.strip(values)
    lower = tf.strings.lower(values)
    return tf.where(tf.strings.regex_full_match(lower, "|".join(BOOLEAN_WORDS)), lower, values)


def loosely(values: tf.Tensor) -> tf.Tensor:
    """Drop what spreadsheets and people change: case, leading zeros, and a final `.0`."""
    return tf.strings.regex_replace(tf.strings.lower(values, "utf-8"), _WHOLE_NUMBER, r"\1")


def _spellings(seen: list[bytes], wanted: int) -> dict[str, str]:
    """Map the loose form of the first `wanted` values to each, unless another value shares it."""
    forms = loosely(tf.constant(seen, tf.string)).numpy()
    counts = Counter(forms)
    pairs = zip(forms[:wanted], seen, strict=False)
    return {form.decode(): value.decode() for form, value in pairs if counts[form] == 1}


@base.register("categories")
class CategoryEncoder(ColumnEncoder[CategorySpec]):
    """Encodes all categorical columns together, as `weight` where a column holds a known value.

    A value outside its column's vocabulary sets nothing, unless it is a known one respelt. A
    missing value is "", and can be in the vocabulary like any other. All columns share one table,
    keyed by "column:value" and by "column~loose form".
    """

    kinds = (ColumnKind(CATEGORY),)

    def __init__(self, spec: CategorySpec) -> None:
        super().__init__(spec)
        known = enumerate(spec["vocabularies"])
        keys = [f"{i}:{value}" for i, values in known for value in values]
        positions = {key: position for position, key in enumerate(keys)}
        for i, spellings in enumerate(spec.get("spellings", ())):
            for form, value in spellings.items():
                positions[f"{i}~{form}"] = positions.get(f"{i}:{value}", _FEATURELESS)
        self.table = base.lookup_table(list(positions), list(positions.values()))

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix]]:
        names, vocabularies, spellings, active = cls.own_columns(kinds), [], [], 0
        for name in names:
            values = normalize(tf.constant(base.utf8(table[name]))).numpy()
            counts = Counter(values).most_common()
            common = counts[:MOST_VALUES]
            spellings.append(_spellings([value for value, _ in counts], len(common)))
            if len(common) <= 2:  # The usual value of a two-valued column says nothing more.
                common = common[1:]
            vocabularies.append([value.decode() for value, _ in common])
            active += sum(count for _, count in common)
        if names:
            weight = min(1.0, base.ROW_LENGTH / np.sqrt(max(1.0, active / len(table))))
            encoder = cls(
                {
                    "columns": names,
                    "vocabularies": vocabularies,
                    "weight": float(weight),
                    "spellings": spellings,
                }
            )
            yield encoder, encoder.encode(table)

    @property
    def width(self) -> int:
        return sum(map(len, self.spec["vocabularies"]))

    @property
    def batch_rows(self) -> int:
        return rows_per_batch(len(self.columns))

    def _positions(self, inputs: Tensors) -> tf.Tensor:
        """Find each cell's feature, (rows, columns). A cell without one gets a negative number."""
        values = normalize(tf.stack([inputs[name] for name in self.columns], axis=1))
        columns = tf.constant([str(index) for index in range(len(self.columns))])
        exact = self.table.lookup(columns + ":" + values)
        return tf.where(exact >= 0, exact, self.table.lookup(columns + "~" + loosely(values)))

    def unseen(self, x: Features) -> dict[str, Counter[str]]:
        unknown = self._positions(base.as_tensors(self.inputs(x))).numpy() == _UNKNOWN
        found = {}
        for i, name in enumerate(self.columns):
            # Of two values one has no feature, and without `spellings` that one is not on record.
            spelt = "spellings" in self.spec and len(self.spec["spellings"][i])
            if len(self.spec["vocabularies"][i]) > 1 or spelt:
                found[name] = Counter(filter(None, np.asarray(x[name])[unknown[:, i]]))
        return found

    def graph(self, inputs: Tensors) -> tf.SparseTensor:
        positions = self._positions(inputs)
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
