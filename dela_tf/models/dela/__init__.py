"""DELA and its ablations."""

from dela_tf.models.dela.dela import DELA

__all__ = ["DELA"]
