"""Name matching: one regression, shared by all labels, on how well a row matches their words."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import scipy.sparse as sp
import tensorflow as tf
from scipy.special import expit

from dela_tf.data.matrices import FEATURES, Blocks, dense_array, nonzero_count
from dela_tf.data.trainable import label_counts
from dela_tf.files import Json
from dela_tf.layers.matching import EmbeddingMatch, Match, TermMatch, TokenMatch
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block, is_very_sparse, total
from dela_tf.models.batches import tensor_batches
from dela_tf.models.scorers.base import BIAS_PENALTY, Rows, Scorer, register, shift_for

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

    def build_weights(self, **options: Json) -> None:
        described = options["matches"]
        self.matches = [_MATCHES[kind](self.num_labels, sizes) for kind, _, sizes in described]
        self.blocks = tuple(block for _, block, _ in described)
        self.token_blocks = tuple(name for name in dict.fromkeys(self.blocks) if name != FEATURES)
        priors = np.array([prior for match in self.matches for prior in match.priors])
        self.priors, shape = _PRIOR_SUM * priors / priors.sum(), (len(priors), self.num_labels)
        self.centres = self.add_weight(shape, "zeros", trainable=False, name="centres")
        self.spreads = self.add_weight(shape[:1], "ones", trainable=False, name="spreads")
        self.slopes = self.add_weight(shape, "zeros", name="slopes")
        self.bias = self.add_weight(shape[1:], "zeros", name="bias")

    @classmethod
    def for_rows(cls, rows: Rows, **options: Json) -> Self | None:
        if not (found := list(_matches(rows))):
            return None
        described = [[type(match).__name__, block, list(match.sizes)] for block, match in found]
        scorer = cls(rows.y.shape[1], rows.x.shape[1], matches=described)
        for own, (_, match) in zip(scorer.matches, found, strict=True):
            own.set_weights(match.get_weights())
        usual = scorer._standardised(rows.usual())
        scorer.centres.assign(centres := usual.mean(axis=0))
        scorer.spreads.assign(np.maximum((usual - centres).std(axis=(0, 2)), 0.02))
        logits = (scorer.priors / scorer.spreads.numpy()) @ (usual - centres)
        scorer.priors = np.append(scorer.priors, shift_for(logits, rows.tags_per_row))
        scorer._assign(scorer.priors[:-1, None], scorer.priors[-1])
        return scorer

    def fit(self, rows: Rows, setting: None) -> None:
        unseen, rows = (
            self.stands_alone(rows),
            rows.with_tokens(min(_MOST_ROWS, _MOST_CELLS // self.num_labels)),
        )
        measures, y = self._standardised(rows.blocks), dense_array(rows.y)
        y = np.where(unseen, np.float32(np.nan), y)
        slopes, bias = _regression(measures, y, rows.weights, self.priors)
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
    measures: np.ndarray, y: np.ndarray, row_weights: np.ndarray | None, shared: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes, (measures, labels), and the bias, (labels,).

    They are pulled towards `shared`, which holds each measure's slope and then the bias.
    """
    from scipy.optimize import minimize

    (_, count, labels), truth = measures.shape, np.nan_to_num(y)
    known = ~np.isnan(y) * (np.float32(1) if row_weights is None else row_weights[:, None])
    # Each row of the parameters is a measure, or the bias. The first column is the shared part.
    prior, penalties = np.zeros((2, count + 1, labels + 1))
    prior[:, 0] = shared
    penalties[:-1, 0], penalties[:-1, 1:], penalties[-1] = (
        _SHARED_PENALTY,
        _OWN_PENALTY,
        BIAS_PENALTY,
    )
    # The shared weights see the cells of all labels, so they take smaller steps.
    steps = np.append(labels**-0.5, np.ones(labels))

    def weights(change: np.ndarray) -> np.ndarray:
        parameters = prior + change
        return (parameters[:, :1] + parameters[:, 1:]).astype(np.float32)

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        own = weights(change := flat.reshape(prior.shape) * steps)
        logits = np.einsum("rkl,kl->rl", measures, own[:-1]) + own[-1]
        error = known * (expit(logits) - truth)
        slope = np.vstack([np.einsum("rkl,rl->kl", measures, error), error.sum(axis=0)])
        gradient = np.hstack([slope.sum(axis=1, keepdims=True), slope]) + 2 * penalties * change
        entropy = (known * (np.logaddexp(0, logits) - truth * logits)).sum(dtype="d")
        return entropy + (penalties * change**2).sum(), (gradient * steps).ravel()

    options = {"maxiter": _ITERATIONS}
    found = minimize(cost, np.zeros(prior.size), method="L-BFGS-B", jac=True, options=options)
    own = weights(found.x.reshape(prior.shape) * steps)
    return own[:-1], own[-1]
