"""A plain network with binary cross entropy, and the trunk that WARP shares with it."""

from typing import Any

import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.label_heads import LabelHeads
from dela_tf.layers.relu_stack import ReLUStack
from dela_tf.losses import Targets, label_cross_entropy
from dela_tf.modeling.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.modeling.registry import register
from dela_tf.models.dela.dela_nn import ENCODER_WIDTHS


class PlainNetwork(MultiLabelModel):
    """ReLU layers `x -> 256 -> 512 -> 256`, or the backbone in their place, and a linear layer.

    Args:
        num_labels: The number of labels.
        dropout: The dropout rate after each hidden layer.
        **kwargs: See `MultiLabelModel`.
    """

    cost = "One pass of a small network per row."

    def __init__(self, num_labels: int, *, dropout: float = 0.5, **kwargs: Any) -> None:
        super().__init__(num_labels, **kwargs)
        self.dropout = checks.fraction("dropout", dropout)
        self.trunk = None
        if self.backbone is None:
            self.trunk = ReLUStack(ENCODER_WIDTHS, dropout, self._seeds(), name="trunk")
        self.last = LabelHeads(num_labels, self._seeds(), name="last")

    def build_network(self, num_features: int) -> None:
        if self.trunk is not None:
            self.trunk.build((None, num_features))
        self.last.build((None, num_features if self.trunk is None else self.trunk.width))

    def outputs(self, features: tf.Tensor, training: bool = False) -> tf.Tensor:
        """The linear layer's output, (rows, labels)."""
        return self.last(
            features if self.trunk is None else self.trunk(features, training=training)
        )

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        return {"dropout": 0.1} if recipe == "default" else {"label_prior": True}

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        super().search_space(hp, wide)
        hp.Float("dropout", 0.0, 0.5, step=0.1)


@register("bce")
class BCENetwork(PlainNetwork):
    """A plain network with cross entropy summed over the labels. See `PlainNetwork`."""

    source = "The DNN-BCE baseline of Yeh et al., AAAI 2017"
    use = "The neural baseline, and the simplest head on a backbone."
    departures = ("The source's sizes are unknown; the widths are DELA's encoder's.",)

    @property
    def heads(self) -> LabelHeads:  # type: ignore[override]
        return self.last

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return self.outputs(features)

    def training_logits(self, features: tf.Tensor) -> tf.Tensor:
        return self.outputs(features, training=True)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        logits = self.training_logits(features)
        return label_cross_entropy(targets, logits), logits
