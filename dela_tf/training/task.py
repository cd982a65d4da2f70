"""Data made ready to train on: split, checked and encoded."""

from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np

from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.matrices import Features, Matrix, dense_array, numbered
from dela_tf.data.row_keys import data_digest, independent_units
from dela_tf.data.tables.names import match
from dela_tf.data.trainable import AnyLabels, check_trainable, rows_by_label_count
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.encoders.drift import Usual, usual_novelty
from dela_tf.errors import InputError
from dela_tf.models.batches import ModelInput
from dela_tf.models.scorers import Rows
from dela_tf.run.known_rows import KnownRows
from dela_tf.run.run import Run
from dela_tf.training import streaming
from dela_tf.training.split import Split, notice_shared_owners, without_weightless_rows
from dela_tf.training.validation import Validation

_MOST_DENSE_CELLS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Task:
    """Encoded features and labels, for training and for validation.

    Attributes:
        x, y: The training rows. Those of a stream are each a `DiskMatrix`.
        validation: Features and labels in memory, if any rows are held out.
        digest: Identifies the rows before they were encoded.
        preparation: Says how they were split and encoded.
        tables: The training and validation features before encoding, unless they are streamed.
        may_learn_from_validation: Whether those rows were held out of the training data, and
            are not needed for anything after this training.
        weights: How much each training row counts, (rows,), with a mean of 1.
        calibration: Rows that are kept for a precision or recall target.
        known_rows, usual_novelty: What a run remembers of these rows.
        validation_units: The `independent_units` of the validation rows.
        label_counts: See `rows_by_label_count`.
        earlier_features: In an update, each feature's position before, or -1; (features,).
    """

    schema: Schema
    encoder: InputEncoder
    x: ModelInput
    y: AnyLabels
    validation: Validation | None
    digest: str = ""
    preparation: dict[str, object] = field(default_factory=dict)
    tables: tuple[Features, Features | None] | None = None
    may_learn_from_validation: bool = False
    weights: np.ndarray | None = None
    calibration: Dataset | None = None
    known_rows: KnownRows | None = None
    usual_novelty: list[Usual] = field(default_factory=list)
    validation_units: np.ndarray | None = None
    label_counts: np.ndarray = field(default_factory=lambda: np.zeros(2, int))
    earlier_features: np.ndarray | None = None

    @classmethod
    def create(
        cls,
        data: Dataset | Stream,
        validation: Dataset | None,
        options: EncodingOptions,
        split: Split,
        earlier: Run | None = None,
    ) -> Self:
        """Fit the encoders on the training rows alone, or extend an `earlier` run's, and encode.

        Without `validation`, rows are held out as `split` says.
        """
        schema, given = data.schema, validation is not None
        named = [*schema.options.category, *schema.options.category_list, *schema.options.text]
        options = replace(
            options,
            date_orders=schema.conventions.date_orders if schema.conventions else {},
            named_columns=tuple(match(named, list(schema.kinds or ()), "", required=False)),
        )
        if isinstance(data, Stream):
            rows, raw = streaming.encode_to_disk(data, validation, options, split), None
        else:
            rows, raw = _encode_in_memory(data, validation, options, split, earlier)
        validation, calibration, known = split.conclude(rows.trained, rows.held, given)
        if earlier and earlier.known_rows is None:  # It may have trained on any of these rows.
            known = replace(known, trained=np.union1d(known.trained, known.validated))
        held, usual, units = None, [], None
        if validation:
            encoded, y = rows.encoder.transform(validation.x), validation.sparse_labels
            held = encoded, (y if len(y) * len(y.names) > _MOST_DENSE_CELLS else y.toarray())
            usual = usual_novelty(rows.encoder, validation.x, encoded)
            units = independent_units(validation)
        if rows.weights is not None and not rows.weights.any():
            raise InputError(
                "Every row has the weight 0, so there is nothing to learn; correct them."
            )
        rules = {name: getattr(split, name) for name in split.RULES}
        return cls(
            schema=schema,
            encoder=rows.encoder,
            x=rows.x,
            y=rows.y,
            validation=held,
            digest=rows.digest,
            preparation={**asdict(options), **rules, "streamed": isinstance(data, Stream)},
            tables=None if raw is None else (raw, validation.x if validation else None),
            may_learn_from_validation=not given and rows.weights is None,
            weights=None if rows.weights is None else rows.weights / rows.weights.mean(),
            calibration=calibration,
            known_rows=known,
            usual_novelty=usual,
            validation_units=units,
            label_counts=rows.label_counts + (rows_by_label_count(validation) if validation else 0),
            earlier_features=rows.earlier_features,
        )

    def encoded_by(self, encoder: InputEncoder) -> Self:
        """Return the same rows, which must be in memory, under other encoders."""
        assert self.tables is not None
        (rows, held_rows), held, usual = self.tables, self.validation, []
        if held and held_rows is not None:
            held = encoder.transform(held_rows), held[1]
            usual = usual_novelty(encoder, held_rows, held[0])
        x = encoder.transform(rows)
        return replace(self, encoder=encoder, x=x, validation=held, usual_novelty=usual)

    @property
    def rows(self) -> Rows:
        """The training rows, as a scorer takes them."""
        return Rows(x=self.x, y=self.y, weights=self.weights)

    @property
    def all_rows(self) -> Rows:
        """The training rows and the validation rows."""
        held = self.validation
        return self.rows.joined(Rows(x=held[0], y=held[1])) if held else self.rows

    @property
    def dense_validation(self) -> tuple[ModelInput, np.ndarray] | None:
        """The validation rows with their labels as a (rows, labels) array."""
        return self.validation and (self.validation[0], dense_array(self.validation[1]))

    @classmethod
    def of_features(cls, x: Matrix, y: Matrix, validation: tuple[Matrix, Matrix] | None) -> Self:
        """Wrap features that are ready for a model, and (rows, labels) indicators."""
        schema = Schema(numbered(x.shape[1]), None, numbered(y.shape[1]))
        held = None if validation is None else (validation[0], dense_array(validation[1]))
        encoder = InputEncoder.unchanged(x.shape[1:])
        return cls(schema=schema, encoder=encoder, x=x, y=dense_array(y), validation=held)


def _encode_in_memory(
    data: Dataset,
    given: Dataset | None,
    options: EncodingOptions,
    split: Split,
    earlier: Run | None,
) -> tuple[streaming.Encoded, Features]:
    """Return the encoded rows, and the training features as they were before."""
    check_trainable(data := without_weightless_rows(data))
    training, held = split.hold_out(data) if given is None else map(split.side, (data, given))
    data, before = training.rows, None
    if held:
        notice_shared_owners(data, held.rows)
    if earlier is None:
        encoder, x = InputEncoder.fit_encode(data.x, data.kinds, options)
    else:
        encoder, before = earlier.encoder.extended(data.x, options)
        x = encoder.transform(data.x)
    return streaming.Encoded(
        encoder=encoder,
        x=x,
        y=data.sparse_labels,
        weights=data.weights,
        trained=training.remembered,
        held=held,
        digest=data_digest(data, held and held.rows),
        label_counts=rows_by_label_count(data),
        earlier_features=before,
    ), data.x
