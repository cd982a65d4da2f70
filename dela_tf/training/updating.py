"""Goes on from an earlier run, with new rows and perhaps new labels."""

from dataclasses import replace

import keras
import numpy as np

from dela_tf.data import Dataset, Stream
from dela_tf.data.conform import conform, with_described_labels
from dela_tf.data.options import ReadOptions
from dela_tf.data.reading import merged
from dela_tf.data.trainable import is_labelled
from dela_tf.errors import InputError, listing, notify
from dela_tf.models.base import MultiLabelModel
from dela_tf.run.run import Run
from dela_tf.training.plan import Plan
from dela_tf.training.task import Task

_PATIENCE = 2
_SHAPING_OPTIONS = ("head_width", "shortlist", "standardise")


def as_update(data: Dataset | Stream, earlier: Run, options: ReadOptions) -> Dataset:
    """Return `data` with the earlier run's inputs, and with its labels before any new ones."""
    if isinstance(data, Stream):
        notify("An update cannot stream, and needs all rows in memory.")
        data = data.whole()
    schema = earlier.schema
    data = merged([conform(data, schema.with_open_labels())], schema.label_names)
    own = ReadOptions(label_descriptions=options.label_descriptions)
    data = with_described_labels(
        data.replace(options=own.over(data.options.over(schema.options))), in_use=False
    )
    if new := data.label_names[len(schema.label_names) :]:
        notify(
            f"The new labels {listing(new)} follow the earlier model's {len(schema.label_names)}."
        )
    if earlier.record.get("by_hand"):
        notify("Thresholds set by hand do not carry over; set them again with `dela calibrate`.")
    if earlier.known_rows is None:
        notify(
            "The earlier RUN does not record its rows; if they are among these, validation "
            "flatters."
        )
    elif (
        len(earlier.known_rows.trained)
        and is_labelled(data)
        and not earlier.known_rows.among(data).any()
    ):
        notify(
            "None of the earlier model's rows is among these, so it may forget them; add its file."
        )
    return data


def kept_options(earlier: Run) -> dict[str, object]:
    """Return the options that a recipe chooses by the data's shape, and the weights rely on."""
    config = earlier.model.network.get_config() if earlier.model.network else {}
    return {name: config[name] for name in _SHAPING_OPTIONS if name in config}


def update_plan(plan: Plan) -> Plan:
    """Stop sooner: the earlier weights need no slow start, and soon begin to overfit."""
    if "patience" in plan.asked_settings or plan.settings.patience is None:
        return plan
    return replace(
        plan, settings=replace(plan.settings, patience=max(_PATIENCE, plan.settings.patience // 3))
    )


def warm_model(earlier: MultiLabelModel, task: Task, plan: Plan) -> MultiLabelModel:
    """Return a prepared model with the earlier weights. New labels and features start afresh."""
    model = plan.prepared_model(task)
    if model.fits_by_solver:
        notify(
            f"{plan.model} is fitted by a solver, so only the earlier encoders and labels carry "
            "over."
        )
        return model
    new, old = network_weights(model), network_weights(earlier)
    alike = type(model) is type(earlier) and len(new) == len(old)
    axes = _feature_axes(model) if alike else []
    if alike and model.num_labels == earlier.num_labels:
        for weight, source, axis in zip(new, old, axes, strict=True):
            alike &= set(np.flatnonzero(np.subtract(weight.shape, source.shape))) <= {axis}
    if not alike:
        raise InputError(
            "The earlier RUN has another model, or one of another size; leave out --model and the "
            "sizes in --set, or train without --from."
        )
    for weight, source, axis in zip(new, old, axes, strict=True):
        values = np.array(weight.numpy())  # A scalar weight gives no array.
        targets, sources = (
            [np.arange(size) for size in map(min, weight.shape, source.shape)] for _ in range(2)
        )
        if axis is not None and (before := task.earlier_features) is not None:
            # Whatever else the weight reads comes after the features.
            rest = np.arange(
                min(weight.shape[axis] - len(before), source.shape[axis] - earlier.num_features)
            )
            targets[axis] = np.append(np.flatnonzero(before >= 0), len(before) + rest)
            sources[axis] = np.append(before[before >= 0], earlier.num_features + rest)
        values[np.ix_(*targets)] = source.numpy()[np.ix_(*sources)]
        weight.assign(values)
    return model


def _feature_axes(model: MultiLabelModel) -> list[int | None]:
    """Find the axis of each weight that runs over the features, by building two narrow copies."""
    if model.backbone is not None:
        return [None] * len(network_weights(model))
    shapes = []
    for width in (2, 3):
        (probe := type(model).from_config(model.get_config())).build((None, width))
        shapes.append([weight.shape for weight in network_weights(probe)])
    return [
        next(iter(np.flatnonzero(np.subtract(a, b)).tolist()), None)
        for a, b in zip(*shapes, strict=True)
    ]


def network_weights(model: MultiLabelModel) -> list[keras.Variable]:
    """Return the weights that gradient descent has trained."""
    direct = {id(weight) for weight in model.direct.weights} if model.direct else set()
    return [weight for weight in model.trainable_weights if id(weight) not in direct]
