"""A weighted mean of several models' scores."""

from collections.abc import Sequence

import keras
import tensorflow as tf


class Mixture(keras.layers.Layer):
    """(rows, features) -> (rows, labels). It can get its members after its owner is built."""

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.members: list[keras.Model] = []

    def adopt(self, members: Sequence[keras.Model], shares: Sequence[float]) -> None:
        """Take the members, and their shares, which add up to 1."""
        self.members, self.shares = list(members), tuple(shares)
        self.built, self.trainable = True, False

    def call(self, features: tf.Tensor) -> tf.Tensor:
        pairs = zip(self.members, self.shares, strict=True)
        return sum(share * member(features, training=False) for member, share in pairs)
