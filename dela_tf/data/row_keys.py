"""Hashes of rows, which tell whether data is the same and which rows are copies.

A copy must not lie on both sides of a split, and shows that a model has seen its row. Rows that
are equal by nature recur in new data too, so they are split like any others.
"""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dela_tf.data import limits
from dela_tf.data import sparse as sp
from dela_tf.data.dataset import Dataset
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import dense_array, to_csr
from dela_tf.data.tables.columns import (
    CATEGORY,
    DATETIME,
    IMAGE,
    LIST,
    NUMBER,
    VECTOR,
    WORDS,
    is_used,
)
from dela_tf.support.files import to_json

_COMMON_ROWS, _COMMON_SHARE = 10, 0.01  # An input this frequent, such as "", will be seen again.
_FEWEST_FREE_VALUES = 20  # Texts or pictures with fewer different values are like categories.
_MANY_TIMES, _MOST_GAIN, _MOST_SHUFFLED_CELLS = 5, 1.25, 20_000_000
_WINDOW = 64
_LARGEST_UNIT = 0.25


class DataDigest:
    """Covers the values, names and column kinds of the parts that it is given."""

    def __init__(self, *parts: Dataset | None, sparse_labels: bool = False) -> None:
        self._hash, self._sparse_labels = hashlib.sha256(), sparse_labels
        for part in filter(None, parts):
            self.add(part)

    def add(self, data: Dataset) -> None:
        """Take in more rows."""
        x = data.x
        if isinstance(x, pd.DataFrame):
            arrays = [row_hashes(x, data.kinds or {})]
        elif not isinstance(x, np.ndarray):
            arrays = [x.data, x.indices.astype("i8"), x.indptr.astype("i8")]
        else:
            arrays = [x]
        arrays += [part for part in (data.weights, data.groups, data.times) if part is not None]
        for array in itertools.chain(arrays, _label_arrays(data, self._sparse_labels)):
            self._hash.update(np.ascontiguousarray(array).data)
        names = [x.shape, data.feature_names, data.label_names, data.kinds]
        self._hash.update(to_json(names).encode())

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]


def row_hashes(table: pd.DataFrame, kinds: Mapping[str, str]) -> np.ndarray:
    """Hash each row of a converted table, to uint64 of shape (rows,)."""
    pictures = [name for name, kind in kinds.items() if kind == IMAGE]
    table = table.assign(**{name: [picture.key for picture in table[name]] for name in pictures})
    vectors = [name for name, kind in kinds.items() if kind == VECTOR]
    table = table.assign(
        **{name: [cell.tobytes().hex() for cell in table[name]] for name in vectors}
    )
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def input_hashes(data: Dataset) -> np.ndarray:
    """Hash what a model reads of each row, to uint64 of shape (rows,)."""
    if data.kinds is not None:
        kinds = {name: kind for name, kind in data.kinds.items() if is_used(kind)}
        return (
            row_hashes(data.table[list(kinds)], kinds) if kinds else np.zeros(len(data), np.uint64)
        )
    width = math.prod(data.x.shape[1:])
    direction, sums = np.random.default_rng(0).random(width), [np.zeros(0)]
    step = max(1, len(data)) if sp.issparse(data.x) else limits.rows_per_chunk(width)
    for start in range(0, len(data), step):
        rows = to_csr(data.x[start : start + step].reshape(-1, width)).sorted_indices()
        rows.data = np.nan_to_num(rows.data, nan=np.pi)
        sums.append(rows @ direction)
    return pd.util.hash_array(np.concatenate(sums))


def _label_arrays(data: Dataset, sparse: bool) -> Iterator[np.ndarray]:
    """Stored digests are of the dense labels, so these are made dense a few rows at a time."""
    if sparse or len(data) * len(data.label_names) > limits.MAX_LABEL_CELLS:
        cells, unlabelled = data.sparse_labels.cells, data.sparse_labels.unlabelled
        return iter([cells.data, cells.indices.astype("i8"), cells.indptr.astype("i8"), unlabelled])
    y = data.sparse_labels if isinstance(data.stored_labels, Labels) else data.labels
    step = limits.rows_per_chunk(y.shape[1])
    return (np.asarray(y[start : start + step]) for start in range(0, len(y), step))


def data_digest(*parts: Dataset | None) -> str:
    """The digest of data in memory."""
    return str(DataDigest(*parts))


def content_keys(data: Dataset) -> np.ndarray:
    """Hash each row's inputs, whatever a text's case and spacing, to uint64 of shape (rows,)."""
    texts = {
        name: [" ".join(text.casefold().split()) for text in data.table[name]]
        for name, kind in (data.kinds or {}).items()
        if kind == WORDS
    }
    return input_hashes(data.replace(x=data.table.assign(**texts)) if texts else data)


