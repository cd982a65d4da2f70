"""Gives a trained run the thresholds that meet targets on new rows."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.row_keys import independent_units
from dela_tf.data.trainable import labelled_rows
from dela_tf.metrics.cells import Cells, ScoredChunks
from dela_tf.metrics.decisions import EVERY_LABEL
from dela_tf.metrics.diagnosis import diagnose
from dela_tf.metrics.guarantees import Shortfall, Targets, by_label, guaranteed
from dela_tf.metrics.reach import growth_needed, levels_in_reach
from dela_tf.models.scoring import chunks as in_chunks
from dela_tf.models.scoring import scored_chunks
from dela_tf.run.known_rows import Role
from dela_tf.run.predictor import Promise, Thresholds, thresholds_by_hand
from dela_tf.run.run import Run
from dela_tf.support.errors import InputError, TargetOutOfReachError, listing, notify

_EFFECTS = {"precision": "they are never applied", "recall": "they keep their usual thresholds"}

CALIBRATION_ROWS = "the rows that set the thresholds"


def calibrated(
    run: Run,
    data: Dataset,
    targets: Targets,
    by_hand: Thresholds | None = None,
    scores: np.ndarray | None = None,
) -> Run:
    """Return a run that meets `targets`, with figures from these conformed rows.

    The rows must have chosen neither the weights nor the epoch. No target covers a label whose
    threshold is given `by_hand`. `scores`, (rows, labels), take the place of the run's own.

    Raises:
        TargetOutOfReachError: The rows cannot carry a target.
    """
    names, y = run.schema.label_names, data.sparse_labels
    targets.check_labels(names)
    if by_hand is not None:
        run = run.with_thresholds(by_hand)
    if y.unknown_count == len(y) * len(names):
        raise InputError(f"Every label in {data.name} is unknown; calibrate on labelled rows.")
    encoded = run.encode(data.x) if scores is None else scores

    def chunks() -> ScoredChunks:
        if scores is not None:
            return ((labels, own) for own, labels in in_chunks(scores, y))
        scored = scored_chunks(run.model, encoded, y)
        return ((labels, run.decision.coherent(own)) for labels, own in scored)

    decision, record = run.decision, run.record.copy()
    units = independent_units(data)
    if targets:
        cells = Cells.of_chunks(chunks(), y.shape)
        fixed = {} if by_hand is None else thresholds_by_hand(by_hand, names)
        decision, shortfalls = guaranteed(
            decision,
            cells._replace(row=units[cells.row]),
            names,
            targets,
            fixed,
            record.get("unevenness", 1.0),
        )
        _refuse_if_out_of_reach(shortfalls, targets, len(names) - len(fixed), len(data))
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
    record.pop("judged_by", None)
    record |= {
        "diagnosis": diagnosis,
        "validation_metrics": diagnosis["metrics"],
        "measured_on": CALIBRATION_ROWS,
    }
    return replace(run, decision=decision, record=record)


def promising_again(
    run: Run, promise: Promise, data: Dataset, scores: np.ndarray | None = None
) -> Run:
    """Do as `calibrated` does, for a `promise` that was made of other scores."""
    targets = Targets(promise["min_precision"], promise["min_recall"], promise["confidence"])
    cuts = dict(zip(run.schema.label_names, run.decision.thresholds.tolist(), strict=True))
    by_hand = {name: cuts[name] for name in promise["by_hand"]} or None
    return calibrated(run, data, targets, by_hand, scores)


def new_rows(run: Run, data: Dataset) -> Dataset:
    """Keep the rows that people labelled, and that the model was not trained or validated on."""
    if data.by_model.any():
        if not (checked := labelled_rows(data) & ~data.by_model).any():
            raise InputError(
                f"A model labelled every row of {data.name}, and its mistakes would pass for right "
                "answers; calibrate on rows that a person has labelled."
            )
        data = data.take(np.flatnonzero(checked))
    if data.is_picked.all():
        raise InputError(
            f"Every row of {data.name} was picked to help a model, so they are no fair sample; "
            "calibrate on rows that were drawn at random."
        )
    if data.is_picked.any():
        notify(f"Left out {data.is_picked.sum():,} rows that were not drawn at random.")
        data = data.take(np.flatnonzero(~data.is_picked))
    if run.known_rows is None:
        notify("This RUN does not record its rows; a promise holds only if none is among these.")
        return data
    known = run.known_rows.roles(data) <= Role.VALIDATED
    what = "or its group, " * (data.groups is not None)
    if known.all():
        raise InputError(
            f"The model was trained or validated on every row of {data.name}, {what}and would "
            "look better there than it is. Label new rows for this, or give the target to `dela "
            "train`, which sets rows aside for it, half of any --valid rows included."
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


def _refuse_if_out_of_reach(
    shortfalls: list[Shortfall], targets: Targets, labels: int, rows: int
) -> None:
    """Refuse unless the shortfalls are only some of the labels that a target for each covers."""
    for kind in _EFFECTS:
        own, asked = [s for s in shortfalls if s.kind == kind], getattr(targets, f"min_{kind}")
        named = [s for s in own if not isinstance(asked, Mapping) or s.labels[0] in asked]
        if not (failed := named or own * (len(own) == labels)):
            continue
        worst = max(failed, key=lambda each: each.units)
        subject = f" for {listing(worst.labels)}" * isinstance(asked, Mapping)
        test = worst.cells, kind, worst.target, targets.risk
        if times := growth_needed(*test):
            remedy = f"That would take about {(times - 1) * rows:,} more labelled rows like them"
        else:
            remedy = "More such rows would not help, since the model itself is too often wrong"
        lines = [f"{kind:>9}  {'recall' if kind == 'precision' else 'precision':>9}"]
        lines += [f"{level.target:>9g}  {level.other:>9.2f}" for level in levels_in_reach(*test)]
        table = "\n".join(["These targets can be promised:", *lines]) if lines[1:] else ""
        raise TargetOutOfReachError(
            f"The {rows:,} calibration rows cannot support a {kind} of {worst.target:g}{subject}, "
            f"so nothing was saved. {remedy}. {table or 'They support no lower target either.'}"
        )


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
