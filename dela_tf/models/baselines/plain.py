"""Plain networks, trained by cross entropy or by the WARP ranking loss (Gong et al., 2013)."""

from typing import Any

import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import ReLUStack
from dela_tf.layers.heads import InstanceThreshold, LabelHeads
from dela_tf.losses import Targets, label_cross_entropy, warp_loss
from dela_tf.metrics.diagnosis import label_frequencies, usual_label_count
from dela_tf.models.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.models.batches import ModelInput
from dela_tf.models.dela.ablations import ENCODER_WIDTHS
from dela_tf.models.registry import register
from dela_tf.support import checks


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


@register("warp")
class WARP(PlainNetwork):
    """Ranks positives above negatives, with most effort on those that are ranked worst.

    Its scores are no probabilities. They are shifted in each row so that 0.5 is the cut.

    Args:
        num_labels: The number of labels.
        cut: "top-k" takes the best `labels_per_row`; "learnt" fits a cut-off for each row.
        labels_per_row: By default, the rounded mean of the training rows.
        **kwargs: See `PlainNetwork`.
    """

    source = "Gong, Jia, Leung, Toshev & Ioffe, arXiv 2013; the loss: Weston et al., IJCAI 2011"
    use = "When only the top few labels of each row matter."
    departures = (
        "The loss is recalled, and was not checked against the paper.",
        "Each positive's rank is counted exactly, where the source estimates it by sampling.",
        "The network, its training and the default k are ours.",
    )
    refused_options = ("positive_weight",)

    def __init__(
        self,
        num_labels: int,
        *,
        cut: str = "top-k",
        labels_per_row: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.cut = checks.choice("cut", cut, ("top-k", "learnt"))
        self.labels_per_row = checks.optional_count("labels_per_row", labels_per_row)
        self.threshold = InstanceThreshold(name="threshold")

    def build_network(self, num_features: int) -> None:
        super().build_network(num_features)
        self.threshold.build((None, self.num_labels))

    def adapt(self, y: np.ndarray) -> None:
        self.labels_per_row = self.labels_per_row or usual_label_count(label_frequencies(y))

    def conclude(self, x: ModelInput, y: np.ndarray) -> None:
        if self.cut == "learnt":
            self.threshold.fit(self.map_rows(self.outputs, x), y)

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return self._centred(self.outputs(features))

    def _centred(self, scores: tf.Tensor) -> tf.Tensor:
        if self.cut == "learnt":
            return scores - self.threshold(scores)
        count = self.labels_per_row or 1
        if count >= self.num_labels:
            return scores - tf.reduce_min(scores, axis=-1, keepdims=True) + 0.1
        edge = tf.math.top_k(scores, count + 1).values[:, -2:]
        return scores - tf.reduce_mean(edge, axis=-1, keepdims=True)

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        scores = self.outputs(features, training=True)
        return warp_loss(targets, scores), self._centred(scores)
