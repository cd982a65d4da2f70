"""The outcome of training: encoders, model, decision rule and label names together."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import dela_tf
from dela_tf.data import Schema
from dela_tf.data.dataset import Features
from dela_tf.errors import InputError
from dela_tf.files import to_json
from dela_tf.layers.encoders import InputEncoder
from dela_tf.metrics.decisions import Decision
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
    """An uncompiled copy: a third of the size, and free of training state."""
    copy = type(model).from_config(model.get_config())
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

    def scores(self, x: Features) -> np.ndarray:
        """Scores (rows, labels) for features that conform to the schema."""
        scores = predict_scores(self.model, self.encoder.transform(x))
        for row in np.flatnonzero(~np.isfinite(scores).all(axis=1))[:1]:
            raise InputError(f"Row {row + 1} has values too extreme to score; correct them.")
        return scores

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
