"""The outcome of training: encoders, model, decision rule and label names together."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import dela_tf
from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.limits import rows_per_chunk
from dela_tf.data.matrices import FEATURES, Blocks, Features, Matrix, take_rows
from dela_tf.data.stream import chunks_of
from dela_tf.data.tables.columns import text_lengths
from dela_tf.data.tokens import slices_within
from dela_tf.encoders import InputEncoder, TextEmbeddingEncoder
from dela_tf.encoders.base import Use
from dela_tf.encoders.drift import Drift, UnseenValues
from dela_tf.encoders.input_encoder import SPECS_FILE, token_block
from dela_tf.layers.tensors import rows_per_batch
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
from dela_tf.models.scorers import Blend
from dela_tf.models.scoring import predict_scores
from dela_tf.run import folder as run_folder
from dela_tf.run import migrations
from dela_tf.run.known_rows import KnownRows
from dela_tf.run.patches import patch_effects
from dela_tf.run.predictor import ROWS_A_CHUNK, Predictor, Record, Scored, check_finite
from dela_tf.support.errors import InputError, quote
from dela_tf.support.files import PathLike, read_json

_MODEL_FILE = "model.keras"
_MOST_CHARACTERS = 400_000


def versions() -> dict[str, str]:
    """The versions that shape what we write."""
    return {
        "dela_tf": dela_tf.__version__,
        "tensorflow": tf.__version__,
        "keras": keras.__version__,
    }


@dataclass(frozen=True)
class Run(Predictor):
    """Everything that was learnt."""

    schema: Schema
    encoder: InputEncoder
    model: Blend
    decision: Decision
    record: Record
    known_rows: KnownRows | None = None

    def scores(self, x: Features, first_row: int = 0) -> np.ndarray:
        """Scores (rows, labels) for features that conform to the schema."""
        return self._scores_by(self.encode, x, first_row)

    def _scores_by(
        self, encode: Callable[[Features], Blocks], x: Features, first_row: int = 0
    ) -> np.ndarray:
        parts = [
            self.scores_of_encoded(encode(take_rows(x, rows)), first_row + rows.start)
            for rows in self.slices(x)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def made_up_cell(self, column: str) -> object:
        cell = self.encoder.sample(1, False)[column][0]
        return cell.decode() if isinstance(cell, bytes) else cell

    def patch_effects(
        self, row: pd.DataFrame, column: str, labels: Sequence[int]
    ) -> np.ndarray | None:
        number = [part.columns[0] for part in self.encoder.parts].index(column)
        if not any(token_block(number) in each.token_blocks for each in self.model.scorers):
            return None
        span = self.encoder.spans()[number]
        return patch_effects(self.model, self.encode(row), token_block(number), span, labels)

    def encode(self, x: Features) -> Blocks:
        """Return what the model reads of conformed rows."""
        return self.encoder.blocks(x, Use.TOKENS if self.model.reads_tokens else Use.FEATURES)

    def slices(self, x: Features) -> list[slice]:
        """Cut rows into runs whose token vectors can be held at once. There is at least one."""
        kinds = (self.schema.kinds or {}) if self.model.reads_tokens else {}
        sizes = text_lengths(x, kinds)
        most = ROWS_A_CHUNK if kinds else x.shape[0]
        return list(slices_within(sizes, _MOST_CHARACTERS, most)) or [slice(0, 0)]

    @property
    def layers(self) -> dict[str, int | None]:
        """The depth of each column's text encoder, or None where its layers cannot be cut."""
        texts = (part for part in self.encoder.parts if isinstance(part, TextEmbeddingEncoder))
        return {part.columns[0]: part.network.depth for part in texts}

    @property
    def validation_rows(self) -> int:
        """The number of rows behind `validation_metrics`."""
        return int(self.record["diagnosis"]["rows"]) if self.record.get("diagnosis") else 0

    @property
    def validation_metrics(self) -> dict[str, float]:
        """The held-out rows' figures, which are NaN where those rows are too few to quote."""
        quotable = self.validation_rows >= FEWEST_ROWS_TO_QUOTE
        stored = self.record["validation_metrics"].items()
        return {name: value if quotable and value is not None else np.nan for name, value in stored}

    def scores_of_encoded(self, encoded: Matrix | Blocks, first_row: int = 0) -> np.ndarray:
        """Scores (rows, labels) for what the encoder returned."""
        scores = predict_scores(self.model, encoded)
        check_finite(scores, first_row)
        return self.decision.coherent(scores)

    def tagged(self, data: Dataset | Stream, marks_far: bool = False) -> Iterator[Scored]:
        labels = len(self.schema.label_names)
        first_row, step = 0, max(rows_per_chunk(labels), rows_per_batch(labels))
        drift = Drift(self.encoder, self.record.get("usual_novelty", []))
        with self._watched() as encode:
            for chunk in chunks_of(data, self.schema, max(step, ROWS_A_CHUNK)):
                for piece in map(chunk.take, self.slices(chunk.x)):
                    encoded = encode(piece.x)
                    for rows in (slice(i, i + step) for i in range(0, len(piece), step)):
                        part, blocks = piece.take(rows), encoded.take(rows)
                        scores = self.scores_of_encoded(blocks, first_row + rows.start)
                        far = drift.far(part.x, blocks.parts[FEATURES]) if marks_far else None
                        yield Scored(part, self._without_skipped(part.x, scores), far)
                    first_row += len(piece)

    def predict(self, x: Features) -> np.ndarray:
        """Return `scores`, with a notice of what is unlike the training data."""
        with self._watched() as encode:
            return self._without_skipped(x, self._scores_by(encode, x))

    @contextmanager
    def _watched(self) -> Iterator[Callable[[Features], Blocks]]:
        """Give a function that encodes rows, and at the end a notice of the unusual ones."""
        unseen = UnseenValues(self.encoder)
        drift = Drift(self.encoder, self.record.get("usual_novelty", []))

        def encode(x: Features) -> Blocks:
            encoded = self.encode(x)
            unseen.add(x)
            drift.add(x, encoded.parts[FEATURES])
            return encoded

        yield encode
        unseen.notice()
        drift.notice()

    def save(self, folder: PathLike, params: Mapping[str, object] | None = None) -> None:
        """Write a RUN folder. `params` are those of the classifier that it will be loaded as."""

        def write_parts(staged: Path) -> None:
            self.model.save(staged / _MODEL_FILE)
            self.encoder.save(staged)
            if self.known_rows:
                self.known_rows.save(staged)

        contents: run_folder.Contents = {
            "params": params or {},
            "versions": versions(),
            "schema": self.schema.to_dict(),
            "decision": self.decision.to_dict(),
            "record": self.record,
        }
        run_folder.write(folder, contents, write_parts)

    @classmethod
    def load(cls, manifest: run_folder.Manifest, parts: dict[str, Path]) -> Self:
        """Restore a run from its manifest and its files."""
        try:
            model = keras.saving.load_model(parts[_MODEL_FILE], compile=False)
        except TypeError as error:
            raise InputError(
                f"The RUN has an unknown model or scorer ({quote(str(error)[-200:], 200)}); "
                "import the module that registers it."
            ) from None
        version = (manifest := migrations.run_manifest(manifest))["format_version"]
        specs = migrations.encoder_specs(read_json(parts[SPECS_FILE]), version)
        return cls(
            schema := Schema.from_dict(manifest["schema"]),
            InputEncoder.load(specs, parts),
            migrations.blend(model),
            Decision.from_dict(manifest["decision"]),
            manifest["record"],
            migrations.known_rows(parts, schema, version),
        )

    @classmethod
    def open(cls, folder: PathLike) -> Self:
        """Read a RUN folder, which may be a URL."""
        with run_folder.opened(folder) as (manifest, parts):
            return cls.load(manifest, parts)

    @classmethod
    def unpack(cls, manifest: run_folder.Manifest, contents: dict[str, bytes]) -> Self:
        """Restore a pickled run, which holds the contents of its files by name."""
        with tempfile.TemporaryDirectory() as scratch:
            parts = {name: Path(scratch, name) for name in contents}
            for name, path in parts.items():
                path.write_bytes(contents[name])
            return cls.load(manifest, parts)

    def __reduce__(self) -> tuple[object, ...]:
        with tempfile.TemporaryDirectory() as scratch:
            self.save(scratch)
            with run_folder.opened(scratch) as (manifest, parts):
                contents = {name: path.read_bytes() for name, path in parts.items()}
        return Run.unpack, (manifest, contents)


migrations.register_pickled_names(Run)
migrations.register_keras_classes()


@runtime_checkable
class Fitted(Protocol):
    """What holds a run once it is fitted, as `Classifier` does."""

    trained_: Run


def run_of(source: Run | Fitted) -> Run:
    """Return the run of a fitted classifier, or `source` itself if it is one."""
    if isinstance(source, Run | Fitted):
        return source if isinstance(source, Run) else source.trained_
    raise InputError(f"Expected a fitted Classifier, but got {quote(source)}; call `fit` first.")
