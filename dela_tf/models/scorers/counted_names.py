"""Name matching for very many labels, weighted by how often each match was right in training."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self, cast

import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from scipy.special import logit

from dela_tf.data.matrices import to_csr
from dela_tf.data.trainable import label_counts
from dela_tf.layers.matching import TermMatch
from dela_tf.layers.tensors import Block, total
from dela_tf.models.epochs.loop import NetworkPlan
from dela_tf.models.scorers.base import Scorer, register
from dela_tf.models.scorers.profile import (
    FEW_ROWS,
    DataProfile,
)
from dela_tf.models.scorers.rows import Rows
from dela_tf.models.statistics import prior_logits

# A match reaches each level, fully, by covering so much of a name. A stem alone is nearly half.
_LEVELS, _RAMP = (0.3, 0.6, 0.95), 0.1
_LEAST_SHARE, _ROWS_A_CHUNK, _PRIOR_MATCHES = 0.04, 10_000, 5.0
_FEWEST_BY_GROUP = (3, 10, 30, 100, 300)  # Labels with like numbers of rows share their prior.


class Matches(NamedTuple):
    """How many rows reached each level, and how many of those had the label; (levels, labels)."""

    reached: np.ndarray
    right: np.ndarray


@register("counted names")
class CountedNameScorer(Scorer[float]):
    """Adds to a label the log-odds that it gains by each level to which a text covers its name.

    Fitting is one sparse product a chunk, so it suits streams. The setting is the weight of
    the covered share itself beside that, which counts for more where other scorers know the odds.
    """

    turn = 40

    @classmethod
    def suits(cls, data: DataProfile) -> bool:
        return data.has_wordings and data.has_many_labels and data.rows >= FEW_ROWS

    def build_weights(self, entries: int) -> None:
        self.match = TermMatch(self.num_labels, [self.num_features, entries])
        shape = len(_LEVELS), self.num_labels
        self.gains = self.add_weight(shape, "zeros", trainable=False, name="gains")
        self.slopes = self.add_weight(shape[1:], "zeros", trainable=False, name="slopes")
        self.bias = self.add_weight(shape[1:], "zeros", trainable=False, name="bias")

    @classmethod
    def for_rows(cls, rows: Rows, **options: object) -> Self | None:
        span, names = next(
            ((w.span, w.vectors) for w in rows.wordings if sp.issparse(w.vectors)), (None, None)
        )
        if span is None or not (names := to_csr(names).copy()).nnz:
            return None
        # The commonest words of long names would cost most of the time, and say nothing.
        names.data[
            names.data**2
            < _LEAST_SHARE * np.repeat(names.power(2).sum(axis=1).A1, np.diff(names.indptr))
        ] = 0
        names.eliminate_zeros()
        scorer = cls(rows.y.shape[1], rows.x.shape[1], entries=names.nnz)
        scorer.match.set_weights(TermMatch.of(names, span.start, rows.x.shape[1]).get_weights())
        # These stay the same when it is fitted again on more rows, as its place in the blend does.
        scorer.unseen = (names.getnnz(axis=1) > 0) & (label_counts(rows.y)[0] == 0)
        return scorer

    def settings(self, rows: Rows) -> list[float]:
        return [2.0, 8.0, 30.0]

    def fit(self, rows: Rows, setting: float) -> None:
        if self.title not in rows.memo:
            rows.memo[self.title] = Matches(*functools.reduce(np.add, self._counts(rows)))
        reached, right = cast(Matches, rows.memo[self.title])
        groups = np.searchsorted(_FEWEST_BY_GROUP, label_counts(rows.y)[0], "right")
        odds = [prior_logits(rows.y)]
        for tries, hits in zip(reached, right, strict=True):
            voice = np.minimum(
                1, _PRIOR_MATCHES / np.maximum(tries, 1)
            )  # A name that matches very often counts no more in its group than others.
            usual = (np.bincount(groups, hits * voice) + 0.01) / (
                np.bincount(groups, tries * voice) + 1
            )
            rate = (hits + _PRIOR_MATCHES * usual[groups]) / (tries + _PRIOR_MATCHES)
            odds.append(np.maximum(odds[-1], logit(rate)))
        self.gains.assign(np.diff(odds, axis=0))
        self.slopes.assign(setting * ~self.unseen)
        self.bias.assign(odds[0] * self.unseen)

    def select_labels(self, labels: np.ndarray) -> Self:
        return self._with(self.match.select_labels(labels), labels)

    def warm_start(self, features: np.ndarray) -> Self:
        return self._with(self.match.with_features(features), np.arange(self.num_labels))

    def _with(self, match: TermMatch, labels: np.ndarray) -> Self:
        """Return a scorer of another match, with this one's weights for these labels."""
        scorer = type(self)(len(labels), match.sizes[0], entries=match.sizes[1])
        scorer.match.set_weights(match.get_weights())
        for name in ("gains", "slopes", "bias"):
            getattr(scorer, name).assign(getattr(self, name).numpy()[..., labels])
        return scorer

    def updater(self, plan: NetworkPlan) -> Callable[[Rows], None]:
        """The earlier counts are not stored, so new rows cannot be added to them."""
        return lambda rows: None

    def stands_alone(self, rows: Rows) -> np.ndarray:
        return self.unseen

    def logits(self, features: Block) -> tf.Tensor:
        covered = self.match.call(features)[1]
        reached = (tf.clip_by_value((covered - level) / _RAMP + 1, 0.0, 1.0) for level in _LEVELS)
        gains = [share * self.gains[k] for k, share in enumerate(reached)]
        return total([*gains, covered * self.slopes.value, self.bias.value])

    def _counts(self, rows: Rows) -> Iterator[np.ndarray]:
        """Yield each chunk's `Matches` as one array."""
        cells = self.match.terms.numpy(), self.match.labels.numpy()
        names = sp.csr_matrix(
            (self.match.shares.numpy(), cells), (self.num_features, self.num_labels)
        )
        for x, y in rows.sparse_chunks(_ROWS_A_CHUNK):
            covered = (x > 0).astype(np.float32) @ names
            covered.data[covered.data <= _LEVELS[0] - _RAMP] = 0
            covered.eliminate_zeros()
            counts = np.zeros((2, len(_LEVELS), self.num_labels))
            for kind, own in enumerate((covered, covered.multiply(y).tocsr())):
                for k, level in enumerate(_LEVELS):
                    reached = np.clip((own.data - level) / _RAMP + 1, 0, 1)
                    counts[kind, k] = np.bincount(own.indices, reached, self.num_labels)
            yield counts
