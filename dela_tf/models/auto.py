"""An ensemble that chooses and weights its own members."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import Matrix
from dela_tf.models.base import MultiLabelModel, Options, SearchSpace
from dela_tf.models.registry import register
from dela_tf.models.scorers import Blend, NetworkScorer
from dela_tf.models.solver import SolverModel
from dela_tf.support import checks
from dela_tf.support.errors import InputError


class _Slot(keras.layers.Layer):
    """Holds the blend, which Keras would not let a model gain after it is built."""

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.blends: list[Blend] = []
        self.built, self.trainable = True, False


@register("auto", stored_as="AutoBlend")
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
        self.chosen, self.shift = list(chosen), shift
        self.mixture = _Slot(name="mixture")
        self.adopt(members)

    @property
    def factors(self) -> list[float]:
        """The weight of each member."""
        return [entry["weight"] for entry in self.chosen if entry["weight"]]

    @property
    def members(self) -> Iterator[MultiLabelModel]:
        """The models that earned a weight."""
        return (scorer.network for blend in self.mixture.blends for scorer in blend.scorers)

    def adopt(self, members: Sequence[MultiLabelModel]) -> None:
        """Blend these models by `factors` and `shift`."""
        if members:
            scorers = [NetworkScorer(self.num_labels, 0, member) for member in members]
            factors = np.array(self.factors)[:, None]
            self.mixture.blends = [Blend.weighted(scorers, factors, self.shift or 0.0)]

    def build_network(self, num_features: int) -> None:
        for member in self.members:
            member.build((None, num_features))

    def _solve(self, x: Matrix, y: np.ndarray, validation: Any, say: Callable[[str], None]) -> None:
        if self.chosen:
            raise InputError("This Auto has its members already; create a new one to fit again.")
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) != 2:
                raise InputError("Auto needs `validation_data` as two arrays, `(x, y)`.")
            validation = self._matrices(*validation)
        from dela_tf.training.ensemble import Budget, choose_members  # Training imports the zoo.

        budget = Budget(self.seconds, self.networks, self.epochs)
        members, self.chosen, self.shift = choose_members(x, y, validation, budget, self.seed, say)
        self.adopt(members)

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        if not self.chosen:
            raise InputError("Auto has no members yet; call `fit` first.")
        return self.mixture.blends[0].logits(features)

    @property
    def floats_per_row(self) -> int:
        return max([self.num_labels, *(member.floats_per_row for member in self.members)])

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Int("networks", 1, 5)

    def _makeup(self) -> Options:
        members = [keras.saving.serialize_keras_object(member) for member in self.members]
        return {
            "members": members,
            "chosen": list(map(dict, self.chosen)),
            "shift": self.shift,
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
        if not self.chosen:
            makeup = json.loads(np.array(store["makeup"]).tobytes())
            self.chosen, self.shift = makeup["chosen"], makeup.get("shift")
            self.adopt(_members(makeup))


def _members(makeup: Options) -> list[MultiLabelModel]:
    return [keras.saving.deserialize_keras_object(member) for member in makeup["members"]]
