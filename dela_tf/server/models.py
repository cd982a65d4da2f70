"""A model as the server sees it: signatures that map arrays to arrays."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import numpy as np

from dela_tf import lite
from dela_tf.data.matrices import FEATURES
from dela_tf.data.tables.columns import IMAGE, WORDS
from dela_tf.data.tables.pictures import Picture
from dela_tf.features.input_names import input_names
from dela_tf.lite import signatures
from dela_tf.lite.facts import About
from dela_tf.run.predictor import PatchEffects
from dela_tf.support.errors import InputError
from dela_tf.support.files import read_json

if TYPE_CHECKING:
    import tensorflow as tf

Arrays: TypeAlias = dict[str, np.ndarray]
STRING = "string"
METADATA = "assets.extra/metadata.json"


class Spec(NamedTuple):
    """A tensor's type, and its shape with None for an axis of any length."""

    dtype: str
    shape: tuple[int | None, ...]

    def blank(self) -> np.ndarray:
        """Return one row of zeros or of empty strings."""
        shape = [size or 1 for size in self.shape]
        return np.full(shape, b"", object) if self.dtype == STRING else np.zeros(shape, self.dtype)


class Signature(NamedTuple):
    """`run` raises an `InputError` for inputs that the model refuses. Strings are bytes."""

    inputs: dict[str, Spec]
    outputs: dict[str, Spec]
    run: Callable[[Arrays], Arrays]


@dataclass(frozen=True)
class Model:
    """One version of the model that is served."""

    version: int
    signatures: dict[str, Signature]
    about: About
    patch_effects: PatchEffects | None = None


def open_model(path: Path, version: int) -> Model:
    """Load a TFLite file, a SavedModel or a RUN, and warm it up."""
    if path.suffix == ".tflite":
        model = _of_tagger(lite.load(path, threads=1), version)
    else:
        model = (_of_saved_model if (path / "saved_model.pb").exists() else _of_run)(path, version)
    usual = model.signatures.get(signatures.MONITORED) or model.signatures[signatures.DEFAULT]
    usual.run({name: spec.blank() for name, spec in usual.inputs.items()})
    return model


def _of_saved_model(path: Path, version: int) -> Model:
    import tensorflow as tf

    from dela_tf.serving.checker import import_operations

    if not (path / METADATA).is_file():
        raise InputError(f"{path} lacks {METADATA}; serve a whole export of `dela export`.")
    import_operations(path)
    with tempfile.TemporaryDirectory() as plain:  # TensorFlow takes a path for a pattern.
        (link := Path(plain, "model")).symlink_to(path.absolute())
        loaded = tf.saved_model.load(str(link))
    found = {name: _traced(function, loaded) for name, function in loaded.signatures.items()}
    return Model(version, found, read_json(path / METADATA))


def _of_run(path: Path, version: int) -> Model:
    import tensorflow as tf

    from dela_tf.run.run import Run
    from dela_tf.serving.servable import Servable
    from dela_tf.serving.signatures import endpoints

    def traced(function: Callable[..., object], specs: Mapping[str, tf.TensorSpec]) -> Signature:
        by_keyword = tf.function(lambda **inputs: function(inputs), autograph=False)
        return _traced(by_keyword.get_concrete_function(**specs), servable)

    servable = Servable(Run.open(path))
    found = {
        name: traced(*each) for name, each in endpoints(servable, signatures.USUAL_TOP_K).items()
    }
    return Model(version, found, cast(About, servable.metadata()), servable.run.patch_effects)


def _traced(function: "tf.types.experimental.ConcreteFunction", owner: object) -> Signature:
    """Wrap a graph. The `owner` of its weights must live as long as it does."""
    import tensorflow as tf

    def run(inputs: Arrays, owner: object = owner) -> Arrays:
        given = {name: tf.constant(values, specs[name].dtype) for name, values in inputs.items()}
        try:
            return {name: values.numpy() for name, values in function(**given).items()}
        except (tf.errors.InvalidArgumentError, tf.errors.DataLossError) as error:
            raise InputError(
                " ".join(error.message.rpartition("\n\n")[2].split("[[")[0].split())
            ) from None

    def described(tensors: Mapping[str, tf.Tensor]) -> dict[str, Spec]:
        return {
            name: Spec(t.dtype.name, tuple(t.shape) if t.shape else (None, None))
            for name, t in tensors.items()
        }

    specs = function.structured_input_signature[1]
    return Signature(described(specs), described(function.structured_outputs), run)


