"""The outcome of training: encoders, model, decision rule and label names together."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import dela_tf
from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.dataset import Features
from dela_tf.data.stream import chunks_of
from dela_tf.errors import InputError, notify
from dela_tf.files import to_json
from dela_tf.layers.encoders import InputEncoder
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.running import RunningMetrics
from dela_tf.models import MultiLabelModel
from dela_tf.training.scoring import predict_scores


def versions() -> dict[str, str]:
    """The versions that shape what we write."""
    return {
        "dela_tf": dela_tf.__version__,
        "tensorflow": tf.__version__,
        "keras": keras.__version__,
    }


def without_optimizer(model: MultiLabelModel, input_shape: tuple) -> MultiLabelModel:
    """An uncompiled copy: a third of the size, in float32, and free of training state."""
    copy = type(model).from_config({**model.get_config(), "dtype": "float32"})
    copy.build((None, *input_shape[1:]))
    copy.set_weights(model.get_weights())
    copy.jit_compile = False
    return copy


@dataclass(frozen=True)
class Trained:
    """What a RUN holds. `record` is plain JSON: the settings, the history and validation scores."""

    schema: Schema
    encoder: InputEncoder
    model: MultiLabelModel
    decision: Decision
    record: dict[str, Any]

    def scores(self, x: Features, first_row: int = 0) -> np.ndarray:
        """Scores (rows, labels) for features that conform to the schema."""
        scores = predict_scores(self.model, self.encoder.transform(x))
        for row in np.flatnonzero(~np.isfinite(scores).all(axis=1))[:1]:
            raise InputError(
                f"Row {first_row + row + 1} has values too extreme to score; correct them."
            )
        return scores

    def scored(self, data: Dataset | Stream) -> Iterator[tuple[Dataset, np.ndarray]]:
        """Conformed rows or a stream in chunks, each with its scores (rows, labels)."""
        first_row = 0
        for chunk in chunks_of(data, self.schema):
            yield chunk, self.scores(chunk.x, first_row)
            first_row += len(chunk)

    def measure(self, data: Dataset | Stream) -> RunningMetrics:
        """The metrics on conformed rows or a stream. Only a stream's AUC may be binned."""
        running = RunningMetrics(self.decision)
        if isinstance(data, Dataset):
            running.exact_cells = np.inf
        for chunk, scores in self.scored(data):
            running.update(chunk.labels, scores)
        if bins := running.auc_bins:
            notify(f"macro_auc is approximate: each label's scores were counted in {bins} bins.")
        return running

    def pack(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """A JSON manifest and the contents of the other files."""
        with tempfile.TemporaryDirectory() as scratch:
            self.model.save(path := Path(scratch) / "model.keras")
            model = path.read_bytes()
        manifest = {
            "versions": versions(),
            "schema": self.schema.to_dict(),
            "decision": vars(self.decision),
            "record": self.record,
        }
        encoder = to_json(self.encoder.spec, indent=None).encode()
        return manifest, {"model.keras": model, "encoder.json": encoder}

    @classmethod
    def unpack(cls, manifest: dict[str, Any], parts: dict[str, bytes]) -> "Trained":
        """The reverse of `pack`."""
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch) / "model.keras").write_bytes(parts["model.keras"])
            model = keras.saving.load_model(path, compile=False)
        model.jit_compile = False
        thresholds = np.array(manifest["decision"]["thresholds"], np.float32)
        return cls(
            Schema.from_dict(manifest["schema"]),
            InputEncoder(json.loads(parts["encoder.json"])),
            model,
            Decision(**{**manifest["decision"], "thresholds": thresholds}),
            manifest["record"],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Trained.unpack, self.pack()