def place_keys(content: np.ndarray) -> np.ndarray:
    """Hash each row together with those before it, which tells it from its natural twins."""
    keys, factor = content.copy(), np.uint64(0x9E3779B97F4A7C15)
    for lag in range(1, min(_WINDOW, len(content))):
        keys[lag:] = keys[lag:] * factor + content[:-lag]
    # The first rows have few before them, so they take the start of the file instead.
    head = keys[:_WINDOW]
    head[:] = head[-1:] + np.arange(1, len(head) + 1, dtype=np.uint64)
    return pd.util.hash_array(keys)


def common_keys(keys: np.ndarray) -> np.ndarray:
    """Return those of the (rows,) hashes that are too frequent to identify a row."""
    distinct, counts = np.unique(keys, return_counts=True)
    return distinct[counts >= max(_COMMON_ROWS, _COMMON_SHARE * len(keys))]


@dataclass(frozen=True, eq=False)
class Repeats:
    """Which equal rows are copies: none if `by_nature`, and never the `common` ones."""

    by_nature: bool
    common: np.ndarray

    @classmethod
    def of(cls, data: Dataset, content: np.ndarray) -> Self:
        """Judge by these rows, whose `content_keys` are given."""
        common = common_keys(content)
        rest = np.flatnonzero(~np.isin(content, common))
        distinct = len(pd.unique(content[rest]))
        return cls(distinct < len(rest) and _by_chance(data.take(rest), distinct), common)

    def identify(self, content: np.ndarray) -> np.ndarray:
        """Say which rows are identified by their `content_keys`, as Booleans of shape (rows,)."""
        return ~np.isin(content, self.common) & (not self.by_nature)

    def keys(self, content: np.ndarray) -> np.ndarray:
        """Return a key for each row, (rows,), that only its copies share."""
        identified = self.identify(content)
        return content if identified.all() else np.where(identified, content, place_keys(content))


def independent_units(data: Dataset) -> np.ndarray:
    """Number the rows from 0, (rows,), so that copies and the rows of a group share a number."""
    content, own = content_keys(data), np.arange(len(data))
    identified = Repeats.of(data, content).identify(content)
    copies = pd.factorize(np.where(identified, pd.factorize(content)[0], -1 - own))[0]
    if data.groups is None:
        return copies
    groups = pd.factorize(data.groups)[0]
    links = sp.coo_matrix((np.ones(len(own)), (groups, len(own) + copies)), (2 * len(own),) * 2)
    joined = pd.factorize(sp.csgraph.connected_components(links, directed=False)[1][groups])[0]
    # Stock phrases can chain all groups into one, which would leave nothing to split.
    largest = max(_LARGEST_UNIT * len(own), np.bincount(groups, minlength=1).max())
    return joined if np.bincount(joined, minlength=1).max() <= largest else groups


def _by_chance(data: Dataset, distinct: int) -> bool:
    """Say whether the rows would repeat about as often if each column were shuffled by itself."""
    columns = _shuffleable(data, repeats_much=len(data) >= _MANY_TIMES * distinct)
    if columns is None:
        return False
    shuffled = pd.DataFrame(np.random.default_rng(0).permuted(columns, axis=0))
    expected = pd.util.hash_pandas_object(shuffled, index=False).nunique()
    return bool(
        2 * (len(data) - expected) >= len(data) - distinct and expected <= _MOST_GAIN * distinct
    )


def _shuffleable(data: Dataset, repeats_much: bool) -> np.ndarray | None:
    """Return the inputs as numbers, (rows, columns), or None if they are too rich to coincide."""
    if data.kinds is None:
        too_rich = data.x.ndim > 2 or len(data) * data.x.shape[1] > _MOST_SHUFFLED_CELLS
        return None if too_rich else dense_array(to_csr(data.x))
    codes = {}
    for name, kind in data.kinds.items():
        if is_used(kind):
            codes[name] = pd.factorize(input_hashes(data.replace(kinds={name: kind})))[0]
            is_free = kind not in (CATEGORY, NUMBER, LIST, DATETIME)
            if is_free and codes[name].max() >= _FEWEST_FREE_VALUES:
                return None
    table = pd.DataFrame(codes, index=range(len(data)))
    categories = [name for name in codes if data.kinds[name] == CATEGORY]
    if repeats_much and categories:  # A product's brand and price add nothing to the product.
        finest = table[categories].nunique().idxmax()
        implied = table.groupby(finest).nunique().max() == 1
        table = table.drop(columns=implied.index[implied])
    return table.to_numpy()
