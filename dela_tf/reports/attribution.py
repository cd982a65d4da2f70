"""Which inputs drive a label: set one at a time to its usual value, and see the scores move.

That needs nothing of a model but its scores, and one pass answers for all labels.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dela_tf.data import Dataset
from dela_tf.data.conform import GivenFeatures, conform_features, conformed_inputs
from dela_tf.data.matrices import FEATURES, Blocks, Features
from dela_tf.data.tables.columns import is_used
from dela_tf.encoders import Feature, TermEncoder, TextEmbeddingEncoder
from dela_tf.layers.tensors import rows_per_batch
from dela_tf.models.mixing import logits_of
from dela_tf.models.scoring import predict_scores
from dela_tf.reports.reasons import WORD
from dela_tf.run.run import Fitted, Run, run_of
from dela_tf.support.errors import InputError, require

_MOST_CHANGED_TEXTS, _MOST_WORDS_PER_TEXT = 3000, 60
_MOST_CHANGED_CHARACTERS = 1_000_000

_MOST_ROWS, _FEWEST_ROWS = 3000, 20
_SPARE = 200  # Features past the top ones, among which a stem looks for its word.
_MOST_PASSES, _MOST_SCORES = 80_000, 200_000_000  # Rows to score, and their cells.
_MOST_CELLS = 20_000_000  # Of a features-by-labels table.


def embedded_columns(run: Run, without_terms: bool = False) -> list[str]:
    """Return the text columns that have an embedding, and perhaps only those with nothing else."""
    parts = run.encoder.parts
    counted = [p.columns[0] for p in parts if without_terms and isinstance(p, TermEncoder)]
    embedded = [p.columns[0] for p in parts if isinstance(p, TextEmbeddingEncoder)]
    return [name for name in embedded if name not in counted]


def row_effects(
    run: Run, row: pd.DataFrame, columns: list[str]
) -> tuple[list[Feature], np.ndarray]:
    """Return one row's words, and the log-odds that it loses without each, (words, labels)."""
    names, before, after = _without_each_word(run, row, columns)
    lost = logits_of(before) - logits_of(after)
    return list(map(Feature, names)), lost


def label_effects(
    run: Run, table: pd.DataFrame, columns: list[str]
) -> tuple[list[Feature], np.ndarray]:
    """Return words, and the signed root mean square change that each makes, (words, labels)."""
    names, before, after = _without_each_word(run, table, columns)
    changes = pd.DataFrame(before - after, index=names)
    squares, sums = (part.groupby(level=0).sum() for part in (changes**2, changes))
    rows = max(1, len(np.unique(before, axis=0)))
    return list(map(Feature, sums.index)), (np.sqrt(squares / rows) * np.sign(sums)).to_numpy()


def _without_each_word(
    run: Run, table: pd.DataFrame, columns: list[str]
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the words taken out of the first rows, and those rows' scores before and after."""
    several = sum(map(is_used, (run.schema.kinds or {}).values())) > 1
    cases, size = [], 0
    for case in itertools.islice(_cases(table, columns), _MOST_CHANGED_TEXTS):
        cases.append(case)
        if (size := size + len(case[-1])) > _MOST_CHANGED_CHARACTERS:
            break
    rows = [row for row, *_ in cases]
    changed = table.iloc[rows].reset_index(drop=True)
    for index, (_, column, _, text) in enumerate(cases):
        changed.at[index, column] = text
    names = [f"{f'{column}: ' * several}“{word}”" for _, column, word, _ in cases]
    return names, run.scores(table.iloc[: max(rows, default=0) + 1])[rows], run.scores(changed)


def _cases(table: pd.DataFrame, columns: list[str]) -> Iterator[tuple[int, str, str, str]]:
    """Yield a row, a column, one of its words, and the text without that word."""
    for row, column in itertools.product(range(len(table)), columns):
        text = table[column].iloc[row]
        for word in list(dict.fromkeys(map(str.lower, WORD.findall(text))))[:_MOST_WORDS_PER_TEXT]:
            yield row, column, word, _without(text, word)


def _without(text: str, word: str) -> str:
    return WORD.sub(lambda found: "" if found[0].lower() == word else found[0], text)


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
    if data is not None and (bare := embedded_columns(run, without_terms=True)):
        found, strengths = label_effects(run, _table(run, data, _rare_first(data)), bare)
        kept_features, effects = kept_features + found, np.vstack([effects, strengths])
    return {
        label: _strongest(kept_features, column, top)
        for label, column in zip(run.schema.label_names, effects.T, strict=True)
    }


def row_drivers(
    classifier: Run | Fitted, data: Dataset | GivenFeatures, row: int, top: int = 8
) -> dict[str, list[Driver]]:
    """For each label, the `top` inputs behind its score for `row`, which counts from 0.

    An effect is the log-odds that the row would lose if the input had its usual value in `data`.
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
    own = [features[index] for index in cells.col]
    if columns := embedded_columns(run):  # A word leaves its terms and the embedding at once.
        found, lost = row_effects(run, _table(run, data, np.array([row])), columns)
        spans = np.repeat(
            [part.columns[0] in columns for part in run.encoder.parts],
            [part.width for part in run.encoder.parts],
        )
        others = np.flatnonzero(~spans[cells.col])
        own, effects = [own[index] for index in others] + found, np.vstack([effects[others], lost])
    return {
        label: _strongest(own, column, top)
        for label, column in zip(run.schema.label_names, effects.T, strict=True)
    }


def _features(run: Run) -> list[Feature]:
    if not run.encoder.width:
        raise InputError("Only columns and words can be named as drivers, and not pictures.")
    return run.encoder.features(run.schema)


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
