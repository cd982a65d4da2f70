"""Name matching: one regression, shared by all labels, on how well a row matches their words."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from scipy.special import expit

from dela_tf.data.matrices import FEATURES, Blocks, dense_array, nonzero_count
from dela_tf.data.trainable import label_counts
from dela_tf.layers.matching import EmbeddingMatch, Match, TermMatch, TokenMatch
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block, is_very_sparse, total
from dela_tf.models.batches import tensor_batches
from dela_tf.models.epochs.loop import NetworkPlan
from dela_tf.models.epochs.settings import Settings
from dela_tf.models.scorers.base import BIAS_PENALTY, Scorer, bias_options, register, shift_for
from dela_tf.models.scorers.profile import (
    FEW_ROWS,
    DataProfile,
)
from dela_tf.models.scorers.rows import Rows

_MATCHES = {kind.__name__: kind for kind in (TermMatch, EmbeddingMatch, TokenMatch)}
_PRIOR_SUM = 2.0  # The shared weights start with this sum.
_SHARED_PENALTY, _OWN_PENALTY = 5.0, 4.0
_ROWS_TO_MISS_A_LABEL = 300  # So many would teach that a label never applies.
_MOST_LABEL_TOKENS = 8000  # Each is compared with every token of every row.
_MOST_ROWS, _MOST_CELLS, _ITERATIONS = 20_000, 500_000, 100


@register("names")
class NameScorer(Scorer[None]):
    """Predicts a label from its name and its description, so that it needs few rows or none.

    Each measure of a match is centred for each label, on labelled and unlabelled rows alike. Its
    weight is a shared one plus the label's own small deviation. `matches` lists each match's
    class, its block and its sizes.
    """

    turn, summarises_tokens = 30, True

    @classmethod
    def suits(cls, data: DataProfile) -> bool:
        return data.has_wordings and (not data.has_many_labels or data.rows < FEW_ROWS)

    @classmethod
    def options_for(cls, data: DataProfile, settings: Settings) -> Mapping[str, object]:
        return bias_options(data)

    def build_weights(
        self, matches: Sequence[tuple[str, str, list[int]]], bias_penalty: float = BIAS_PENALTY
    ) -> None:
        self.bias_penalty = bias_penalty
        self.matches = [_MATCHES[kind](self.num_labels, sizes) for kind, _, sizes in matches]
        self.blocks = tuple(block for _, block, _ in matches)
        self.token_blocks = tuple(name for name in dict.fromkeys(self.blocks) if name != FEATURES)
        priors = np.array([prior for match in self.matches for prior in match.priors])
        self.priors, shape = _PRIOR_SUM * priors / priors.sum(), (len(priors), self.num_labels)
        self.centres = self.add_weight(shape, "zeros", trainable=False, name="centres")
        self.spreads = self.add_weight(shape[:1], "ones", trainable=False, name="spreads")
        self.slopes = self.add_weight(shape, "zeros", name="slopes")
        self.bias = self.add_weight(shape[1:], "zeros", name="bias")

    @classmethod
    def for_rows(cls, rows: Rows, **options: object) -> Self | None:
        if not (found := list(_matches(rows))):
            return None
        scorer = cls._of_matches(found, rows.x.shape[1], **options)
        usual = scorer._standardised(rows.background())
        scorer.centres.assign(centres := usual.mean(axis=0))
        scorer.spreads.assign(np.maximum((usual - centres).std(axis=(0, 2)), 0.02))
        logits = (scorer.priors / scorer.spreads.numpy()) @ (usual - centres)
        scorer.priors = np.append(scorer.priors, shift_for(logits, rows.tags_per_row))
        scorer._assign(scorer.priors[:-1, None], scorer.priors[-1])
        return scorer

    @classmethod
    def _of_matches(
        cls, found: Sequence[tuple[str, Match]], features: int, **options: object
    ) -> Self:
        described = [[type(match).__name__, block, list(match.sizes)] for block, match in found]
        scorer = cls(found[0][1].num_labels, features, **options, matches=described)
        for own, (_, match) in zip(scorer.matches, found, strict=True):
            own.set_weights(match.get_weights())
        return scorer

    def select_labels(self, labels: np.ndarray) -> Self:
        return self._with(
            [m.select_labels(labels) for m in self.matches], labels, self.num_features
        )

    def warm_start(self, features: np.ndarray) -> Self:
        matches = [match.with_features(features) for match in self.matches]
        return self._with(matches, np.arange(self.num_labels), len(features))

    def _with(self, matches: Sequence[Match], labels: np.ndarray, features: int) -> Self:
        """Return a scorer of other matches, with this one's weights for these labels."""
        scorer = self._of_matches(
            list(zip(self.blocks, matches, strict=True)), features, bias_penalty=self.bias_penalty
        )
        scorer.spreads.assign(self.spreads.numpy())
        for name in ("centres", "slopes", "bias"):
            getattr(scorer, name).assign(getattr(self, name).numpy()[..., labels])
        return scorer

    def updater(self, plan: NetworkPlan) -> Callable[[Rows], None]:
        """The penalties pull towards the present weights."""

        def update(rows: Rows) -> None:
            rows, slopes = (
                self._affordable(rows),
                self.slopes.numpy() * self.spreads.numpy()[:, None],
            )
            measures, prior = (
                self._standardised(rows.blocks),
                np.vstack([slopes, self.bias.numpy()]),
            )
            self._assign(
                *_regression(measures, dense_array(rows.y), rows.weights, prior, self.bias_penalty)
            )

        return update

    def _affordable(self, rows: Rows) -> Rows:
        return rows.with_tokens(min(_MOST_ROWS, _MOST_CELLS // self.num_labels))

    def fit(self, rows: Rows, setting: None) -> None:
        unseen, rows = self.stands_alone(rows), self._affordable(rows)
        measures, y = self._standardised(rows.blocks), dense_array(rows.y)
        y = np.where(unseen, np.float32(np.nan), y)
        slopes, bias = _regression(
            measures, y, rows.weights, self.priors[:, None], self.bias_penalty
        )
        if not unseen.all():  # A label that never occurred is likely to be a rare one.
            bias[unseen] = np.quantile(bias[~unseen], 0.25)
        self._assign(slopes, bias)

    def _assign(self, slopes: np.ndarray, bias: np.ndarray) -> None:
        """Set the weights of the standardised measures. Labels may share them."""
        self.slopes.assign(
            np.broadcast_to(slopes / self.spreads.numpy()[:, None], self.slopes.shape)
        )
        self.bias.assign(np.broadcast_to(bias, self.num_labels))

    def stands_alone(self, rows: Rows) -> np.ndarray:
        positives, known = label_counts(rows.y)
        worded = sum(
            abs(wording.vectors) @ np.ones(wording.vectors.shape[1]) for wording in rows.wordings
        )
        return (worded > 0) & (positives == 0) & ((known == 0) | (known >= _ROWS_TO_MISS_A_LABEL))

    def logits(self, features: Block) -> tf.Tensor:
        return self._weighted(FEATURES, features) + self.bias.value

    def token_logits(self, block: str, tokens: Tokens) -> tf.Tensor:
        return self._weighted(block, tokens)

    def _measures(self, block: str, x: Block | Tokens) -> Iterator[tuple[int, tf.Tensor]]:
        """Yield the position and the centred values, (rows, labels), of one block's measures."""
        first = 0
        for name, match in zip(self.blocks, self.matches, strict=True):
            for k, values in enumerate(match.call(x) if name == block else (), first):
                yield k, values - self.centres[k]
            first += len(match.priors)

    def _weighted(self, block: str, x: Block | Tokens) -> tf.Tensor:
        return total([values * self.slopes[k] for k, values in self._measures(block, x)])

    def _standardised(self, x: Blocks) -> np.ndarray:
        """Return every measure, (rows, measures, labels)."""
        parts = [np.zeros((0, *self.slopes.shape), np.float32)]
        for batch in tensor_batches(x, self.num_labels, is_very_sparse(x.parts[FEATURES])):
            found = dict(pair for name in batch for pair in self._measures(name, batch[name]))
            parts.append(np.stack([found[k] for k in sorted(found)], axis=1))
        return np.concatenate(parts) / self.spreads.numpy()[:, None]


def _matches(rows: Rows) -> Iterator[tuple[str, Match]]:
    """Yield every match that the wordings allow, with the block that it reads."""
    for span, vectors, block, tokens in rows.wordings:
        if not sp.issparse(vectors):
            yield FEATURES, EmbeddingMatch.of(vectors, span.start)
        elif nonzero_count(vectors):
            yield FEATURES, TermMatch.of(vectors, span.start, rows.x.shape[1])
        if block and tokens and 0 < tokens.lengths.sum() <= _MOST_LABEL_TOKENS:
            yield block, TokenMatch.of(tokens)


def _regression(
    measures: np.ndarray,
    y: np.ndarray,
    row_weights: np.ndarray | None,
    prior: np.ndarray,
    bias_penalty: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes, (measures, labels), and the bias, (labels,).

    They are pulled towards `prior`, which holds the slopes and then the bias, for each label or
    for all: (measures + 1, labels or 1).
    """
    from scipy.optimize import minimize

    (_, count, labels), truth = measures.shape, np.nan_to_num(y)
    known = ~np.isnan(y) * (np.float32(1) if row_weights is None else row_weights[:, None])
    # Each row of the parameters is a measure, or the bias. The first column is the shared part.
    penalties = np.zeros((count + 1, labels + 1))
    penalties[:-1, 0], penalties[:-1, 1:], penalties[-1] = (
        _SHARED_PENALTY,
        _OWN_PENALTY,
        bias_penalty,
    )
    # The shared weights see the cells of all labels, so they take smaller steps.
    steps = np.append(labels**-0.5, np.ones(labels))

    def weights(change: np.ndarray) -> np.ndarray:
        return (prior + change[:, :1] + change[:, 1:]).astype(np.float32)

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        own = weights(change := flat.reshape(penalties.shape) * steps)
        logits = np.einsum("rkl,kl->rl", measures, own[:-1]) + own[-1]
        error = known * (expit(logits) - truth)
        slope = np.vstack([np.einsum("rkl,rl->kl", measures, error), error.sum(axis=0)])
        gradient = np.hstack([slope.sum(axis=1, keepdims=True), slope]) + 2 * penalties * change
        entropy = (known * (np.logaddexp(0, logits) - truth * logits)).sum(dtype="d")
        return entropy + (penalties * change**2).sum(), (gradient * steps).ravel()

    options = {"maxiter": _ITERATIONS}
    found = minimize(cost, np.zeros(penalties.size), method="L-BFGS-B", jac=True, options=options)
    own = weights(found.x.reshape(penalties.shape) * steps)
    return own[:-1], own[-1]
