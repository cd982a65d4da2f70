"""Lists of categories: one indicator for each known item."""

from collections import Counter
from typing import Self

import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.matrices import Features, Matrix
from dela_tf.data.tables.columns import LIST, ColumnKind
from dela_tf.data.tables.lists import WEAK_SEPARATORS
from dela_tf.data.tables.privacy import Rewrites
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, ColumnEncoder, EncodingOptions, Feature, Tensors
from dela_tf.features.lists import Items, ListSpec
from dela_tf.layers.tensors import row_ids

MOST_ITEMS = 10_000
_WITHIN_A_PIECE = rf"""[ \t'"]*[{WEAK_SEPARATORS}\[\]{{}}][ \t'"]*|^"|"$"""


def _with_bars(texts: tf.Tensor, rewrites: Rewrites) -> tf.Tensor:
    return base.rewritten(base.lowered(texts), rewrites)


def _divided(texts: tf.Tensor, whole: tf.Tensor | bool, separator: str) -> tf.RaggedTensor:
    """Split (n,) texts at bars, and those that are not to stay `whole` at the separator too."""
    loose = tf.strings.regex_replace(texts, separator, "|")
    return tf.strings.split(tf.where(whole, texts, loose), "|")


@base.register("lists")
class ListEncoder(ColumnEncoder[ListSpec]):
    """Encodes one column."""

    kinds = (ColumnKind(LIST),)

    def __init__(self, spec: ListSpec) -> None:
        super().__init__(spec)
        self.items, self.table = Items(spec), base.lookup_table(spec["vocabulary"])

    @classmethod
    def fit(cls, column: pd.Series, options: EncodingOptions) -> Self:
        name, texts = str(column.name), _with_bars(base.utf8(column), options.list_rewrites)
        has_bars = tf.strings.regex_full_match(texts, r"(?s).*\|.*")
        cells = _divided(texts, has_bars, _WITHIN_A_PIECE).to_list()
        counts = Counter(item.decode() for cell in cells for item in cell if item)
        rows = Counter(item.decode() for cell in cells for item in set(cell))
        known = [item for item, _ in counts.most_common() if options.stores(name, item, rows[item])]
        return cls(
            {
                "columns": [name],
                "vocabulary": known[:MOST_ITEMS],
                "rewrites": options.list_rewrites,
                "separator": _WITHIN_A_PIECE,
                "weight": min(1.0, base.ROW_LENGTH / max(1.0, counts.total() / len(column)) ** 0.5),
                "fewest_rows": options.fewest_rows,
            }
        )

    def extended(self, table: pd.DataFrame, options: EncodingOptions) -> tuple[Self, np.ndarray]:
        fresh, old = self.fit(table[self.columns[0]], options).spec, self.spec["vocabulary"]
        keeps = self.spec["fewest_rows"] >= options.fewest_rows
        items = base.grown(fresh["vocabulary"], old * keeps, MOST_ITEMS)
        spec: ListSpec = {**fresh, "vocabulary": items, "weight": self.spec["weight"]}
        return type(self)(spec), pd.Index(old, dtype=object).get_indexer(items)

    @property
    def width(self) -> int:
        return len(self.spec["vocabulary"])

    def _items(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the items of (rows,) cells, and the row of each."""
        pieces = tf.strings.split(_with_bars(texts, self.spec["rewrites"]), "|")
        known = self.table.lookup(pieces.flat_values) >= 0
        items = _divided(pieces.flat_values, known, self.spec["separator"])
        rows, filled = tf.gather(row_ids(pieces), row_ids(items)), items.flat_values != ""
        return tf.boolean_mask(items.flat_values, filled), tf.boolean_mask(rows, filled)

    def graph(self, inputs: Tensors) -> tf.SparseTensor:
        texts, width = inputs[self.columns[0]], max(1, self.width)
        items, rows = self._items(texts)
        positions = self.table.lookup(items)
        cells = tf.sort(tf.unique(tf.boolean_mask(rows * width + positions, positions >= 0)).y)
        weights = tf.fill(tf.shape(cells), np.float32(self.spec["weight"]))
        shape = [tf.size(texts, tf.int64), self.width]
        return tf.SparseTensor(tf.stack([cells // width, cells % width], axis=1), weights, shape)

    def encode(self, x: Features) -> Matrix:
        return self.items.encode(x[self.columns[0]]).to_csr()

    def unseen(self, x: Features) -> dict[str, Counter[str]]:
        items = (item for cell in x[self.columns[0]] for item in self.items.of(cell))
        return {self.columns[0]: Counter(i for i in items if i not in self.items.positions)}

    def features(self, schema: Schema) -> list[Feature]:
        return [Feature(f"{self.columns[0]} has {item}") for item in self.spec["vocabulary"]]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        cells = [
            "|".join(base.pick(random, self.spec["vocabulary"][:20], 2, gaps)) for _ in range(rows)
        ]
        return {self.columns[0]: base.utf8(cells)}
