"""Loss terms. Each returns one value per row, in float32."""

from dela_tf.losses.cross_entropy import Targets, label_cross_entropy
from dela_tf.losses.label_sampling import sampled_cross_entropy

__all__ = ["Targets", "label_cross_entropy", "sampled_cross_entropy"]
