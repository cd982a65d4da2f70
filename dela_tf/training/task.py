"""Data made ready to train on: split, checked and encoded."""

from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np

from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.digest import data_digest, input_hashes
from dela_tf.data.leaks import notice_leaks
from dela_tf.data.matrices import Features, Matrix, dense_array, numbered
from dela_tf.data.trainable import AnyLabels, check_trainable
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.encoders.drift import Usual, usual_novelty
from dela_tf.errors import InputError
from dela_tf.modeling.batches import ModelInput
from dela_tf.run.known_rows import KnownRows
from dela_tf.run.run import Run
from dela_tf.training import streaming
from dela_tf.training.splitting import Holdout, without_weightless_rows
from dela_tf.training.validation import Validation

_MOST_DENSE_CELLS = 10_000_000


@dataclass(frozen=True)
class Task:
    """Encoded features and labels, for training and for validation.

    Attributes:
        x, y: The training rows. Those of a stream are each a `DiskMatrix`.
        validation: Features and labels in memory, if any rows are held out.
        digest: Identifies the rows before they were encoded.
        encoding: Says how they were encoded.
        tables: The training and validation features before encoding, unless they are streamed.
        may_learn_from_validation: Whether those rows were held out of the training data, and
            are not needed for anything after this training.
        weights: How much each training row counts, (rows,), with a mean of 1.
        calibration: Rows that are kept for a precision or recall target.
        known_rows, usual_novelty: What a run remembers of these rows.
    """

    schema: Schema
    encoder: InputEncoder
    x: ModelInput
    y: AnyLabels
    validation: Validation | None
    digest: str = ""
    encoding: dict[str, object] = field(default_factory=dict)
    tables: tuple[Features, Features | None] | None = None
    may_learn_from_validation: bool = False
    weights: np.ndarray | None = None
    calibration: Dataset | None = None
    known_rows: KnownRows | None = None
    usual_novelty: list[Usual] = field(default_factory=list)

    @classmethod
    def create(
        cls,
        data: Dataset | Stream,
        validation: Dataset | None,
        options: EncodingOptions,
        holdout: Holdout,
        earlier: Run | None = None,
    ) -> Self:
        """Fit the encoders on the training rows alone, or take an `earlier` run's, and encode.

        Without `validation`, rows are held out as `holdout` says.
        """
        schema, given = data.schema, validation is not None
        options = replace(options, date_orders=schema.habits.date_orders if schema.habits else {})
        if isinstance(data, Stream):
            rows, raw = streaming.encode_to_disk(data, validation, options, holdout), None
        else:
            rows, raw = _encode_in_memory(data, validation, options, holdout, earlier)
        validation, calibration = holdout.divide(rows.held, given)
        held, usual, validated = None, [], np.zeros(0, np.uint64)
        if validation:
            encoded, y = rows.encoder.transform(validation.x), validation.sparse_labels
            held = encoded, (y if len(y) * len(y.names) > _MOST_DENSE_CELLS else y.toarray())
            usual, validated = (
                usual_novelty(rows.encoder, validation.x, encoded),
                input_hashes(validation),
            )
        known = KnownRows(rows.hashes, validated)
        if earlier and earlier.known_rows:  # Its weights live on, so its rows stay known.
            before = np.setdiff1d(earlier.known_rows.trained, rows.hashes)
            known = KnownRows(np.concatenate([before, rows.hashes]), validated)
        if rows.weights is not None and not rows.weights.any():
            raise InputError(
                "Every row has the weight 0, so there is nothing to learn; correct them."
            )
        return cls(
            schema,
            rows.encoder,
            rows.x,
            rows.y,
            held,
            rows.digest,
            {**asdict(options), "streamed": isinstance(data, Stream)},
            None if raw is None else (raw, validation.x if validation else None),
            not given and rows.weights is None,
            None if rows.weights is None else rows.weights / rows.weights.mean(),
            calibration,
            known,
            usual,
        )

    @property
    def dense_validation(self) -> tuple[ModelInput, np.ndarray] | None:
        """The validation rows with their labels as a (rows, labels) array."""
        return self.validation and (self.validation[0], dense_array(self.validation[1]))

    @classmethod
    def of_features(cls, x: Matrix, y: Matrix, validation: tuple[Matrix, Matrix] | None) -> Self:
        """Wrap features that are ready for a model, and (rows, labels) indicators."""
        schema = Schema(numbered(x.shape[1]), None, numbered(y.shape[1]))
        held = None if validation is None else (validation[0], dense_array(validation[1]))
        return cls(schema, InputEncoder.unchanged(x.shape[1:]), x, dense_array(y), held)


def _encode_in_memory(
    data: Dataset,
    held: Dataset | None,
    options: EncodingOptions,
    holdout: Holdout,
    earlier: Run | None,
) -> tuple[streaming.Encoded, Features]:
    """Return the encoded rows, and the training features as they were before."""
    check_trainable(data := without_weightless_rows(data))
    if held is None:
        data, held = holdout.split(data, earlier.known_rows if earlier else None)
    hashes = input_hashes(data)
    if held:
        notice_leaks(data, hashes, held)
    if earlier is None:
        encoder, x = InputEncoder.fit_encode(data.x, data.kinds, options)
    else:
        encoder, x = earlier.encoder, earlier.encoder.transform(data.x)
    digest = data_digest(data, held)
    return streaming.Encoded(
        encoder, x, data.sparse_labels, data.weights, hashes, held, digest
    ), data.x
