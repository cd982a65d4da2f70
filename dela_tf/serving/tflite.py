"""TFLite files, with builtin operations only, no strings and a dynamic batch."""

import contextlib
import io
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import keras
import numpy as np
import tensorflow as tf

from dela_tf import internals
from dela_tf.data import Dataset
from dela_tf.data.conform import GivenFeatures, as_matrix, conform, conform_features
from dela_tf.data.matrices import Features, take_rows
from dela_tf.encoders import ColumnEncoder
from dela_tf.encoders.base import Arrays, Constant, Tensors, WithTokens, as_tensors
from dela_tf.encoders.embedding import EmbeddingEncoder
from dela_tf.encoders.matrix import MATRIX_INPUT
from dela_tf.encoders.text_embedding import TextEmbeddingEncoder
from dela_tf.layers.pooling import Tokens
from dela_tf.layers.tensors import Block, rows_per_batch
from dela_tf.lite.file import FORMAT_VERSION, interpreter_class
from dela_tf.run import decide
from dela_tf.run.run import Run, run_of
from dela_tf.serving import signatures, tflite_check
from dela_tf.serving.carry import CarriedTokens, Carry
from dela_tf.serving.publishing import changes, notice_breaks
from dela_tf.serving.servable import Exportable, Servable
from dela_tf.support import checks
from dela_tf.support.errors import InputError, notify
from dela_tf.support.files import PathLike, atomic_file, write_json

QUANTIZATIONS = ("dynamic", "float16", "int8")
_CALIBRATION_ROWS, _SYNTHETIC_ROWS = 500, 33
_FLOATS_PER_TOKEN_ROW = 100_000
# Left in float32 under int8. Raw columns of different scales, or NaN, do not survive one 8-bit
# range, and a sigmoid in steps of 1/256 would tie all the rare labels.
_FLOAT_OPERATIONS = (
    *("NOT_EQUAL", "SELECT", "SELECT_V2", "GATHER", "SLICE", "STRIDED_SLICE", "CONCATENATION"),
    *("SUB", "MUL", "ADD", "SUM", "SQUARE", "MINIMUM", "MAXIMUM"),
    *("DIV", "RSQRT", "EXP", "LOG", "SIGN", "UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_MAX"),
    *("LOGISTIC", "GREATER", "TOPK_V2"),
)


