"""Data made ready to train on: split, checked and encoded."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.hierarchy import parent_positions
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import FEATURES, Blocks, Features, Matrix, dense_array, numbered
from dela_tf.data.meanings import has_meaning, label_texts, spoken
from dela_tf.data.row_keys import independent_units
from dela_tf.data.tables.names import match
from dela_tf.data.tokens import TokenVectors, tokens_of
from dela_tf.data.trainable import AnyLabels, rows_by_label_count
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.encoders.base import Use
from dela_tf.encoders.drift import usual_novelty
from dela_tf.features.novelty import Usual
from dela_tf.metrics.decisions import Decision
from dela_tf.models.batches import ModelInput
from dela_tf.models.epochs.validation import Validation
from dela_tf.models.scorers import Rows
from dela_tf.run.known_rows import KnownRows
from dela_tf.support.errors import InputError
from dela_tf.support.files import portable_encoder, to_json
from dela_tf.training.encoding import encode_in_memory
from dela_tf.training.split import Split
from dela_tf.training.start import Start
from dela_tf.training.streaming import encode_to_disk

_MOST_DENSE_CELLS = 10_000_000


@dataclass(frozen=True)
class Provenance:
    """Where a task's rows come from, which its run and its checkpoint remember.

    Attributes:
        digest: Identifies the rows before they were encoded.
        preparation: The options by which they were split and encoded.
        files: The names of the files that held the labelled ones.
        new_rows: How many training rows an earlier model has not seen.
        is_by_model, is_judged_by_model: Whether a model labelled the training rows, and the rows
            that judge the result.
        unevenness: The rows of the largest group, as a multiple of the average.
        usual_novelty: What tells later rows that are unlike these.
    """

    digest: str = ""
    preparation: dict[str, object] = field(default_factory=dict)
    files: tuple[str, ...] = ()
    new_rows: int = 0
    is_by_model: bool = False
    known_rows: KnownRows | None = None
    usual_novelty: list[Usual] = field(default_factory=list)
    unevenness: float = 1.0
    is_judged_by_model: bool = False


@dataclass(frozen=True, kw_only=True)
class Task:
    """Encoded features and labels of one source, for training and for validation.

    Attributes:
        rows: The training rows, with any validation rows. Those of a stream lie on disk.
        held_tokens: The token vectors of the validation rows.
        folds: The rows of each fold, where they are so few that none is held out.
        units: The `independent_units` of the validation rows, or with folds of all rows.
        may_learn_from_validation: Whether the validation rows came out of the training data.
        calibration: Rows that are kept for a precision or recall target.
        tables: The training and validation features before encoding, unless they are streamed.
        label_counts: See `rows_by_label_count`.
        start, earlier_features: In an update, the earlier run, and each feature's position in it
            or -1; (features,).
        teacher: The rows that a model labelled, if these are the ones that people labelled.
        teacher_answers: That model's labels for the validation rows, or with folds for all rows.
    """

    schema: Schema
    encoder: InputEncoder
    rows: Rows
    held_tokens: Mapping[str, TokenVectors] = field(default_factory=dict)
    folds: list[np.ndarray] | None = None
    units: np.ndarray | None = None
    may_learn_from_validation: bool = False
    calibration: Dataset | None = None
    tables: tuple[Features, Features | None] | None = None
    label_counts: np.ndarray = field(default_factory=lambda: np.zeros(2, int))
    provenance: Provenance = field(default_factory=Provenance)
    start: Start | None = None
    earlier_features: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    teacher: "Task | None" = None
    teacher_answers: Labels | None = None

    @classmethod
    def create(
        cls,
        data: Dataset | Stream,
        validation: Dataset | None,
        options: EncodingOptions,
        split: Split,
        start: Start | None = None,
        encoder: InputEncoder | None = None,
    ) -> Self:
        """Fit the encoders on the training rows alone, or extend an earlier `encoder`, and encode.

        Without `validation`, rows are held out as `split` says.
        """
        schema, given, options = data.schema, validation is not None, _for(data.schema, options)
        if isinstance(data, Stream):
            encoded = encode_to_disk(data, validation, options, split)
        else:
            is_update = bool(start and start.keeps_scorers)
            encoded = encode_in_memory(data, validation, options, split, encoder, is_update)
        if encoded.folds is not None:
            split = replace(split, fraction=0.0)
        validation, calibration, known = split.conclude(encoded.trained, encoded.held, given)
        if start and start.keeps_weights and start.known_rows is None:
            # The earlier model may have trained on any of these rows.
            known = replace(known, trained=np.union1d(known.trained, known.validated))
        rows = replace(encoded.rows, wordings=encoded.encoder.wordings(options.label_texts))
        if rows.weights is not None and len(rows.y):
            if not rows.weights.any():
                raise InputError(
                    "Every row has the weight 0, so there is nothing to learn; correct them."
                )
            rows = replace(rows, weights=rows.weights / rows.weights.mean())
        provenance = Provenance(
            encoded.digest,
            _preparation(schema, options, split) | {"streamed": isinstance(data, Stream)},
            data.files,
            encoded.new_rows,
            encoded.is_by_model,
            known,
            list(encoded.usual),
            _unevenness((data.overview.sample if isinstance(data, Stream) else data).groups),
            bool(validation.by_model.any()) if validation else encoded.is_by_model,
        )
        task = cls(
            schema=schema,
            encoder=encoded.encoder,
            rows=rows,
            folds=encoded.folds,
            units=encoded.units,
            may_learn_from_validation=not given and rows.weights is None,
            calibration=calibration,
            tables=None if encoded.table is None else (encoded.table, None),
            label_counts=encoded.label_counts,
            provenance=provenance,
            start=start,
            earlier_features=encoded.earlier_features,
        )
        if not validation:
            return task
        y = validation.sparse_labels
        return replace(
            task._validated_by(
                validation.x, y if np.prod(y.shape) > _MOST_DENSE_CELLS else y.toarray()
            ),
            units=independent_units(validation),
            label_counts=encoded.label_counts + rows_by_label_count(validation),
        )

    @classmethod
    def of_features(
        cls,
        x: Matrix,
        y: Matrix,
        validation: tuple[Matrix, Matrix] | None,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Wrap features that are ready for a model, and (rows, labels) indicators."""
        schema = Schema(numbered(x.shape[1]), None, numbered(y.shape[1]))
        held = None if validation is None else (validation[0], dense_array(validation[1]))
        rows = Rows(x=x, y=dense_array(y), weights=weights, validation=held)
        return cls(schema=schema, encoder=InputEncoder.unchanged(x.shape[1:]), rows=rows)

    def _validated_by(self, table: Features, y: np.ndarray | Labels) -> Self:
        blocks = self.encoder.blocks(table, Use.VALIDATION)
        usual = usual_novelty(self.encoder, table, blocks.parts[FEATURES])
        return replace(
            self,
            rows=replace(self.rows, validation=(blocks.parts[FEATURES], y)),
            held_tokens=tokens_of(blocks),
            tables=self.tables and (self.tables[0], table),
            provenance=replace(self.provenance, usual_novelty=usual),
        )

    def encoded_by(self, encoder: InputEncoder) -> Self:
        """Return the same labelled rows, which must be in memory, under other encoders."""
        assert self.tables is not None
        (table, held_table), texts = self.tables, _label_texts(self.schema)
        blocks = encoder.blocks(table, Use.TRAINING)
        rows = replace(
            self.rows,
            x=blocks.parts[FEATURES],
            tokens=tokens_of(blocks),
            wordings=encoder.wordings(texts if self.rows.wordings else ()),
            unlabelled=None,
            memo={},
        )
        task = replace(self, encoder=encoder, rows=rows)
        if self.validation and held_table is not None:
            return task._validated_by(held_table, self.validation[1])
        return task

    def after(self, start: Start) -> Self:
        """Return this task as one that goes on from a run of its teacher's rows."""
        task = (
            self
            if start.run.encoder.parts == self.encoder.parts
            else self.encoded_by(start.run.encoder)
        )
        known = self.provenance.known_rows
        known = known and start.run.known_rows and known.joined(start.run.known_rows)
        provenance = replace(task.provenance, known_rows=known)
        return replace(task, start=start, teacher=None, provenance=provenance)

    def with_empty_memo(self) -> Self:
        """Return a copy whose scorers' computations are freed with it."""
        return replace(self, rows=replace(self.rows, memo={}))

    @property
    def x(self) -> ModelInput:
        """The training features, (rows, features)."""
        return self.rows.x

    @property
    def y(self) -> AnyLabels:
        """The training labels, (rows, labels)."""
        return self.rows.y

    @property
    def weights(self) -> np.ndarray | None:
        """How much each training row counts, (rows,), with a mean of 1."""
        return self.rows.weights

    @property
    def validation(self) -> Validation | None:
        """The features and the labels of the validation rows, if any are held out."""
        return self.rows.validation

    @property
    def held(self) -> tuple[Blocks, np.ndarray | Labels] | None:
        """The validation rows with their tokens, as a blend takes them."""
        rows = self.validation
        return rows and (Blocks({FEATURES: rows[0], **self.held_tokens}), rows[1])

    @property
    def undecided(self) -> Decision:
        """A decision that knows the labels' hierarchy, and no thresholds yet."""
        names = self.schema.label_names
        parents = parent_positions(names, self.schema.options.hierarchy)
        return Decision(np.zeros(len(names), np.float32), parents=parents)

    @property
    def all_rows(self) -> Rows:
        """The training rows and the validation rows."""
        held = self.validation
        return (
            self.rows.joined(Rows(x=held[0], y=held[1], tokens=self.held_tokens))
            if held
            else self.rows
        )


