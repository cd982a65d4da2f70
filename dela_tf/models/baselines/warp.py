"""A network trained by the WARP ranking loss (Gong et al., 2013)."""

from typing import Any

import numpy as np
import tensorflow as tf

from dela_tf import checks
from dela_tf.layers.instance_threshold import InstanceThreshold
from dela_tf.losses import Targets, warp_loss
from dela_tf.metrics.baseline import label_frequencies, usual_label_count
from dela_tf.modeling.batches import ModelInput
from dela_tf.modeling.registry import register
from dela_tf.models.baselines.bce import PlainNetwork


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
