"""Trains without a network, from few labelled rows or none. Cross-validation makes all choices."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from dela_tf.data.matrices import dense_array
from dela_tf.errors import InputError, listing, notify
from dela_tf.metrics.cells import Cells
from dela_tf.metrics.decisions import FEWEST_POSITIVES, Decision
from dela_tf.models.scorers import Blend, NameScorer, Rows, Scorer
from dela_tf.models.scoring import predict_scores
from dela_tf.run.run import Run
from dela_tf.training.blending import Trial, companions_for, weighed
from dela_tf.training.plan import Plan
from dela_tf.training.task import Task
from dela_tf.training.train import recorded_run

_POSITIVES_FOR_HALF = 200  # With so many, the best cut for F1 counts as much as the usual count.
_NO_MEANING = (
    "With no labelled row, tags are found by their names, and these say nothing that the inputs "
    "could match; describe them in --label-descriptions, give a column of text, and keep the "
    "default recipe."
)


def cross_validated(task: Task, plan: Plan, earlier: Run | None = None) -> Run:
    """Choose the settings, the weights and the thresholds out of fold, and then fit on every row.

    An `earlier` run passes on what it learnt from rows that are not among these.
    """
    assert task.folds is not None
    started, rows, y = time.perf_counter(), task.rows, dense_array(task.y)
    is_apart = earlier and earlier.record["rows"]["training"] and not task.repeats_earlier_rows
    inherited = earlier.model.companions if earlier and is_apart else ()
    if not (companions := companions_for(rows, plan, inherited)):
        raise InputError(_NO_MEANING)
    folds = [
        (rows.take(np.setdiff1d(np.arange(len(y)), fold)), rows.blocks.take(fold), fold)
        for fold in task.folds
    ]
    held = y if folds else y[:0]
    cells, scores = Cells.of(held, held), np.zeros(held.shape, np.float32)

    def trials(companion: Scorer) -> Iterator[Trial]:
        for setting in companion.settings(rows):
            for training, x, positions in folds:
                companion.fit(training, setting)
                scores[positions] = companion.predicted(x)
            yield Trial(
                setting, scores[cells.row, cells.label].astype(float), companion.get_weights()
            )

    blended, logits = weighed(rows, companions, trials, cells)
    scores[:], scores[cells.row, cells.label] = 0, expit(logits)
    blended.refit(rows)
    decision = _decision(task, plan, blended.model, held, scores)
    chunks = [(held, decision.coherent(scores))] if folds else None
    run = recorded_run(task, plan, blended, decision, chunks, {}, started)
    if not len(y):
        notify(
            "No row is labelled, so the tags come from their names alone and nothing was "
            "validated. Label a few dozen rows, and add them with `dela train --from`."
        )
    return run


def _decision(task: Task, plan: Plan, model: Blend, y: np.ndarray, scores: np.ndarray) -> Decision:
    """Shrink the best cuts for out-of-fold scores towards the cut that gives the usual count."""
    rows, order = task.rows, task.undecided
    cells = Cells.of(y, order.coherent(scores))
    decision = plan.rule.fit(cells, order.parents)
    if not isinstance(plan.rule.threshold, str):
        return decision
    if rows.unlabelled or not len(y):  # Rows that were trained on would flatter the count.
        scores = np.concatenate([scores, predict_scores(model, rows.unlabelled or rows.blocks)])
    counted = logit(_cut_for(order.coherent(scores), rows.tags_per_row))
    positives = cells.truth.sum()
    trust = (positives >= FEWEST_POSITIVES) * positives / (positives + _POSITIVES_FOR_HALF)
    tuned = logit(decision.thresholds.clip(1e-6, 1 - 1e-6))
    return replace(decision, thresholds=expit(counted + trust * (tuned - counted)).astype("f"))


def with_new_labels(earlier: Run, task: Task) -> Run:
    """Add labels by their words alone. The earlier ones keep their scores and thresholds."""
    rows, old, kept = task.rows, earlier.model, earlier.model.num_labels
    if kept == rows.y.shape[1]:
        raise InputError("The update has no labelled row and no new label; add either.")
    scorer = NameScorer.for_rows(rows)
    if scorer is None or not scorer.stands_alone(rows)[kept:].all():
        raise InputError(
            "The RUN knows no word of some of the new labels, "
            f"{listing(task.schema.label_names[kept:])}; describe them in words that its training "
            "texts hold, or label some rows."
        )
    model = Blend(old.network, [*old.companions, scorer], old.rivals)
    factors = np.zeros(model.factors.shape, np.float32)
    factors[:-1, :kept], factors[-1, kept:] = old.factors.numpy(), 1
    model.factors.assign(factors)
    model.bias.assign(np.pad(old.bias.numpy(), (0, new := model.num_labels - kept)))
    if old.rivals:
        model.rivalry.assign(np.pad(old.rivalry.numpy(), (0, new)))
        model.usual_total.assign(old.usual_total.numpy())
    notify("The new labels come from their names alone, and nothing about them was validated.")
    frequencies = [*earlier.record["label_frequencies"], *[0.0] * new]
    (record := earlier.record.copy()).pop("guarantee", None)
    record |= {"label_frequencies": frequencies, "diagnosis": {}, "validation_metrics": {}}
    decision = _widened(earlier.decision, task, _cut_of(scorer, rows))
    return replace(earlier, schema=task.schema, model=model, decision=decision, record=record)


def _cut_of(scorer: Scorer, rows: Rows) -> float:
    return _cut_for(expit(scorer.predicted(rows.usual())), rows.tags_per_row)


def _widened(decision: Decision, task: Task, cut: float) -> Decision:
    names, cuts = task.schema.label_names, decision.thresholds
    return replace(
        decision,
        thresholds=np.pad(cuts, (0, len(names) - len(cuts)), constant_values=cut),
        review_thresholds=None,
        parents=task.undecided.parents,
    )


def _cut_for(scores: np.ndarray, tags_per_row: float) -> float:
    """Return the threshold above which (rows, labels) scores give so many tags a row."""
    share = min(1, tags_per_row / scores.shape[1])
    return float(np.clip(np.quantile(scores, 1 - share) + 1e-6, 1e-6, 1 - 1e-6))
