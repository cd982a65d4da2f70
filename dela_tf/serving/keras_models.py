"""Makes a run of a plain Keras model, so that it exports as any other does."""

from collections.abc import Sequence
from typing import TypedDict, cast

import keras
import numpy as np
import tensorflow as tf

from dela_tf import internals
from dela_tf.data import Schema
from dela_tf.data.matrices import FEATURES, Features, numbered
from dela_tf.encoders import ColumnEncoder, InputEncoder, base
from dela_tf.encoders.base import Arrays, Tensors
from dela_tf.layers.tensors import Block
from dela_tf.metrics.decisions import Decision
from dela_tf.run.predictor import Record
from dela_tf.run.run import Run
from dela_tf.support.errors import InputError, require

_SAMPLE_LENGTH = 8  # It stands for an axis of any length.


class InputSpec(TypedDict):
    """One input's name, the shape of its rows, and its dtype."""

    columns: list[str]
    shape: list[int | None]
    dtype: str


class KerasInput(ColumnEncoder[InputSpec]):
    """Passes one input on to the model unchanged."""

    def __init__(self, spec: InputSpec, model: keras.Model) -> None:
        super().__init__(spec)
        self.model, self.dtype = model, tf.as_dtype(spec["dtype"])

    @property
    def width(self) -> int:
        return 0

    @property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        return {self.columns[0]: tf.TensorSpec((None, *self.spec["shape"]), self.dtype)}

    @property
    def lite_spec(self) -> tf.TensorSpec:
        if self.dtype == tf.string:
            raise InputError(
                f"A TFLite file cannot take the strings of {self.columns[0]!r}; export a "
                "SavedModel, or the part of the model that starts from token ids."
            )
        return tf.TensorSpec((None, *self.spec["shape"]), self.dtype, "")

    @property
    def resources(self) -> list[keras.Layer | tf.lookup.StaticHashTable]:
        return internals.lookup_tables(self.model)

    def inputs(self, x: Features) -> Arrays:
        raise InputError("This model has several inputs, so it is checked without `data`.")

    def graph(self, inputs: Tensors) -> tf.Tensor:
        return inputs[self.columns[0]]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        shape = (rows, *(size or _SAMPLE_LENGTH for size in self.spec["shape"]))
        if self.dtype == tf.string:
            texts = base.pick(random, ["a few words", "one"], int(np.prod(shape)), gaps)
            return {self.columns[0]: base.utf8(texts).reshape(shape)}
        values = random.random(shape) if self.dtype.is_floating else random.integers(2, size=shape)
        return {self.columns[0]: values.astype(self.dtype.as_numpy_dtype)}

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        base.append_to(encoding, "unchanged", {"column": self.columns[0]})


class KerasInputs(InputEncoder):
    """Gives a model its inputs in the structure that it was built with."""

    def __init__(self, model: keras.Model, structure: object) -> None:
        self.structure, inputs = structure, keras.tree.flatten_with_path(structure)
        # A key of a dict names its input, as it does in a call of the model.
        names = [path[-1] if path and isinstance(path[-1], str) else x.name for path, x in inputs]
        super().__init__(
            [
                KerasInput({"columns": [name], "shape": list(x.shape[1:]), "dtype": x.dtype}, model)
                for name, (_, x) in zip(names, inputs, strict=True)
            ]
        )

    def joined(self, outputs: list[Block], keep_sparse: bool = False) -> dict[str, Block]:
        return {FEATURES: keras.tree.pack_sequence_as(self.structure, outputs)}


def run_of_keras_model(
    model: keras.Model, label_names: Sequence[str] | None, threshold: float | Sequence[float] | None
) -> Run:
    """Wrap a built model whose output is (rows, labels). Names default to numbers, cuts to 0.5."""
    encoder = _encoder(model)
    scores = model(encoder(base.as_tensors(encoder.sample(1)))[FEATURES], training=False)
    if len(getattr(scores, "shape", ())) != 2:
        raise InputError("The model must have one output of shape (rows, labels) to export.")
    count = scores.shape[1]
    names = numbered(count) if label_names is None else list(map(str, label_names))
    require(len(names) == count, "label_names", f"{count} names", f"{len(names)} names")
    thresholds = np.asarray(0.5 if threshold is None else threshold, np.float32)
    fits = thresholds.shape in ((), (count,))
    require(fits, "threshold", f"one number, or {count} of them", threshold)
    decision = Decision(np.broadcast_to(thresholds, count).copy())
    record = cast(Record, {"model": type(model).__name__, "validation_metrics": {}})
    return Run(Schema([], None, names), encoder, model, decision, record)


def _encoder(model: keras.Model) -> InputEncoder:
    """One numeric input of a fixed shape is `features`. Any others keep their names and dtypes."""
    if not model.built:
        raise InputError("The model has no weights yet; train it before exporting it.")
    if inputs := getattr(model, "inputs", None):
        if len(inputs) == 1 and inputs[0].dtype != "string" and all(inputs[0].shape[1:]):
            return InputEncoder.unchanged(inputs[0].shape[1:])
        return KerasInputs(model, inputs[0] if isinstance(model, keras.Sequential) else model.input)
    shape = (model.get_build_config() or {}).get("input_shape")
    if not isinstance(shape, tuple | list) or not all(isinstance(n, int) for n in shape[1:]):
        raise InputError(
            f"The model does not state its inputs (their shape is {shape}); wrap it as "
            "`keras.Model(inputs, model(inputs))` with `keras.Input`s."
        )
    return InputEncoder.unchanged(shape[1:])
