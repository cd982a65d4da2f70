"""Exports a small student in place of a run, and compares the two."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from dela_tf.data import Dataset
from dela_tf.data.conform import GivenFeatures, conform, conform_features, conformed_inputs
from dela_tf.encoders.embedding import EmbeddingEncoder
from dela_tf.lite.file import LiteFile, interpreter_class
from dela_tf.lite.signatures import USUAL_TOP_K
from dela_tf.run.run import Fitted, Run, run_of
from dela_tf.serving import tflite
from dela_tf.serving.publishing import export_saved_model
from dela_tf.support.errors import notify
from dela_tf.support.files import PathLike, check_writable, to_json
from dela_tf.training.students import Distillation, distil

_TIMED_ROWS, _TIMED_SECONDS = 50, 1.0


class Side(TypedDict):
    """One model's figures. `one_row_ms` is the time from a row's text to its scores."""

    layers: int | None
    megabytes: float
    one_row_ms: float
    average_precision: float


class Comparison(TypedDict):
    """The `path` that was written, and both models on so many `rows`.

    `judged_by` is the `kind` of those `Judges`.
    """

    path: Path
    rows: int
    judged_by: str
    max_loss: float
    run: Side
    student: Side


class _Written(NamedTuple):
    path: Path
    size: int
    scores: Callable[[pd.DataFrame], np.ndarray]


def export_student(
    source: Run | Fitted,
    path: PathLike,
    unlabelled: Dataset | GivenFeatures,
    *,
    data: Dataset | None = None,
    max_loss: float | None = None,
    quantize: str | None = "dynamic",
    top_k: int = USUAL_TOP_K,
    verbose: bool = False,
) -> Comparison:
    """Train the smallest student that is nearly as good as a model, and export it.

    Args:
        source: A fitted `Classifier` with a pretrained text encoder.
        path: A file whose name ends in `.tflite`, or else the base folder of a SavedModel.
        unlabelled: Rows like those that the student will meet. A few thousand are best.
        data: Labelled rows that are new to the model. A model with a precision or recall target
            needs them. At least 300 of them also judge the students.
        max_loss: How much average precision the student may lose. By default that is 0.01 on
            labelled rows, and 0.04 of the estimate without labels, which overstates it.
        quantize: As for `export_tflite`. The file stays float32 if rounding loses too much.
        top_k: As for `export_saved_model`.
        verbose: Show progress on standard error.

    Raises:
        TargetOutOfReachError: No student is good enough, and nothing was written.
    """
    run, path = run_of(source), Path(path)
    if is_lite := path.suffix == ".tflite":
        interpreter_class()
    check_writable(path if is_lite else path / "1")
    data = data and conform(data, run.schema)
    found = distil(run, _conformed(run, unlabelled), data, max_loss, verbose=verbose)
    if is_lite:
        written = _as_tflite(found, path, quantize, data)
    else:
        folder = export_saved_model(found.student, path, top_k=top_k)
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        written = _Written(folder, size, found.student.scores)

    def side(
        model: Run, size: int, scores: Callable[[pd.DataFrame], np.ndarray], figure: float
    ) -> Side:
        return {
            "layers": next(iter(model.layers.values())),
            "megabytes": size / 1e6,
            "one_row_ms": _one_row_ms(scores, found.judges.rows),
            "average_precision": figure,
        }

    return {
        "path": written.path,
        "rows": len(found.judges.rows),
        "judged_by": found.judges.kind,
        "max_loss": found.max_loss,
        "run": side(run, _weight_bytes(run), run.scores, found.average_precision),
        "student": side(
            found.student, *written[1:], found.judges.figure(written.scores(found.judges.rows))
        ),
    }


def _conformed(run: Run, rows: Dataset | GivenFeatures) -> Dataset:
    """Return the rows' inputs and any groups, without labels."""
    schema, groups = run.schema, None
    if isinstance(rows, Dataset):
        x, groups = conformed_inputs(rows, schema), rows.groups
    else:
        x = conform_features(rows, schema)
    names = list(x.columns) if isinstance(x, pd.DataFrame) else schema.feature_names
    return Dataset(x, None, schema.label_names, names, kinds=schema.kinds, groups=groups)


def _as_tflite(
    found: Distillation, path: Path, quantize: str | None, data: Dataset | None
) -> _Written:
    judges = found.judges
    converted = tflite.converted(found.student, quantize, data or judges.rows)
    file = LiteFile(converted.content, json.loads(to_json(converted.sidecar)))

    def scores(rows: pd.DataFrame) -> np.ndarray:
        return file.run_table({str(name): cells.tolist() for name, cells in rows.items()})[0]

    if quantize and found.average_precision - judges.figure(scores(judges.rows)) > found.max_loss:
        notify("Quantising would take the student past --max-loss, so the file holds float32.")
        return _as_tflite(found, path, None, data)
    tflite.write(converted, path)
    return _Written(path, len(converted.content), scores)


def _weight_bytes(run: Run) -> int:
    networks = [part.network for part in run.encoder.parts if isinstance(part, EmbeddingEncoder)]
    return 4 * int(run.model.count_params() + sum(each.count_params() for each in networks))


def _one_row_ms(scores: Callable[[pd.DataFrame], np.ndarray], rows: pd.DataFrame) -> float:
    seconds: list[float] = []
    for row in (rows[k : k + 1] for k in range(min(_TIMED_ROWS, len(rows)))):
        started = time.perf_counter()
        scores(row)
        seconds.append(time.perf_counter() - started)
        if sum(seconds[1:]) > _TIMED_SECONDS:
            break
    return 1000 * float(np.median(seconds))
