"""BP-MLL (Zhang & Zhou, IEEE TKDE 2006)."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.layers.dense import KERNELS, linear_dense
from dela_tf.layers.heads import InstanceThreshold
from dela_tf.layers.tensors import logit
from dela_tf.losses import Targets, pair_loss
from dela_tf.models.base import AnyLabels, MultiLabelModel, Options, SearchSpace
from dela_tf.models.batches import ModelInput
from dela_tf.models.registry import register
from dela_tf.support import checks

_HIDDEN_WIDTHS = (8, 2048)
_CUT_RANGE = (0.01, 0.99)


@register("bp-mll")
class BPMLL(MultiLabelModel):
    """Two tanh layers, trained to put every positive label above every negative one.

    Args:
        num_labels: The number of labels.
        hidden_ratio: The hidden layer's width as a share of the features. A backbone replaces it.
        **kwargs: See `MultiLabelModel`.
    """

    source = "Zhang & Zhou, IEEE TKDE 2006"
    use = "The first neural multi-label method; a historical baseline."
    cost = "One pass of a two-layer network per row."
    departures = (
        "It follows Mulan's implementation, but with Adam, batches and the recipe's scaling.",
        "The hidden layer is between 8 and 2,048 wide.",
        "Scores are (s + 1) / 2 with each row's logits shifted so that its learnt cut-off is 0.5.",
    )
    refused_options = ("positive_weight",)

    def __init__(self, num_labels: int, *, hidden_ratio: float = 0.2, **kwargs: Any) -> None:
        super().__init__(num_labels, **kwargs)
        self.hidden_ratio = checks.positive("hidden_ratio", hidden_ratio)
        self.last = linear_dense(num_labels, self._seeds, "glorot", name="last")
        self.threshold = InstanceThreshold(name="threshold")

    def build_network(self, num_features: int) -> None:
        width = num_features
        if self.backbone is None:
            width = int(np.clip(round(self.hidden_ratio * num_features), *_HIDDEN_WIDTHS))
            start = KERNELS["glorot"](seed=self._seeds())
            self.hidden = keras.layers.Dense(width, "tanh", kernel_initializer=start, name="hidden")
            self.hidden.build((None, num_features))
        self.last.build((None, width))
        self.threshold.build((None, self.num_labels))

    def activations(self, features: tf.Tensor) -> tf.Tensor:
        """The outputs before their tanh, (rows, labels). Unlike the outputs, they never tie."""
        return self.last(self.hidden(features) if self.backbone is None else features)

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return self._centred(self.activations(features))

    def _centred(self, activations: tf.Tensor) -> tf.Tensor:
        cut = (self.threshold(tf.tanh(activations)) + 1) / 2
        # (tanh(a) + 1) / 2 is sigmoid(2a).
        return 2 * tf.cast(activations, tf.float32) - logit(tf.clip_by_value(cut, *_CUT_RANGE))

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        activations = self.activations(features)
        return pair_loss(targets, tf.tanh(activations)), self._centred(activations)

    def conclude(self, x: ModelInput, y: np.ndarray) -> None:
        self.threshold.fit(np.tanh(self.map_rows(self.activations, x)), y)

    @classmethod
    def recipe_options(cls, recipe: str, common: Options, y: AnyLabels) -> Options:
        return {"l2": 1e-5}  # The loss is a mean over pairs, and so below 1.

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        super().search_space(hp, wide)
        hp.Choice("hidden_ratio", [0.2, 0.5, 1.0])
