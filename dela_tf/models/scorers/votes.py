"""Co-occurrence scores: each feature votes for the labels with which it occurs most."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from scipy.sparse.linalg import norm

from dela_tf.layers.sparse import FeatureVotes
from dela_tf.layers.tensors import Block
from dela_tf.models.epochs.loop import NetworkPlan
from dela_tf.models.epochs.settings import Settings
from dela_tf.models.scorers.base import Scorer, register
from dela_tf.models.scorers.profile import (
    DataProfile,
)
from dela_tf.models.scorers.rows import Rows

_ROWS_A_CHUNK, _MOST_COUNTS, _BANDS, _SPARE = 50_000, 20_000_000, 64, 2
_FACTORS = (1.0, 30.0, 10.0, 3.0, 0.3)
_VOTES = 64
_BALANCE, _PRIOR_ROWS = 0.6, 2.0
Chunk = tuple[sp.csr_matrix, sp.csr_matrix]


class Counts(NamedTuple):
    """How much of each feature lies in the rows of its strongest labels.

    Attributes:
        together: The sum of the feature over the label's rows, (features, labels).
        totals: Its sum over all rows, (features,). A prior is added to each, so that a feature
            seen once says less.
    """

    together: sp.csr_matrix
    totals: np.ndarray

    def shares(self) -> sp.csr_matrix:
        """Return the share of each feature's total that goes with each label."""
        return (sp.diags(1 / self.totals) @ self.together).tocsr()

    def root_shares(self) -> sp.csr_matrix:
        """Return the roots of `shares`, under which the weaker labels count for more."""
        return self.shares().sqrt()

    def balanced_shares(self) -> sp.csr_matrix:
        """Divide partly by the feature's total, and partly by the length of the label's column.

        A label that goes with many features then gains less by each. The sum is that of `shares`.
        """
        lengths = np.maximum(norm(self.together, axis=0), 1e-6)
        table = sp.diags(self.totals**-_BALANCE) @ self.together @ sp.diags(lengths**-_BALANCE)
        return (table * (self.shares().sum() / (table.sum() or 1))).tocsr()


Form = Callable[[Counts], sp.csr_matrix]
_FORMS: tuple[Form, ...] = (Counts.root_shares, Counts.shares, Counts.balanced_shares)


class Strength(NamedTuple):
    """How counts become votes: `factor * form(counts)`. If `binary`, rows count, not values."""

    form: Form
    factor: float
    binary: bool = False

    def of(self, counts: Counts) -> sp.csr_matrix:
        """Return each feature's vote for each label, (features, labels)."""
        return self.factor * self.form(counts)


@register("votes")
class VoteScorer(Scorer[Strength]):
    """Holds what narrow layers cannot about rare labels. Each feature has so many `votes`."""

    turn = 20
    switch: ClassVar[str | None] = "votes"
    counts_frequencies = True

    @classmethod
    def suits(cls, data: DataProfile) -> bool:
        return data.is_very_sparse and data.has_shortlist

    @classmethod
    def options_for(cls, data: DataProfile, settings: Settings) -> Mapping[str, object]:
        return {"votes": settings.votes or _VOTES}

    def build_weights(self, votes: int) -> None:
        self.table = FeatureVotes(self.num_labels, votes)
        self.table.build((None, self.num_features))

    def settings(self, rows: Rows) -> list[Strength]:
        by_value = itertools.starmap(Strength, itertools.product(_FORMS, _FACTORS))
        return [*by_value, *(Strength(Counts.shares, factor, True) for factor in _FACTORS[1:3])]

    def fit(self, rows: Rows, setting: Strength) -> None:
        self.load(setting.of(self.counts(rows, setting.binary)))

    def select_labels(self, labels: np.ndarray) -> Self:
        scorer, places = self._sized(len(labels), self.num_features), np.full(self.num_labels, -1)
        places[labels] = np.arange(len(labels))
        voted = places[self.table.labels.numpy()]
        scorer.table.labels.assign(np.maximum(voted, 0).astype(self.table.labels.dtype))
        scorer.table.strengths.assign(self.table.strengths.numpy() * (voted >= 0))
        return scorer

    def updater(self, plan: NetworkPlan) -> Callable[[Rows], None]:
        """The earlier counts are not stored, so new rows cannot be added to them."""
        return lambda rows: None

    def counts(self, rows: Rows, binary: bool) -> Counts:
        """Count these rows, or recall their counts."""
        if (key := f"{'binary ' * binary}counts of {self.table.votes}") not in rows.memo:
            chunks = rows.sparse_chunks(_ROWS_A_CHUNK, binary)
            rows.memo[key] = count_votes(chunks, self.table.votes, _PRIOR_ROWS if binary else None)
        return cast(Counts, rows.memo[key])

    def load(self, strengths: sp.csr_matrix) -> None:
        """Set each feature's vote for each label, (features, labels)."""
        layer = self.table
        filled = np.arange(layer.votes) < np.diff(strengths.indptr)[:, None]
        for weight, values in (
            (layer.labels, strengths.indices),
            (layer.strengths, strengths.data),
        ):
            table = np.zeros(filled.shape, weight.dtype)
            table[filled] = values
            weight.assign(table)

    def logits(self, features: Block) -> tf.Tensor:
        return self.table(features)


def count_votes(chunks: Iterable[Chunk], votes: int, prior: float | None = None) -> Counts:
    """Count features against labels, and keep each feature's `votes` strongest.

    The `prior` is by default the median feature's total.
    """
    bands: dict[int, sp.csr_matrix] = {}  # By their first feature. Only one is copied at a time.
    totals = np.zeros(1)
    for x, y in chunks:
        by_feature, height = x.T.tocsr(), math.ceil(x.shape[1] / _BANDS)
        for first in range(0, x.shape[1], height):
            bands[first] = by_feature[first : first + height] @ y + bands.get(first, 0)
        if sum(band.nnz for band in bands.values()) > _MOST_COUNTS:
            for first, band in bands.items():
                bands[first] = _strongest(band, _SPARE * votes)
        totals = totals + np.asarray(x.sum(axis=0)).ravel()
    prior = prior or (np.median(totals[totals > 0]) if totals.any() else 1.0)
    kept = [_strongest(bands.pop(first), votes) for first in list(bands)]
    return Counts(sp.vstack(kept, "csr"), totals + prior)


def _strongest(counts: sp.csr_matrix, most: int) -> sp.csr_matrix:
    """Keep the `most` largest entries of each row."""
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    # The bits of a positive float are ordered as its value, so one sort does for both keys.
    order = np.argsort((rows << 32) - counts.data.astype(np.float32).view(np.int32))
    kept = order[np.arange(len(order)) - counts.indptr[rows] < most]
    ends = np.append(0, np.minimum(np.diff(counts.indptr), most).cumsum())
    return sp.csr_matrix((counts.data[kept], counts.indices[kept], ends), counts.shape)
