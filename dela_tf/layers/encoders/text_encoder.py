"""Text: TF-IDF of word or character n-grams, in any script."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.columns import CHARACTERS, WORDS
from dela_tf.layers.encoders.number_encoder import ROW_LENGTH

MOST_TERMS = 10_000
_LONGEST_NGRAM = {WORDS: 2, CHARACTERS: 4}
_STEM = 4
_PAIR_WEIGHT = 0.5  # Pairs are rare, so their IDF would drown the words that they are made of.
_FEWEST_ROWS_TO_PRUNE = 100
_SPACE = r"[\p{Z}\p{Cc}]+"
# A token of its own: any symbol, and each character of a script that is written without spaces.
_SINGLE = (
    r"([^\p{L}\p{M}\p{N}' ]|[\x{0e00}-\x{0eff}\x{1000}-\x{109f}\x{1780}-\x{17ff}"
    r"\x{3040}-\x{30ff}\x{3400}-\x{9fff}])"
)


def _spaced_tokens(texts: tf.Tensor, kind: str) -> tf.Tensor:
    """(rows,) strings with spaces between the tokens. Characters keep their case; words do not."""
    texts = tf.strings.strip(tf.strings.regex_replace(texts, _SPACE, " "))
    if kind == CHARACTERS:
        return tf.strings.regex_replace(tf.strings.regex_replace(texts, " ", "_"), "(.)", r"\1 ")
    texts = tf.strings.regex_replace(tf.strings.lower(texts, encoding="utf-8"), "\u2019", "'")
    texts = tf.strings.regex_replace(texts, _SINGLE, r" \1 ")
    # An apostrophe at the edge of a word is a quotation mark.
    return tf.strings.regex_replace(" " + texts + " ", "[' ]* [' ]*", " ")


def terms_of(texts: tf.Tensor, kind: str, longest: int, stem: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Every term in (rows,) strings, and the row that each is from; both (terms,).

    Terms are runs of up to `longest` tokens, and the first `stem` characters of each token that
    has as many, marked by "~". That lets "thanks" and "thankful" meet, in any language.
    """
    tokens = tf.strings.split(_spaced_tokens(texts, kind))
    ngrams = tf.strings.ngrams(tokens, list(range(1, longest + 1)))
    long_enough = tf.strings.length(tokens.flat_values, unit="UTF8_CHAR") >= stem
    words, rows = (
        tf.boolean_mask(t, long_enough) for t in (tokens.flat_values, tokens.value_rowids())
    )
    stems = tf.strings.substr(words, 0, stem, unit="UTF8_CHAR") + "~"
    return tf.concat([ngrams.flat_values, stems], 0), tf.concat([ngrams.value_rowids(), rows], 0)


def fit_text(texts: np.ndarray, kind: str, most_terms: int | None) -> dict[str, Any]:
    """The arguments of a `TextEncoder`, from training rows of UTF-8, (rows,)."""
    found, rows = terms_of(tf.constant(texts), kind, _LONGEST_NGRAM[kind], _STEM)
    terms, ids = (part.numpy() for part in tf.unique(found, out_idx=tf.int64))
    in_row = np.unique(rows.numpy() * len(terms) + ids)
    rows_with = np.bincount(in_row % max(1, len(terms)), minlength=len(terms))
    best = np.argsort(-rows_with, kind="stable")[: most_terms or MOST_TERMS]
    if len(texts) >= _FEWEST_ROWS_TO_PRUNE:
        best = best[rows_with[best] > 1]
    vocabulary = [term.decode() for term in terms[best]]
    idf = np.log((1 + len(texts)) / (1 + rows_with[best])) + 1
    if kind == WORDS:
        idf *= [_PAIR_WEIGHT if " " in term else 1 for term in vocabulary]
    return {
        "kind": kind,
        "longest_ngram": _LONGEST_NGRAM[kind],
        "stem": _STEM,
        "vocabulary": vocabulary,
        "idf": idf.round(6).tolist(),
        "row_length": ROW_LENGTH,
    }


class TextEncoder(keras.layers.Layer):
    """(rows,) strings -> a sparse (rows, output_width) tensor.

    A term weighs `(1 + log count) * idf`, and each row is scaled to the length `row_length`.
    """

    def __init__(self, spec: dict[str, Any]) -> None:
        super().__init__(dtype="float32")
        self.kind, self.row_length = spec["kind"], spec["row_length"]
        self.idf, self.output_width = np.array(spec["idf"], np.float32), len(spec["vocabulary"])
        self.longest, self.stem = spec["longest_ngram"], spec["stem"]
        self.lookup = keras.layers.StringLookup(vocabulary=spec["vocabulary"])
        self.built = True

    def call(self, texts: tf.Tensor) -> tf.SparseTensor:
        found, rows = terms_of(texts, self.kind, self.longest, self.stem)
        terms = self.lookup(found) - 1  # Index 0 is for unknown terms.
        height, width = tf.size(texts, tf.int64), self.output_width
        cells, _, counts = tf.unique_with_counts(tf.boolean_mask(rows * width + terms, terms >= 0))
        rows, terms = cells // width, cells % width
        weights = (1 + tf.math.log(tf.cast(counts, tf.float32))) * tf.gather(self.idf, terms)
        squares = tf.math.unsorted_segment_sum(tf.square(weights), rows, height)
        weights *= self.row_length * tf.math.rsqrt(tf.gather(squares, rows))
        return tf.SparseTensor(tf.stack([rows, terms], axis=1), weights, [height, width])
