"""Carries a run over to labels that were renamed, merged or dropped."""

from dataclasses import replace
from typing import cast

import numpy as np

from dela_tf.data import ReadOptions
from dela_tf.data.hierarchy import parent_positions, with_parent_names
from dela_tf.data.label_map import LabelMap
from dela_tf.metrics.decisions import Decision, Target
from dela_tf.run.run import Run

NEEDS_ROWS = "To merge, drop or move labels the model must train again; give its labelled rows too."


def only_renames(run: Run, options: ReadOptions) -> bool:
    """Say whether a `label_map` leaves every label its column and its parent."""
    names, separator = run.schema.relabelled(options).label_names, run.schema.options.hierarchy
    closed = with_parent_names(names, separator)
    return (
        len(closed) == len(names) == len(run.schema.label_names)
        and parent_positions(names, separator) == run.decision.parents
    )


def keeps_labels_apart(run: Run, options: ReadOptions) -> bool:
    """Say whether a `label_map` only renames and drops labels, and gives none a new parent."""
    schema = run.schema.relabelled(options)
    kept = list(filter(None, map(schema.options.renaming, run.schema.label_names)))
    closed = with_parent_names(schema.label_names, schema.options.hierarchy)
    return len(kept) == len(schema.label_names) == len(closed)


def relabelled_run(run: Run, options: ReadOptions) -> Run:
    """Return the run under a `label_map`.

    Each label scores as it did before, and a merged label as its commonest part did.
    """
    schema = run.schema.relabelled(options)
    renaming, record = schema.options.renaming, run.record.copy()
    for key in record.keys() & {"diagnosis", "guarantee", "verdict"}:
        record[key] = _renamed(record[key], renaming)  # type: ignore[literal-required]
    if only_renames(run, options):
        return replace(run, schema=schema, record=record)
    frequencies = np.nan_to_num(np.array(record["label_frequencies"], float))
    source = {renaming(run.schema.label_names[k]): k for k in np.argsort(frequencies).tolist()}
    kept = [source[name] for name in schema.label_names]
    record["label_frequencies"] = frequencies[kept].tolist()
    record.pop("guarantee", None)
    parents = parent_positions(schema.label_names, schema.options.hierarchy)
    old = run.decision
    decision = Decision(old.thresholds[kept], old.top_k, old.at_least_one, parents=parents)
    model = run.model.select_labels(np.array(kept))
    return replace(run, schema=schema, model=model, decision=decision, record=record)


def renamed_target(target: Target, renaming: LabelMap) -> Target:
    """Rename the labels of a precision or recall target. Of merged ones, the highest holds."""
    if not isinstance(target, dict):
        return target
    rising = sorted(target.items(), key=lambda item: item[1])
    return {renaming(name): value for name, value in rising if renaming(name)} or None


def _renamed(value: object, renaming: LabelMap, key: str = "") -> object:
    if key in ("min_precision", "min_recall"):
        return renamed_target(cast(Target, value), renaming)
    if isinstance(value, dict):
        return {name: _renamed(own, renaming, name) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return [_renamed(item, renaming) for item in value]
    return renaming(value) if isinstance(value, str) else value
