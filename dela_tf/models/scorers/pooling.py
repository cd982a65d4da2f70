"""Label-wise pooling as a scorer. Each label's query starts from its name."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy.special import expit
from threadpoolctl import threadpool_limits

from dela_tf.data.matrices import FEATURES, Blocks, dense_array
from dela_tf.data.tokens import (
    TOKENS_PER_BATCH,
    TokenVectors,
    slices_within,
    token_counts,
    tokens_of,
)
from dela_tf.layers.matching import unit, weighted_tokens
from dela_tf.layers.pooling import LARGEST_EXPONENT, LabelPooling, Tokens
from dela_tf.layers.tensors import Block
from dela_tf.models.epochs.loop import NetworkPlan
from dela_tf.models.epochs.settings import Settings
from dela_tf.models.scorers.base import BIAS_PENALTY, Scorer, bias_options, register, shift_for
from dela_tf.models.scorers.names import NameScorer
from dela_tf.models.scorers.profile import (
    DataProfile,
)
from dela_tf.models.scorers.rows import Rows

_NAME_FACTOR, _DESCRIPTION_SHARE = 14.0, 0.5
_RATE, _EPOCHS, _FEWEST_STEPS, _ROWS_A_STEP = 0.3, 4, 100, 128
_PENALTY, _TOKENS_A_STEP = 0.01, 16_384
_FEWEST_ROWS_TO_DOUBT_NAMES = 40  # Fewer would sometimes prefer a start from zero by chance.
_GUESS_SPREAD, _GUESS_PENALTY, _FEWEST_ROWS_TO_GUESS = 6.0, 0.1, 100


@register("pooling")
class PoolingScorer(Scorer[float]):
    """A `LabelPooling` for each block of token vectors. `widths` gives their widths by name.

    The setting is the multiple of its label's mean token towards which a query is pulled.
    """

    turn, summarises_tokens, is_light = 50, True, True

    @classmethod
    def suits(cls, data: DataProfile) -> bool:
        return data.has_tokens and not data.has_many_labels

    @classmethod
    def options_for(cls, data: DataProfile, settings: Settings) -> Mapping[str, object]:
        return bias_options(data)

    def build_weights(self, widths: Mapping[str, int], bias_penalty: float = BIAS_PENALTY) -> None:
        self.penalties = _PENALTY, bias_penalty
        self.token_blocks = tuple(widths)
        self.poolings = [LabelPooling(self.num_labels, "zeros") for _ in self.token_blocks]
        for pooling, width in zip(self.poolings, widths.values(), strict=True):
            pooling.build((None, None, width))
        self.usual = self.add_weight((self.num_labels,), "zeros", trainable=False, name="usual")

    @classmethod
    def for_rows(cls, rows: Rows, **options: object) -> Self | None:
        widths = {name: part.shape[2] for name, part in (rows.sample or rows).tokens.items()}
        named = any(wording.tokens for wording in rows.wordings)
        if not widths or not (len(rows.y) or named):
            return None
        scorer = cls(rows.y.shape[1], rows.x.shape[1], widths=widths, **options)
        scorer.starts = _Starts(scorer, rows)
        return scorer

    def settings(self, rows: Rows) -> list[float]:
        named = any(wording.tokens for wording in rows.wordings)
        if named and len(rows.y) < _FEWEST_ROWS_TO_DOUBT_NAMES:
            return [_NAME_FACTOR]
        return [_NAME_FACTOR, 0.0] if named else [0.0]

    def fit(self, rows: Rows, setting: float) -> None:
        queries, bias = self.starts.weights[setting]
        rows, prior = rows.with_tokens(), [*queries, bias]
        weights = (
            _descend(rows, self.token_blocks, prior, *self.penalties) if len(rows.y) else prior
        )
        self.assign(weights[:-1], weights[-1])
        self.usual.assign(np.full(self.num_labels, self.starts.usual))

    @property
    def parameters(self) -> list[np.ndarray]:
        """Each block's queries, (labels, width), and then the bias of their sum, (labels,)."""
        bias = np.sum([each.bias.numpy() for each in self.poolings], axis=0)
        return [*(each.queries.numpy() for each in self.poolings), bias]

    def start_from(self, trained: "PoolingScorer") -> None:
        """Let every fit start from the weights of a pooling of the same labels and blocks."""
        *queries, bias = trained.parameters
        self.starts.weights = dict.fromkeys(self.starts.weights, (queries, bias))

    def updater(self, plan: NetworkPlan) -> Callable[[Rows], None]:
        """The penalty pulls towards the present weights."""

        def update(rows: Rows) -> None:
            weights = _descend(
                rows.with_tokens(), self.token_blocks, self.parameters, *self.penalties
            )
            self.assign(weights[:-1], weights[-1])

        return update

    def assign(self, queries: list[np.ndarray], bias: np.ndarray) -> None:
        """Set each block's queries, (labels, width), and the bias of their sum, (labels,)."""
        for pooling, own in zip(self.poolings, queries, strict=True):
            pooling.set_weights([own, bias / len(queries)])

    def logits(self, features: Block) -> tf.Tensor:
        return tf.zeros((tf.shape(features)[0], 1)) + self.usual.value

    def token_logits(self, block: str, tokens: Tokens) -> tf.Tensor:
        pooling = self.poolings[self.token_blocks.index(block)]
        return pooling.pooled(tokens) - self.usual.value / len(self.poolings)


