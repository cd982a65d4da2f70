"""The SavedModel and its signatures. Every input and output has the batch as first dimension."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import tensorflow as tf

from dela_tf.data.tables.columns import LIST
from dela_tf.encoders import ColumnEncoder
from dela_tf.encoders.base import Tensors
from dela_tf.encoders.matrix import MATRIX_INPUT
from dela_tf.lite.signatures import DEFAULT, EXAMPLES, MONITORED, NAMED, SPARSE, TOP_K
from dela_tf.serving.examples import parse_examples, required, with_checked_shapes
from dela_tf.serving.servable import Servable

Endpoint = tuple[Callable[[Tensors], Tensors], dict[str, tf.TensorSpec]]


def endpoints(servable: Servable, top_k: int) -> dict[str, Endpoint]:
    """Each signature's function and inputs."""
    specs, count = servable.input_specs, len(servable.run.schema.label_names)

    # Saving traces every signature twice, so the network and the encoders are traced only here.
    watched = tf.function(servable.watched, input_signature=[specs]).get_concrete_function()

    def named(indices: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.constant(servable.run.schema.label_names), indices)

    def names_of(chosen: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
        """Name the chosen labels, best first, padded with "" to the most that any row has."""
        most = tf.maximum(1, tf.reduce_max(tf.reduce_sum(tf.cast(chosen, tf.int32), axis=1)))
        best = tf.math.top_k(tf.where(chosen, scores, tf.float32.min), most).indices
        return tf.where(tf.gather(chosen, best, batch_dims=1), named(best), "")

    def default(inputs: Tensors) -> Tensors:
        return {key: value for key, value in monitored(inputs).items() if key != "far"}

    def monitored(inputs: Tensors) -> Tensors:
        found = watched(inputs)
        found |= servable.decided(found["scores"])
        names = {NAMED[key]: names_of(found[key], found["scores"]) for key in found if key in NAMED}
        return {**found, **names}

    def best_labels(inputs: Tensors) -> Tensors:
        scores, indices = tf.math.top_k(watched(inputs)["scores"], min(top_k, count))
        return {"labels": named(indices), "scores": scores, "indices": indices}

    def from_examples(inputs: Tensors) -> Tensors:
        kinds = servable.run.schema.kinds or {}
        lists = [name for name, column in servable.columns.items() if kinds.get(column) == LIST]
        return default(parse_examples(inputs["examples"], specs, servable.columns, lists))

    def from_sparse(inputs: Tensors) -> Tensors:
        indices, width = inputs["indices"], specs[MATRIX_INPUT].shape[1]
        rows = tf.shape(indices, tf.int64)[0]
        row_of = tf.broadcast_to(tf.range(rows)[:, None], tf.shape(indices))
        with (
            required(tf.shape(indices) == tf.shape(inputs["values"]), "Give one value per index."),
            required((indices >= -1) & (indices < width), f"Indices go from -1 to {width - 1}."),
        ):
            used = indices != -1
        cells = tf.boolean_mask(tf.stack([row_of, indices], axis=-1), used)
        dense = tf.scatter_nd(cells, tf.boolean_mask(inputs["values"], used), [rows, width])
        return default({MATRIX_INPUT: tf.ensure_shape(dense, (None, width))})

    found: dict[str, Endpoint] = {
        DEFAULT: (default, specs),
        TOP_K: (best_labels, specs),
    }
    if "far" in watched.structured_outputs:
        found[MONITORED] = (monitored, specs)
    if all(spec.shape[1:].is_fully_defined() for spec in specs.values()):
        examples = tf.TensorSpec((None,), tf.string, "examples")
        found[EXAMPLES] = (from_examples, {"examples": examples})
    if servable.run.encoder.is_matrix and len(specs[MATRIX_INPUT].shape) == 2:
        parts = (("indices", tf.int64), ("values", tf.float32))
        found[SPARSE] = (from_sparse, {n: tf.TensorSpec((None, None), t, n) for n, t in parts})
    return {name: _guarded(*endpoint) for name, endpoint in found.items()}


def _guarded(function: Callable[[Tensors], Tensors], specs: dict[str, tf.TensorSpec]) -> Endpoint:
    def guarded(inputs: Tensors) -> Tensors:
        return function(with_checked_shapes(inputs, specs))

    return tf.autograph.experimental.do_not_convert(guarded), specs


def write_saved_model(
    folder: Path, chosen: dict[str, Endpoint], encoders: Sequence[ColumnEncoder] = ()
) -> None:
    """Write endpoints with just the weights that they read.

    The model is deliberately not tracked: that would add its training-only weights, seeds and
    optimizer. The resources of `encoders` are.
    """
    archive = keras.export.ExportArchive()
    for resource in {id(r): r for encoder in encoders for r in encoder.resources}.values():
        archive.track(resource)
    for name, (function, specs) in chosen.items():
        archive.add_endpoint(name, function, input_signature=[specs])
    # TensorFlow takes a path for a pattern, and fails on one such as `m[1]`.
    with tempfile.TemporaryDirectory() as plain:
        archive.write_out(plain, verbose=False)
        for part in Path(plain).iterdir():
            shutil.move(part, folder)
