"""A weighted sum of scorers' logits, and the one fit of such weights."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf
from scipy.special import logit

from dela_tf.data.matrices import FEATURES, Blocks
from dela_tf.errors import InputError, require
from dela_tf.files import Json
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import is_very_sparse, total
from dela_tf.metrics.cells import Cells
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.batches import Batch, ModelInput
from dela_tf.models.fitting import MultiLabelFitting
from dela_tf.models.scorers.base import Scorer

_PRIOR_STRENGTH = 5.0  # Pulls towards the plain mean, with the weight of a few held-out cells.
_STRONG_PRIOR = 50.0  # Where no scorer leads, the mean is hard to beat.
_LEAST_SHARE = 0.02
WEIGHT_BOUNDS, SCALE_BOUNDS = (0.0, 30.0), (0.25, 4.0)


class Weights(NamedTuple):
    """The logits are `factors @ terms + shift`, at the penalised cross entropy `cost`.

    `shares` says how much of their spread comes from each term. Both arrays are (terms,).
    """

    factors: np.ndarray
    shift: float
    cost: float
    shares: np.ndarray

    @property
    def idle(self) -> np.ndarray:
        """Booleans of shape (terms,), for those that add nothing."""
        return self.shares < min(_LEAST_SHARE, self.shares.max())


def fit_weights(
    cells: Cells,
    terms: Sequence[np.ndarray],
    bounds: tuple[float, float] = WEIGHT_BOUNDS,
    among_equals: bool = False,
) -> Weights:
    """Weight several scorers' logits for held-out `cells`, each (cells,), and shift their sum.

    `among_equals`, a few cells can hardly favour one scorer.
    """
    from scipy.optimize import minimize

    truth = cells.truth.astype(np.float64)
    stacked = np.stack([*terms, np.ones_like(truth)])
    mean = np.append(np.full(len(terms), 1 / len(terms)), 0.0)

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        moved, change = parameters @ stacked, parameters - mean
        softplus = np.maximum(moved, 0) + np.log1p(np.exp(-np.abs(moved)))  # `logaddexp` is slow.
        entropy = cells.weight @ (softplus - truth * moved)
        slope = stacked @ (cells.weight * (np.exp(moved - softplus) - truth))
        pull = (_STRONG_PRIOR if among_equals else _PRIOR_STRENGTH) * change
        return entropy + pull @ change, slope + 2 * pull

    found = minimize(cost, mean, jac=True, bounds=[*[bounds] * len(terms), (None, None)])
    spreads = found.x[:-1] * (stacked[:-1].std(axis=1) if len(truth) else 1) + 1e-12
    return Weights(found.x[:-1], float(found.x[-1]), float(found.fun), spreads / spreads.sum())


def logits_of(scores: np.ndarray) -> np.ndarray:
    """Invert the sigmoid, in float64 and without infinities."""
    return logit(np.clip(scores.astype(np.float64), 1e-12, 1 - 1e-7))


@keras.saving.register_keras_serializable(package="dela_tf")
class Blend(MultiLabelFitting):
    """The model that a RUN holds: a network of the zoo, and the companions that earned a place.

    It maps encoded features, (rows, features), to scores, (rows, labels). Where a companion reads
    token vectors, it takes the dict of `InputEncoder.__call__` instead. Its logits are the sum of
    `factors * [the network's, each companion's]`, plus `bias`.

    Where labels are `rivals`, each then loses `rivalry` times the excess of the row's log-sum-exp
    over `usual_total`: a text that suggests many labels does not have them all.

    Args:
        network: A built model of the zoo, or None where the rows are too few for one.
        companions: Fitted scorers. Any of the parts may lack the last labels.
        rivals: Whether any labels are. One whose `rivalry` is 0 takes no part.
    """

    backbone = front_ends = seed = None

    def __init__(
        self,
        network: MultiLabelModel | None,
        companions: Sequence[Scorer] = (),
        rivals: bool = False,
    ) -> None:
        super().__init__(name="blend", dtype="float32", autocast=False)
        self.network, self.companions = network, list(companions)
        parts: list[MultiLabelModel | Scorer] = [*filter(None, [network]), *companions]
        self.num_labels = max(part.num_labels for part in parts)
        shape = len(parts), self.num_labels
        self.factors = self.add_weight(shape, "ones", trainable=False, name="factors")
        self.bias = self.add_weight((self.num_labels,), "zeros", trainable=False, name="bias")
        self.rivals = rivals
        if rivals:
            self.rivalry = self.add_weight(shape[1:], "zeros", trainable=False, name="rivalry")
            self.usual_total = self.add_weight((), "zeros", trainable=False, name="usual_total")
        self.built, self.jit_compile = True, False
        self._traced = functools.cache(self._trace)

    @property
    def reads_tokens(self) -> bool:
        """Whether any companion reads token vectors."""
        return any(companion.token_blocks for companion in self.companions)

    def logits(self, inputs: Batch) -> tf.Tensor:
        """Return the logits, (rows, labels). A dict without tokens stands for usual ones."""
        if not isinstance(inputs, dict):
            rule = "a dict with token vectors, which `Classifier.predict_proba` makes"
            require(not self.reads_tokens, "x", rule, "features alone")
            inputs = {FEATURES: inputs}
        terms = [self.network.predicted_logits(inputs[FEATURES])] if self.network else []
        terms += [companion.call(inputs) for companion in self.companions]
        weighted = [self.factors[k] * self._widened(term) for k, term in enumerate(terms)]
        logits = total(weighted) + self.bias.value
        if not self.rivals:
            return logits
        top = tf.stop_gradient(tf.reduce_max(logits, axis=1, keepdims=True))
        odds = tf.exp(logits - top) * tf.sign(self.rivalry.value)
        totals = top + tf.math.log(tf.reduce_sum(odds, axis=1, keepdims=True) + 1e-30)
        return logits - self.rivalry.value * (totals - self.usual_total.value)

    def _widened(self, term: tf.Tensor) -> tf.Tensor:
        lacking = self.num_labels - (term.shape[1] or self.num_labels)
        return tf.pad(term, [[0, 0], [0, lacking]]) if lacking else term

    def call(self, inputs: Batch, training: bool | None = False) -> tf.Tensor:
        return tf.sigmoid(self.logits(inputs))

    def scores(self, batch: Batch) -> np.ndarray:
        """Predict a batch. Keras would trace it for many numbers of tokens, and search them all."""
        blocks = batch if isinstance(batch, dict) else {FEATURES: batch}
        forms: tuple[Json, ...] = tuple(
            (name, type(block), *(block.vectors if isinstance(block, Tokens) else block).shape[1:])
            for name, block in blocks.items()
        )
        return self._traced(forms, blocks is batch)(blocks).numpy()

    def _trace(
        self, forms: tuple[tuple[Json, ...], ...], by_name: bool
    ) -> Callable[..., tf.Tensor]:
        def spec(kind: type, *shape: int) -> object:
            values = (tf.SparseTensorSpec if kind is tf.SparseTensor else tf.TensorSpec)(
                (None, *shape)
            )
            counts = (tf.TensorSpec(own, tf.int32) for own in ((None,), ()))
            return Tokens(values, *counts) if kind is Tokens else values

        return tf.function(
            lambda blocks: self.call(blocks if by_name else blocks[FEATURES]),
            input_signature=[{name: spec(*form) for name, *form in forms}],
        )

    def gate_probabilities(self) -> np.ndarray:
        """Return the probability that each of the network's gates is 1, (labels, latent)."""
        if self.network is None or not hasattr(self.network, "gate_probabilities"):
            raise InputError("This model has no gates; DELA has them.")
        return self.network.gate_probabilities()

    @property
    def floats_per_row(self) -> int:
        """Roughly the largest activation that predicting one row needs, to size batches by."""
        return self.network.floats_per_row if self.network else self.num_labels

    @property
    def has_sparse_step(self) -> bool:
        return self.network is not None and self.network.has_sparse_step

    def takes_sparse_batches(self, x: ModelInput) -> bool:
        features = x.parts[FEATURES] if isinstance(x, Blocks) else x
        return (self.network.takes_sparse_batches if self.network else is_very_sparse)(features)

    def get_config(self) -> dict[str, object]:
        parts = {"network": self.network, "companions": list(self.companions)}
        return keras.saving.serialize_keras_object({**parts, "rivals": self.rivals})

    @classmethod
    def from_config(cls, config: dict[str, Json]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))
