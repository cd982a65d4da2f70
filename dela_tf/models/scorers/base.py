"""What a scorer supplies, and the registry of scorers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, Self, TypeVar, cast

import keras
import numpy as np
import tensorflow as tf
from scipy.special import expit

from dela_tf.data.matrices import FEATURES, Blocks
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block, is_very_sparse, total
from dela_tf.models.base import Options
from dela_tf.models.batches import ModelInput, tensor_batches
from dela_tf.models.epochs.loop import FitOptions, History, NetworkPlan
from dela_tf.models.epochs.settings import Settings
from dela_tf.models.scorers.profile import DataProfile
from dela_tf.models.scorers.rows import Rows
from dela_tf.models.scorers.transfer import copy_weights, growing_axes

BIAS_PENALTY = 0.15  # Pulls the bias of a label with few rows towards the common frequency.
_LABELS_FOR_UNIT_PENALTY = 6

Setting = TypeVar("Setting")
_Scorer = TypeVar("_Scorer", bound="type[Scorer]")

SCORERS: dict[str, "type[Scorer]"] = {}


@dataclass(frozen=True)
class Order:
    """All that a training tells a scorer before it is created.

    Attributes:
        earlier: The scorers of a model that was trained on these rows or on most of them.
        earlier_features: Each feature's position in that model, or -1; (features,).
    """

    profile: DataProfile
    plan: NetworkPlan
    fitting: FitOptions = field(default_factory=FitOptions)
    earlier: Sequence["Scorer"] = ()
    earlier_features: np.ndarray = field(default_factory=lambda: np.zeros(0, int))


class Scorer(keras.layers.Layer, Generic[Setting]):
    """Fits on encoded rows, and gives logits that a `Blend` adds to those of other scorers.

    A subclass is decorated with `register`, creates its weights in `build_weights`, and supplies
    `fit` and `logits`. Every other method has a default. Its keyword arguments are plain values,
    and it keeps them in `options`. A scorer that reads token vectors names them in
    `token_blocks`, and supplies `token_logits` too.

    Args:
        num_labels, num_features: The widths of the logits and of the features.

    Attributes:
        leads: Whether the scorer stops early by the validation rows. It is then fitted only once,
            and is never dropped. The scorers that do not lead are its companions.
        turn: Scorers are fitted in the order of this number.
        switch: The name of a setting that adds or removes the scorer, if there is one.
        counts_frequencies: Whether the scorer favours common labels, as a network does.
        summarises_tokens: Whether it reads tokens only by `row_sums` and `row_maxima`, so that a
            TFLite file can take a long text in pieces.
        is_light: Whether the scorer is quick to fit and to run, and can learn from gradients. Such
            scorers compare an encoder's depths, and make up a distilled student.
        history: The logs of each epoch, if the scorer has epochs.
    """

    title: ClassVar[str]
    leads: ClassVar[bool] = False
    turn: ClassVar[int] = 100
    switch: ClassVar[str | None] = None
    counts_frequencies: ClassVar[bool] = False
    summarises_tokens: ClassVar[bool] = False
    is_light: ClassVar[bool] = False
    token_blocks: Sequence[str] = ()
    history: History | None = None
    build_weights: Callable[..., None]  # It takes the `options`.

    def __init__(self, num_labels: int, num_features: int, **options: object) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.num_labels, self.num_features, self.options = num_labels, num_features, options
        self.build_weights(**options)
        self.built = True

    # How a training creates the scorer.

    @classmethod
    def suits(cls, data: DataProfile) -> bool:
        """Say whether the default recipe should try this scorer on such data."""
        return True

    @classmethod
    def options_for(cls, data: DataProfile, settings: Settings) -> Mapping[str, object]:
        """Return the keyword arguments for such data."""
        return {}

    @classmethod
    def for_rows(cls, rows: Rows, **options: object) -> Self | None:
        """Return a scorer to fit on these rows or on parts of them, if it has anything to go by."""
        return cls(rows.y.shape[1], rows.x.shape[1], **options) if len(rows.y) else None

    @classmethod
    def ordered(cls, rows: Rows, order: Order) -> Self | None:
        """Do as `for_rows` does, with the options that suit a training's `order`."""
        return cls.for_rows(rows, **cls.options_for(order.profile, order.plan.settings))

    # Fitting and scoring.

    def settings(self, rows: Rows) -> Sequence[Setting]:
        """Return the settings to try in turn. Held-out rows choose one."""
        return [cast(Setting, None)]

    def fit(self, rows: Rows, setting: Setting) -> None:
        """Set the weights. Those from the fit before may serve as a start."""
        raise NotImplementedError

    def logits(self, features: Block) -> tf.Tensor:
        """Map dense or sparse (rows, features) to (rows, labels), in TFLite's operations."""
        raise NotImplementedError

    def stands_alone(self, rows: Rows) -> np.ndarray:
        """Mark the labels, (labels,), that no row teaches and that only this scorer can predict."""
        return np.zeros(self.num_labels, bool)

    def token_logits(self, block: str, tokens: Tokens) -> tf.Tensor:
        """Return what one of `token_blocks` adds to `logits`, which stand for usual tokens."""
        raise NotImplementedError

    def call(self, blocks: dict[str, Block | Tokens]) -> tf.Tensor:
        added = [self.token_logits(n, blocks[n]) for n in self.token_blocks if n in blocks]
        return total([self.logits(blocks[FEATURES]), *added])

    def predicted(self, x: Blocks) -> np.ndarray:
        """Return the logits of any number of rows, (rows, labels)."""
        read = Blocks({name: x.parts[name] for name in (FEATURES, *self.token_blocks)})
        sparse = self.takes_sparse_batches(x.parts[FEATURES])
        batches = tensor_batches(read, self.floats_per_row, sparse)
        return np.concatenate([np.zeros((0, self.num_labels), "f"), *map(self.call, batches)])

    @property
    def floats_per_row(self) -> int:
        """Roughly the largest activation that one row needs, to size batches by."""
        return self.num_labels

    def takes_sparse_batches(self, x: ModelInput) -> bool:
        """Say whether these features are best given as sparse tensors."""
        return is_very_sparse(x)

    # Going on from a fitted scorer.

    @property
    def learns_by_steps(self) -> bool:
        """Whether the weights can follow new features, and be improved without the old rows."""
        return True

    @property
    def shaping_options(self) -> Options:
        """The options of the recipe that the weights rely on, and that an update must keep."""
        return {}

    def select_labels(self, labels: np.ndarray) -> Self:
        """Return a copy that scores the labels at these positions, (labels,)."""
        new = self._sized(len(labels), self.num_features)
        axes = growing_axes(self._sized(2, 2).weights, self._sized(3, 2).weights)
        copy_weights(self.weights, new.weights, axes, labels, self.num_labels)
        return new

    def warm_start(self, features: np.ndarray) -> Self:
        """Return a copy that gives the same logits from the features of an update.

        `features` holds each one's position among the present features, or -1; (features,).
        """
        new = self._sized(self.num_labels, len(features))
        axes = growing_axes(self._sized(2, 2).weights, self._sized(2, 3).weights)
        copy_weights(self.weights, new.weights, axes, features, self.num_features)
        return new

    def updater(self, plan: NetworkPlan) -> Callable[[Rows], None]:
        """Return a function that moves the present weights towards some new rows.

        An update keeps a share of that move, which held-out rows choose. By default the scorer is
        fitted on the new rows alone, so that its old and its new weights are averaged.
        """
        return lambda rows: self.fit(rows, self.settings(rows)[0])

    def _sized(self, labels: int, features: int) -> Self:
        return type(self)(labels, features, **self.options)

    def get_config(self) -> dict[str, object]:
        return {"num_labels": self.num_labels, "num_features": self.num_features, **self.options}