class LiteInputs:
    """Token ids and pixels are inputs of their own. Other blocks are joined in `features`.

    Attributes:
        specs: The file's inputs by name.
        summaries: For each input of token ids that may come in pieces, its summary's output.
    """

    def __init__(self, servable: Servable) -> None:
        self.encoder = servable.run.encoder
        self._exported = {column: name for name, column in servable.columns.items()}
        self._parts: dict[str, list[ColumnEncoder]] = {}
        for part in self.encoder.parts:
            self._parts.setdefault(self._name(part), []).append(part)
        self.specs = {}
        for name, (first, *others) in self._parts.items():
            shape = first.lite_spec.shape.as_list()
            if others:
                shape[1] += sum(part.lite_spec.shape[1] for part in others)
            self.specs[name] = tf.TensorSpec(shape, first.lite_spec.dtype, name)
        scorers = getattr(servable.run.model, "scorers", ())
        may_cut = all(each.summarises_tokens for each in scorers if each.token_blocks)
        self.summaries = {
            name: name.removesuffix("ids") + "summary"
            for name, (part, *_) in self._parts.items()
            if may_cut and isinstance(part, TextEmbeddingEncoder) and part.spec["window"]
        }

    def _name(self, part: ColumnEncoder) -> str:
        if (suffix := part.lite_spec.name) is None:
            return MATRIX_INPUT
        return "_".join(filter(None, (self._exported[part.columns[0]], suffix)))

    def of(self, raw: Tensors) -> Arrays:
        """Compute the file's inputs from raw ones, as a client would."""
        return {
            name: tf.concat([part.lite_input(raw) for part in parts], axis=1).numpy()
            for name, parts in self._parts.items()
        }

    def model_input(
        self, given: Tensors, constant: Constant
    ) -> tuple[dict[str, Block | Tokens], dict[str, Carry]]:
        """Compute the model's input from the file's, and what gathers each summary, by its name."""
        blocks, carries, start = [], {}, 0
        for part in self.encoder.parts:
            x = given[name := self._name(part)]
            if len(self._parts[name]) > 1:
                x = x[:, start : (start := start + part.lite_spec.shape[1])]
            if name in self.summaries and isinstance(part, TextEmbeddingEncoder):
                carry = carries[self.summaries[name]] = Carry(x)
                block = part.lite_piece(carry.ids, carry.added)
                if isinstance(block, WithTokens):
                    block = WithTokens(block.features, CarriedTokens.of_piece(block.tokens, carry))
                blocks.append(block)
            else:
                blocks.append(part.lite_graph(x, constant))
        return self.encoder.joined(blocks), carries

    def description(self) -> dict[str, object]:
        """Return the sidecar's `inputs`, and its `encoding`, which is None for a matrix."""
        inputs = {
            n: {"dtype": s.dtype.name, "shape": s.shape.as_list()} for n, s in self.specs.items()
        }
        for name, (part, *_) in self._parts.items():
            if name != MATRIX_INPUT:
                inputs[name]["column"] = part.columns[0]
        if self.encoder.is_matrix:
            return {"inputs": inputs, "encoding": None}
        encoding: dict[str, object] = {"numbers": [], "categories": None, "texts": []}
        for part in self.encoder.parts:
            part.describe_for_client(encoding)
            if summary := self.summaries.get(self._name(part)):
                cast(list[dict[str, object]], encoding["token_ids"])[-1]["summary"] = summary
        return {"inputs": inputs, "encoding": encoding}


def export_tflite(
    source: Exportable,
    path: PathLike,
    *,
    quantize: str | None = None,
    data: Dataset | GivenFeatures | None = None,
    label_names: Sequence[str] | None = None,
    threshold: float | Sequence[float] | None = None,
) -> dict[str, Any]:
    """Write `NAME.tflite`, and `NAME.tflite.json` with its labels and vocabularies.

    The file takes `features` and returns `scores` and `predicted`, `review` if the model has
    both targets, and `far` if it has numbers or embeddings. For a table, `features` is the
    raw numeric columns followed by the encoded categories and text, as the JSON file describes.
    A pretrained encoder takes `COLUMN_ids` or `COLUMN_pixels` instead.

    Args:
        source, label_names, threshold: As for `export_saved_model`.
        path: The file to write, or a folder for `model.tflite`.
        quantize: None for float32, "dynamic", "float16" or "int8".
        data: A `Dataset` or features, on which the file is compared with Keras. "int8" needs it
            for calibration. Without it the comparison runs on synthetic rows. To quantise a model
            that has a precision or recall target, it must hold labelled rows that are new to it.

    Returns:
        `path`, `bytes`, `latency_ms` for one row, `largest_difference`, `rows`, and with labelled
        data the `metrics` before and after.

    Raises:
        VerificationError: The file failed its check, and was not written.
    """
    path = Path(path) if Path(path).suffix == ".tflite" else Path(path, "model.tflite")
    write(found := converted(source, quantize, data, label_names, threshold), path)
    return {"path": path, "bytes": len(found.content), **found.report}


class Converted(NamedTuple):
    """A file that has passed its check, its JSON file, the check's `report`, and its `run`."""

    content: bytes
    sidecar: dict[str, object]
    report: dict[str, object]
    run: Run


