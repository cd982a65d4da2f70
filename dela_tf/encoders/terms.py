"""Text: TF-IDF of word or character n-grams, in any script."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NotRequired, Self, TypedDict

import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.kinds import CHARACTERS, WORDS, ColumnKind, is_used
from dela_tf.data.matrices import Features, Matrix
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, ColumnEncoder, EncodingOptions, Feature, Tensors
from dela_tf.encoders.pretrained.embedding import chosen_encoders
from dela_tf.layers.tensors import row_ids, rows_per_batch, to_matrix

MOST_TERMS = 10_000
_LONGEST_NGRAM = {WORDS: 2, CHARACTERS: 4}
_STEM = 4
MOST_TERMS_WITH_SUBWORDS, _SUBWORDS, _LONGEST_WORD = 100_000, (4, 5), 40
_PAIR_WEIGHT = 0.5  # Pairs are rare, so their IDF would drown the words that they are made of.
_FEWEST_ROWS_TO_PRUNE = 100
_MOST_ROWS_WITH_SUBWORDS = 50_000  # To choose the terms from, since all of theirs are in memory.
_TERMS_PER_SAMPLE_TEXT = 6
_SPACE = r"[\p{Z}\p{Cc}]+"
# A token of its own: any symbol, and each character of a script that is written without spaces.
_SINGLE = (
    r"([^\p{L}\p{M}\p{N}' ]|[\x{0e00}-\x{0eff}\x{1000}-\x{109f}\x{1780}-\x{17ff}"
    r"\x{3040}-\x{30ff}\x{3400}-\x{9fff}])"
)


class TermSpec(TypedDict):
    """One column's vocabulary and its weights. `terms_of` explains how terms are formed."""

    columns: list[str]
    kind: str
    longest_ngram: int
    stem: int
    vocabulary: list[str]
    idf: list[float]
    row_length: float
    subwords: NotRequired[list[int]]


def _spaced_tokens(texts: tf.Tensor, kind: str) -> tf.Tensor:
    """(rows,) strings with spaces between the tokens. Characters keep their case; words do not."""
    texts = tf.strings.strip(tf.strings.regex_replace(texts, _SPACE, " "))
    if kind == CHARACTERS:
        return tf.strings.regex_replace(tf.strings.regex_replace(texts, " ", "_"), "(.)", r"\1 ")
    texts = tf.strings.regex_replace(tf.strings.lower(texts, encoding="utf-8"), "\u2019", "'")
    texts = tf.strings.regex_replace(texts, _SINGLE, r" \1 ")
    # An apostrophe at the edge of a word is a quotation mark.
    return tf.strings.regex_replace(" " + texts + " ", "[' ]* [' ]*", " ")


def terms_of(
    texts: tf.Tensor, kind: str, longest: int, stem: int, subwords: Sequence[int] = ()
) -> tuple[tf.Tensor, tf.Tensor]:
    """Every term in (rows,) strings, and the row that each is from; both (terms,).

    Terms are runs of up to `longest` tokens, and the first `stem` characters of each token that
    has as many, marked by "~". That lets "thanks" and "thankful" meet, in any language. With
    `subwords`, so are all runs of that many characters within "<token>", marked by "#".
    """
    tokens = tf.strings.split(_spaced_tokens(texts, kind))
    ngrams = tf.strings.ngrams(tokens, list(range(1, longest + 1)))
    long_enough = tf.strings.length(tokens.flat_values, unit="UTF8_CHAR") >= stem
    words, rows = (tf.boolean_mask(t, long_enough) for t in (tokens.flat_values, row_ids(tokens)))
    stems = tf.strings.substr(words, 0, stem, unit="UTF8_CHAR") + "~"
    found = [(ngrams.flat_values, row_ids(ngrams)), (stems, rows)]
    for size in subwords:
        marked = (
            "<" + tf.strings.substr(tokens.flat_values, 0, _LONGEST_WORD, unit="UTF8_CHAR") + ">"
        )
        runs = tf.ragged.range(
            tf.strings.length(marked, unit="UTF8_CHAR") - size + 1, row_splits_dtype=tf.int64
        )
        word, starts = row_ids(runs), runs.flat_values
        lengths = tf.fill(tf.shape(starts), size)
        pieces = tf.strings.substr(tf.gather(marked, word), starts, lengths, unit="UTF8_CHAR")
        found.append(("#" + pieces, tf.gather(row_ids(tokens), word)))
    terms, term_rows = zip(*found, strict=True)
    return tf.concat(terms, 0), tf.concat(term_rows, 0)


