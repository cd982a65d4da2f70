"""The one way from a task and a plan to a run: fit, blend and decide."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dela_tf.metrics.cells import ScoredChunks
from dela_tf.models.epochs.loop import FitOptions
from dela_tf.models.scorers import Blend, Scorer
from dela_tf.run import decide
from dela_tf.run.folder import fine_tuning_checkpoint
from dela_tf.run.run import Run
from dela_tf.support.errors import InputError, listing, notify
from dela_tf.training import fine_tuning, teaching, updating
from dela_tf.training.blending import Blended, blend, fit_once
from dela_tf.training.checkpoint import with_saver
from dela_tf.training.distilling import distilled
from dela_tf.training.held_out import HeldOut
from dela_tf.training.plan import Plan
from dela_tf.training.recording import recorded_run, scorer_shares
from dela_tf.training.start import Keeps, Start
from dela_tf.training.task import Task
from dela_tf.training.thresholds import Taught, carried_over, check_not_constant, chosen_decision
from dela_tf.training.verdict import verdict

_NO_MEANING = (
    "With no labelled row, tags are found by their names, and these say nothing that the inputs "
    "could match; describe them in --label-descriptions, give a column of text, and keep the "
    "default recipe."
)


class _Fitted(NamedTuple):
    """A run whose figures are taken, and the blend from which it can still be refitted."""

    run: Run
    blended: Blended


def train(task: Task, plan: Plan, fitting: FitOptions | None = None) -> Run:
    """Train the plan's scorers, blend them, choose the thresholds, and record how it went.

    Names alone, few rows, an update, a teacher's labels, fine-tuning and distilling all take this
    path. They differ in the `plan`, and in the weights that the `task` starts from.
    """
    started, fitting = time.perf_counter(), fitting or FitOptions()
    if task.teacher is not None and plan.teacher is not None:
        student = train(task.teacher, plan.teacher, fitting)
        task = task.after(Start(student, Keeps.TEACHER))
        fitting = replace(fitting, checkpoint=None)
    if plan.fine_tunes:
        fine_tuning.check_fine_tunable(task, plan)
    if fitting.checkpoint is not None and not fitting.resume:
        fine_tuning_checkpoint(fitting.checkpoint).unlink(missing_ok=True)

    task = task.with_empty_memo()
    scorers = plan.scorers(task, with_saver(fitting, task)) if plan.adds_scorers else []
    run, blended = _fitted(task, plan, scorers)
    refits = plan.refits
    if plan.fine_tunes and (tuning := fine_tuning.fine_tuned(run, task, plan, fitting)):
        tuned = _fitted(tuning.task, plan, tuning.scorers).run
        run = fine_tuning.better_of(run, task, tuned, tuning, plan)
        refits &= plan.refits_if_tuning and run.model is blended.model
    if refits and task.validation is not None and blended.refits:
        rows = task.all_rows
        for refit in blended.refits:
            refit(rows)
    if plan.lesson is not None:
        run = distilled(run, plan.lesson, fitting.verbose)
    if task.calibration is not None and plan.targets:
        run = decide.calibrated(run, task.calibration, plan.targets)
    if task.start is None or task.start.run.model is not run.model:
        run.record["training_seconds"] = time.perf_counter() - started
    return run


def _fitted(task: Task, plan: Plan, scorers: list[Scorer]) -> _Fitted:
    """Fit and weight the scorers, together with any that the task starts from."""
    rows, start, has_folds = task.rows, task.start, task.folds is not None
    if start and start.keeps is Keeps.BLEND and not (scorers or len(rows.y)):
        _check_new_labels(task, start, scorers)
        return _Fitted(start.run, Blended(start.run.model, np.zeros(0), np.ones(1)))
    if not has_folds:
        fit_once(scorers, rows)
    kept = start.run.model if start and start.keeps_scorers else None
    if kept and len(rows.y):
        kept = kept.warm_start(task.earlier_features)
    if not (scorers or kept):
        raise InputError(_NO_MEANING)
    held = HeldOut(task, [each.predicted for each in scorers or filter(None, [kept])])
    blended = blend(rows, scorers, held, not has_folds) if scorers else None
    both = taught = None
    if start and kept and start.keeps is Keeps.TEACHER:
        assert blended is not None
        both = teaching.combined(kept, scorer_shares(start.run), blended, held)
        blended, taught = both.blended, Taught(start.run, kept, both.trust, both.weight)
    elif start and kept:
        blended = _updated(task, plan, start, kept, blended, held)
    assert blended is not None
    for refit in blended.refits if has_folds else ():
        refit(rows)
    if not kept:
        check_not_constant(task, blended.model)

    def held_out() -> ScoredChunks:
        scored = held.scored(blended.model, blended.logits)
        return ((y, task.undecided.coherent(scores)) for y, scores in scored)

    decision = chosen_decision(task, plan, blended.model, held_out, taught)
    if start and start.keeps is Keeps.BLEND:
        decision = carried_over(start, decision, plan, len(np.unique(held.cells.row)))
    judged = held_out() if len(held.cells.row) or task.validation else None
    if not len(rows.y):
        notify(
            "The new labels come from their names alone, and nothing about them was validated."
            if kept
            else "No row is labelled, so the tags come from their names alone and nothing was "
            "validated. Label a few dozen rows, and add them with `dela train --from`."
        )
    run = recorded_run(task, plan, blended, decision, judged, held.positions)
    if both and start:
        logits = {"student": both.student, "people": both.people, "both": blended.logits}
        decisions = {"both": decision}
        if start.run.schema.label_names == task.schema.label_names:
            decisions["student"] = start.run.decision
        if found := verdict(task, held, logits, decisions):
            run.record["verdict"] = found
    return _Fitted(run, blended)


def _updated(
    task: Task, plan: Plan, start: Start, kept: Blend, fresh: Blended | None, held: HeldOut
) -> Blended:
    """Update the `kept` scorers, and let the `fresh` ones score the labels that are new."""
    _check_new_labels(task, start, fresh.model.scorers if fresh else [])
    blended = updating.updated(kept, scorer_shares(start.run), start.missing, task.rows, held, plan)
    return updating.with_new_labels(blended, fresh, held.cells) if fresh else blended


def _check_new_labels(task: Task, start: Start, scorers: list[Scorer]) -> None:
    """Refuse new labels that neither the rows nor their own words can teach."""
    count = len(start.run.schema.label_names)
    if not (names := task.schema.label_names[count:]) or (scorers and len(task.y)):
        return
    if not np.any([each.stands_alone(task.rows)[count:] for each in scorers], axis=0).all():
        raise InputError(
            f"The RUN knows no word of some of the new labels, {listing(names)}; describe them in "
            "words that its training texts hold, or label some rows."
        )
