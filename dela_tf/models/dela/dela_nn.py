"""DELA's network without noise: an ablation, and the base of the other variants."""

from typing import Any

import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.initializers import linear_dense
from dela_tf.layers.label_heads import LabelHeads
from dela_tf.layers.latent_decoder import LatentDecoder
from dela_tf.layers.relu_stack import ReLUStack
from dela_tf.losses import Targets, label_cross_entropy
from dela_tf.modeling.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.modeling.registry import register

ENCODER_WIDTHS = (256, 512, 256)


@register("dela-nn")
class DELANoNoise(MultiLabelModel):
    """DELA without noise or KL: a plain network of the same shape.

    An encoder `x -> 256 -> 512 -> 256 -> z`, a decoder `[x, z] -> 256 -> 512`, and a linear head
    per label.

    Args:
        num_labels: The number of labels.
        latent_dim: The width of `z`.
        dropout: The dropout rate after each encoder layer.
        head_width: The width of the decoder's last layer, and so of each head.
        **kwargs: See `MultiLabelModel`.
    """

    source = "Hang & Zhang, ICML 2022"
    use = "To see what DELA's noise adds; it is also a strong plain network."
    cost = "One pass of a small network per row."
    heads: LabelHeads

    def __init__(
        self,
        num_labels: int,
        *,
        latent_dim: int = 50,
        dropout: float = 0.0,
        head_width: int = 512,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.latent_dim = checks.count("latent_dim", latent_dim)
        self.dropout = checks.fraction("dropout", dropout)
        self.head_width = checks.count("head_width", head_width)
        self.encoder = ReLUStack(ENCODER_WIDTHS, dropout, self._seeds(), name="encoder")
        self.latent = linear_dense(latent_dim, self._seeds, name="latent")
        self.decoder = LatentDecoder(self._seeds(), head_width, name="decoder")
        self.heads = LabelHeads(num_labels, self._seeds(), name="heads")

    def build_network(self, num_features: int) -> None:
        decoder_input = [(None, num_features), (None, self.latent_dim)]
        self.encoder.build((None, num_features))
        self.latent.build((None, ENCODER_WIDTHS[-1]))
        self.decoder.build(decoder_input)
        self.heads.build(self.decoder.compute_output_shape(decoder_input))

    def _forward(self, features: tf.Tensor, training: bool) -> tf.Tensor:
        z = self.latent(self.encoder(features, training=training))
        return self.heads(self.decoder([features, z]))

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return self._forward(features, training=False)

    def training_logits(self, features: tf.Tensor) -> tf.Tensor:
        return self._forward(features, training=True)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        logits = self._forward(features, training=True)
        return label_cross_entropy(targets, logits), logits

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        if recipe == "paper":  # It tunes the rate, its decay and beta per data set.
            return {"learning_rate": 3e-3, "halve_every": 4, "epochs": 50, "patience": None}
        return {"dropout": 0.1, "beta": 0.1, "direct_path": True}

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        super().search_space(hp, wide)
        if wide:
            hp.Float("dropout", 0.0, 0.7, step=0.1)
            hp.Choice("latent_dim", [16, 32, 50, 64, 128])
