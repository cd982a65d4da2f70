"""What a scorer supplies, the rows that it is fitted on, and the registry of scorers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, Self, TypeVar

import keras
import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from scipy.special import expit

from dela_tf.data.labels import Labels
from dela_tf.data.matrices import FEATURES, Blocks, Matrix, RowSource, stack_rows, to_csr
from dela_tf.data.meanings import Wording
from dela_tf.data.tokens import TokenVectors, token_counts
from dela_tf.data.trainable import AnyLabels, label_counts
from dela_tf.files import Json
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block, is_very_sparse, total
from dela_tf.models.batches import tensor_batches

BIAS_PENALTY = 0.15  # Pulls a label with few rows towards the common frequency.
_USUAL_TAGS, _USUAL_ROWS = (
    1.5,
    3,
)  # What is taken for a row's tags, with the weight of so many rows.
_MOST_TOKENS_TO_CENTRE, _MOST_CELLS_TO_CENTRE = 200_000, 500_000
_FEWEST_ROWS_TO_CENTRE, _MOST_ROWS_TO_CENTRE = 100, 20_000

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
        tokens: The token vectors of each pretrained encoder, by name. A row may lack them.
        wordings: What the labels mean.
        unlabelled: Further rows, which show what is usual.
        sample: Of rows on disk, some that are in memory with their tokens.
        memo: What a scorer has computed of these rows, for its further settings.
    """

    x: Matrix | RowSource
    y: AnyLabels
    weights: np.ndarray | None = None
    tokens: Mapping[str, TokenVectors] = field(default_factory=dict)
    wordings: Sequence[Wording] = ()
    unlabelled: Blocks | None = None
    sample: "Rows | None" = None
    memo: dict[str, object] = field(default_factory=dict)

    @property
    def blocks(self) -> Blocks:
        """The features and the tokens."""
        return Blocks({FEATURES: self.x, **self.tokens})

    @property
    def tags_per_row(self) -> float:
        """How many labels a row has, by the known cells and by what is usual."""
        (positives, known), labels = label_counts(self.y), self.y.shape[1]
        usual = min(_USUAL_TAGS, labels / 3) * _USUAL_ROWS
        return float((positives.sum() + usual) / (known.sum() / labels + _USUAL_ROWS))

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows at these positions, in memory."""
        return replace(
            self,
            x=self.x[rows],
            y=Labels.of(y) if sp.issparse(y := self.y[rows]) else y,
            weights=None if self.weights is None else self.weights[rows],
            tokens={name: part[rows] for name, part in self.tokens.items()},
            sample=None,
            memo={},
        )

    def sparse_chunks(
        self, size: int, binary: bool = False
    ) -> Iterator[tuple[sp.csr_matrix, sp.csr_matrix]]:
        """Yield the positive features of some rows, times their weights, and their labels."""
        for start in range(0, len(self.y), size):
            rows = slice(start, start + size)
            features, labels = to_csr(self.x[rows]).maximum(0), self.y[rows]
            features = features.sign() if binary else features
            positives = labels.positives if isinstance(labels, Labels) else to_csr(labels) == 1
            weighted = features if self.weights is None else sp.diags(self.weights[rows]) @ features
            yield weighted, to_csr(positives)

    def with_tokens(self, most: int | None = None) -> "Rows":
        """Return at `most` so many rows that have their tokens, shuffled and in memory."""
        rows = self.sample or self
        order = np.random.default_rng(0).permutation(len(rows.y))
        for part in rows.tokens.values():
            order = order[part.lengths[order] > 0]
        return rows.take(order[:most])

    def usual(self) -> Blocks:
        """Return enough rows, labelled or not, to centre on."""
        most = max(_MOST_CELLS_TO_CENTRE // self.y.shape[1], _FEWEST_ROWS_TO_CENTRE)
        rows = self.with_tokens(most := min(most, _MOST_ROWS_TO_CENTRE)).blocks
        rows = self.unlabelled.followed_by(rows) if self.unlabelled else rows
        fitting = token_counts(rows).cumsum().searchsorted(_MOST_TOKENS_TO_CENTRE)
        return rows.take(slice(min(most, max(fitting, _FEWEST_ROWS_TO_CENTRE))))

    def joined(self, other: Self) -> Self:
        """Return these unweighted rows and the other ones, in memory."""
        labels = [
            Labels.of(part.y[:], list(map(str, range(self.y.shape[1])))) for part in (self, other)
        ]
        x, tokens = stack_rows([self.x[:], other.x[:]]), self.tokens.items()
        joined = {name: part.followed_by(other.tokens[name]) for name, part in tokens}
        return replace(self, x=x, y=Labels.stack(labels), tokens=joined, memo={})


class Scorer(keras.layers.Layer, Generic[Setting]):
    """Fits on encoded rows, and gives logits that a `Blend` adds to the network's.

    A subclass is decorated with `register`, creates its weights in `build_weights`, and supplies
    `fit` and `logits`. The default recipe then tries it beside every model. Its keyword arguments
    are plain values, and it keeps them in `options`. One that reads token vectors names them in
    `token_blocks`, and supplies `token_logits` too.

    Args:
        num_labels, num_features: The widths of the logits and of the features.
    """

    title: ClassVar[str]
    counts_frequencies: ClassVar[bool] = False  # It favours common labels, as the network does.
    token_blocks: Sequence[str] = ()

    def __init__(self, num_labels: int, num_features: int, **options: Json) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.num_labels, self.num_features, self.options = num_labels, num_features, options
        self.build_weights(**options)
        self.built = True

    def build_weights(self, **options: Json) -> None:
        """Create the weights."""
        raise NotImplementedError

    @classmethod
    def for_rows(cls, rows: Rows, **options: Json) -> Self | None:
        """Return a scorer to fit on these rows or on parts of them, if it has anything to go by."""
        return cls(rows.y.shape[1], rows.x.shape[1], **options) if len(rows.y) else None

    def settings(self, rows: Rows) -> Sequence[Setting]:
        """Return the settings to try in turn. Held-out rows choose one."""
        return [None]  # type: ignore[list-item]

    def fit(self, rows: Rows, setting: Setting) -> None:
        """Set the weights. Those from the fit before may serve as a start."""
        raise NotImplementedError

    def logits(self, features: Block) -> tf.Tensor:
        """Map dense or sparse (rows, features) to (rows, labels), in TFLite's operations."""
        raise NotImplementedError

    def stands_alone(self, rows: Rows) -> np.ndarray:
        """Mark the labels, (labels,), that no row teaches and that only this scorer can predict."""
        return np.zeros(self.num_labels, bool)

    def inherit(self, earlier: Self) -> None:
        """Start from an earlier scorer, whose rows are not at hand. Its labels come first."""

    def token_logits(self, block: str, tokens: Tokens) -> tf.Tensor:
        """Return what one of `token_blocks` adds to `logits`, which stand for usual tokens."""
        raise NotImplementedError

    def call(self, blocks: dict[str, Block | Tokens]) -> tf.Tensor:
        added = [self.token_logits(n, blocks[n]) for n in self.token_blocks if n in blocks]
        return total([self.logits(blocks[FEATURES]), *added])

    def predicted(self, x: Blocks) -> np.ndarray:
        """Return the logits of any number of rows, (rows, labels)."""
        read = Blocks({name: x.parts[name] for name in (FEATURES, *self.token_blocks)})
        batches = tensor_batches(read, self.num_labels, is_very_sparse(x.parts[FEATURES]))
        return np.concatenate([np.zeros((0, self.num_labels), "f"), *map(self.call, batches)])

    def get_config(self) -> dict[str, object]:
        return {"num_labels": self.num_labels, "num_features": self.num_features, **self.options}


def register(title: str) -> Callable[[_Scorer], _Scorer]:
    """Make a scorer known to training under `title`, and loadable from a RUN."""

    def add(cls: _Scorer) -> _Scorer:
        cls.title, SCORERS[title] = title, cls
        return keras.saving.register_keras_serializable(package="dela_tf")(cls)

    return add


def shift_for(logits: np.ndarray, tags_per_row: float) -> float:
    """Return the shift of (rows, labels) logits under which a row expects so many labels."""
    from scipy.optimize import brentq

    wanted = min(tags_per_row / logits.shape[1], 0.99)
    return float(
        brentq(lambda shift: expit(logits + shift).mean() - wanted, -1000, 1000, xtol=1e-3)
    )
