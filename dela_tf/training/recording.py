"""Writes down how a training went, in the record of its run."""

from collections import Counter

import numpy as np

from dela_tf.metrics.cells import ScoredChunks
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.diagnosis import diagnose, label_frequencies
from dela_tf.models.epochs.settings import storable
from dela_tf.models.scorers import Blend
from dela_tf.run.predictor import Record, RowCounts
from dela_tf.run.run import Run
from dela_tf.training.blending import Blended
from dela_tf.training.plan import Plan
from dela_tf.training.start import Keeps
from dela_tf.training.task import Task


def recorded_run(
    task: Task,
    plan: Plan,
    blended: Blended,
    decision: Decision,
    held_out: ScoredChunks | None,
    positions: np.ndarray,
) -> Run:
    """Judge a blend by the labels and the scores of rows that were `held_out`, and record that.

    With folds, `positions` says which of the task's rows those are.
    """
    names, model, start = task.schema.label_names, blended.model, task.start
    earlier = start.run.record if start and start.keeps_scorers else None
    rows, frequencies = _counts(task, earlier)
    units = task.units
    if units is not None and task.folds is not None:
        units = np.unique(units[positions], return_inverse=True)[1]
    diagnosis = diagnose(held_out, decision, names, frequencies, units) if held_out else None
    rows["validation"] = diagnosis["rows"] if diagnosis else 0
    shares = Counter[str]()
    for title, share in zip(_titles(model, plan.model), blended.shares.tolist(), strict=True):
        shares[title] += share
    history = next((each.history for each in model.scorers if each.history), {})
    record: Record = {
        "model": plan.model,
        "shares": dict(shares),
        "settings": storable(plan.values()),
        "rows": rows,
        "files": list(
            dict.fromkeys([*(earlier.get("files", ()) if earlier else ()), *task.provenance.files])
        ),
        "training_seconds": 0.0,
        "history": history or (earlier["history"] if earlier else {}),
        "validation_metrics": diagnosis["metrics"] if diagnosis else {},
        "label_frequencies": frequencies.tolist(),
        "diagnosis": diagnosis or {},
        "usual_novelty": (earlier and earlier.get("usual_novelty"))
        or task.provenance.usual_novelty,
    }
    if (
        unevenness := max(task.provenance.unevenness, (earlier or record).get("unevenness", 1))
    ) > 1:
        record["unevenness"] = unevenness
    if task.provenance.is_judged_by_model:
        record["judged_by"], record["measured_on"] = "model", "rows that a model labelled"
    if earlier and start and start.keeps is Keeps.BLEND:
        record["settings"], record["by_hand"] = earlier["settings"], earlier.get("by_hand", False)
        if not len(task.y) and (promise := earlier.get("guarantee")):
            # The earlier labels keep their scores and thresholds, and so their promise.
            new = names[len(start.run.schema.label_names) :]
            record["guarantee"] = {**promise, "by_hand": [*promise["by_hand"], *new]}
    return Run(task.schema, task.encoder, model, decision, record, task.provenance.known_rows)


def scorer_shares(run: Run) -> np.ndarray:
    """Return how much each of a run's scorers adds to its blend, (scorers,)."""
    titles = _titles(run.model, run.record["model"])
    stored = run.record["shares"]
    shares = np.array([stored.get(title, 0) / titles.count(title) for title in titles]) + 1e-9
    return shares / shares.sum()


def _titles(model: Blend, network: str) -> list[str]:
    suffix = " companion" * any(each.leads for each in model.scorers)
    return [network if each.leads else each.title + suffix for each in model.scorers]


def _counts(task: Task, earlier: Record | None) -> tuple[RowCounts, np.ndarray]:
    """Return the numbers of rows and the labels' frequencies, with those of a kept model."""
    count, frequencies = len(task.y), label_frequencies(task.y)
    rows: RowCounts = {"training": count, "validation": 0}
    by_model = count * task.provenance.is_by_model
    if earlier is not None:
        before = earlier["rows"]["training"]
        rows["training"] = before + task.provenance.new_rows
        by_model = (
            earlier["rows"].get("by_model", 0)
            + task.provenance.new_rows * task.provenance.is_by_model
        )
        old = np.nan_to_num(np.array(earlier["label_frequencies"], float))
        frequencies[: len(old)] += (old - frequencies[: len(old)]) * before / max(1, before + count)
    if task.folds is not None:
        rows["folds"] = len(task.folds)
    if by_model:
        rows["by_model"] = by_model
    return rows, frequencies