def converted(
    source: Exportable,
    quantize: str | None,
    data: Dataset | GivenFeatures | None,
    label_names: Sequence[str] | None = None,
    threshold: float | Sequence[float] | None = None,
) -> Converted:
    """Do as `export_tflite` does, and write nothing."""
    if quantize is not None:
        checks.choice("quantize", quantize, QUANTIZATIONS)
    interpreter_class()
    servable = Servable.of(source, label_names, threshold)
    if quantize == "int8" and _has_transformer(servable.run):
        notify(
            "A transformer does not survive fixed 8-bit ranges, so its 8-bit activations are "
            "scaled for each row as it comes, as under --quantize dynamic."
        )
        quantize = "dynamic"
    if quantize == "int8" and data is None:
        raise InputError("int8 is calibrated on real rows; name some training data with --data.")
    promised = _rows_for_promise(servable.run, data) if quantize else None
    described = LiteInputs(servable).description()
    x, y = _conformed(source, data)
    content = _convert(servable, quantize, x)
    if promised is not None:
        servable = _promising_again(servable, content, promised)
        content = _convert(servable, quantize, x)
    batches: Iterable[tuple[Arrays, np.ndarray]] = _batches(servable, x)
    standard: tflite_check.Standard = "close" if quantize else "exact"
    if quantize and x is None:
        # Made-up rows can lie where a good model is on a knife's edge, so they cannot judge the
        # rounding. They show that the conversion is exact, and that the rounded file runs.
        batches, standard = list(batches), "finite"
        tflite_check.check(_convert(servable, None, x), servable, batches, None, "exact")
    report = tflite_check.check(content, servable, batches, y, standard)
    sidecar = {
        "format_version": FORMAT_VERSION,
        **servable.metadata(),
        **described,
        **_for_lite(servable.run),
        "quantize": quantize,
        "check": tflite_check.record(content),
    }
    return Converted(content, sidecar, report, servable.run)


def write(found: Converted, path: Path) -> None:
    """Replace a file and its JSON file, with a notice of any change that breaks a client."""
    with (
        atomic_file(path) as staged,
        atomic_file(beside := path.with_suffix(".tflite.json")) as new,
    ):
        staged.write_bytes(found.content)
        write_json(new, found.sidecar, indent=None)
        notice_breaks("The file", changes(beside, new, found.run.schema.options.renaming))


def _has_transformer(run: Run) -> bool:
    networks = (part.network for part in run.encoder.parts if isinstance(part, EmbeddingEncoder))
    return any(re.search("attention|query", w.path) for each in networks for w in each.weights)


def _rows_for_promise(run: Run, data: Dataset | GivenFeatures | None) -> Dataset | None:
    """Return the rows on which a quantised file's thresholds are set, if the run has a promise."""
    if "guarantee" not in run.record:
        return None
    if not (isinstance(data, Dataset) and data.has_labels):
        raise InputError(
            "Quantisation moves the scores, so the RUN's precision or recall target must be met "
            "again; name labelled rows that it was not trained on with --data, or leave out "
            "--quantize."
        )
    return decide.new_rows(run, conform(data, run.schema))


def _promising_again(servable: Servable, content: bytes, rows: Dataset) -> Servable:
    """Set the thresholds by the scores that a converted file gives these rows."""
    scores = tflite_check.scores_of(content, (x for x, _ in _batches(servable, rows.x)))
    run = servable.run
    return Servable(decide.promising_again(run, run.record["guarantee"], rows, scores))


def _for_lite(run: Run) -> dict[str, object]:
    """Return what `dela_tf.lite` needs to read data, and to judge it, as the run does."""
    described = dict.fromkeys(run.schema.options.descriptions, "") or None
    own = run.schema.options
    options = replace(own, label_descriptions=described, label_map=None)
    if own.renaming:  # No retired name goes into an export.
        options = replace(options, labels=own.renaming.names(own.labels), label_names=())
    kept = ("rows", "label_frequencies", "usual_novelty", "guarantee")
    record = {key: value for key, value in run.record.items() if key in kept}
    known = {
        run.encoder.parts[usual["part"]].columns[0]: usual["limit"]
        for usual in run.record.get("usual_novelty", ())
        if usual["center"] is None
    }
    schema = replace(run.schema, options=options).to_dict()
    return {"schema": schema, "record": record, "most_unknown_words": known}


