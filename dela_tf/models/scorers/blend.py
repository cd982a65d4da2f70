"""A weighted sum of scorers' logits, and the one fit of such weights."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf
from scipy.special import expit, logit

from dela_tf.errors import InputError
from dela_tf.files import Json
from dela_tf.metrics.cells import Cells
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.batches import Batch, ModelInput
from dela_tf.models.fitting import MultiLabelFitting
from dela_tf.models.scorers.base import FEATURES, Scorer

_PRIOR_STRENGTH = 5.0  # Pulls towards the plain mean, with the weight of a few held-out cells.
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
    cells: Cells, terms: Sequence[np.ndarray], bounds: tuple[float, float] = WEIGHT_BOUNDS
) -> Weights:
    """Weight several scorers' logits for held-out `cells`, each (cells,), and shift their sum."""
    from scipy.optimize import minimize

    truth = cells.truth.astype(np.float64)
    stacked = np.stack([*terms, np.ones_like(truth)])
    mean = np.append(np.full(len(terms), 1 / len(terms)), 0.0)

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        moved, change = parameters @ stacked, parameters - mean
        entropy = cells.weight @ (np.logaddexp(0, moved) - truth * moved)
        slope = stacked @ (cells.weight * (expit(moved) - truth))
        return entropy + _PRIOR_STRENGTH * change @ change, slope + 2 * _PRIOR_STRENGTH * change

    found = minimize(cost, mean, jac=True, bounds=[*[bounds] * len(terms), (None, None)])
    spreads = found.x[:-1] * (stacked[:-1].std(axis=1) if len(truth) else 1) + 1e-12
    return Weights(found.x[:-1], float(found.x[-1]), float(found.fun), spreads / spreads.sum())


def logits_of(scores: np.ndarray) -> np.ndarray:
    """Invert the sigmoid, in float64 and without infinities."""
    return logit(np.clip(scores.astype(np.float64), 1e-12, 1 - 1e-7))


@keras.saving.register_keras_serializable(package="dela_tf")
class Blend(MultiLabelFitting):
    """The model that a RUN holds: a network of the zoo, and the companions that earned a place.

    It maps encoded features, (rows, features), to scores, (rows, labels). Its logits are
    `factors @ [the network's, each companion's] + bias`.

    Args:
        network: A built model of the zoo.
        companions: Fitted scorers.
    """

    backbone = front_ends = seed = None

    def __init__(self, network: MultiLabelModel, companions: Sequence[Scorer] = ()) -> None:
        super().__init__(name="blend", dtype="float32", autocast=False)
        self.network, self.companions = network, list(companions)
        self.num_labels = network.num_labels
        count = 1 + len(companions)
        self.factors = self.add_weight((count,), "ones", trainable=False, name="factors")
        self.bias = self.add_weight((self.num_labels,), "zeros", trainable=False, name="bias")
        self.built, self.jit_compile = True, False

    def logits(self, inputs: Batch) -> tf.Tensor:
        """Return the logits, (rows, labels)."""
        terms = [self.network.predicted_logits(inputs)]
        terms += [companion({FEATURES: inputs}) for companion in self.companions]
        return sum((self.factors[k] * term for k, term in enumerate(terms)), self.bias.value)

    def call(self, inputs: Batch, training: bool | None = False) -> tf.Tensor:
        return tf.sigmoid(self.logits(inputs))

    def gate_probabilities(self) -> np.ndarray:
        """Return the probability that each of the network's gates is 1, (labels, latent)."""
        if not hasattr(self.network, "gate_probabilities"):
            raise InputError("This model has no gates; DELA has them.")
        return self.network.gate_probabilities()

    @property
    def floats_per_row(self) -> int:
        """Roughly the largest activation that predicting one row needs, to size batches by."""
        return self.network.floats_per_row

    @property
    def has_sparse_step(self) -> bool:
        return self.network.has_sparse_step

    def takes_sparse_batches(self, x: ModelInput) -> bool:
        return self.network.takes_sparse_batches(x)

    def get_config(self) -> dict[str, object]:
        parts = {"network": self.network, "companions": list(self.companions)}
        return keras.saving.serialize_keras_object(parts)

    @classmethod
    def from_config(cls, config: dict[str, Json]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))