@base.register("terms")
class TermEncoder(ColumnEncoder[TermSpec]):
    """Encodes one column of text as a sparse block of TF-IDF weights.

    A term weighs `(1 + log count) * idf`, and each row is scaled to the length `row_length`.
    """

    kinds = (ColumnKind(WORDS), ColumnKind(CHARACTERS))

    def __init__(self, spec: TermSpec) -> None:
        super().__init__(spec)
        self.idf, self.table = (
            np.array(spec["idf"], np.float32),
            base.lookup_table(spec["vocabulary"]),
        )

    @classmethod
    def fit_encode(
        cls, table: pd.DataFrame, kinds: Mapping[str, str], options: EncodingOptions
    ) -> Iterator[tuple[Self, Matrix]]:
        embedded = {} if options.terms else chosen_encoders(kinds, options.encoders)
        for name in (name for name in cls.own_columns(kinds) if name not in embedded):
            kind = kinds[name]
            subwords = _SUBWORDS if options.subwords and kind == WORDS else ()
            most = options.max_features or (MOST_TERMS_WITH_SUBWORDS if subwords else MOST_TERMS)
            texts = table[name].iloc[
                :: -(-len(table) // _MOST_ROWS_WITH_SUBWORDS) if subwords else 1
            ]
            found, rows = terms_of(
                tf.constant(base.utf8(texts)), kind, _LONGEST_NGRAM[kind], _STEM, subwords
            )
            terms, ids = (part.numpy() for part in tf.unique(found, out_idx=tf.int64))
            in_row = np.unique(rows.numpy() * len(terms) + ids)
            rows_with = np.bincount(in_row % max(1, len(terms)), minlength=len(terms))
            best = np.argsort(-rows_with, kind="stable")[: int(most)]
            if len(table) >= _FEWEST_ROWS_TO_PRUNE:
                best = best[rows_with[best] > 1]
            if not len(best):
                continue
            vocabulary = [term.decode() for term in terms[best]]
            idf = np.log((1 + len(texts)) / (1 + rows_with[best])) + 1
            if kind == WORDS:
                idf *= [_PAIR_WEIGHT if " " in term else 1 for term in vocabulary]
            encoder = cls(
                {
                    "columns": [name],
                    "kind": kind,
                    "longest_ngram": _LONGEST_NGRAM[kind],
                    "stem": _STEM,
                    "vocabulary": vocabulary,
                    "idf": idf.round(6).tolist(),
                    "row_length": base.ROW_LENGTH,
                    "subwords": list(subwords),
                }
            )
            if len(texts) < len(table):
                yield encoder, encoder.encode(table)
            else:
                yield encoder, to_matrix(encoder._weights(found, rows, len(table)))

    @property
    def width(self) -> int:
        return len(self.idf)

    @property
    def batch_rows(self) -> int:
        return rows_per_batch(1)

    def graph(self, inputs: Tensors) -> tf.SparseTensor:
        spec, texts = self.spec, inputs[self.columns[0]]
        found, rows = terms_of(
            texts, spec["kind"], spec["longest_ngram"], spec["stem"], spec.get("subwords", ())
        )
        return self._weights(found, rows, tf.size(texts, tf.int64))

    def novelty(self, x: Features) -> np.ndarray:
        """Return the share of each row's words, or characters, that are not in the vocabulary."""
        tokens = tf.strings.split(_spaced_tokens(base.utf8(x[self.columns[0]]), self.spec["kind"]))
        rows, unknown = row_ids(tokens).numpy(), self.table.lookup(tokens.flat_values).numpy() < 0
        counts = np.bincount(rows, minlength=x.shape[0])
        return np.bincount(rows, unknown, x.shape[0]) / np.maximum(1, counts)

    def _weights(self, found: tf.Tensor, rows: tf.Tensor, height: tf.Tensor) -> tf.SparseTensor:
        """Weigh the result of `terms_of` for `height` rows."""
        terms, width = self.table.lookup(found), self.width
        cells, _, counts = tf.unique_with_counts(tf.boolean_mask(rows * width + terms, terms >= 0))
        rows, terms = cells // width, cells % width
        weights = (1 + tf.math.log(tf.cast(counts, tf.float32))) * tf.gather(self.idf, terms)
        squares = tf.math.unsorted_segment_sum(tf.square(weights), rows, height)
        weights *= self.spec["row_length"] * tf.math.rsqrt(tf.gather(squares, rows))
        return tf.SparseTensor(tf.stack([rows, terms], axis=1), weights, [height, width])

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        base.append_to(encoding, "texts", {"column": self.columns[0], **self.spec})

    def features(self, schema: Schema) -> list[Feature]:
        several = sum(map(is_used, (schema.kinds or {}).values())) > 1
        prefix = f"{self.columns[0]}: " * several
        return [self._feature(term, prefix) for term in self.spec["vocabulary"]]

    def _feature(self, term: str, prefix: str) -> Feature:
        if self.spec["kind"] != WORDS:
            return Feature(f"{prefix}“{term.replace(' ', '')}”")
        if term[0] == "#" and term[1:2] not in " ":
            run = term[1:].replace("<", "").replace(">", "")
            return Feature(f"{prefix}“{'…' * (term[1] != '<')}{run}{'…' * (term[-1] != '>')}”")
        if " " in term or len(term) < self.spec["stem"]:
            return Feature(f"{prefix}“{term}”")
        start = term[: self.spec["stem"]]
        is_stem = term == f"{start}~"
        return Feature(f"{prefix}“{f'{start}…' if is_stem else term}”", (prefix, start), is_stem)

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        words = [
            term for term in self.spec["vocabulary"][:200] if term[-1] != "~" and term[0] != "#"
        ]
        texts = [
            " ".join(base.pick(random, words, _TERMS_PER_SAMPLE_TEXT, gaps)) for _ in range(rows)
        ]
        return {self.columns[0]: base.utf8([*texts[:-1], ""] if gaps and rows > 1 else texts)}
