"""Measures how well a row matches the words of each label. Nothing here is trained."""

from typing import Self

import keras
import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data.tokens import TokenVectors
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block, dense_columns, row_ids

_ALIKE, _SAME = 0.5, 0.8  # Two tokens begin to count as one word, and fully do, at these cosines.


class Match(keras.layers.Layer):
    """Gives a list of measures, each (rows, labels). `priors` says how much each usually tells.

    Args:
        num_labels: The number of labels.
        sizes: The sizes of the weights, and whatever else a subclass needs.
    """

    priors: tuple[float, ...] = (1.0,)

    def __init__(self, num_labels: int, sizes: list[int]) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.num_labels, self.sizes = num_labels, tuple(sizes)
        self.build_weights(*sizes)
        self.built = True

    def build_weights(self, *sizes: int) -> None:
        """Create the weights."""
        raise NotImplementedError

    def select_labels(self, labels: np.ndarray) -> Self:
        """Return a copy for the labels at these positions, (labels,)."""
        raise NotImplementedError

    def with_features(self, features: np.ndarray) -> Self:
        """Return a match for other features, given each one's present position or -1."""
        return self

    def _table(self, name: str, *shape: int, dtype: str = "float32") -> keras.Variable:
        return self.add_weight(shape, "zeros", dtype, trainable=False, name=name)


