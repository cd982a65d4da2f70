"""An ensemble that chooses and weights its own members."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from dela_tf import checks
from dela_tf.data.matrices import Matrix
from dela_tf.errors import InputError
from dela_tf.layers.tensors import logit
from dela_tf.models.base import MultiLabelModel, Options, SearchSpace
from dela_tf.models.registry import register
from dela_tf.models.solver import SolverModel


class Mixture(keras.layers.Layer):
    """Maps (rows, features) to the weighted sum of its members' logits, (rows, labels).

    It can get its members after its owner is built. Without a shift it averages their scores.
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.members: list[MultiLabelModel] = []
        self.shift: float | None = None

    def adopt(
        self, members: Sequence[MultiLabelModel], factors: Sequence[float], shift: float | None
    ) -> None:
        """Take the members, the factor of each, and the shift of their sum."""
        self.members, self.factors, self.shift = list(members), tuple(factors), shift
        self.built, self.trainable = True, False

    def call(self, features: tf.Tensor) -> tf.Tensor:
        pairs = zip(self.members, self.factors, strict=True)
        if self.shift is None:
            return logit(sum(factor * member(features, training=False) for member, factor in pairs))
        return sum(f * member.predicted_logits(features) for member, f in pairs) + self.shift


@register("auto")
class Auto(SolverModel):
    """Trains several kinds of model within a time budget, and blends their logits.

    The weights come from the validation rows; without any, a tenth of the rows is held out.

    Args:
        num_labels: The number of labels.
        seconds: The budget. No member starts that is expected to end after it, and a network
            stops at the end of the epoch in which it runs out. The same seed gives the same scores
            only if the budget cut nothing short.
        networks: How many seeds to train of each kind of network.
        epochs: The most epochs for each of them. By default the recipe's.
        **kwargs: `seed`.

    Attributes:
        chosen: After `fit`, each candidate's `title`, `weight` and validation `average_precision`.
    """

    source = "Ours"
    use = "When accuracy matters more than time and size."
    cost = "That of its members together: a few networks and linear models."

    def __init__(
        self,
        num_labels: int,
        members: Sequence[MultiLabelModel] = (),
        chosen: Sequence[Options] = (),
        shift: float | None = None,
        *,
        seconds: float = 600.0,
        networks: int = 3,
        epochs: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.seconds = checks.positive("seconds", seconds)
        self.networks = checks.count("networks", networks)
        self.epochs = checks.optional_count("epochs", epochs)
        self.mixture = Mixture(name="mixture")
        self._adopt(members, chosen, shift)

    def _adopt(
        self, members: Sequence[MultiLabelModel], chosen: Sequence[Options], shift: float | None
    ) -> None:
        self.chosen = list(chosen)
        if members:
            self.mixture.adopt(
                members, [entry["weight"] for entry in chosen if entry["weight"]], shift
            )

    def build_network(self, num_features: int) -> None:
        for member in self.mixture.members:
            member.build((None, num_features))

    def _solve(self, x: Matrix, y: np.ndarray, validation: Any, say: Callable[[str], None]) -> None:
        if self.mixture.members:
            raise InputError("This Auto has its members already; create a new one to fit again.")
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) != 2:
                raise InputError("Auto needs `validation_data` as two arrays, `(x, y)`.")
            validation = self._matrices(*validation)
        from dela_tf.training.ensemble import Budget, choose_members  # Training imports the zoo.

        budget = Budget(self.seconds, self.networks, self.epochs)
        self._adopt(*choose_members(x, y, validation, budget, self.seed, say))

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        if not self.mixture.members:
            raise InputError("Auto has no members yet; call `fit` first.")
        return self.mixture(features)

    @property
    def floats_per_row(self) -> int:
        return max([self.num_labels, *(member.floats_per_row for member in self.mixture.members)])

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Int("networks", 1, 5)

    def _makeup(self) -> Options:
        members = [keras.saving.serialize_keras_object(member) for member in self.mixture.members]
        return {
            "members": members,
            "chosen": list(map(dict, self.chosen)),
            "shift": self.mixture.shift,
        }

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), **self._makeup()}

    @classmethod
    def from_config(cls, config: Options) -> Self:
        return super().from_config({**config, "members": _members(config)})

    def save_own_variables(self, store: Any) -> None:
        """Name the members, so that `load_weights` works on a new model, as KerasTuner needs."""
        store["makeup"] = np.frombuffer(json.dumps(self._makeup()).encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        if not self.mixture.members:
            makeup = json.loads(np.array(store["makeup"]).tobytes())
            self._adopt(_members(makeup), makeup["chosen"], makeup.get("shift"))


def _members(makeup: Options) -> list[MultiLabelModel]:
    return [keras.saving.deserialize_keras_object(member) for member in makeup["members"]]
