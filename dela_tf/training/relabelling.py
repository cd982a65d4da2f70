"""Carries a run over to labels that were renamed, merged or dropped."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from dela_tf.data import Dataset, ReadOptions
from dela_tf.data.hierarchy import parent_positions, with_parent_names
from dela_tf.data.label_map import LabelMap
from dela_tf.files import Json
from dela_tf.metrics.decisions import Decision
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.scorers import Blend, PoolingScorer
from dela_tf.run.known_rows import Role
from dela_tf.run.run import Run
from dela_tf.training.updating import network_weights

NEEDS_ROWS = "To merge, drop or move labels the model must train again; give its labelled rows too."
_Part = TypeVar("_Part", MultiLabelModel, PoolingScorer)


def only_renames(run: Run, options: ReadOptions) -> bool:
    """Say whether a `label_map` leaves every label its column and its parent."""
    names, separator = run.schema.relabelled(options).label_names, run.schema.options.hierarchy
    closed = with_parent_names(names, separator)
    return (
        len(closed) == len(names) == len(run.schema.label_names)
        and parent_positions(names, separator) == run.decision.parents
    )


def adds_nothing(run: Run, data: Dataset) -> bool:
    """Say whether an update has only the run's own labels, and labelled rows that it knows."""
    if run.known_rows is None or data.label_names != run.schema.label_names:
        return False
    return bool((data.sparse_labels.unlabelled | (run.known_rows.roles(data) < Role.NEW)).all())


def relabelled_run(run: Run, options: ReadOptions) -> Run:
    """Return the run under a `label_map`.

    If that `only_renames`, it scores as before. Otherwise it is just a start for training, in
    which a merged label has the weights of its commonest old one.
    """
    schema = run.schema.relabelled(options)
    renaming, record = schema.options.renaming, run.record.copy()
    for key in record.keys() & {"diagnosis", "guarantee"}:
        record[key] = _renamed(record[key], renaming)  # type: ignore[literal-required]
    if only_renames(run, options):
        return replace(run, schema=schema, record=record)
    frequencies = np.nan_to_num(np.array(record["label_frequencies"], float))
    source = {renaming(run.schema.label_names[k]): k for k in np.argsort(frequencies).tolist()}
    kept = [source[name] for name in schema.label_names]
    record["label_frequencies"] = frequencies[kept].tolist()
    network = run.model.network and _selected(run.model.network, kept)
    pooling = [
        _selected(each, kept) for each in run.model.companions if isinstance(each, PoolingScorer)
    ]
    model = Blend(network, pooling) if network or pooling else run.model
    return replace(
        run,
        schema=schema,
        model=model,
        decision=Decision(run.decision.thresholds[kept]),
        record=record,
    )


def renamed_target(target: Json, renaming: LabelMap) -> Json:
    """Rename the labels of a precision or recall target. Of merged ones, the highest holds."""
    if not isinstance(target, dict):
        return target
    rising = sorted(target.items(), key=lambda item: item[1])
    return {renaming(name): value for name, value in rising if renaming(name)} or None


def _renamed(value: Json, renaming: LabelMap, key: str = "") -> Json:
    if key in ("min_precision", "min_recall"):
        return renamed_target(value, renaming)
    if isinstance(value, dict):
        return {name: _renamed(own, renaming, name) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return [_renamed(item, renaming) for item in value]
    return renaming(value) if isinstance(value, str) else value


def _selected(part: _Part, labels: list[int]) -> _Part:
    """Return a copy with these labels. One it lacks, which was added by name, copies its last."""

    def sized(count: int) -> _Part:
        config: Json = {**part.get_config(), "num_labels": count}
        if isinstance(part, PoolingScorer):
            return type(part)(**config)
        plain: Json = {name: None for name in ("positive_weight", "votes") if name in config}
        plain |= {"direct_share": 0.0} if "direct_share" in config else {}
        (copy := type(part).from_config(config | plain)).build_from_config(part.get_build_config())
        return copy

    copy, wider = sized(len(labels)), sized(len(labels) + 1)
    if getattr(part, "fits_by_solver", False):
        return copy
    own = (lambda model: model.weights) if isinstance(part, PoolingScorer) else network_weights
    for weight, probe, source in zip(own(copy), own(wider), own(part), strict=True):
        values = source.numpy()
        for axis, size in enumerate(weight.shape):
            others = size - len(labels)  # Whatever else lies on a label axis comes after.
            if (
                probe.shape[axis] == size + 1
                and values.shape[axis] - part.num_labels == others >= 0
            ):
                own_labels = np.minimum(labels, part.num_labels - 1)
                rest = np.arange(part.num_labels, values.shape[axis])
                values = values.take(np.concatenate([own_labels, rest]), axis)
        start, shared = (
            np.array(weight.numpy()),
            tuple(map(slice, map(min, weight.shape, values.shape))),
        )
        start[shared] = values[shared]
        weight.assign(start)
    return copy
