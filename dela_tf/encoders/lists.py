"""Lists of categories: one indicator for each known item."""

from collections import Counter
from typing import Self, TypedDict

import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.kinds import LIST, ColumnKind
from dela_tf.data.matrices import Features
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, ColumnEncoder, EncodingOptions, Feature, Tensors
from dela_tf.layers.tensors import row_ids

MOST_ITEMS = 10_000
_BETWEEN_ITEMS = r"""[ \t'"]*[|;,\n\[\]{}][ \t'"]*|['"] ['"]"""


class ListSpec(TypedDict):
    """The known items in lower case, the pattern that divides items, and an indicator's value."""

    columns: list[str]
    vocabulary: list[str]
    separator: str
    weight: float


def _items(texts: tf.Tensor, separator: str) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the items of (rows,) cells, and the row of each."""
    items = tf.strings.split(
        tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), separator, "|"), "|"
    )
    filled = items.flat_values != ""
    return tf.boolean_mask(items.flat_values, filled), tf.boolean_mask(row_ids(items), filled)


@base.register("lists")
class ListEncoder(ColumnEncoder[ListSpec]):
    """Encodes one column. The order of a cell's items, their case and repeats play no part."""

    kinds = (ColumnKind(LIST),)

    def __init__(self, spec: ListSpec) -> None:
        super().__init__(spec)
        self.table = base.lookup_table(spec["vocabulary"])

    @classmethod
    def fit(cls, column: pd.Series, options: EncodingOptions) -> Self:
        items = _items(tf.constant(base.utf8(column)), _BETWEEN_ITEMS)[0].numpy()
        return cls(
            {
                "columns": [str(column.name)],
                "vocabulary": [item.decode() for item, _ in Counter(items).most_common(MOST_ITEMS)],
                "separator": _BETWEEN_ITEMS,
                "weight": min(1.0, base.ROW_LENGTH / max(1.0, len(items) / len(column)) ** 0.5),
            }
        )

    @property
    def width(self) -> int:
        return len(self.spec["vocabulary"])

    def graph(self, inputs: Tensors) -> tf.SparseTensor:
        texts, width = inputs[self.columns[0]], max(1, self.width)
        items, rows = _items(texts, self.spec["separator"])
        positions = self.table.lookup(items)
        cells = tf.sort(tf.unique(tf.boolean_mask(rows * width + positions, positions >= 0)).y)
        weights = tf.fill(tf.shape(cells), np.float32(self.spec["weight"]))
        shape = [tf.size(texts, tf.int64), self.width]
        return tf.SparseTensor(tf.stack([cells // width, cells % width], axis=1), weights, shape)

    def unseen(self, x: Features) -> dict[str, Counter[str]]:
        items, _ = _items(tf.constant(base.utf8(x[self.columns[0]])), self.spec["separator"])
        unknown = items.numpy()[self.table.lookup(items).numpy() < 0]
        return {self.columns[0]: Counter(item.decode() for item in unknown)}

    def features(self, schema: Schema) -> list[Feature]:
        return [Feature(f"{self.columns[0]} has {item}") for item in self.spec["vocabulary"]]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        cells = [
            "|".join(base.pick(random, self.spec["vocabulary"][:20], 2, gaps)) for _ in range(rows)
        ]
        return {self.columns[0]: base.utf8(cells)}
