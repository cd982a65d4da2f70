"""`FusedAdam`, under the name of its module in the first release."""

from dela_tf.modeling.optimizer import FusedAdam

__all__ = ["FusedAdam"]
