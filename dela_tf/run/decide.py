"""Gives a trained run other thresholds: by hand, or to meet targets on new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from dela_tf import checks
from dela_tf.data import Dataset
from dela_tf.errors import InputError, listing, notify, require
from dela_tf.metrics.cells import Cells, ScoredChunks
from dela_tf.metrics.diagnosis import diagnose
from dela_tf.metrics.guarantees import EVERY_LABEL, Targets, by_label, guaranteed
from dela_tf.modeling.scoring import scored_chunks
from dela_tf.run.run import Run

Thresholds: TypeAlias = float | Sequence[float] | np.ndarray | Mapping[str, float]


def with_thresholds(run: Run, thresholds: Thresholds) -> Run:
    """Return a run that cuts at one number, at one for each label, or at some by name."""
    cuts, chosen = run.decision.thresholds.copy(), _by_hand(thresholds, run.schema.label_names)
    cuts[list(chosen)] = list(chosen.values())
    record = {key: value for key, value in run.record.items() if key != "guarantee"}
    record["by_hand"] = True
    record["measured_on"] = "held-out rows, before the thresholds were set by hand"
    return replace(run, decision=replace(run.decision, thresholds=cuts, top_k=None), record=record)


def calibrated(run: Run, data: Dataset, targets: Targets, by_hand: Thresholds | None = None) -> Run:
    """Return a run that meets `targets`, with figures from these conformed rows.

    The rows must have chosen neither the weights nor the epoch. No target covers a label whose
    threshold is given `by_hand`.
    """
    names = run.schema.label_names
    targets.check_labels(names)
    if by_hand is not None:
        run = with_thresholds(run, by_hand)
    encoded, y = run.encoder.transform(data.x), data.sparse_labels
    if y.unknown_count == len(y) * len(names):
        raise InputError(f"Every label in {data.name} is unknown; calibrate on labelled rows.")

    def chunks() -> ScoredChunks:
        return (
            (part, run.decision.coherent(s)) for part, s in scored_chunks(run.model, encoded, y)
        )

    decision, record = run.decision, dict(run.record)
    if targets:
        cells = Cells.of_chunks(chunks(), y.shape)
        if data.groups is not None:
            cells = cells._replace(row=pd.factorize(data.groups)[0][cells.row])
        fixed = () if by_hand is None else _by_hand(by_hand, names)
        decision, unpromised = guaranteed(decision, cells, names, targets, fixed)
        record["guarantee"] = {**vars(targets), "rows": len(data), "unpromised": unpromised}
        _notice(unpromised, len(data))
        if run.decision.top_k or run.decision.at_least_one:
            notify("The targets take the place of --top-k and --at-least-one.")
    diagnosis = diagnose(chunks(), decision, names, np.array(record["label_frequencies"], float))
    record |= {
        "diagnosis": diagnosis,
        "validation_metrics": diagnosis["metrics"],
        "measured_on": "the rows that set the thresholds",
    }
    return replace(run, decision=decision, record=record)


def new_rows(run: Run, data: Dataset) -> Dataset:
    """Leave out the rows that the model was trained or validated on."""
    known = run.known_rows.among(data) if run.known_rows else np.zeros(len(data), bool)
    if not known.any():
        return data
    if known.all():
        raise InputError(
            f"The model was trained or validated on every row of {data.name}, and would look "
            "better "
            "there than it is; use newly labelled rows."
        )
    notify(f"Left out {known.sum():,} rows that the model was trained or validated on.")
    return data.take(np.flatnonzero(~known))


def _by_hand(thresholds: Thresholds, names: list[str]) -> dict[int, float]:
    if isinstance(thresholds, Sequence | np.ndarray) and not isinstance(thresholds, str):
        rule = f"{len(names)} numbers, one for each label"
        require(len(thresholds) == len(names), "threshold", rule, len(thresholds))
        thresholds = dict(zip(names, thresholds, strict=True))
    chosen = by_label(
        thresholds if isinstance(thresholds, Mapping) else {EVERY_LABEL: thresholds}, names
    )
    for value in chosen.values():
        require(checks.is_number(value) and 0 <= value <= 1, "threshold", "from 0 to 1", value)
    return chosen


def _notice(unpromised: dict[str, list[str]], rows: int) -> None:
    effects = {"precision": "they are never applied", "recall": "they keep their usual thresholds"}
    for name, labels in unpromised.items():
        if labels:
            notify(
                f"{rows:,} rows are too few, or the model too weak, to promise that {name} for "
                f"{listing(labels)}, so {effects[name]}. Add labelled rows, or lower the target."
            )