class _Starts:
    """The queries and the bias before any row is seen, for each name factor.

    That bias centres each label's logits, and lets a row expect the usual number of labels.
    """

    def __init__(self, scorer: PoolingScorer, rows: Rows) -> None:
        self.weights: dict[float, tuple[list[np.ndarray], np.ndarray]] = {}
        usual, labels = rows.background(), scorer.num_labels
        self.usual = shift_for(np.zeros((1, labels)), rows.tags_per_row)
        directions = []
        for block, pooling in zip(scorer.token_blocks, scorer.poolings, strict=True):
            own = [_mean_tokens(w.tokens) for w in rows.wordings if w.block == block and w.tokens]
            mixed = (mean * _DESCRIPTION_SHARE**k for k, mean in enumerate(own))
            directions.append(unit(sum(mixed, np.zeros(pooling.queries.shape, np.float32))))
        for factor in scorer.settings(rows):
            scorer.assign(queries := [factor * each for each in directions], np.zeros(labels))
            centre = (logits := scorer.predicted(usual)).mean(axis=0)
            weights = [
                *queries,
                (shift_for(logits - centre, rows.tags_per_row) - centre).astype("f"),
            ]
            if factor and (guessed := _guessed(rows, usual)):
                weights = _descend(guessed, scorer.token_blocks, weights, _GUESS_PENALTY)
            self.weights[factor] = weights[:-1], weights[-1]


def _guessed(rows: Rows, pool: Blocks) -> Rows | None:
    """Label the `pool` by name matching, from which a query learns the company of its name."""
    if pool.shape[0] < _FEWEST_ROWS_TO_GUESS or (names := NameScorer.for_rows(rows)) is None:
        return None
    logits = names.predicted(pool)
    logits *= _GUESS_SPREAD / max(logits.std(), 1e-6)
    y = expit(logits + shift_for(logits, rows.tags_per_row))
    return Rows(x=pool.parts[FEATURES], y=y, tokens=tokens_of(pool)).with_tokens()


def _mean_tokens(tokens: TokenVectors) -> np.ndarray:
    """Return the direction of each label's tokens, (labels, width)."""
    vectors, labels, weights = weighted_tokens(tokens)
    sums = np.zeros((tokens.shape[0], vectors.shape[1]), np.float32)
    np.add.at(sums, labels, vectors * weights[:, None])
    return unit(sums)


class _Batch(NamedTuple):
    """Each block's vectors and their rows' lengths, and the cells' labels and weights."""

    tokens: list[tuple[np.ndarray, np.ndarray]]
    truth: np.ndarray
    known: np.ndarray

    @classmethod
    def of(cls, rows: Rows, blocks: Sequence[str], chosen: np.ndarray) -> Self:
        """Read some rows."""
        y, stored = dense_array(rows.y[chosen]), [rows.tokens[name][chosen] for name in blocks]
        weights = np.float32(1) if rows.weights is None else rows.weights[chosen, None]
        tokens = [(Tokens.of(part).vectors.numpy(), part.lengths) for part in stored]
        return cls(tokens, np.nan_to_num(y), ~np.isnan(y) * weights)

    def slopes(self, weights: list[np.ndarray]) -> list[np.ndarray]:
        """Return the gradient of the cross entropy, for each block's queries and for the bias."""
        logits, read = weights[-1], []
        for (vectors, lengths), queries in zip(self.tokens, weights, strict=False):
            terms = np.exp(np.minimum(vectors @ queries.T, LARGEST_EXPONENT))
            sums = np.add.reduceat(terms, lengths.cumsum() - lengths) + 1e-20
            logits = logits + np.log(sums)
            read.append((vectors, lengths, terms, sums))
        error = (self.known * (expit(logits) - self.truth)).astype(np.float32)
        slopes = [
            (terms * np.repeat(error / sums, lengths, axis=0)).T @ vectors
            for vectors, lengths, terms, sums in read
        ]
        return [*slopes, error.sum(axis=0)]


def _descend(
    rows: Rows,
    blocks: Sequence[str],
    prior: list[np.ndarray],
    penalty: float,
    bias_penalty: float = BIAS_PENALTY,
) -> list[np.ndarray]:
    """Minimise the summed cross entropy and the penalties by Adam, from the `prior` weights."""
    sizes, random = token_counts(rows.blocks), np.random.default_rng(0)
    count = len(list(slices_within(sizes, _TOKENS_A_STEP, _ROWS_A_STEP)))
    parts = np.array_split(np.arange(len(sizes)), count)
    is_small = sizes.sum() <= 4 * TOKENS_PER_BATCH
    batch = lru_cache(count * int(is_small))(lambda k: _Batch.of(rows, blocks, parts[k]))
    passes = max(_EPOCHS, math.ceil(_FEWEST_STEPS / count))
    order = np.concatenate([random.permutation(count) for _ in range(passes)]).tolist()
    highest = _RATE * math.sqrt(_FEWEST_STEPS / len(order))  # More steps must be smaller ones.
    penalties = [*[penalty] * len(blocks), bias_penalty]
    changes, means, squares = ([np.zeros(p.shape, np.float32) for p in prior] for _ in range(3))
    with threadpool_limits(1 if is_small else None):  # Threads would mostly wait for each other.
        for step, part in enumerate(order, 1):
            weights = [start + change for start, change in zip(prior, changes, strict=True)]
            rate = highest * min(1, step / 5) * (1 + math.cos(math.pi * step / len(order))) / 2
            for k, own in enumerate(batch(part).slopes(weights)):
                slope = count * own + 2 * penalties[k] * changes[k]
                means[k] += 0.1 * (slope - means[k])
                squares[k] += 0.01 * (slope**2 - squares[k])
                size = np.sqrt(squares[k] / (1 - 0.99**step)) + 1e-6
                changes[k] -= rate / (1 - 0.9**step) * means[k] / size
    return [start + change for start, change in zip(prior, changes, strict=True)]
