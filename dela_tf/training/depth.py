"""Chooses how many of a text encoder's layers the data needs.

One pass through the encoder gives the vectors after every layer. At each depth that is tried, the
light scorers are cross-validated on the training rows, so no validation row has a say.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.matrices import FEATURES, Blocks, dense_array
from dela_tf.data.meanings import Wording
from dela_tf.data.row_keys import independent_units
from dela_tf.data.tables.columns import text_lengths
from dela_tf.data.tokens import TokenVectors, tokens_of
from dela_tf.data.trainable import labelled_rows
from dela_tf.embedders.presets import load_preset
from dela_tf.encoders import EncodingOptions, InputEncoder, TextEmbeddingEncoder
from dela_tf.encoders.base import AUTO_LAYERS, ROW_LENGTH
from dela_tf.layers.matching import unit
from dela_tf.metrics.ranking import ranking_by_row
from dela_tf.models.scorers import Rows
from dela_tf.models.scorers.base import light_scorers
from dela_tf.models.scorers.profile import MOST_LABELS_IN_FULL

FEWEST_ROWS = 150  # Fewer labelled rows cannot show that a depth is safe, so all layers are kept.
TOLERANCE = 0.005  # Two depths are level if their average precisions differ by no more.
_MOST_ROWS, _MOST_CHARACTERS, _MOST_DEPTHS, _FOLDS = 2000, 300_000, 6, 2


def with_chosen_depths(options: EncodingOptions, data: Dataset, seed: int) -> EncodingOptions:
    """Return `options` with the depth of each column's text encoder, as these rows choose it."""
    if not (options.layers == AUTO_LAYERS and options.encoders and options.meanings and data.kinds):
        return options
    if len(data) < FEWEST_ROWS or not 1 < len(data.label_names) <= MOST_LABELS_IN_FULL:
        return options
    order = np.random.default_rng(seed).permutation(np.flatnonzero(labelled_rows(data)))
    sample, depths = data.take(order[:_MOST_ROWS]), {}
    for column, name in TextEmbeddingEncoder.names(data.table, data.kinds, options).items():
        sizes = text_lengths(sample.table, {column: data.kinds[column]})
        rows = sample.take(np.flatnonzero(sizes.cumsum() <= _MOST_CHARACTERS))
        if len(rows) >= FEWEST_ROWS and (load_preset(name).network.depth or 1) > 1:
            depths[column] = _chosen_depth(rows, column, name, options)
    return replace(options, depths=depths)


def _chosen_depth(data: Dataset, column: str, name: str, options: EncodingOptions) -> int:
    preset = load_preset(name)
    shares = np.arange(1, _MOST_DEPTHS + 1) / _MOST_DEPTHS
    depths = np.unique(np.ceil(shares * preset.network.depth - 1e-9).astype(int)).tolist()
    stacked = preset._replace(network=preset.network.at_depths(depths))
    embedding, block = TextEmbeddingEncoder.fitted(data.table, column, stacked, options)
    encoder = InputEncoder([embedding])
    blocks, wordings = encoder.blocks_of([block]), encoder.wordings(options.label_texts)
    folds = independent_units(data) % _FOLDS

    @functools.cache
    def precisions(depth: int) -> np.ndarray:
        own = functools.partial(_part_of, depths.index(depth), len(depths))
        vectors = own(dense_array(blocks.parts[FEATURES]))
        vectors = vectors * (ROW_LENGTH / max(np.sqrt((vectors**2).sum(axis=1).mean()), 1e-6))
        rows = Rows(
            x=vectors,
            y=data.sparse_labels,
            tokens={k: _changed(part, own) for k, part in tokens_of(blocks).items()},
            wordings=[
                Wording(
                    slice(0, vectors.shape[1]), own(w.vectors), w.block, _changed(w.tokens, own)
                )
                for w in wordings
                if w.tokens
            ],
        )
        return _held_out_precisions(rows, folds)

    chosen = fewest_level(depths, precisions) if len(np.unique(folds)) == _FOLDS else depths[-1]
    embedding.cache_part(data.table, depths.index(chosen), preset.network.cut(chosen))
    return chosen


def fewest_level(depths: Sequence[int], precisions: Callable[[int], np.ndarray]) -> int:
    """Find by bisection the fewest layers that are level with all layers, and with the best so far.

    `precisions` gives each row's held-out average precision at a depth, (rows,). Against all
    layers, the difference is lowered by its standard error, so that few rows keep more layers.
    """
    low, high, full = 0, len(depths) - 1, precisions(depths[-1])
    known, best = ~np.isnan(full), 0.0
    while low < high and known.sum() > 1:
        middle = (low + high) // 2
        gains = (precisions(depths[middle]) - full)[known]
        gain, error = gains.mean(), gains.std(ddof=1) / np.sqrt(len(gains))
        if min(gain - error, gain - best) >= -TOLERANCE:
            high, best = middle, max(best, gain)
        else:
            low = middle + 1
    return depths[high]


def _held_out_precisions(rows: Rows, folds: np.ndarray) -> np.ndarray:
    """Score each fold by the mean logits of scorers that were fitted on the others."""
    logits = np.zeros(rows.y.shape, np.float32)
    for scorer in filter(None, (cls.for_rows(rows) for cls in light_scorers())):
        for fold in range(_FOLDS):
            scorer.fit(rows.take(np.flatnonzero(folds != fold)), scorer.settings(rows)[0])
            held: Blocks = rows.blocks.take(np.flatnonzero(folds == fold))
            logits[folds == fold] += scorer.predicted(held)
    return ranking_by_row(dense_array(rows.y), logits)["average_precision"]


def _part_of(index: int, count: int, stacked: np.ndarray) -> np.ndarray:
    """Return one depth's columns of (rows, depths * width)."""
    return np.split(stacked, count, axis=1)[index].astype(np.float32)


def _changed(tokens: TokenVectors, own: Callable[[np.ndarray], np.ndarray]) -> TokenVectors:
    """Return the same tokens with one depth's vectors, of length 1."""
    vectors = unit(own(tokens.read()[0]))
    changed = TokenVectors.empty(tokens.lengths, vectors.shape[1], np.float32)
    changed.stores[0].write(0, vectors)
    return changed
