"""Lets a TFLite file read a long text in pieces, so that its memory does not grow with the text.

All that the model keeps of a text's tokens are sums and maxima. The file returns them as a
summary. A client may hand a summary back with the next piece, before its ids: first the number
`-2 - n`, and then the bits of the summary's `n` floats. The scores then cover both pieces.
"""

import numpy as np
import tensorflow as tf

from dela_tf.features.token_ids import SUMMARY_MARK
from dela_tf.layers.pooling import Tokens


class Carry:
    """Splits (rows, tokens) ids from any summary before them, and merges that into the graph.

    Attributes:
        ids: The ids themselves.
    """

    def __init__(self, given: tf.Tensor) -> None:
        length = tf.maximum(SUMMARY_MARK - given[0, 0], 0)
        self._given, self._is_present = given, tf.minimum(length, 1)
        self.ids, self._parts = given[:, length + self._is_present :], list[tf.Tensor]()

    @property
    def summary(self) -> tf.Tensor:
        """All merged values so far, (rows, n)."""
        return tf.concat(self._parts, axis=1)

    def added(self, sums: tf.Tensor) -> tf.Tensor:
        """Add the earlier pieces' part to (rows, k) sums."""
        self._parts.append(sums + self._earlier(sums.shape[1]))
        return self._parts[-1]

    def highest(self, maxima: tf.Tensor) -> tf.Tensor:
        """Take the earlier pieces into (rows, k) maxima, which are at least 0."""
        self._parts.append(tf.maximum(maxima, self._earlier(maxima.shape[1])))
        return self._parts[-1]

    def _earlier(self, width: int) -> tf.Tensor:
        """Return the next `width` values of the summary, or zeros if there is none."""
        first = 1 + sum(part.shape[1] for part in self._parts)
        places = np.arange(first, first + width, dtype=np.int32) * self._is_present
        return tf.bitcast(tf.gather(self._given, places, axis=1) * self._is_present, tf.float32)


class CarriedTokens(Tokens):
    """Tokens whose sums and maxima take in those of a text's earlier pieces."""

    carry: Carry

    @classmethod
    def of_piece(cls, tokens: Tokens, carry: Carry) -> "CarriedTokens":
        """Wrap the tokens of one piece."""
        (carried := cls(*tokens)).carry = carry
        return carried

    def row_sums(self, values: tf.Tensor) -> tf.Tensor:
        return self.carry.added(super().row_sums(values))

    def row_maxima(self, values: tf.Tensor) -> tf.Tensor:
        return self.carry.highest(super().row_maxima(values))
