"""C2AE (Yeh, Wu, Ko & Wang, AAAI 2017)."""

from typing import Any

import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import ReLUStack
from dela_tf.losses import Targets, pair_loss
from dela_tf.losses.correlation import orthonormality_gap
from dela_tf.models.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.models.registry import register
from dela_tf.support import checks

SHARPNESS, CONSTRAINT_WEIGHT = 5.0, 0.5


@register("c2ae")
class C2AE(MultiLabelModel):
    """An autoencoder of the labels, whose code a network learns to predict from the features.

    With codes `Zx` from the features and `Ze` from the labels, the loss of a batch is

        |Zx - Ze|^2 + (|Zx'Zx - I|^2 + |Ze'Ze - I|^2) / 2 + alpha * sum of pair_loss(decoder(Ze))

    divided by its rows. `Z'Z` grows with the batch, so good settings depend on its size.

    Args:
        num_labels: The number of labels.
        alpha: As above.
        latent_ratio: The code's width as a share of the labels.
        signed_labels: Give the label encoder +1/positives, -1/negatives and 0 for unknown,
            instead of 1 and 0. `fit` turns it on if any training label is unknown.
        **kwargs: See `MultiLabelModel`.
    """

    source = "Yeh, Wu, Ko & Wang, AAAI 2017"
    use = "Label embedding; it has its own treatment of unknown labels."
    cost = "Three small networks in training, two in prediction."
    departures = (
        "It follows the authors' code (sharpness 5), not their poster's misprinted pair loss.",
        "Adam replaces RMSprop with momentum, and its L2 penalty covers the biases too.",
        "The best epoch is chosen by the `monitor` metric, not by micro-F1 plus macro-F1.",
    )
    refused_options = ("positive_weight",)
    needs_full_batches = True

    def __init__(
        self,
        num_labels: int,
        *,
        alpha: float = 0.1,
        latent_ratio: float = 0.8,
        signed_labels: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.alpha = checks.positive("alpha", alpha)
        self.latent_ratio = checks.share("latent_ratio", latent_ratio)
        self.signed_labels = checks.flag("signed_labels", signed_labels)
        self.latent_dim = max(1, round(latent_ratio * num_labels))

        def network(name: str, widths: tuple[int, ...], outputs: int) -> ReLUStack:
            kernels = ("small", "4 glorot")
            return ReLUStack(widths, 0.0, self._seeds(), 0.1, outputs, kernels, name=name)

        self.feature_encoder = network("feature_encoder", (512, 512), self.latent_dim)
        self.label_encoder = network("label_encoder", (512,), self.latent_dim)
        self.decoder = network("decoder", (512,), num_labels)

    def build_network(self, num_features: int) -> None:
        self.feature_encoder.build((None, num_features))
        self.label_encoder.build((None, self.num_labels))
        self.decoder.build((None, self.latent_dim))

    def adapt(self, y: np.ndarray) -> None:
        self.signed_labels = self.signed_labels or bool(np.isnan(y).any())

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return self.decoder(_code(self.feature_encoder(features)))

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        labels = targets.values
        if self.signed_labels:
            labels = _shares(targets.positives) - _shares(targets.negatives)
        from_x, from_y = _code(self.feature_encoder(features)), _code(self.label_encoder(labels))
        gap = orthonormality_gap(from_x) + orthonormality_gap(from_y)
        distance = tf.reduce_sum(tf.square(from_x - from_y), axis=-1)
        ranking = pair_loss(targets, tf.sigmoid(self.decoder(from_y)), SHARPNESS)
        rows = tf.cast(tf.shape(labels)[0], tf.float32)
        loss = distance + CONSTRAINT_WEIGHT * gap / rows + self.alpha * ranking
        return loss, self.decoder(from_x)

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        if recipe == "paper":
            return {
                "batch_size": 500,
                "epochs": 50,
                "patience": None,
                "halve_every": 34,
                "l2": 4e-6,
            }
        return {"l2": 4e-6, "learning_rate": 1e-3, "patience": 3 * common["patience"]}

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        super().search_space(hp, wide)
        hp.Float("alpha", 0.02, 10.0, sampling="log")
        hp.Choice("latent_ratio", [0.2, 0.5, 0.8])


def _code(outputs: tf.Tensor) -> tf.Tensor:
    return tf.sigmoid(tf.cast(outputs, tf.float32)) - 0.5


def _shares(weights: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, axis=-1, keepdims=True))
