"""Gives a trained run the thresholds that meet targets on new rows."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.row_keys import independent_units
from dela_tf.metrics.cells import Cells, ScoredChunks
from dela_tf.metrics.decisions import EVERY_LABEL
from dela_tf.metrics.diagnosis import diagnose
from dela_tf.metrics.guarantees import Shortfall, Targets, by_label, guaranteed
from dela_tf.models.scoring import scored_chunks
from dela_tf.run.known_rows import Role
from dela_tf.run.predictor import Thresholds, thresholds_by_hand
from dela_tf.run.run import Run
from dela_tf.support.errors import InputError, listing, notify

_EFFECTS = {"precision": "they are never applied", "recall": "they keep their usual thresholds"}


def calibrated(run: Run, data: Dataset, targets: Targets, by_hand: Thresholds | None = None) -> Run:
    """Return a run that meets `targets`, with figures from these conformed rows.

    The rows must have chosen neither the weights nor the epoch. No target covers a label whose
    threshold is given `by_hand`.
    """
    names = run.schema.label_names
    targets.check_labels(names)
    if by_hand is not None:
        run = run.with_thresholds(by_hand)
    encoded, y = run.encode(data.x), data.sparse_labels
    if y.unknown_count == len(y) * len(names):
        raise InputError(f"Every label in {data.name} is unknown; calibrate on labelled rows.")

    def chunks() -> ScoredChunks:
        return (
            (part, run.decision.coherent(s)) for part, s in scored_chunks(run.model, encoded, y)
        )

    decision, record = run.decision, run.record.copy()
    units = independent_units(data)
    if targets:
        cells = Cells.of_chunks(chunks(), y.shape)
        fixed = {} if by_hand is None else thresholds_by_hand(by_hand, names)
        decision, shortfalls = guaranteed(
            decision, cells._replace(row=units[cells.row]), names, targets, fixed
        )
        unpromised = {
            kind: [name for each in shortfalls if each.kind == kind for name in each.labels]
            for kind in _EFFECTS
        }
        whole = len(np.unique(cells.row[cells.whole]))
        pools = any(
            isinstance(target, Real) for target in (targets.min_precision, targets.min_recall)
        )
        record["guarantee"] = {
            "min_precision": targets.min_precision,
            "min_recall": targets.min_recall,
            "confidence": targets.confidence,
            "rows": whole if pools else len(data),
            "unpromised": unpromised,
            "by_hand": [names[label] for label in fixed],
        }
        _notice(
            shortfalls,
            "groups" if data.groups is not None else "different rows",
            pools and whole < len(data),
        )
        raised = (decision.thresholds > run.decision.thresholds).nonzero()[0]
        covered = set(_covered(targets, names)) - set(fixed)
        if children := [names[label] for label in raised if label not in covered]:
            notify(f"{listing(children)} got a higher threshold, to keep a promise about a parent.")
    diagnosis = diagnose(
        chunks(), decision, names, np.array(record["label_frequencies"], float), units
    )
    record |= {
        "diagnosis": diagnosis,
        "validation_metrics": diagnosis["metrics"],
        "measured_on": "the rows that set the thresholds",
    }
    return replace(run, decision=decision, record=record)


def new_rows(run: Run, data: Dataset) -> Dataset:
    """Leave out the rows and groups that the model was trained or validated on."""
    if run.known_rows is None:
        notify("This RUN does not record its rows; a promise holds only if none is among these.")
        return data
    known = run.known_rows.roles(data) <= Role.VALIDATED
    what = "or its group, " * (data.groups is not None)
    if known.all():
        raise InputError(
            f"The model was trained or validated on every row of {data.name}, {what}and would "
            "look better there than it is; use newly labelled rows."
        )
    if known.any():
        what = ", or their groups" * (data.groups is not None)
        notify(f"Left out {known.sum():,} rows that the model was trained or validated on{what}.")
    return data.take(np.flatnonzero(~known))


def _covered(targets: Targets, names: list[str]) -> list[int]:
    """Return the labels that have a target of either kind."""
    asked = (t for t in (targets.min_precision, targets.min_recall) if t)
    return [
        k for t in asked for k in by_label(t if isinstance(t, Mapping) else {EVERY_LABEL: t}, names)
    ]


def _notice(shortfalls: list[Shortfall], unit: str, has_unknown: bool) -> None:
    """Say what is missing: rows, or else accuracy."""
    for kind, effect in _EFFECTS.items():
        own = [each for each in shortfalls if each.kind == kind]
        if few := [each for each in own if each.units < each.needed]:
            fullest = max(few, key=lambda each: each.units)
            notify(
                f"No {kind} is promised for {listing(n for each in few for n in each.labels)}, so "
                f"{effect}. That takes at least {fullest.needed:,} {unit} with such a tag"
                f"{' and no unknown one' * has_unknown}, and there are at most {fullest.units:,}; "
                "add labelled rows, or lower the target."
            )
        if weak := [name for each in own if each.units >= each.needed for name in each.labels]:
            notify(
                f"No {kind} is promised for {listing(weak)}, so {effect}. Even the surest tags are "
                "not shown to be right that often; add labelled rows, or lower the target."
            )
