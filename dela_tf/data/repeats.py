"""Tells copies of one row from rows that are equal by nature, as in a table of a few categories.

A copy must not lie on both sides of a split, and shows that a model has seen its row. Rows that
are equal by nature recur in new data too, so they are split like any others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from dela_tf.data.dataset import Dataset
from dela_tf.data.digest import input_hashes
from dela_tf.data.kinds import CATEGORY, DATETIME, LIST, NUMBER, WORDS, is_used
from dela_tf.data.matrices import dense_array, to_csr

_COMMON_ROWS, _COMMON_SHARE = 10, 0.01  # An input this frequent, such as "", will be seen again.
_FEWEST_FREE_VALUES = 20  # Texts or pictures with fewer different values are like categories.
_MANY_TIMES, _MOST_GAIN, _MOST_SHUFFLED_CELLS = 5, 1.25, 20_000_000
_WINDOW = 64
_LARGEST_UNIT = 0.25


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
    joined = pd.factorize(connected_components(links, directed=False)[1][groups])[0]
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
