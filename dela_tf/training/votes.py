"""Counts the labels that go with each feature, and weighs those votes against the network."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse as sp

from dela_tf.data.labels import Labels
from dela_tf.data.matrices import to_csr
from dela_tf.data.trainable import AnyLabels
from dela_tf.errors import InputError
from dela_tf.layers.feature_votes import FeatureVotes
from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.batches import ModelInput
from dela_tf.training.calibration import fit_mixture, logits_of
from dela_tf.training.task import Task
from dela_tf.training.validation import validation_cells

_ROWS_A_CHUNK, _SPARE, _WEIGHT_BOUNDS = 50_000, 4, (0.02, 8.0)
Chunk = tuple[sp.csr_matrix, sp.csr_matrix]


def count_votes(chunks: Iterable[Chunk], votes: int) -> sp.csr_matrix:
    """Return each feature's `votes` strongest labels, (features, labels).

    A strength is the share of the feature's total that lies in the label's rows. The median
    feature's total is added to each, so that a feature seen once says less.
    """
    together, totals = 0, np.zeros(1)
    for x, y in chunks:
        together = _strongest((x.T.tocsr() @ y + together).tocsr(), _SPARE * votes)
        totals = totals + np.asarray(x.sum(axis=0)).ravel()
    prior = np.median(totals[totals > 0]) if totals.any() else 1.0
    return (sp.diags(1 / (totals + prior)) @ _strongest(together, votes)).tocsr()


def add_votes(model: MultiLabelModel, layer: FeatureVotes, task: Task) -> float:
    """Mix the votes into a trained model as the validation rows favour, and return their weight."""
    if task.validation is None or model.backbone or model.front_ends:
        raise InputError("`votes` needs validation rows, and no backbone; set it to null.")
    strengths = count_votes(_chunks(task.x, task.y, task.weights), layer.votes)
    cells = validation_cells(model, task.validation)
    voted = (to_csr(task.validation[0]).maximum(0) @ strengths).tocsr().sorted_indices()
    logits = [logits_of(cells.score), np.asarray(voted[cells.row, cells.label]).ravel()]
    (scale, weight), shift, _ = fit_mixture(
        cells.truth.astype(np.float32), logits, _WEIGHT_BOUNDS, cells.weight
    )
    model.rescale_logits(scale, shift)
    _load(layer, weight * strengths)
    return float(weight)


def count_validation_rows_too(layer: FeatureVotes, weight: float, task: Task) -> None:
    """Count again on all rows, if they are few. Call it once the validation figures are taken."""
    if task.validation is not None and len(task.y) <= _ROWS_A_CHUNK:
        chunks = [*_chunks(task.x, task.y), *_chunks(*task.validation)]
        _load(layer, weight * count_votes(chunks, layer.votes))


def _chunks(x: ModelInput, y: AnyLabels, weights: np.ndarray | None = None) -> Iterator[Chunk]:
    for start in range(0, len(y), _ROWS_A_CHUNK):
        rows = slice(start, start + _ROWS_A_CHUNK)
        features, labels = to_csr(x[rows]).maximum(0), y[rows]
        positives = labels.positives if isinstance(labels, Labels) else to_csr(labels) == 1
        yield (
            (features if weights is None else sp.diags(weights[rows]) @ features),
            to_csr(positives),
        )


def _strongest(counts: sp.csr_matrix, most: int) -> sp.csr_matrix:
    """Keep the `most` largest entries of each row."""
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    # The bits of a positive float are ordered as its value, so one sort does for both keys.
    order = np.argsort((rows << 32) - counts.data.astype(np.float32).view(np.int32))
    kept = order[np.arange(len(order)) - counts.indptr[rows] < most]
    ends = np.append(0, np.minimum(np.diff(counts.indptr), most).cumsum())
    return sp.csr_matrix((counts.data[kept], counts.indices[kept], ends), counts.shape)


def _load(layer: FeatureVotes, strengths: sp.csr_matrix) -> None:
    filled = np.arange(layer.votes) < np.diff(strengths.indptr)[:, None]
    for weight, values in ((layer.labels, strengths.indices), (layer.strengths, strengths.data)):
        table = np.zeros(filled.shape, weight.dtype)
        table[filled] = values
        weight.assign(table)
