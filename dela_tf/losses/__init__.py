"""Loss terms. Each returns one value per row, in float32; NaN marks an unknown label.

`summed_cross_entropy`, `pair_loss` and `warp_loss` can be given to any Keras model's `compile`.
"""

from dela_tf.losses.cross_entropy import Targets, label_cross_entropy, summed_cross_entropy
from dela_tf.losses.probit import multivariate_probit_loss
from dela_tf.losses.ranking import pair_loss, warp_loss
from dela_tf.losses.sampling import sampled_cross_entropy

__all__ = [
    "Targets",
    "label_cross_entropy",
    "multivariate_probit_loss",
    "pair_loss",
    "sampled_cross_entropy",
    "summed_cross_entropy",
    "warp_loss",
]
