"""Text: TF-IDF of word or character n-grams, in any script."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.columns import CHARACTERS, WORDS
from dela_tf.layers.encoders.number_encoder import ROW_LENGTH

MOST_TERMS = 20_000
_LONGEST_NGRAM = {WORDS: 2, CHARACTERS: 4}
_FEWEST_ROWS_TO_PRUNE = 100
_SPACE = r"[\p{Z}\p{Cc}]+"
# A token of its own: any symbol, and each character of a script that is written without spaces.
_SINGLE = (
    r"([^\p{L}\p{M}\p{N}' ]|[\x{0e00}-\x{0eff}\x{1000}-\x{109f}\x{1780}-\x{17ff}"
    r"\x{3040}-\x{30ff}\x{3400}-\x{9fff}])"
)


def spaced_tokens(texts: tf.Tensor, kind: str) -> tf.Tensor:
    """(rows,) strings with spaces between the tokens. Characters keep their case; words do not."""
    texts = tf.strings.strip(tf.strings.regex_replace(texts, _SPACE, " "))
    if kind == CHARACTERS:
        return tf.strings.regex_replace(tf.strings.regex_replace(texts, " ", "_"), "(.)", r"\1 ")
    texts = tf.strings.regex_replace(tf.strings.lower(texts, encoding="utf-8"), "\u2019", "'")
    texts = tf.strings.regex_replace(texts, _SINGLE, r" \1 ")
    # An apostrophe at the edge of a word is a quotation mark.
    return tf.strings.regex_replace(" " + texts + " ", "[' ]* [' ]*", " ")


def fit_text(texts: np.ndarray, kind: str, most_terms: int | None) -> dict[str, Any]:
    """The arguments of a `TextEncoder`, from training rows of UTF-8, (rows,)."""
    longest = _LONGEST_NGRAM[kind]
    tokens = tf.strings.split(spaced_tokens(tf.constant(texts), kind))
    ngrams = tf.strings.ngrams(tokens, list(range(1, longest + 1)))
    terms, ids = (part.numpy() for part in tf.unique(ngrams.flat_values, out_idx=tf.int64))
    in_row = np.unique(ngrams.value_rowids().numpy() * len(terms) + ids)
    rows_with = np.bincount(in_row % max(1, len(terms)), minlength=len(terms))
    best = np.argsort(-rows_with, kind="stable")[: most_terms or MOST_TERMS]
    if len(texts) >= _FEWEST_ROWS_TO_PRUNE:
        best = best[rows_with[best] > 1]
    return {
        "kind": kind,
        "longest_ngram": longest,
        "vocabulary": [term.decode() for term in terms[best]],
        "idf": (np.log((1 + len(texts)) / (1 + rows_with[best])) + 1).round(6).tolist(),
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
        self.vectorize = keras.layers.TextVectorization(
            standardize=None,
            ngrams=spec["longest_ngram"],
            vocabulary=spec["vocabulary"],
            ragged=True,
        )
        self.built = True

    def call(self, texts: tf.Tensor) -> tf.SparseTensor:
        ids = self.vectorize(spaced_tokens(texts, self.kind))
        terms, width = ids.flat_values - 2, self.output_width  # 0 pads, and 1 is "unknown".
        known_cells = tf.boolean_mask(ids.value_rowids() * width + terms, terms >= 0)
        cells, _, counts = tf.unique_with_counts(known_cells)
        rows, terms = cells // width, cells % width
        weights = (1 + tf.math.log(tf.cast(counts, tf.float32))) * tf.gather(self.idf, terms)
        squares = tf.math.unsorted_segment_sum(tf.square(weights), rows, ids.nrows())
        weights *= self.row_length * tf.math.rsqrt(tf.gather(squares, rows))
        return tf.SparseTensor(tf.stack([rows, terms], axis=1), weights, [ids.nrows(), width])
