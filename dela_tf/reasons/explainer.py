"""Finds the words, the columns and the parts of a picture that speak for a tag.

It needs nothing of a model but its scores, so a RUN and its exports give the same reasons. Each
different word of a text is scored by itself, which takes about as many tokens as the text has. A
column is judged by how far the row's logit falls when it is left blank.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from dela_tf.data.conform import conform_features
from dela_tf.data.limits import rows_per_chunk
from dela_tf.data.tables.cells import as_text
from dela_tf.data.tables.columns import (
    CATEGORY,
    CHARACTERS,
    DATETIME,
    IMAGE,
    LIST,
    NUMBER,
    VECTOR,
    WORDS,
    is_used,
)
from dela_tf.data.tables.pictures import Picture
from dela_tf.features.terms import UNSPACED
from dela_tf.run.predictor import PatchEffects, Predictor
from dela_tf.support.errors import InputError

Cells: TypeAlias = Mapping[str, object]
# A word, a character of a script without spaces, or a symbol such as an emoji.
WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+(?:['\u2019]\w+)*|[^\w\s\x00-\xbf\u2000-\u206f]")
GRID = 4
_MAY_BE_BLANK = (CATEGORY, CHARACTERS, DATETIME, IMAGE, LIST, NUMBER, VECTOR, WORDS)
_FILLERS = ("", "the", "is", "to", "my")  # A word must score clearly higher than all of these.
_MOST_WORDS, _MOST_COLUMNS, _LEAST_EFFECT = 5, 3, 0.25
_LEAST_SHARE_OF_A_WORD, _LEAST_SHARE_OF_A_COLUMN = 0.5, 0.3
_MOST_TRIALS, _GROUPS_TO_OPEN = 150, 4  # A text with more words is searched in groups first.
_LONGEST_CONTEXT, _ROWS_AT_ONCE, _PICTURE_SIDE, _GREY = 1000, 256, 448, 128


class Reasons(NamedTuple):
    """What speaks for one tag of one row, the strongest first.

    Attributes:
        words: For each column of text, its words as they are first written.
        columns: The other columns.
        patches: For each column of pictures, the strength of each cell of a `GRID` by `GRID`
            grid, row by row and from 0 to 1. It is empty if no part stands out.
    """

    words: dict[str, list[str]]
    columns: list[str]
    patches: dict[str, list[float]]

    def names(self, row: Cells) -> list[str]:
        """Return the reasons in a few words each, such as "invoice" and "plan=free"."""
        return [
            *(word for own in self.words.values() for word in own),
            *(f"{name}={as_text(row[name])}" for name in self.columns),
            *(f"{name}={_region(own)}" for name, own in self.patches.items()),
        ]


def _region(patches: Sequence[float]) -> str:
    if not patches:
        return "all over"
    down, across = divmod(int(np.argmax(patches)), GRID)
    return f"{('top', 'bottom')[2 * down // GRID]} {('left', 'right')[2 * across // GRID]}"


@dataclass(frozen=True)
class Explainer:
    """Explains the predictions of one model.

    Attributes:
        score: Maps a table of conformed cells to scores, (rows, labels).
        labels: The number of labels.
        kinds: The kind of each column that the model reads.
        blank: Each column's empty cell.
        patch_effects: Gives a picture's patches in one pass, where the model can.
    """

    score: Callable[[pd.DataFrame], np.ndarray]
    labels: int
    kinds: Mapping[str, str]
    blank: Cells
    patch_effects: PatchEffects | None = None

    @classmethod
    def of(cls, model: Predictor) -> Self:
        """Explain a RUN or a TFLite export of a table."""
        if not (kinds := {n: k for n, k in (model.schema.kinds or {}).items() if is_used(k)}):
            raise InputError(
                "The model reads no text, pictures or named columns that could be given as "
                "reasons; see `dela explain`."
            )
        empty = pd.DataFrame(conform_features([dict.fromkeys(kinds)], model.schema))
        blank = {
            name: empty[name].iloc[0] if kind in _MAY_BE_BLANK else model.made_up_cell(name)
            for name, kind in kinds.items()
        }
        return cls(model.scores, len(model.schema.label_names), kinds, blank, model.patch_effects)

    def reasons(
        self, table: pd.DataFrame, labels: Sequence[Sequence[int]]
    ) -> Iterator[list[Reasons]]:
        """Yield, for each conformed row, the reasons for each of its own `labels`."""
        for start in range(0, len(table), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            rows, wanted = self.cells(table.iloc[part]), labels[part]
            words = {n: self._words(n, rows, wanted) for n, k in self.kinds.items() if k == WORDS}
            by_row = [{name: own[k] for name, own in words.items()} for k in range(len(rows))]
            columns = self._columns(rows, wanted, by_row)
            for row, own, found, chosen in zip(rows, wanted, by_row, columns, strict=True):
                seen = {n for names in chosen for n in names if self.kinds[n] == IMAGE}
                patches = {name: self._patches(name, row, own) for name in seen}
                yield [
                    Reasons(
                        {n: found[n][k] for n in names if n in found and found[n][k]},
                        [n for n in names if n not in found and n not in patches],
                        {n: patches[n][k] for n in names if n in patches},
                    )
                    for k, names in enumerate(chosen)
                ]

    def cells(self, table: pd.DataFrame) -> list[Cells]:
        """Return each row's cells in the columns that the model reads."""
        columns = zip(*(table[name].tolist() for name in self.kinds), strict=True)
        return [dict(zip(self.kinds, row, strict=True)) for row in columns]

    def word_logits(
        self, column: str, words: Sequence[str], labels: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each word's logits by itself, (words, labels), and those of fillers, (labels,)."""
        found = self._logits([{**self.blank, column: word} for word in (*_FILLERS, *words)], labels)
        return found[len(_FILLERS) :], found[: len(_FILLERS)].max(axis=0)

    def _logits(self, rows: Sequence[Cells], labels: Sequence[int]) -> np.ndarray:
        step, parts = min(4096, rows_per_chunk(self.labels)), [np.zeros((0, len(labels)))]
        for start in range(0, len(rows), step):
            parts.append(self.score(pd.DataFrame(rows[start : start + step]))[:, list(labels)])
        scores = np.concatenate(parts).clip(1e-12, 1 - 1e-7)
        return np.log(scores / (1 - scores))

    def _words(
        self, column: str, rows: Sequence[Cells], labels: Sequence[Sequence[int]]
    ) -> list[list[list[str]]]:
        """Return, for each row and each of its labels, the words that speak for it most."""
        wanted = {label: k for k, label in enumerate(sorted({k for own in labels for k in own}))}
        effects: dict[str, np.ndarray] = {}

        def try_out(texts: Iterator[str]) -> None:
            if new := [text for text in dict.fromkeys(texts) if text not in effects]:
                logits, usual = self.word_logits(column, new, list(wanted))
                effects.update(zip(new, logits - usual, strict=True))

        def best(texts: Sequence[str], label: int) -> list[str]:
            return sorted(texts, key=lambda text: -effects[text][wanted[label]])

        groups = [_groups(str(row[column])) * bool(own) for row, own in zip(rows, labels)]  # noqa: B905
        try_out(text for own in groups for text in own)
        candidates = [
            [" ".join(best(own, k)[: max(_GROUPS_TO_OPEN, _MOST_WORDS)]).split() for k in asked]
            for own, asked in zip(groups, labels, strict=True)
        ]
        try_out(word for own in candidates for words in own for word in words)
        return [
            [
                _leading({w: effects[w][wanted[k]] for w in words}, _LEAST_SHARE_OF_A_WORD)[
                    :_MOST_WORDS
                ]
                for words, k in zip(own, asked, strict=True)
            ]
            for own, asked in zip(candidates, labels, strict=True)
        ]

    def _columns(
        self,
        rows: Sequence[Cells],
        labels: Sequence[Sequence[int]],
        words: Sequence[Mapping[str, list[list[str]]]],
    ) -> list[list[list[str]]]:
        """Return, for each row and each of its labels, the columns without which it falls most."""
        names = [name for name, kind in self.kinds.items() if kind != VECTOR]
        if len(self.kinds) == 1:
            return [[names] * len(own) for own in labels]
        trials: list[Cells] = []
        for row, own, found in zip(rows, labels, words, strict=True):
            short = {**row, **{name: _shortened(str(row[name]), found[name]) for name in found}}
            trials += [short, *({**short, name: self.blank[name]} for name in names)] * bool(own)
        wanted = sorted({label for own in labels for label in own})
        logits = iter(self._logits(trials, wanted).reshape(-1, len(names) + 1, len(wanted) or 1))
        chosen = []
        for own in labels:
            each = next(logits)[:, np.searchsorted(wanted, own)].T if own else ()
            falls = (dict(zip(names, whole - without, strict=True)) for whole, *without in each)
            chosen.append([_leading(f, _LEAST_SHARE_OF_A_COLUMN)[:_MOST_COLUMNS] for f in falls])
        return chosen

    def _patches(self, column: str, row: Cells, labels: Sequence[int]) -> list[list[float]]:
        """Return, for each label, each patch's share of the strongest one's effect."""
        picture = row[column]
        if not isinstance(picture, Picture) or picture.source is None:
            return [[] for _ in labels]
        found = self.patch_effects and self.patch_effects(pd.DataFrame([row]), column, labels)
        effects = np.maximum(self._covered(column, row, labels) if found is None else found, 0)
        shares = effects / np.maximum(effects.max(axis=1, keepdims=True), 1e-9)
        return [
            own.round(2).tolist() if own.max() and np.median(own) < 0.6 else [] for own in shares
        ]

    def _covered(self, column: str, row: Cells, labels: Sequence[int]) -> np.ndarray:
        """Grey out each band of the picture, and return each cell's effect, (labels, cells)."""
        picture = row[column]
        assert isinstance(picture, Picture)
        small = picture.image(_PICTURE_SIDE).resize((_PICTURE_SIDE, _PICTURE_SIDE))
        versions = np.repeat(np.asarray(small)[None], 1 + 2 * GRID, axis=0)
        for k, band in enumerate(np.split(np.arange(_PICTURE_SIDE), GRID), 1):
            versions[k, band, :, :3] = versions[GRID + k, :, band, :3] = _GREY
        whole, *others = self._logits([{**row, column: Picture(each)} for each in versions], labels)
        falls = whole - np.array(others)
        down, across = np.split(np.where(falls.max(axis=0) > _LEAST_EFFECT, falls, 0).clip(0), 2)
        return np.sqrt(down[:, None] * across[None]).reshape(GRID * GRID, -1).T


def distinct_words(text: str) -> list[str]:
    """Return a text's different words, whatever their case, as they are first written."""
    written: dict[str, str] = {}
    for word in WORD.findall(text):
        written.setdefault(word.lower(), word)
    return list(written.values())


def _groups(text: str) -> list[str]:
    """Return a text's different words, or groups of them if they are many."""
    size = max(1, math.ceil(len(words := distinct_words(text)) / _MOST_TRIALS))
    return [" ".join(words[start : start + size]) for start in range(0, len(words), size)]


def _shortened(text: str, words: Sequence[Sequence[str]]) -> str:
    """Cut a long text, and keep the words that speak for its tags."""
    if len(text) <= _LONGEST_CONTEXT:
        return text
    return " ".join([text[:_LONGEST_CONTEXT], *(word for own in words for word in own)])


def _leading(effects: Mapping[str, float], least_share: float) -> list[str]:
    """Return the names whose effects are clear and near the best, the strongest first."""
    least = max(_LEAST_EFFECT, least_share * max(effects.values(), default=0))
    return sorted((name for name in effects if effects[name] > least), key=lambda n: -effects[n])


def why(
    model: Predictor, table: pd.DataFrame, tags: Sequence[Sequence[str]]
) -> list[dict[str, list[str]]]:
    """Return, for each conformed row, the `Reasons.names` of each of its `tags`."""
    explainer, position = (
        Explainer.of(model),
        {n: k for k, n in enumerate(model.schema.label_names)},
    )
    found = explainer.reasons(table, [[position[tag] for tag in own] for own in tags])
    return [
        {tag: each.names(row) for tag, each in zip(own, reasons, strict=True)}
        for row, own, reasons in zip(explainer.cells(table), tags, found, strict=True)
    ]
