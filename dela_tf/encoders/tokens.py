"""Cuts text into tokens and terms with TensorFlow operations, in any script."""

from collections.abc import Sequence

import tensorflow as tf

from dela_tf.data.kinds import CHARACTERS
from dela_tf.layers.tensors import row_ids

_LONGEST_WORD = 40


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


def terms_of(
    texts: tf.Tensor, kind: str, longest: int, stem: int, subwords: Sequence[int] = ()
) -> tuple[tf.Tensor, tf.Tensor]:
    """Every term in (rows,) strings, and the row that each is from; both (terms,).

    Terms are runs of up to `longest` tokens, and the first `stem` characters of each token that
    has as many, marked by "~". That lets "thanks" and "thankful" meet, in any language. With
    `subwords`, so are all runs of that many characters within "<token>", marked by "#".
    """
    tokens = tf.strings.split(spaced_tokens(texts, kind))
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
