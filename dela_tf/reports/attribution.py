"""Which inputs drive a label: set one at a time to its usual value, and see the scores move.

That needs nothing of a model but its scores, and one pass answers for all labels.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from dela_tf.data import Dataset
from dela_tf.data.conform import GivenFeatures, conform_features, conformed_inputs
from dela_tf.data.matrices import FEATURES, Blocks, Features
from dela_tf.data.tables.columns import WORDS
from dela_tf.encoders import Feature, TermEncoder, TextEmbeddingEncoder
from dela_tf.layers.tensors import rows_per_batch
from dela_tf.models.mixing import logits_of
from dela_tf.models.scoring import predict_scores
from dela_tf.reasons.explainer import WORD, Explainer, distinct_words
from dela_tf.run.run import Fitted, Run, run_of
from dela_tf.support.errors import InputError, require

_MOST_WORDS, _FREQUENCY_POWER = 3000, 0.25
_MOST_ROWS, _FEWEST_ROWS = 3000, 20
_SPARE = 200  # Features past the top ones, among which a stem looks for its word.
_MOST_PASSES, _MOST_SCORES = 80_000, 200_000_000  # Rows to score, and their cells.
_MOST_CELLS = 20_000_000  # Of a features-by-labels table.


def embedded_columns(run: Run) -> list[str]:
    """Return the columns of prose that have an embedding. Their words are tried one by one."""
    embedded = (p.columns[0] for p in run.encoder.parts if isinstance(p, TextEmbeddingEncoder))
    return [name for name in embedded if (run.schema.kinds or {}).get(name) == WORDS]


def _word_effects(
    run: Run, table: Features | None, in_logits: bool
) -> tuple[list[Feature], np.ndarray]:
    """Return the embedded columns' words, and how far each beats fillers, (words, labels).

    The words are the commonest of `table`, where a common one counts for more, or else those of
    the vocabulary.
    """
    names, effects, labels = [], [np.zeros((0, run.model.num_labels))], range(run.model.num_labels)
    most = min(_MOST_WORDS, _MOST_CELLS // len(labels))
    for column in embedded_columns(run):
        explainer, counts = Explainer.of(run), Counter[str]()
        if table is None:
            own = (
                p for p in run.encoder.parts if isinstance(p, TermEncoder) and column in p.columns
            )
            terms = (
                pair for p in own for pair in zip(p.spec["idf"], p.spec["vocabulary"], strict=True)
            )
            counts.update(term for _, term in sorted(terms) if WORD.fullmatch(term))
        else:
            counts.update(word.lower() for text in table[column] for word in distinct_words(text))
        words = dict(counts.most_common(most))
        logits, usual = explainer.word_logits(column, list(words), labels)
        gains = logits - usual if in_logits else expit(logits) - expit(usual)
        shares = np.array(list(words.values())) / (1 if table is None else table.shape[0])
        effects.append(gains.clip(0) * shares[:, None] ** _FREQUENCY_POWER)
        names += [Feature(f"{f'{column}: ' * (len(explainer.kinds) > 1)}“{w}”") for w in words]
    return names, np.vstack(effects)


class Driver(NamedTuple):
    """An input, and an effect that is positive if the input speaks for the label."""

    name: str
    effect: float


def label_drivers(
    classifier: Run | Fitted, data: Dataset | None = None, top: int = 5
) -> dict[str, list[Driver]]:
    """The `top` inputs of each label, strongest first.

    An effect is the root mean square change of the score over a sample of the rows. Its sign says
    whether a higher value, or a word's presence, raises the score. Without `data`, each input is
    tried by itself on a blank row, which cannot show how often it matters.
    """
    run = run_of(classifier)
    features = _features(run)
    if data is None:
        x, usual = _probes(run), np.zeros(len(features), np.float32)
    else:
        x, usual = _sample(run, data)
    offsets = _offsets(x, usual, features)
    if data is not None:
        passes = min(_MOST_PASSES, _MOST_SCORES // run.model.num_labels)
        rows = max(_FEWEST_ROWS, np.searchsorted(offsets.indptr, passes) - 1)
        x, offsets = x[:rows], offsets[:rows]
    counts = np.bincount(offsets.indices, minlength=len(features))
    kept = np.argsort(-counts, kind="stable")[: _MOST_CELLS // run.model.num_labels]
    squares, signs = np.zeros((2, len(kept), run.model.num_labels), np.float32)
    cells = offsets[:, kept].tocoo()
    for part, before, after in _resets(run, x, cells.row, kept[cells.col], cells.data):
        change, places = before - after, cells.col[part]
        np.add.at(squares, places, change**2)
        np.add.at(signs, places, change * cells.data[part, None])
    effects = np.sqrt(squares / (1 if data is None else x.shape[0])) * np.sign(signs)
    kept_features = [features[index] for index in kept]
    table = None if data is None else _table(run, data, _rare_first(data))
    words, strengths = _word_effects(run, table, in_logits=False)
    kept_features, effects = kept_features + words, np.vstack([effects, strengths])
    return {
        label: _strongest(kept_features, column, top)
        for label, column in zip(run.schema.label_names, effects.T, strict=True)
    }


def row_drivers(
    classifier: Run | Fitted, data: Dataset | GivenFeatures, row: int, top: int = 8
) -> dict[str, list[Driver]]:
    """For each label, the `top` inputs behind its score for `row`, which counts from 0.

    An effect is the log-odds that the row would lose if the input had its usual value in `data`.
    For a word under a pretrained encoder, it is how far the word by itself outscores filler words.
    """
    schema = (run := run_of(classifier)).schema
    if not isinstance(data, Dataset):
        data = Dataset(conform_features(data, schema), None, [], schema.feature_names, schema.kinds)
    require(0 <= row < len(data), "row", f"from 0 to {len(data) - 1}", row)
    features, x = _features(run), _encoded(run, data, np.array([row]))
    cells = _offsets(x, _sample(run, data)[1], features).tocoo()
    effects = np.zeros((cells.nnz, run.model.num_labels), np.float32)
    for part, *scores in _resets(run, x, cells.row, cells.col, cells.data):
        before, after = map(logits_of, scores)
        effects[part] = before - after
    words, gains = _word_effects(run, _table(run, data, np.array([row])), in_logits=True)
    own, effects = [features[index] for index in cells.col] + words, np.vstack([effects, gains])
    return {
        label: _strongest(own, column, top)
        for label, column in zip(run.schema.label_names, effects.T, strict=True)
    }


def _features(run: Run) -> list[Feature]:
    if not run.encoder.width:
        raise InputError("Only columns and words can be named as drivers, and not pictures.")
    embedded = embedded_columns(run)
    return [
        feature._replace(is_opaque=True) if part.columns[0] in embedded else feature
        for part in run.encoder.parts
        for feature in part.features(run.schema)
    ]


def _strongest(features: list[Feature], effects: np.ndarray, top: int) -> list[Driver]:
    """A stem's effect goes to the strongest of its words, which says more to a reader."""
    order = [i for i in np.argsort(-np.abs(effects), kind="stable")[: top + _SPARE] if effects[i]]
    strongest = {features[i].family: i for i in reversed(order) if not features[i].is_stem}
    totals: dict[int, float] = {}
    for index in order:
        owner = strongest.get(features[index].family, index) if features[index].is_stem else index
        totals[owner] = totals.get(owner, 0.0) + float(effects[index])
    best = sorted(totals.items(), key=lambda item: -abs(item[1]))[:top]
    return [Driver(features[index].name, effect) for index, effect in best]


