"""Which inputs drive a label: set one at a time to its usual value, and see the scores move.

That needs nothing of a model but its scores, and one pass answers for all labels.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.data.conform import conform_features
from dela_tf.data.dataset import take_rows
from dela_tf.errors import InputError, require
from dela_tf.layers.tensors import rows_per_batch
from dela_tf.reports.feature_names import Feature, encoded_features
from dela_tf.training.scoring import predict_scores
from dela_tf.training.trained import Trained

_MOST_ROWS, _FEWEST_ROWS = 3000, 20
_SPARE = 200  # Features past the top ones, among which a stem looks for its word.
_MOST_PASSES = 80_000  # Rows to score.
_MOST_CELLS = 20_000_000  # Of a features-by-labels table.


class Driver(NamedTuple):
    """An input, and an effect that is positive if the input speaks for the label."""

    name: str
    effect: float


def label_drivers(
    classifier: Classifier, data: Dataset | None = None, top: int = 5
) -> dict[str, list[Driver]]:
    """The `top` inputs of each label, strongest first.

    An effect is the root mean square change of the score over a sample of the rows. Its sign says
    whether a higher value, or a word's presence, raises the score. Without `data`, each input is
    tried by itself on a blank row, which cannot show how often it matters.
    """
    trained = classifier.trained_
    features = _features(trained)
    if data is None:
        x, usual = _probes(trained), np.zeros(len(features), np.float32)
    else:
        x, usual = _sample(trained, data)
    offsets = _offsets(x, usual)
    if data is not None:
        rows = max(_FEWEST_ROWS, np.searchsorted(offsets.indptr, _MOST_PASSES) - 1)
        x, offsets = x[:rows], offsets[:rows]
    counts = np.bincount(offsets.indices, minlength=len(features))
    kept = np.argsort(-counts, kind="stable")[: _MOST_CELLS // trained.model.num_labels]
    squares, signs = np.zeros((2, len(kept), trained.model.num_labels), np.float32)
    cells = offsets[:, kept].tocoo()
    for part, before, after in _resets(trained, x, cells.row, kept[cells.col], cells.data):
        change, places = before - after, cells.col[part]
        np.add.at(squares, places, change**2)
        np.add.at(signs, places, change * cells.data[part, None])
    effects = np.sqrt(squares / (1 if data is None else x.shape[0])) * np.sign(signs)
    kept_features = [features[index] for index in kept]
    return {
        label: _strongest(kept_features, column, top)
        for label, column in zip(classifier.label_names_, effects.T, strict=True)
    }


def row_drivers(
    classifier: Classifier, data: Dataset, row: int, top: int = 8
) -> dict[str, list[Driver]]:
    """For each label, the `top` inputs behind its score for `row`, which counts from 0.

    An effect is the log-odds that the row would lose if the input had its usual value in `data`.
    """
    require(0 <= row < len(data), "row", f"from 0 to {len(data) - 1}", row)
    trained = classifier.trained_
    features, x = _features(trained), _encoded(trained, data, np.array([row]))
    cells = _offsets(x, _sample(trained, data)[1]).tocoo()
    effects = np.zeros((cells.nnz, trained.model.num_labels), np.float32)
    for part, *scores in _resets(trained, x, cells.row, cells.col, cells.data):
        before, after = (logit(np.clip(values, 1e-12, 1 - 1e-7)) for values in scores)
        effects[part] = before - after
    own = [features[index] for index in cells.col]
    return {
        label: _strongest(own, column, top)
        for label, column in zip(classifier.label_names_, effects.T, strict=True)
    }


def _features(trained: Trained) -> list[Feature]:
    if not trained.encoder.output_width:
        raise InputError("Only columns and words can be named as drivers, and not pictures.")
    return encoded_features(trained.encoder, trained.schema)


def _strongest(features: list[Feature], effects: np.ndarray, top: int) -> list[Driver]:
    """A stem's effect goes to the strongest of its words, which says more to a reader."""
    order = [i for i in np.argsort(-np.abs(effects), kind="stable")[: top + _SPARE] if effects[i]]
    words = {features[i].family: i for i in reversed(order) if not features[i].is_stem}
    totals: dict[int, float] = {}
    for index in order:
        owner = words.get(features[index].family, index) if features[index].is_stem else index
        totals[owner] = totals.get(owner, 0.0) + float(effects[index])
    best = sorted(totals.items(), key=lambda item: -abs(item[1]))[:top]
    return [Driver(features[index].name, effect) for index, effect in best]


def _encoded(trained: Trained, data: Dataset, rows: np.ndarray) -> sp.csr_matrix:
    x = conform_features(take_rows(data.x, rows), trained.schema, data.feature_names)
    return sp.csr_matrix(trained.encoder.transform(x))


def _sample(trained: Trained, data: Dataset) -> tuple[sp.csr_matrix, np.ndarray]:
    """Encoded rows, those of rare labels early, and each feature's median in random rows."""
    order = np.random.default_rng(0).permutation(len(data))
    random = _encoded(trained, data, order[:_MOST_ROWS]).tocsc()
    usual = np.zeros(random.shape[1], np.float32)
    filled = np.flatnonzero(2 * np.diff(random.indptr) >= random.shape[0])
    usual[filled] = np.median(random[:, filled].toarray(), axis=0) if len(filled) else []
    if data.y is not None:
        # A row's turn is its place among the rows of its rarest label.
        rows, labels = np.nonzero((data.y == 1)[order].T)[::-1]
        turns = np.full(len(order), float(_FEWEST_ROWS))
        np.minimum.at(turns, rows, np.arange(len(labels)) - np.searchsorted(labels, labels))
        order = order[np.argsort(turns, kind="stable")]
    return _encoded(trained, data, order[:_MOST_ROWS]), usual


def _probes(trained: Trained) -> sp.csr_matrix:
    """Rows that have one feature at 1, and, for numbers with a centre, at -1."""
    ones = sp.identity(trained.encoder.output_width, np.float32, "csr")
    numbers = trained.encoder.spec["numbers"]
    centred = np.flatnonzero(numbers["center"] if numbers and numbers["limit"] else [])
    return sp.vstack([ones, -ones[centred]], format="csr")


def _offsets(x: sp.csr_matrix, usual: np.ndarray) -> sp.csr_matrix:
    return x - sp.csr_matrix(usual)[np.zeros(x.shape[0], int)]


def _resets(
    trained: Trained, x: sp.csr_matrix, rows: Any, columns: Any, offsets: Any
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Batches of cells, with their rows' scores before and after a cell loses its offset."""
    step = rows_per_batch(trained.model.num_labels)
    for part in (slice(start, start + step) for start in range(0, len(rows), step)):
        batch = x[rows[part]]
        own = sp.csr_matrix(
            (offsets[part], (np.arange(batch.shape[0]), columns[part])), batch.shape
        )
        distinct, places = np.unique(rows[part], return_inverse=True)
        before = predict_scores(trained.model, x[distinct])[places]
        yield part, before, predict_scores(trained.model, batch - own)
