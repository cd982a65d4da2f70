"""The encoded rows that a scorer is fitted on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from dela_tf.data.labels import Labels
from dela_tf.data.matrices import FEATURES, Blocks, Matrix, RowSource, stack_rows, to_csr
from dela_tf.data.meanings import Wording
from dela_tf.data.tokens import TokenVectors, token_counts
from dela_tf.data.trainable import AnyLabels, label_counts
from dela_tf.models.epochs.validation import Validation

_PRIOR_TAGS, _PRIOR_ROWS = 1.5, 3  # Prior: 1.5 tags per row, worth three rows.
_MOST_TOKENS_TO_CENTRE, _MOST_CELLS_TO_CENTRE = 200_000, 500_000
_FEWEST_ROWS_TO_CENTRE, _MOST_ROWS_TO_CENTRE = 100, 20_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """Encoded rows with their labels.

    Attributes:
        x: The features, (rows, features), in memory or on disk.
        y: The labels, (rows, labels), with NaN for unknown.
        weights: How much each row counts, (rows,).
        tokens: The token vectors of each pretrained encoder, by name. A row may lack them.
        wordings: What the labels mean.
        unlabelled: Rows without labels, from which background statistics are taken.
        sample: If the rows lie on disk, a sample of them in memory, with its tokens.
        validation: Held-out features and labels, by which a network stops early.
        memo: What a scorer has computed of these rows, for its further settings.
    """

    x: Matrix | RowSource
    y: AnyLabels
    weights: np.ndarray | None = None
    tokens: Mapping[str, TokenVectors] = field(default_factory=dict)
    wordings: Sequence[Wording] = ()
    unlabelled: Blocks | None = None
    sample: "Rows | None" = None
    validation: Validation | None = None
    memo: dict[str, object] = field(default_factory=dict)

    @property
    def blocks(self) -> Blocks:
        """The features and the tokens."""
        return Blocks({FEATURES: self.x, **self.tokens})

    @property
    def tags_per_row(self) -> float:
        """The expected number of labels in a row."""
        return self.mean_tags(min(_PRIOR_TAGS, self.y.shape[1] / 3))

    def mean_tags(self, prior: float) -> float:
        """Return the mean number of labels in a row, with a `prior` that is worth three rows."""
        (positives, known), labels = label_counts(self.y), self.y.shape[1]
        return float((positives.sum() + prior * _PRIOR_ROWS) / (known.sum() / labels + _PRIOR_ROWS))

    def first_labels(self, count: int) -> Self:
        """Return these rows, which must be in memory, with only their first `count` labels."""
        return replace(self, y=Labels.of(self.y[:]).select(range(count)), memo={})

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

    def background(self) -> Blocks:
        """Return a sample of rows, labelled or not, on which scores can be centred."""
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
        return replace(self, x=x, y=Labels.stack(labels), tokens=joined, validation=None, memo={})
