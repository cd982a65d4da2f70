"""Scores a model on validation rows, without ever holding all their scores."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from dela_tf import metrics
from dela_tf.data.labels import Labels
from dela_tf.data.limits import rows_per_chunk
from dela_tf.metrics.cells import Cells
from dela_tf.metrics.decisions import Decision, best_f1_thresholds
from dela_tf.metrics.inputs import ratio
from dela_tf.metrics.ranking import ranking_totals
from dela_tf.metrics.summary import needs_decisions, top_count
from dela_tf.models.batches import ModelInput
from dela_tf.models.scoring import Scoring, scored_chunks

Validation: TypeAlias = tuple[ModelInput, np.ndarray | Labels]
_AT_HALF = ("hamming_loss", "subset_accuracy")


def validation_cells(model: Scoring, rows: Validation) -> Cells:
    """Return the cells to calibrate on."""
    return Cells.of_chunks(scored_chunks(model, *rows), (len(rows[1]), model.num_labels))


def validation_scores(model: Scoring, rows: Validation, names: Sequence[str]) -> dict[str, float]:
    """Return these metrics and `cross_entropy`. If a score is NaN, return only the latter, as NaN.

    Precision, recall and F1 are taken at the best common threshold, the other set metrics at 0.5.
    """
    count, width = len(rows[1]), model.num_labels
    kept = list(scored_chunks(model, *rows)) if count <= rows_per_chunk(width) else None
    ks, entropy = [k for k in map(top_count, names) if k], 0.0
    totals: dict[str, np.ndarray] = {}
    for y, scores in kept or scored_chunks(model, *rows):
        if not np.isfinite(scores).all():
            return {"cross_entropy": np.nan}
        entropy -= np.nansum(np.log(abs(1 - y - scores) + 1e-9), dtype=np.float64)
        totals = {k: totals.get(k, 0) + v for k, v in ranking_totals(y, scores, ks).items()}

    found = {name: float(ratio(*totals[name])) for name in names if name in totals}
    for name in set(names) - set(found):
        thresholds = np.full(width, 0.5, np.float32)
        if needs_decisions(name) and name not in _AT_HALF:
            chunks = kept or scored_chunks(model, *rows)
            thresholds = best_f1_thresholds(Cells.of_chunks(chunks, (count, width)))
        running = metrics.RunningMetrics(Decision(thresholds))
        for chunk in kept or scored_chunks(model, *rows):
            running.update(*chunk)
        found[name] = running.result()[name]
    return {**found, "cross_entropy": float(entropy / count)}
