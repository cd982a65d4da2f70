"""A weighted sum of scorers' logits."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Self, cast

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import FEATURES, Blocks
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import total
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.batches import Batch, ModelInput, tensor_batches
from dela_tf.models.fitting import MultiLabelFitting
from dela_tf.models.scorers.base import Scorer
from dela_tf.support.errors import InputError, require

_Form = tuple[str, type, tuple[int, ...]]  # A block's name, its class and the shape of a row.


@keras.saving.register_keras_serializable(package="dela_tf", name="ScorerBlend")
class Blend(MultiLabelFitting):
    """The model that a RUN holds: a weighted sum of the scorers that earned a place.

    It maps encoded features, (rows, features), to scores, (rows, labels). Where a scorer reads
    token vectors, it takes the dict of `InputEncoder.__call__` instead. Its logits are the sum of
    `factors * [each scorer's logits]`, plus `bias`.

    Where labels are `rivals`, each then loses `rivalry` times the excess of the row's log-sum-exp
    over `usual_total`: a text that suggests many labels does not have them all.

    Args:
        scorers: Fitted scorers. Any of them may lack the last labels.
        rivals: Whether any labels compete. A label whose `rivalry` is 0 takes no part.
    """

    backbone = front_ends = seed = None

    def __init__(self, scorers: Sequence[Scorer], rivals: bool = False) -> None:
        super().__init__(name="blend", dtype="float32", autocast=False)
        self.scorers = list(scorers)
        self.num_labels = max(scorer.num_labels for scorer in scorers)
        shape = len(scorers), self.num_labels
        self.factors = self.add_weight(shape, "ones", trainable=False, name="factors")
        self.bias = self.add_weight((self.num_labels,), "zeros", trainable=False, name="bias")
        self.rivals = rivals
        if rivals:
            self.rivalry = self.add_weight(shape[1:], "zeros", trainable=False, name="rivalry")
            self.usual_total = self.add_weight((), "zeros", trainable=False, name="usual_total")
        self.built, self.jit_compile = True, False
        self._traced = functools.cache(self._trace)

    @classmethod
    def weighted(
        cls,
        scorers: Sequence[Scorer],
        factors: np.ndarray | float = 1.0,
        bias: np.ndarray | float = 0.0,
        rivalry: np.ndarray | float = 0.0,
        usual_total: float = 0.0,
    ) -> Self:
        """Return a blend with these weights, each of which is broadcast to its shape."""
        blend = cls(scorers, bool(np.any(rivalry)))
        blend.factors.assign(np.broadcast_to(factors, blend.factors.shape))
        blend.bias.assign(np.broadcast_to(bias, blend.num_labels))
        if blend.rivals:
            blend.rivalry.assign(np.broadcast_to(rivalry, blend.num_labels))
            blend.usual_total.assign(usual_total)
        return blend

    @property
    def competition(self) -> tuple[np.ndarray, float]:
        """The `rivalry`, (labels,), and the `usual_total`. Both are 0 if no labels compete."""
        if not self.rivals:
            return np.zeros(self.num_labels), 0.0
        return self.rivalry.numpy(), float(self.usual_total.numpy())

    @property
    def network(self) -> MultiLabelModel | None:
        """The first model of the zoo among the scorers, if there is one."""
        return next((each.network for each in self.scorers if hasattr(each, "network")), None)

    @property
    def reads_tokens(self) -> bool:
        """Whether any scorer reads token vectors."""
        return any(scorer.token_blocks for scorer in self.scorers)

    @property
    def learns_by_steps(self) -> bool:
        """Whether every scorer can be improved without the rows that it learnt from."""
        return all(scorer.learns_by_steps for scorer in self.scorers)

    def select_labels(self, labels: np.ndarray) -> "Blend":
        """Return a copy that scores the labels at these positions, (labels,)."""
        # A scorer that lacks a label has the factor 0 there, so any of its columns will do.
        scorers = [s.select_labels(np.minimum(labels, s.num_labels - 1)) for s in self.scorers]
        (rivalry, usual), factors = self.competition, self.factors.numpy()[:, labels]
        return Blend.weighted(scorers, factors, self.bias.numpy()[labels], rivalry[labels], usual)

    def warm_start(self, features: np.ndarray) -> "Blend":
        """Do as `Scorer.warm_start` does, for every scorer."""
        scorers = [scorer.warm_start(features) for scorer in self.scorers]
        return Blend.weighted(scorers, self.factors.numpy(), self.bias.numpy(), *self.competition)

    def logits(self, inputs: Batch) -> tf.Tensor:
        """Return the logits, (rows, labels). A dict without tokens stands for average ones."""
        if not isinstance(inputs, dict):
            rule = "a dict with token vectors, which `Classifier.predict_proba` makes"
            require(not self.reads_tokens, "x", rule, "features alone")
            inputs = {FEATURES: inputs}
        terms = (self._widened(scorer.call(inputs)) for scorer in self.scorers)
        logits = total([self.factors[k] * term for k, term in enumerate(terms)]) + self.bias.value
        if not self.rivals:
            return logits
        top = tf.stop_gradient(tf.reduce_max(logits, axis=1, keepdims=True))
        odds = tf.exp(logits - top) * tf.sign(self.rivalry.value)
        totals = top + tf.math.log(tf.reduce_sum(odds, axis=1, keepdims=True) + 1e-30)
        return logits - self.rivalry.value * (totals - self.usual_total.value)

    def predicted(self, x: Blocks) -> np.ndarray:
        """Return the logits of any number of rows, (rows, labels), without tracing a graph."""
        batches = tensor_batches(x, self.floats_per_row, self.takes_sparse_batches(x))
        return np.concatenate([np.zeros((0, self.num_labels), "f"), *map(self.logits, batches)])

    def _widened(self, term: tf.Tensor) -> tf.Tensor:
        lacking = self.num_labels - (term.shape[1] or self.num_labels)
        return tf.pad(term, [[0, 0], [0, lacking]]) if lacking else term

    def call(self, inputs: Batch, training: bool | None = False) -> tf.Tensor:
        return tf.sigmoid(self.logits(inputs))

    def scores(self, batch: Batch) -> np.ndarray:
        """Predict a batch. Keras would trace it for many numbers of tokens, and search them all."""
        blocks = batch if isinstance(batch, dict) else {FEATURES: batch}
        forms = tuple(
            (
                name,
                type(block),
                (*(block.vectors if isinstance(block, Tokens) else block).shape[1:],),
            )
            for name, block in blocks.items()
        )
        return self._traced(cast(Hashable, forms), blocks is batch)(blocks).numpy()

    def _trace(self, forms: tuple[_Form, ...], by_name: bool) -> Callable[..., tf.Tensor]:
        def spec(kind: type, shape: tuple[int, ...]) -> object:
            values = (tf.SparseTensorSpec if kind is tf.SparseTensor else tf.TensorSpec)(
                (None, *shape)
            )
            counts = (tf.TensorSpec(own, tf.int32) for own in ((None,), ()))
            return Tokens(values, *counts) if kind is Tokens else values

        return tf.function(
            lambda blocks: self.call(blocks if by_name else blocks[FEATURES]),
            input_signature=[{name: spec(kind, shape) for name, kind, shape in forms}],
            autograph=False,
        )

    def gate_probabilities(self) -> np.ndarray:
        """Return the probability that each of the network's gates is 1, (labels, latent)."""
        if self.network is None or not hasattr(self.network, "gate_probabilities"):
            raise InputError("This model has no gates; DELA has them.")
        return self.network.gate_probabilities()

    @property
    def floats_per_row(self) -> int:
        return max(self.num_labels, *(scorer.floats_per_row for scorer in self.scorers))

    @property
    def has_sparse_step(self) -> bool:
        return self.network is not None and self.network.has_sparse_step

    def takes_sparse_batches(self, x: ModelInput) -> bool:
        features = x.parts[FEATURES] if isinstance(x, Blocks) else x
        sparse = [scorer.takes_sparse_batches(features) for scorer in self.scorers]
        leading = [own for own, scorer in zip(sparse, self.scorers, strict=True) if scorer.leads]
        return all(leading or sparse)

    def get_config(self) -> dict[str, object]:
        config = {"scorers": list(self.scorers), "rivals": self.rivals}
        return keras.saving.serialize_keras_object(config)

    @classmethod
    def from_config(cls, config: dict[str, object]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))
