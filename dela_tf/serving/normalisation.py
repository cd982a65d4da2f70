"""What reading a file does to each cell of text, in core TensorFlow operations."""

import functools
import unicodedata

import numpy as np
import tensorflow as tf

from dela_tf.data.cells import PADDING

_CODE_POINTS = 0x110000
_LAST_COMPOSED = 0x1FFFF
_MOST_MARKS = 3  # On one letter, as in Greek.


@functools.cache
def _compositions() -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted keys of the pairs of characters that NFC joins, and what each becomes."""
    joined = {}
    for character in map(chr, range(0xC0, _LAST_COMPOSED)):
        parts = unicodedata.normalize("NFD", character)
        if len(parts) < 2 or unicodedata.normalize("NFC", parts) != character:
            continue
        for last in range(1, len(parts)):  # Marks may come in any order.
            start = unicodedata.normalize("NFC", parts[:last] + parts[last + 1 :])
            if len(start) == 1 and unicodedata.normalize("NFC", start + parts[last]) == character:
                joined[ord(start) * _CODE_POINTS + ord(parts[last])] = ord(character)
    keys = sorted(joined)
    return np.array(keys, np.int64), np.array([joined[key] for key in keys], np.int32)


@tf.function(input_signature=[tf.TensorSpec((None,), tf.string)])
def cleaned(texts: tf.Tensor) -> tf.Tensor:
    """Strip the padding from (rows,) strings, and join letters with their accents.

    That is Unicode's NFC, except for characters that it replaces one for one, such as the Ångström
    sign, and for accents that it first has to reorder.
    """
    keys, joined = map(tf.constant, _compositions())
    # A space before each text keeps its first mark from joining the text above.
    splits, codes = tf.raw_ops.UnicodeDecode(input=" " + texts + " ", input_encoding="UTF-8")
    for _ in range(_MOST_MARKS):
        wide = tf.cast(codes, tf.int64)
        pairs = wide * _CODE_POINTS + tf.roll(wide, -1, 0)
        at = tf.minimum(tf.searchsorted(keys, pairs), tf.size(keys) - 1)
        joins = tf.gather(keys, at) == pairs
        kept = ~tf.roll(joins, 1, 0)
        codes = tf.boolean_mask(tf.where(joins, tf.gather(joined, at), codes), kept)
        splits = tf.gather(tf.pad(tf.cumsum(tf.cast(kept, tf.int64)), [[1, 0]]), splits)
    texts = tf.raw_ops.UnicodeEncode(
        input_values=codes, input_splits=splits, output_encoding="UTF-8"
    )
    return tf.strings.regex_replace(texts, f"^[{PADDING}]+|[{PADDING}]+$", "")
