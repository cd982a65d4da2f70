"""Data made ready to train on: split, checked and encoded."""

from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from dela_tf.data import Dataset, Schema, Stream, stratified_split
from dela_tf.data.digest import data_digest
from dela_tf.data.matrices import Features, Matrix, dense_array, numbered
from dela_tf.data.trainable import AnyLabels, check_trainable
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.errors import notify
from dela_tf.modeling.batches import ModelInput
from dela_tf.training import streaming

FEWEST_VALIDATION_ROWS = 5


@dataclass(frozen=True)
class Task:
    """Encoded features and labels, for training and for validation.

    Attributes:
        x, y: The training rows. Those of a stream are each a `DiskMatrix`.
        validation: Features and (rows, labels) indicators in memory, if any rows are held out.
        digest: Identifies the rows before they were encoded.
        encoding: Says how they were encoded.
        tables: The training and validation features before encoding, unless they are streamed.
        may_learn_from_validation: Whether those rows were held out of the training data, and
            are not needed for anything after this training.
    """

    schema: Schema
    encoder: InputEncoder
    x: ModelInput
    y: AnyLabels
    validation: tuple[ModelInput, np.ndarray] | None
    digest: str = ""
    encoding: dict[str, object] = field(default_factory=dict)
    tables: tuple[Features, Features | None] | None = None
    may_learn_from_validation: bool = False

    @classmethod
    def create(
        cls,
        data: Dataset | Stream,
        validation: Dataset | None,
        options: EncodingOptions,
        fraction: float = 0.0,
        seed: int = 0,
    ) -> Self:
        """Fit the encoders on the training rows alone, and encode all rows.

        Without `validation`, a `fraction` of the rows is held out, chosen by `seed`.
        """
        x: ModelInput
        y: AnyLabels
        own_split = validation is None
        if isinstance(data, Stream):
            held = validation is None and _worth_holding_out(data.overview.rows, fraction)
            encoder, x, y, validation, digest = streaming.encode_to_disk(
                data, validation, options, fraction * held, seed
            )
        else:
            check_trainable(data)
            if validation is None and _worth_holding_out(len(data), fraction):
                parts = stratified_split(data.sparse_labels, (1 - fraction, fraction), seed)
                data, validation = map(data.take, parts)
            encoder, x = InputEncoder.fit_encode(data.x, data.kinds, options)
            y, digest = data.sparse_labels, data_digest(data, validation)
        held_out = validation and (encoder.transform(validation.x), validation.labels)
        encoding = {**asdict(options), "streamed": isinstance(data, Stream)}
        tables = (
            None if isinstance(data, Stream) else (data.x, validation.x if validation else None)
        )
        return cls(
            data.schema, encoder, x, y, held_out or None, digest, encoding, tables, own_split
        )

    @classmethod
    def of_features(cls, x: Matrix, y: Matrix, validation: tuple[Matrix, Matrix] | None) -> Self:
        """Wrap features that are ready for a model, and (rows, labels) indicators."""
        schema = Schema(numbered(x.shape[1]), None, numbered(y.shape[1]))
        held = None if validation is None else (validation[0], dense_array(validation[1]))
        return cls(schema, InputEncoder.unchanged(x.shape[1:]), x, dense_array(y), held)


def _worth_holding_out(rows: int, fraction: float) -> bool:
    """Whether `fraction` of the rows is enough to validate on. It says so if it is not."""
    enough = rows * fraction >= FEWEST_VALIDATION_ROWS
    if fraction and not enough:
        notify(f"{rows} rows are too few to hold any out; there is no early stopping.")
    return enough
