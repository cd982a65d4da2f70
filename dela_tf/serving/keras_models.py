"""Makes a run of a plain Keras model, so that it exports as any other does."""

from collections.abc import Sequence

import keras
import numpy as np

from dela_tf.data import Schema
from dela_tf.data.matrices import numbered
from dela_tf.encoders import InputEncoder
from dela_tf.errors import InputError, require
from dela_tf.metrics.decisions import Decision
from dela_tf.run.run import Run


def run_of_keras_model(
    model: keras.Model, label_names: Sequence[str] | None, threshold: float | Sequence[float] | None
) -> Run:
    """Wrap a built model whose output is (rows, labels). Names default to numbers, cuts to 0.5."""
    shape = _input_shape(model)
    scores = model(np.zeros((1, *shape), np.float32), training=False)
    if len(getattr(scores, "shape", ())) != 2:
        raise InputError("The model must have one output of shape (rows, labels) to export.")
    count = scores.shape[1]
    names = numbered(count) if label_names is None else list(map(str, label_names))
    require(len(names) == count, "label_names", f"{count} names", f"{len(names)} names")
    thresholds = np.asarray(0.5 if threshold is None else threshold, np.float32)
    fits = thresholds.shape in ((), (count,))
    require(fits, "threshold", f"one number, or {count} of them", threshold)
    decision = Decision(np.broadcast_to(thresholds, count).copy())
    record = {"model": type(model).__name__, "validation_metrics": {}}
    return Run(Schema([], None, names), InputEncoder.unchanged(shape), model, decision, record)


def _input_shape(model: keras.Model) -> list[int]:
    if not model.built:
        raise InputError("The model has no weights yet; train it before exporting it.")
    shape = getattr(model, "input_shape", None) or (model.get_build_config() or {}).get(
        "input_shape"
    )
    if not isinstance(shape, tuple | list) or not all(isinstance(n, int) for n in shape[1:]):
        raise InputError(
            f"The model's input has shape {shape}; an export needs one input whose sizes are all "
            "fixed but the batch."
        )
    return list(shape[1:])
