"""Data made ready to train on: split, checked and encoded."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dela_tf.data import Dataset, Schema, stratified_split
from dela_tf.errors import InputError, notify
from dela_tf.layers.encoders import InputEncoder

MAX_ENCODED_FEATURES = 200_000
FEWEST_VALIDATION_ROWS = 5


@dataclass(frozen=True)
class Task:
    """Encoded features (an array or a CSR matrix) and labels, for training and for validation."""

    schema: Schema
    encoder: InputEncoder
    x: Any
    y: np.ndarray
    validation: tuple[Any, np.ndarray] | None

    @classmethod
    def create(
        cls, train: Dataset, validation: Dataset | None, scaling: str, max_features: float | None
    ) -> "Task":
        """Fit the encoders on `train` alone, and apply them to both parts."""
        width = train.x.shape[1]
        share = max_features is not None and max_features < 1
        kept = width * (max_features or 1) if share else min(width, max_features or width)
        if kept > MAX_ENCODED_FEATURES:
            raise InputError(
                f"{int(kept):,} features are past the limit of {MAX_ENCODED_FEATURES:,} for "
                "training; keep the most frequent with --max-features."
            )
        encoder = InputEncoder.fit(train.x, train.kinds, scaling, max_features)
        held = None if validation is None else (encoder.transform(validation.x), validation.labels)
        return cls(train.schema, encoder, encoder.transform(train.x), train.labels, held)


def hold_out(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """A stratified split into training and validation rows; no validation if too few."""
    if not fraction:
        return data, None
    if len(data) * fraction < FEWEST_VALIDATION_ROWS:
        notify(f"{len(data)} rows are too few to hold any out; there is no early stopping.")
        return data, None
    train, validation = stratified_split(data.labels, (1 - fraction, fraction), seed)
    return data.take(train), data.take(validation)