def _unevenness(groups: np.ndarray | None) -> float:
    if groups is None or not len(groups):
        return 1.0
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.max() / sizes.mean())


def _label_texts(schema: Schema) -> Sequence[Sequence[str]]:
    return (
        label_texts(schema.label_names, schema.options.descriptions) if has_meaning(schema) else ()
    )


def _for(schema: Schema, options: EncodingOptions) -> EncodingOptions:
    """Add to the user's options what the encoders need to know of the data."""
    named = [*schema.options.category, *schema.options.category_list, *schema.options.text]
    return replace(
        options,
        date_orders=schema.conventions.date_orders if schema.conventions else {},
        named_columns=tuple(match(named, list(schema.kinds or ()), "", required=False)),
        retired_texts=list(map(spoken, schema.options.renaming.old_names)),
        label_texts=_label_texts(schema) if options.meanings else (),
    )


def _preparation(schema: Schema, options: EncodingOptions, split: Split) -> dict[str, object]:
    found = {name: value for name, value in vars(options).items() if not name.endswith("_texts")}
    found["encoders"] = list(map(portable_encoder, options.encoders))
    if described := schema.options.descriptions:
        found["label_descriptions"] = hashlib.sha256(to_json(described).encode()).hexdigest()[:12]
    return found | {name: getattr(split, name) for name in split.RULES}
