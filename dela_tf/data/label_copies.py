"""Finds the input columns that repeat the labels, and that no row to be tagged will have."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dela_tf.data.column import Column
from dela_tf.data.indicators import indicator_value
from dela_tf.data.labels import Labels
from dela_tf.data.options import ReadOptions

_FEWEST_ROWS, _FEWEST_OF_A_KIND = 20, 3  # With fewer, a column can equal a label by chance.
_ROWS_TRIED, _NEARLY_ALL = 1000, 0.9
_LABEL_LIKE = re.compile(r"(?i)label|tag|class|target")


def label_copies(columns: Mapping[str, Column], y: Labels) -> list[str]:
    """Return the columns that are one label's indicator, or that spell out each row's tags.

    A category that merely decides a label, under values and a name of its own, is no copy.
    """
    labelled = np.flatnonzero(~y.unlabelled)
    if len(labelled) < _FEWEST_ROWS:
        return []
    y, step = y[labelled], max(1, len(labelled) // _ROWS_TRIED)
    indicators, positives = _Indicators(y), y[::step].positives.tolil().rows
    tags = [tuple(y.names[label] for label in row) for row in positives]
    return [
        name
        for name, column in columns.items()
        if indicators.repeated_by(column.cells.iloc[labelled])
        or _spells(Column(column.cells.iloc[labelled[::step]]), tags)
    ]


class _Indicators:
    """Compares a column of yes and no with all labels at once."""

    def __init__(self, y: Labels) -> None:
        self.names, (self.positives, self.known) = y.names, y.counts()
        self.on = y.positives.astype(np.float32).T.tocsr()
        self.unknown = y.cells.T.tocsr()
        self.unknown.data = np.isnan(self.unknown.data).astype(np.float32)

    def repeated_by(self, cells: pd.Series) -> bool:
        codes, values = pd.factorize(Column(cells).texts if cells.dtype == object else cells)
        if len(values) > 4:
            return False
        as_no = ReadOptions(blank_is_no=True)
        meanings = np.array([indicator_value(value, as_no) for value in (*values, None)])
        if not np.isin(np.nan_to_num(meanings), (-1, 0, 1)).all():
            return False
        yes = (meanings[codes] == 1).astype(np.float32)
        both = self.on @ yes
        either = self.positives + yes.sum() - self.unknown @ yes - both
        varies = np.minimum(self.positives, self.known - self.positives) >= _FEWEST_OF_A_KIND
        alike = np.flatnonzero((both >= _NEARLY_ALL * either) & (both > 0))
        return any(
            (varies[k] and both[k] == either[k]) or _names(self.names[k], str(cells.name))
            for k in alike
        )


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _names(label: str, text: str) -> bool:
    return bool(_words(label)) and set(_words(label)) <= set(_words(text))


def _spells(column: Column, tags: list[tuple[str, ...]]) -> bool:
    if len(set(tags)) < 2 or (
        pd.api.types.is_numeric_dtype(column.cells.dtype)
        and not _LABEL_LIKE.search(str(column.cells.name))
    ):
        return False
    cells = [tuple(_words(text)) for text in column.texts]
    own = [{word for tag in row for word in _words(tag)} for row in tags]
    by_name = [set(cell) <= words for cell, words in zip(cells, own, strict=True) if cell]
    filled = len(by_name) >= _NEARLY_ALL * sum(map(bool, tags))
    if filled and sum(by_name) >= _NEARLY_ALL * len(by_name):
        return True
    # Numbers or other names: then each set of tags has its own spelling, and these recur.
    pairs = len(set(zip(cells, tags, strict=True)))
    one_to_one = pairs == len(set(cells)) == len(set(tags))
    numbers = all(word.isdecimal() or word in ("true", "false") for c in set(cells) for word in c)
    is_list = numbers and any(len(cell) > 1 for cell in cells)
    named = bool(_LABEL_LIKE.search(str(column.cells.name)))
    return one_to_one and pairs < len(cells) and (is_list or named)
