"""The outcome of training: encoders, model, decision rule and label names together."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import keras
import numpy as np
import tensorflow as tf

import dela_tf
from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.matrices import Features
from dela_tf.data.stream import chunks_of
from dela_tf.encoders import InputEncoder
from dela_tf.encoders.unseen import UnseenValues
from dela_tf.errors import InputError, notify, quote
from dela_tf.files import PathLike
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.propensity import inverse_propensities
from dela_tf.metrics.running import RunningMetrics
from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.scoring import predict_scores
from dela_tf.run import folder as run_folder

_MODEL_FILE = "model.keras"


def versions() -> dict[str, str]:
    """The versions that shape what we write."""
    return {
        "dela_tf": dela_tf.__version__,
        "tensorflow": tf.__version__,
        "keras": keras.__version__,
    }


@dataclass(frozen=True)
class Run:
    """Everything that was learnt. `record` is plain JSON: settings, history and validation."""

    schema: Schema
    encoder: InputEncoder
    model: MultiLabelModel
    decision: Decision
    record: dict[str, Any]

    def scores(self, x: Features, first_row: int = 0) -> np.ndarray:
        """Scores (rows, labels) for features that conform to the schema."""
        scores = predict_scores(self.model, self.encoder.transform(x))
        if not (finite := np.isfinite(scores).all(axis=1)).all():
            row = finite.argmin()
            raise InputError(
                f"Row {first_row + row + 1} has values too extreme to score; correct them."
            )
        return scores

    def scored(self, data: Dataset | Stream) -> Iterator[tuple[Dataset, np.ndarray]]:
        """Conformed rows or a stream in chunks, each with its scores (rows, labels)."""
        first_row, unseen = 0, UnseenValues(self.encoder)
        for chunk in chunks_of(data, self.schema):
            yield chunk, self.scores(chunk.x, first_row)
            first_row += len(chunk)
            unseen.add(chunk.x)
        unseen.notice()

    def predict(self, x: Features) -> np.ndarray:
        """Return `scores`, with a notice of the values that the model does not know."""
        unseen = UnseenValues(self.encoder)
        unseen.add(x)
        unseen.notice()
        return self.scores(x)

    def measure(self, data: Dataset | Stream, propensity: bool = False) -> RunningMetrics:
        """The metrics on conformed rows or a stream. Only a stream's AUC may be binned."""
        running = RunningMetrics(self.decision)
        if propensity:
            rows = self.record["rows"]["training"]
            counts = np.array(self.record["label_frequencies"], float) * rows
            running.label_weights = inverse_propensities(np.nan_to_num(counts), rows)
        if isinstance(data, Dataset):
            running.exact_cells = np.inf
        for chunk, scores in self.scored(data):
            running.update(chunk.sparse_labels.toarray(), scores)
        if bins := running.auc_bins:
            notify(f"macro_auc is approximate: each label's scores were counted in {bins} bins.")
        return running

    def save(self, folder: PathLike, params: dict[str, Any] | None = None) -> None:
        """Write a RUN folder. `params` are those of the classifier that it will be loaded as."""

        def write_parts(staged: Path) -> None:
            self.model.save(staged / _MODEL_FILE)
            self.encoder.save(staged)

        manifest = {
            "params": params or {},
            "versions": versions(),
            "schema": self.schema.to_dict(),
            "decision": vars(self.decision),
            "record": self.record,
        }
        run_folder.write(folder, manifest, write_parts)

    @classmethod
    def load(cls, manifest: dict[str, Any], parts: dict[str, Path]) -> Self:
        """Restore a run from its manifest and its files. Its model's class must be imported."""
        model = keras.saving.load_model(parts[_MODEL_FILE], compile=False)
        model.jit_compile = False
        thresholds = np.array(manifest["decision"]["thresholds"], np.float32)
        return cls(
            Schema.from_dict(manifest["schema"]),
            InputEncoder.load(parts),
            model,
            Decision(**{**manifest["decision"], "thresholds": thresholds}),
            manifest["record"],
        )

    @classmethod
    def unpack(cls, manifest: dict[str, Any], contents: dict[str, bytes]) -> Self:
        """Restore a pickled run, which holds the contents of its files by name."""
        with tempfile.TemporaryDirectory() as scratch:
            parts = {name: Path(scratch, name) for name in contents}
            for name, path in parts.items():
                path.write_bytes(contents[name])
            return cls.load(manifest, parts)

    def __reduce__(self) -> tuple[object, ...]:
        with tempfile.TemporaryDirectory() as scratch:
            self.save(scratch)
            parts = run_folder.checked_parts(scratch, manifest := run_folder.read_manifest(scratch))
            return Run.unpack, (manifest, {name: path.read_bytes() for name, path in parts.items()})


@runtime_checkable
class Fitted(Protocol):
    """What holds a run once it is fitted, as `Classifier` does."""

    trained_: Run


def run_of(source: Run | Fitted) -> Run:
    """Return the run of a fitted classifier, or `source` itself if it is one."""
    if isinstance(source, Run | Fitted):
        return source if isinstance(source, Run) else source.trained_
    raise InputError(f"Expected a fitted Classifier, but got {quote(source)}; call `fit` first.")
