"""Chooses thresholds from held-out scores and, where those are few, by counting tags."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dela_tf.metrics.cells import Cells, ScoredChunks
from dela_tf.metrics.decisions import FEWEST_POSITIVES, Decision
from dela_tf.metrics.tag_count import likely_tags_per_row
from dela_tf.models.mixing import logits_of
from dela_tf.models.scorers import Blend
from dela_tf.run.run import Run
from dela_tf.support.errors import InputError
from dela_tf.training.plan import Plan
from dela_tf.training.start import Start
from dela_tf.training.task import Task

_POSITIVES_FOR_HALF = 200  # With so many, the best cut for F1 counts as much as the tag count.
_LEAST_SPREAD, _ROWS_TO_TRY = 1e-6, 200


class Taught(NamedTuple):
    """A teacher's `student` with its `run`, and the `trust` and the `weight` of it in a blend."""

    run: Run
    student: Blend
    trust: float
    weight: float


def chosen_decision(
    task: Task,
    plan: Plan,
    model: Blend,
    held_out: Callable[[], ScoredChunks],
    taught: Taught | None = None,
) -> Decision:
    """Return the decision with the best F1 on the `held_out` labels and scores.

    After cross-validation those are few, so its thresholds are pulled towards the one that gives
    as many tags as the rows are likely to have. A teacher's count weighs as far as it is trusted.
    """
    order, rows = task.undecided, task.rows
    shape = (len(task.validation[1]) if task.validation else 0), task.y.shape[1]
    cells = Cells.of_chunks(held_out(), shape)
    decision = plan.rule.fit(cells, order.parents)
    if task.folds is None or not isinstance(plan.rule.threshold, str):
        return decision
    parts = [scores for _, scores in held_out()]
    if rows.unlabelled or not parts:  # Rows that were trained on would flatter the count.
        parts.append(order.coherent(expit(model.predicted(rows.unlabelled or rows.blocks))))
    scores = np.concatenate(parts)
    # Rows that were picked to help a model lie in no fold, and have more tags than is usual.
    fair = rows.take(np.sort(np.concatenate(task.folds))) if task.folds else rows
    count = fair.mean_tags(likely_tags_per_row(logits_of(scores)))
    trust, offset = 0.0, np.zeros(scores.shape[1])
    if taught:
        trust, by_teacher = taught.trust, np.nansum(taught.run.record["label_frequencies"])
        count += trust * (by_teacher - count)
        if rows.unlabelled:
            # The student is too sure of the rows that it has learnt. Its own thresholds, from
            # held-out rows, show by how much that moves a cut.
            own = expit(taught.student.predicted(rows.unlabelled))
            gap = _logits(taught.run.decision.thresholds) - _logits(_cut_for(own, by_teacher))
            offset[: len(gap)] = taught.weight * gap
    counted = (
        expit(_logits(_cut_for(scores, count)) + offset) if taught else _cut_for(scores, count)
    )
    positives = cells.truth.sum()
    share = (positives >= FEWEST_POSITIVES) * positives / (positives + _POSITIVES_FOR_HALF)
    thresholds = between(counted, decision.thresholds, share * (1 - trust))
    return replace(decision, thresholds=thresholds)


def _cut_for(scores: np.ndarray, tags_per_row: float) -> np.ndarray:
    """Return the threshold above which (rows, labels) scores give so many tags."""
    return np.array(np.quantile(scores, 1 - min(1, tags_per_row / scores.shape[1])) + 1e-6)


def _logits(thresholds: np.ndarray) -> np.ndarray:
    return logits_of(thresholds.clip(1e-6, 1 - 1e-6))


def carried_over(start: Start, new: Decision, plan: Plan, judged_rows: int) -> Decision:
    """Keep the earlier labels' thresholds, moved towards the `new` ones by the rows behind each."""
    old, share = start.run.decision, judged_rows / (judged_rows + start.missing)
    if not isinstance(plan.rule.threshold, str):
        share = float(bool(judged_rows))
    elif start.run.record.get("by_hand") or start.run.record.get("guarantee"):
        share = 0.0
    thresholds, count = new.thresholds.copy(), len(old.thresholds)
    thresholds[:count] = (
        between(old.thresholds, thresholds[:count], share) if share else old.thresholds
    )
    review = old.review_thresholds
    review = None if review is None or judged_rows else np.append(review, thresholds[count:])
    return replace(
        new, thresholds=thresholds, review_thresholds=review, top_k=new.top_k or old.top_k
    )


def between(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """Return the thresholds that lie this `share` of the way from the first, in logits."""
    start, end = _logits(first), _logits(second)
    return expit(start + share * (end - start)).astype(np.float32)


def check_not_constant(task: Task, model: Blend) -> None:
    """Refuse a model that gives all rows the same scores."""
    x = task.rows.blocks.take(slice(_ROWS_TO_TRY))
    if task.rows.unlabelled:
        x = task.rows.unlabelled.take(slice(_ROWS_TO_TRY)).followed_by(x)
    if x.shape[0] > 1 and np.ptp(model.predicted(x), axis=0).max() < _LEAST_SPREAD:
        raise InputError(
            "The model would give every row the same tags, since nothing in the inputs tells the "
            "rows apart; check the columns with `dela inspect`, label more rows, or describe the "
            "tags in --label-descriptions."
        )
