"""A text's terms, and their TF-IDF weights."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import TypedDict

import numpy as np

from dela_tf.data.tables.columns import CHARACTERS
from dela_tf.data.tables.privacy import Rewrites, rewriter
from dela_tf.features.entries import Entries

LONGEST_WORD = 40
# The scripts that are written without spaces, as a range of a pattern.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_SPACES = ("Zs", "Zl", "Zp", "Cc")


class TermSpec(TypedDict):
    """One column's vocabulary and its weights. `Terms` explains how terms are formed."""

    columns: list[str]
    kind: str
    longest_ngram: int
    stem: int
    vocabulary: list[str]
    idf: list[float]
    row_length: float
    subwords: list[int]
    placeholders: Rewrites


@functools.lru_cache(2**16)
def _spaced(character: str) -> str:
    """Return a space for white space, and put spaces around a character that is a token."""
    if (category := unicodedata.category(character)) in _SPACES:
        return " "
    if character in "'\u2019":
        return "'"
    joins = category[0] in "LMN" and not re.match(f"[{UNSPACED}]", character)
    return character if joins else f" {character} "


def tokens(text: str, kind: str) -> list[str]:
    """Return single characters with "_" for white space, or else lower-case words and symbols."""
    if kind == CHARACTERS:
        return list("_".join("".join(" " if _spaced(c) == " " else c for c in text).split()))
    # An apostrophe at the edge of a word is a quotation mark.
    words = (word.strip("'") for word in "".join(map(_spaced, text.lower())).split())
    return [word for word in words if word]


class Terms:
    """Weighs a term by `(1 + log count) * idf`, and scales each row to the length `row_length`.

    Terms are runs of up to `longest_ngram` tokens, and the first `stem` characters of each token
    that has as many, marked by "~". That lets "thanks" and "thankful" meet, in any language. For
    each size in `subwords`, so is "#" before each run of that many characters within "<token>".
    """

    def __init__(self, spec: TermSpec) -> None:
        self.spec, self.idf = spec, np.array(spec["idf"], np.float32)
        self._positions = {term: k for k, term in enumerate(spec["vocabulary"])}
        self._without_private = rewriter(spec["placeholders"])

    def tokens(self, text: str) -> list[str]:
        """Return a text's tokens, with placeholders for what is private."""
        return tokens(self._without_private(text), self.spec["kind"])

    def _terms(self, text: str) -> list[str]:
        words, stem = self.tokens(text), self.spec["stem"]
        terms = words + [word[:stem] + "~" for word in words if len(word) >= stem]
        for size in range(2, self.spec["longest_ngram"] + 1):
            terms += map(" ".join, zip(*(words[k:] for k in range(size)), strict=False))
        for size in self.spec["subwords"]:
            for marked in (f"<{word[:LONGEST_WORD]}>" for word in words):
                terms += ["#" + marked[k : k + size] for k in range(len(marked) - size + 1)]
        return terms

    def encode(self, texts: Iterable[str]) -> Entries:
        """Return the block, (rows, terms)."""
        known, width = self._positions, len(self.idf)
        found = [
            np.array([known[term] for term in self._terms(text) if term in known], int)
            + row * width
            for row, text in enumerate(texts)
        ]
        cells, counts = np.unique(np.concatenate([np.zeros(0, int), *found]), return_counts=True)
        rows, columns = np.divmod(cells, width)
        weights = (1 + np.log(counts)) * self.idf[columns]
        weights *= self.spec["row_length"] / np.sqrt(np.bincount(rows, weights**2)[rows])
        return Entries(rows, columns, weights.astype(np.float32), (len(found), width))

    def novelty(self, texts: Iterable[str]) -> np.ndarray:
        """Return the share of each row's tokens that are not in the vocabulary, (rows,)."""
        rows = map(self.tokens, texts)
        return np.array(
            [sum(t not in self._positions for t in row) / max(1, len(row)) for row in rows]
        )
