"""What a scorer supplies, the rows that it is fitted on, and the registry of scorers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, Self, TypeVar

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.labels import Labels
from dela_tf.data.matrices import Matrix, RowSource, stack_rows
from dela_tf.data.trainable import AnyLabels
from dela_tf.layers.tensors import Block

FEATURES = "features"  # The block that holds all encoded columns side by side.

Setting = TypeVar("Setting")
_Scorer = TypeVar("_Scorer", bound="type[Scorer]")

SCORERS: dict[str, "type[Scorer]"] = {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """Encoded rows with their labels.

    Attributes:
        x: The features, (rows, features), in memory or on disk.
        y: The labels, (rows, labels), with NaN for unknown.
        weights: How much each row counts, (rows,).
        memo: What a scorer has computed of these rows, for its further settings.
    """

    x: Matrix | RowSource
    y: AnyLabels
    weights: np.ndarray | None = None
    memo: dict[str, object] = field(default_factory=dict)

    def joined(self, other: Self) -> Self:
        """Return these unweighted rows and the other ones, in memory."""
        labels = [
            Labels.of(part.y[:], list(map(str, range(self.y.shape[1])))) for part in (self, other)
        ]
        return replace(self, x=stack_rows([self.x[:], other.x[:]]), y=Labels.stack(labels), memo={})


class Scorer(keras.layers.Layer, Generic[Setting]):
    """Fits on encoded rows, and gives logits that a `Blend` adds to the network's.

    A subclass is decorated with `register`, creates its weights in `build_weights`, and supplies
    `fit` and `logits`. The default recipe then tries it beside every model. Its keyword arguments
    are plain values, and it keeps them in `options`.

    Args:
        num_labels, num_features: The widths of the logits and of the features.
    """

    title: ClassVar[str]
    counts_frequencies: ClassVar[bool] = False  # It favours common labels, as the network does.

    def __init__(self, num_labels: int, num_features: int, **options: int) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.num_labels, self.num_features, self.options = num_labels, num_features, options
        self.build_weights(**options)
        self.built = True

    def build_weights(self, **options: int) -> None:
        """Create the weights."""
        raise NotImplementedError

    def settings(self, rows: Rows) -> Sequence[Setting]:
        """Return the settings to try in turn. Held-out rows choose one."""
        return [None]  # type: ignore[list-item]

    def fit(self, rows: Rows, setting: Setting) -> None:
        """Set the weights. Those from the fit before may serve as a start."""
        raise NotImplementedError

    def logits(self, features: Block) -> tf.Tensor:
        """Map dense or sparse (rows, features) to (rows, labels), in TFLite's operations."""
        raise NotImplementedError

    def call(self, blocks: dict[str, Block]) -> tf.Tensor:
        return self.logits(blocks[FEATURES])

    def get_config(self) -> dict[str, object]:
        return {"num_labels": self.num_labels, "num_features": self.num_features, **self.options}


def register(title: str) -> Callable[[_Scorer], _Scorer]:
    """Make a scorer known to training under `title`, and loadable from a RUN."""

    def add(cls: _Scorer) -> _Scorer:
        cls.title, SCORERS[title] = title, cls
        return keras.saving.register_keras_serializable(package="dela_tf")(cls)

    return add