class TermMatch(Match):
    """The cosine of a row's terms to a label's, and the share of the label's that the row holds.

    Its cost follows the terms that the labels have, and not the size of the vocabulary.
    """

    priors = 1.0, 1.0

    def build_weights(self, *sizes: int) -> None:
        features, entries = sizes
        self.starts = self._table("starts", features + 1, dtype="int32")
        self.terms = self._table("terms", entries, dtype="int32")
        self.labels = self._table("labels", entries, dtype="int32")
        self.cosines, self.shares = self._table("cosines", entries), self._table("shares", entries)

    @classmethod
    def of(cls, weights: sp.csr_matrix, first: int, features: int) -> Self:
        """Take each label's term weights, (labels, terms), whose features start at `first`."""
        cells = sp.csc_matrix(weights).tocoo()  # They come in the order of their terms.
        terms, labels, values = cells.col + first, cells.row, cells.data
        match = cls(weights.shape[0], [features, len(values)])
        squares = values**2 / np.bincount(labels, values**2)[labels]
        starts = np.searchsorted(terms, np.arange(features + 1))
        match.set_weights([starts, terms, labels, np.sqrt(squares), squares])
        return match

    @property
    def term_weights(self) -> sp.csr_matrix:
        """Each label's weights, of length 1, as a matrix of shape (labels, features)."""
        cells = self.labels.numpy(), self.terms.numpy()
        return sp.csr_matrix((self.cosines.numpy(), cells), (self.num_labels, self.sizes[0]))

    def select_labels(self, labels: np.ndarray) -> Self:
        return self.of(self.term_weights[labels], 0, self.sizes[0])

    def with_features(self, features: np.ndarray) -> Self:
        moved = sp.csr_matrix(self.term_weights[:, features].multiply(features >= 0))
        moved.eliminate_zeros()
        return self.of(moved, 0, len(features))

    def call(self, features: Block) -> list[tf.Tensor]:
        if not isinstance(features, tf.SparseTensor):
            values = tf.transpose(tf.gather(features, self.terms.value, axis=1))
            return [
                tf.transpose(
                    tf.math.unsorted_segment_sum(
                        amounts * tf.expand_dims(weights, 1), self.labels.value, self.num_labels
                    )
                )
                for amounts, weights in self._measured(values)
            ]
        rows, terms = tf.unstack(tf.cast(features.indices, tf.int32), 2, axis=1)
        entries = tf.ragged.range(*(tf.gather(self.starts.value, terms + k) for k in (0, 1)))
        cells, entries, count = row_ids(entries), entries.flat_values, tf.shape(features)[0]
        places = tf.gather(rows, cells) * self.num_labels + tf.gather(self.labels.value, entries)
        return [
            tf.reshape(
                tf.math.unsorted_segment_sum(
                    amounts * tf.gather(weights, entries), places, count * self.num_labels
                ),
                (count, self.num_labels),
            )
            for amounts, weights in self._measured(tf.gather(features.values, cells))
        ]

    def _measured(self, values: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
        # A term's presence is written as a ratio, so that it has a slope to explain a tag by.
        present = values / tf.stop_gradient(tf.maximum(values, 1e-6))
        return [(values, self.cosines.value), (present, self.shares.value)]


class EmbeddingMatch(Match):
    """The cosine between a row's embedding and a label's, each centred on its own kind."""

    def build_weights(self, *sizes: int) -> None:
        self.vectors = self._table("vectors", self.num_labels, sizes[1])

    @classmethod
    def of(cls, vectors: np.ndarray, first: int) -> Self:
        """Take each label's embedding, (labels, width), whose features start at `first`."""
        match = cls(len(vectors), [first, vectors.shape[1]])
        match.vectors.assign(centred_labels(vectors))
        return match

    def select_labels(self, labels: np.ndarray) -> Self:
        (match := type(self)(len(labels), list(self.sizes))).vectors.assign(
            self.vectors.numpy()[labels]
        )
        return match

    def with_features(self, features: np.ndarray) -> Self:
        first = int(np.argmax(features == self.sizes[0]))
        match = type(self)(self.num_labels, [first, self.sizes[1]])
        match.set_weights(self.get_weights())
        return match

    def call(self, features: Block) -> list[tf.Tensor]:
        rows = dense_columns(features, *self.sizes)
        scale = tf.math.rsqrt(tf.reduce_sum(rows * rows, axis=1, keepdims=True) + 1e-6)
        return [tf.matmul(rows, self.vectors.value, transpose_b=True) * tf.stop_gradient(scale)]


class TokenMatch(Match):
    """The mean and the highest, over a label's tokens, of each one's best cosine in the row."""

    priors = 0.3, 4.0

    def build_weights(self, *sizes: int) -> None:
        self.vectors = self._table("vectors", *sizes)
        self.labels = self._table("labels", sizes[0], dtype="int32")
        self.shares = self._table("shares", sizes[0])
        self.strengths = self._table("strengths", sizes[0])

    @classmethod
    def of(cls, tokens: TokenVectors) -> Self:
        """Take each label's token vectors."""
        vectors, labels, weights = weighted_tokens(tokens)
        match, highest = cls(tokens.shape[0], list(vectors.shape)), np.zeros(tokens.shape[0])
        np.maximum.at(highest, labels, weights)
        shares = weights / np.bincount(labels, weights)[labels]
        match.set_weights([vectors, labels, shares, weights / highest[labels]])
        return match

    def select_labels(self, labels: np.ndarray) -> Self:
        vectors, owners, shares, strengths = self.get_weights()
        own, kept = np.nonzero(labels[:, None] == owners)
        match = type(self)(len(labels), [len(kept), self.sizes[1]])
        match.set_weights([vectors[kept], own, shares[kept], strengths[kept]])
        return match

    def call(self, tokens: Tokens) -> list[tf.Tensor]:
        cosines = tf.matmul(tokens.vectors, self.vectors.value, transpose_b=True)
        best, labels = (
            tf.transpose(tokens.row_maxima(cosines)),
            (self.labels.value, self.num_labels),
        )
        mean = tf.math.unsorted_segment_sum(best * tf.expand_dims(self.shares.value, 1), *labels)
        top = tf.math.unsorted_segment_max(best * tf.expand_dims(self.strengths.value, 1), *labels)
        return [tf.transpose(mean), tf.transpose(tf.maximum(top, 0.0))]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale each row of (rows, width) to length 1. Zeros stay zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def centred_labels(vectors: np.ndarray) -> np.ndarray:
    """Centre the labels' embeddings, (labels, width), and scale them. Zeros stay zeros."""
    present = vectors.any(axis=1, keepdims=True)
    centre = vectors.sum(axis=0) / (present.sum() + 2)  # The mean of a few is no centre.
    return unit((vectors - centre) * present)


def weighted_tokens(tokens: TokenVectors) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the labels' token vectors, (tokens, width), and each one's label and weight.

    A token weighs less the more labels have one like it, so that stock phrases say nothing.
    """
    vectors, labels = tokens.read()
    vectors, firsts = vectors.astype(np.float32), np.unique(labels, return_index=True)[1]
    sharers = [
        np.clip((np.maximum.reduceat(vectors @ part.T, firsts) - _ALIKE) / (_SAME - _ALIKE), 0, 1)
        for part in np.array_split(vectors, 1 + len(vectors) // 1000)
    ]
    return vectors, labels, 1 / np.maximum(1, np.hstack(sharers).sum(axis=0))
