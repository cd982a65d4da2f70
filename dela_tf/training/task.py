"""Data made ready to train on: split, checked and encoded."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dela_tf.data import Dataset, Schema, stratified_split
from dela_tf.data.digest import data_digest
from dela_tf.errors import InputError, notify
from dela_tf.layers.encoders import InputEncoder

MAX_ENCODED_FEATURES = 200_000
FEWEST_VALIDATION_ROWS = 5


@dataclass(frozen=True)
class Task:
    """Encoded features and labels, for training and for validation.

    `x` is an array or a CSR matrix, and `y` is (rows, labels); of a stream, each is a `DiskMatrix`.
    `digest` identifies the rows before they were encoded, and `encoding` says how they were.
    """

    schema: Schema
    encoder: InputEncoder
    x: Any
    y: Any
    validation: tuple[Any, np.ndarray] | None
    digest: str
    encoding: dict[str, Any]

    @classmethod
    def create(
        cls, train: Dataset, validation: Dataset | None, scaling: str, max_features: float | None
    ) -> "Task":
        """Fit the encoders on `train` alone, and apply them to both parts."""
        encoder = fit_encoder(train, scaling, max_features)
        held = None if validation is None else (encoder.transform(validation.x), validation.labels)
        encoding = {"scaling": scaling, "max_features": max_features, "streamed": False}
        x, digest = encoder.transform(train.x), data_digest(train, validation)
        return cls(train.schema, encoder, x, train.labels, held, digest, encoding)


def fit_encoder(train: Dataset, scaling: str, max_features: float | None) -> InputEncoder:
    """The encoders of `train`, if their output is not too wide to train on."""
    width = train.x.shape[1]
    share = max_features is not None and max_features < 1
    kept = width * (max_features or 1) if share else min(width, max_features or width)
    if kept > MAX_ENCODED_FEATURES:
        raise InputError(
            f"{int(kept):,} features are past the limit of {MAX_ENCODED_FEATURES:,} for "
            "training; keep the most frequent with --max-features."
        )
    return InputEncoder.fit(train.x, train.kinds, scaling, max_features)


def worth_holding_out(rows: int, fraction: float) -> bool:
    """Whether `fraction` of the rows is enough to validate on. Says so if it is not."""
    enough = rows * fraction >= FEWEST_VALIDATION_ROWS
    if fraction and not enough:
        notify(f"{rows} rows are too few to hold any out; there is no early stopping.")
    return enough


def hold_out(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """A stratified split into training and validation rows; no validation if too few."""
    if not worth_holding_out(len(data), fraction):
        return data, None
    train, validation = stratified_split(data.labels, (1 - fraction, fraction), seed)
    return data.take(train), data.take(validation)