def _table(run: Run, data: Dataset, rows: np.ndarray) -> Features:
    return conformed_inputs(data.take(rows), run.schema)


def _encoded(run: Run, data: Dataset, rows: np.ndarray) -> sp.csr_matrix:
    return sp.csr_matrix(run.encoder.transform(_table(run, data, rows)))


def _shuffled(data: Dataset) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(data))


def _rare_first(data: Dataset) -> np.ndarray:
    """Return a sample of row positions, in which the rows of rare labels come early."""
    order = _shuffled(data)
    if data.has_labels:
        # A row's turn is its place among the rows of its rarest label.
        labels, rows = data.sparse_labels[order].positives.T.tocsr().nonzero()
        turns = np.full(len(order), float(_FEWEST_ROWS))
        np.minimum.at(turns, rows, np.arange(len(labels)) - np.searchsorted(labels, labels))
        order = order[np.argsort(turns, kind="stable")]
    return order[:_MOST_ROWS]


def _sample(run: Run, data: Dataset) -> tuple[sp.csr_matrix, np.ndarray]:
    """Return the encoded rows of `_rare_first`, and each feature's median in random rows."""
    random = _encoded(run, data, _shuffled(data)[:_MOST_ROWS]).tocsc()
    usual = np.zeros(random.shape[1], np.float32)
    filled = np.flatnonzero(2 * np.diff(random.indptr) >= random.shape[0])
    usual[filled] = np.median(random[:, filled].toarray(), axis=0) if len(filled) else []
    return _encoded(run, data, _rare_first(data)), usual


def _probes(run: Run) -> sp.csr_matrix:
    """Rows that have one feature at 1, and, for numbers with a centre, at -1."""
    ones = sp.identity(run.encoder.width, np.float32, "csr")
    centred = np.flatnonzero([feature.is_centred for feature in _features(run)])
    return sp.vstack([ones, -ones[centred]], format="csr")


def _offsets(x: sp.csr_matrix, usual: np.ndarray, features: list[Feature]) -> sp.csr_matrix:
    """Return how far each cell is from its usual value, but for the cells of embeddings."""
    named = sp.diags([float(not feature.is_opaque) for feature in features], dtype=np.float32)
    return ((x - sp.csr_matrix(usual)[np.zeros(x.shape[0], int)]) @ named).sorted_indices()


def _resets(
    run: Run, x: sp.csr_matrix, rows: np.ndarray, columns: np.ndarray, offsets: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Batches of cells, with their rows' scores before and after a cell loses its offset."""
    step = rows_per_batch(run.model.num_labels)
    for part in (slice(start, start + step) for start in range(0, len(rows), step)):
        batch = x[rows[part]]
        own = sp.csr_matrix(
            (offsets[part], (np.arange(batch.shape[0]), columns[part])), batch.shape
        )
        distinct, places = np.unique(rows[part], return_inverse=True)
        before = predict_scores(run.model, Blocks({FEATURES: x[distinct]}))[places]
        yield part, before, predict_scores(run.model, Blocks({FEATURES: batch - own}))