def register(title: str) -> Callable[[_Scorer], _Scorer]:
    """Make a scorer known to training under `title`, and loadable from a RUN."""

    def add(cls: _Scorer) -> _Scorer:
        cls.title, SCORERS[title] = title, cls
        return keras.saving.register_keras_serializable(package="dela_tf")(cls)

    return add


def bias_options(data: DataProfile) -> Mapping[str, object]:
    """Return a stronger `bias_penalty` where rows are few and labels so few that all are common."""
    penalty = _LABELS_FOR_UNIT_PENALTY / data.labels
    return {"bias_penalty": penalty} if data.has_folds and penalty > BIAS_PENALTY else {}


def companion_titles() -> list[str]:
    """Return the titles of the scorers that do not lead, in the order in which they are fitted."""
    return sorted((t for t, cls in SCORERS.items() if not cls.leads), key=lambda t: SCORERS[t].turn)


def light_scorers() -> list[type[Scorer]]:
    """Return the classes that are `is_light`, in the order in which they are fitted."""
    return [cls for cls in map(SCORERS.__getitem__, companion_titles()) if cls.is_light]


def shift_for(logits: np.ndarray, tags_per_row: float) -> float:
    """Return the shift of (rows, labels) logits under which a row expects so many labels."""
    from scipy.optimize import brentq

    wanted = min(tags_per_row / logits.shape[1], 0.99)
    return float(
        brentq(lambda shift: expit(logits + shift).mean() - wanted, -1000, 1000, xtol=1e-3)
    )