def _conformed(
    source: Exportable, data: Dataset | GivenFeatures | None
) -> tuple[Features | None, np.ndarray | None]:
    schema = None if isinstance(source, keras.Model) else run_of(source).schema
    if isinstance(data, Dataset):
        data = conform(data, schema) if schema else data
        return data.x, data.y
    if data is None:
        return None, None
    return conform_features(data, schema) if schema else as_matrix(data), None


def _batches(servable: Servable, x: Features | None) -> Iterator[tuple[Arrays, np.ndarray]]:
    """Yield the file's inputs and Keras' scores, for the rows of `x` or else for made-up ones."""
    encoder, lite = servable.run.encoder, LiteInputs(servable)
    sizes = (
        math.prod(n or _FLOATS_PER_TOKEN_ROW for n in s.shape[1:]) for s in lite.specs.values()
    )
    step = rows_per_batch(sum(sizes))
    if x is None:
        raw = iter([encoder.sample(max(2, min(step, _SYNTHETIC_ROWS)), gaps=True)])
    else:
        starts = range(0, x.shape[0], step)
        raw = (encoder.inputs(take_rows(x, slice(i, i + step))) for i in starts)
    for inputs in map(as_tensors, raw):
        yield lite.of(inputs), servable.scores_of_features(encoder(inputs)).numpy()


def _unrounded(batch: tf.Tensor, values: np.ndarray) -> tf.Tensor:
    """Float32 values that the converter cannot turn into float16, as it does every constant.

    A column's mean or a threshold would not survive that. They are stored as integers, and
    depend on the batch so that they are not folded back.
    """
    bits = np.ascontiguousarray(values, np.float32).view(np.int32)
    return tf.bitcast(bits + tf.minimum(tf.shape(batch)[0], 0), tf.float32)


def _convert(servable: Servable, quantize: str | None, x: Features | None) -> bytes:
    lite = LiteInputs(servable)

    def answer(inputs: Tensors) -> Tensors:
        first = next(iter(inputs.values()))
        constant = partial(_unrounded, first) if quantize == "float16" else tf.constant
        blocks, carries = lite.model_input(inputs, constant)
        scores = servable.scores_of_features(blocks, constant)
        summaries = {name: carry.summary for name, carry in carries.items()}
        return servable.decided(scores, constant) | servable.far(blocks) | summaries

    def calibration() -> Iterator[Tensors]:
        assert x is not None
        rows = np.sort(np.random.default_rng(0).permutation(x.shape[0])[:_CALIBRATION_ROWS])
        for inputs, scores in _batches(servable, take_rows(x, rows)):
            yield from ({k: v[i : i + 1] for k, v in inputs.items()} for i in range(len(scores)))

    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        signatures.write_saved_model(Path(scratch), {signatures.DEFAULT: (answer, lite.specs)})
        converter = tf.lite.TFLiteConverter.from_saved_model(scratch, [signatures.DEFAULT])
        converter.exclude_conversion_metadata = True  # Adding it rewrites the file in Python.
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        if quantize:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if quantize == "float16":
            converter.target_spec.supported_types = [tf.float16]
        try:
            if quantize != "int8":
                return bytes(converter.convert())
            converter.representative_dataset = calibration
            tools = tf.lite.experimental
            options = tools.QuantizationDebugOptions(denylisted_ops=list(_FLOAT_OPERATIONS))
            debugger = tools.QuantizationDebugger(
                converter=converter, debug_dataset=calibration, debug_options=options
            )
            return bytes(debugger.get_nondebug_quantized_model())
        except internals.converter_error() as error:
            lacking = re.search(r"(TF Select|Custom) ops: (.*)", str(error))
            reason = f"it lacks {lacking[2]}" if lacking else " ".join(str(error).split())[-300:]
            raise InputError(
                f"The model does not convert to TFLite's builtin operations ({reason}); export it "
                "as a SavedModel."
            ) from None