def _of_tagger(tagger: lite.Tagger, version: int) -> Model:
    kinds, table, facts = tagger.schema.kinds or {}, tagger.file.table, tagger.file.facts
    columns = input_names(table.row_shapes) if table and kinds else {}
    if table and kinds:
        shapes = {name: table.row_shapes[column] for name, column in columns.items()}
        inputs = {
            n: Spec(STRING if s is None else "float32", (None, *(s or ())))
            for n, s in shapes.items()
        }
    else:
        inputs = {n: Spec(s["dtype"], tuple(s["shape"])) for n, s in facts["inputs"].items()}

    def cells(name: str, values: np.ndarray) -> list[object]:
        if kinds[columns[name]] == IMAGE:  # As bytes alone, they could name one of our files.
            return [Picture(content or None) for content in values]
        if values.dtype == object:
            return [text.decode(errors="replace") for text in values]
        return values.tolist()

    def judged(given: Arrays, marks_far: bool = False) -> tuple[np.ndarray, np.ndarray]:
        if not table:
            return tagger.judged(given[FEATURES], marks_far)
        if not kinds:
            return tagger.judged({facts["inputs"][n]["column"]: v for n, v in given.items()})
        rows = zip(*(cells(name, given[name]) for name in columns), strict=True)
        return tagger.judged(
            [dict(zip(columns.values(), row, strict=True)) for row in rows], marks_far
        )

    def default(given: Arrays) -> Arrays:
        return signatures.decided(tagger, judged(given)[0])

    def monitored(given: Arrays) -> Arrays:
        scores, far = judged(given, marks_far=True)
        return {**signatures.decided(tagger, scores), "far": far}

    runs = {
        signatures.DEFAULT: (inputs, default),
        signatures.TOP_K: (inputs, lambda given: signatures.best_labels(tagger, judged(given)[0])),
    }
    if tagger.knows_usual_rows:
        runs[signatures.MONITORED] = inputs, monitored
    if not table and len(shape := inputs[FEATURES].shape) == 2:
        sparse = {"indices": Spec("int64", (None, None)), "values": Spec("float32", (None, None))}
        runs[signatures.SPARSE] = (
            sparse,
            lambda given: default({FEATURES: _dense(shape[1] or 0, **given)}),
        )
    about: About = {
        "labels": facts["labels"],
        "columns": facts.get("columns", []),
        "choices": facts.get("choices", {}),
        "inputs": {
            name: {"column": columns.get(name, name), "dtype": dtype, "shape": list(shape)}
            for name, (dtype, shape) in inputs.items()
        },
        "texts": [name for name, column in columns.items() if kinds[column] == WORDS],
        "pictures": [name for name, column in columns.items() if kinds[column] == IMAGE],
    }
    return Model(version, {name: _probed(*each) for name, each in runs.items()}, about)


def _probed(inputs: dict[str, Spec], run: Callable[[Arrays], Arrays]) -> Signature:
    """Describe the outputs by those for one blank row."""
    found = run({name: spec.blank() for name, spec in inputs.items()})
    outputs = {
        name: Spec(STRING, (None, v.shape[1] if "indices" in found else None))
        if v.dtype == object
        else Spec(v.dtype.name, (None, *v.shape[1:]))
        for name, v in found.items()
    }
    return Signature(inputs, outputs, run)


def _dense(width: int, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    if indices.shape != values.shape:
        raise InputError("Give one value per index.")
    if ((indices < -1) | (indices >= width)).any():
        raise InputError(f"Indices go from -1 to {width - 1}.")
    rows = np.zeros((len(indices), width + 1), np.float32)  # The last column takes the padding.
    np.add.at(rows, (np.arange(len(indices))[:, None], indices), values)
    return rows[:, :-1]
