"""Why a row got a tag: how much each word, and each part of a picture, adds to the tag's logit.

That is the logit's gradient times the input, so one backward pass serves a tag of every row.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data.matrices import FEATURES, Blocks
from dela_tf.data.tables.columns import WORDS
from dela_tf.encoders.base import Use
from dela_tf.encoders.input_encoder import token_block
from dela_tf.encoders.terms import TermEncoder
from dela_tf.encoders.text_embedding import TextEmbeddingEncoder
from dela_tf.layers.pooling import Tokens
from dela_tf.models.batches import tensor_batches
from dela_tf.run.run import Run
from dela_tf.support.errors import InputError

WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|\w+(?:['\u2019]\w+)*|[^\w\s]")
_MOST_WORDS, _LEAST_SHARE = 5, 0.2


class Effects(NamedTuple):
    """What each feature, (features,), and each token of each block, (tokens,), adds to a logit."""

    features: np.ndarray
    tokens: dict[str, np.ndarray]


class Reason(NamedTuple):
    """A word where it stands in a column's text, and what it adds to a logit there."""

    column: str
    word: re.Match[str]
    effect: float


def effects(
    run: Run, table: pd.DataFrame, labels: Sequence[Sequence[int]]
) -> Iterator[list[Effects]]:
    """Yield, for each conformed row, the effects on each of its own `labels`."""
    for rows in run.slices(table):
        first = rows.start
        blocks: Blocks = run.encoder.blocks(table.iloc[rows], Use.TOKENS)
        for batch in tensor_batches(blocks, run.model.floats_per_row, keep_sparse=False):
            yield from _batch_effects(
                run, batch, labels[first : (first := first + len(batch[FEATURES]))]
            )


def _batch_effects(
    run: Run, batch: dict[str, tf.Tensor | Tokens], labels: Sequence[Sequence[int]]
) -> list[list[Effects]]:
    tokens = {name: block for name, block in batch.items() if isinstance(block, Tokens)}
    inputs = {FEATURES: batch[FEATURES], **{name: own.vectors for name, own in tokens.items()}}
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        logits = run.model.logits(batch)
    found: list[list[Effects]] = [[] for _ in labels]
    for rank in range(max(map(len, labels))):
        chosen = tf.one_hot(
            [own[rank] if rank < len(own) else -1 for own in labels], logits.shape[1]
        )
        slopes = tape.gradient(logits, inputs, chosen, tf.UnconnectedGradients.ZERO)
        by_feature, by_token = (slopes[FEATURES] * inputs[FEATURES]).numpy(), {}
        for number, span in enumerate(run.encoder.spans()):
            if own := tokens.get(name := token_block(number)):
                slope = slopes[name] + _embedding_share(
                    own, inputs[FEATURES][:, span], slopes[FEATURES][:, span]
                )
                starts = np.searchsorted(own.rows, np.arange(1, len(labels)))
                by_token[name] = np.split(tf.reduce_sum(slope * own.vectors, 1).numpy(), starts)
        for row in (row for row, own in enumerate(labels) if rank < len(own)):
            found[row].append(Effects(by_feature[row], {n: e[row] for n, e in by_token.items()}))
    return found


def _embedding_share(tokens: Tokens, embeddings: tf.Tensor, slopes: tf.Tensor) -> tf.Tensor:
    """Pass the embeddings' gradient on to the tokens, as if each were its tokens' scaled sum."""
    if embeddings.shape[1] != tokens.vectors.shape[1]:
        return tf.zeros(())
    sums = tf.math.unsorted_segment_sum(tokens.vectors, tokens.rows, tokens.count)
    scales = tf.norm(embeddings, axis=1) / (tf.norm(sums, axis=1) + 1e-9)
    return tf.gather(slopes * scales[:, None], tokens.rows)


def text_columns(run: Run) -> list[str]:
    """Return the columns whose words can be reasons."""
    return [name for name, kind in (run.schema.kinds or {}).items() if kind == WORDS]


def reasons(
    run: Run, table: pd.DataFrame, labels: Sequence[Sequence[int]]
) -> Iterator[list[list[Reason]]]:
    """Yield, for each conformed row and each of its own `labels`, every word with its effect."""
    if not (columns := text_columns(run)):
        raise InputError(
            "Only words can be named as reasons, and the model reads no text; see `dela explain`."
        )
    found = effects(run, table, labels)
    for start in range(0, len(table), 256):
        part = table.iloc[start : start + 256]
        words = {name: [list(WORD.finditer(text)) for text in part[name]] for name in columns}
        shares = {
            number: _word_shares(encoder, part, words[encoder.columns[0]])
            for number, encoder in enumerate(run.encoder.parts)
            if isinstance(encoder, TermEncoder | TextEmbeddingEncoder)
            and encoder.columns[0] in words
        }
        for row, own in zip(range(len(part)), found, strict=False):
            row_words = {name: words[name][row] for name in columns}
            yield [
                _by_word(run, each, row_words, {k: s[row] for k, s in shares.items()})
                for each in own
            ]


def _by_word(
    run: Run,
    found: Effects,
    words: dict[str, list[re.Match[str]]],
    shares: dict[int, sp.csr_matrix],
) -> list[Reason]:
    totals, spans = {name: np.zeros(len(own)) for name, own in words.items()}, run.encoder.spans()
    for number, table in shares.items():
        if isinstance(part := run.encoder.parts[number], TermEncoder):
            totals[part.columns[0]] += table @ found.features[spans[number]]
        elif token_block(number) in found.tokens:
            totals[part.columns[0]] += table @ found.tokens[token_block(number)]
    return [
        Reason(name, word, float(effect))
        for name, own in words.items()
        for word, effect in zip(own, totals[name], strict=True)
    ]


def _word_shares(
    encoder: TermEncoder | TextEmbeddingEncoder,
    table: pd.DataFrame,
    words: list[list[re.Match[str]]],
) -> list[sp.csr_matrix]:
    """Return, for each row, each word's share in each term or token, (words, terms or tokens)."""
    if isinstance(encoder, TermEncoder):
        return encoder.word_shares([[word[0] for word in row] for row in words])
    shares = []
    for row, places in zip(words, encoder.token_places(table), strict=True):
        owners = np.searchsorted([word.start() for word in row], places, "right") - 1
        cells = owners[owners >= 0], np.flatnonzero(owners >= 0)
        shares.append(sp.csr_matrix((np.ones(len(cells[0])), cells), (len(row), len(places))))
    return shares


def leading_words(found: list[Reason]) -> list[str]:
    """Return the few words that add most, the strongest first and as they are first written."""
    totals, written = Counter[str](), dict[str, str]()
    for _, word, effect in found:
        totals[written.setdefault(word[0].lower(), word[0])] += effect  # type: ignore[assignment]
    best = totals.most_common(_MOST_WORDS)
    return [word for word, effect in best if effect > max(1e-6, _LEAST_SHARE * best[0][1])]


def why(run: Run, table: pd.DataFrame, tags: Sequence[Sequence[str]]) -> list[dict[str, list[str]]]:
    """Return, for each conformed row, the words that led to each of its `tags`."""
    position = {name: index for index, name in enumerate(run.schema.label_names)}
    found = reasons(run, table, [[position[tag] for tag in row] for row in tags])
    return [
        dict(zip(row, map(leading_words, own), strict=True))
        for own, row in zip(found, tags, strict=True)
    ]
