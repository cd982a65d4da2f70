"""Data made ready to train on: split, checked and encoded."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.hierarchy import parent_positions
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import (
    FEATURES,
    Blocks,
    Features,
    Matrix,
    dense_array,
    numbered,
    stack_rows,
)
from dela_tf.data.meanings import Wording, label_texts, spoken, worded
from dela_tf.data.row_keys import data_digest, independent_units
from dela_tf.data.tables.columns import IMAGE, WORDS, text_lengths
from dela_tf.data.tables.names import match
from dela_tf.data.tokens import TokenVectors, tokens_of
from dela_tf.data.trainable import (
    AnyLabels,
    check_labels,
    labelled_rows,
    rows_by_label_count,
)
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.encoders.base import Use
from dela_tf.encoders.drift import usual_novelty
from dela_tf.errors import InputError
from dela_tf.files import to_json
from dela_tf.metrics.decisions import Decision
from dela_tf.models.batches import ModelInput
from dela_tf.models.scorers import Rows
from dela_tf.preprocessing.novelty import Usual
from dela_tf.run.known_rows import KnownRows
from dela_tf.run.run import Run
from dela_tf.training import streaming
from dela_tf.training.split import Split, notice_shared_owners, without_weightless_rows
from dela_tf.training.validation import Validation

_MOST_DENSE_CELLS = 10_000_000
# Unlabelled rows fill the labelled ones up to so many, for the vocabulary and the centring.
_ENOUGH_TEXTS, _ENOUGH_CHARACTERS, _ENOUGH_PICTURES = 2000, 1_000_000, 500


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
        tokens, held_tokens: The token vectors of the training and of the validation rows.
        label_texts, wordings: The labels in words, before and after encoding.
        unlabelled, sample: See `Rows`.
        folds: The rows of each fold, where they are so few that none is held out.
        repeats_earlier_rows: In an update, whether the earlier model trained on any of these rows.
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
    tokens: Mapping[str, TokenVectors] = field(default_factory=dict)
    held_tokens: Mapping[str, TokenVectors] = field(default_factory=dict)
    label_texts: Sequence[Sequence[str]] = ()
    wordings: Sequence[Wording] = ()
    unlabelled: Blocks | None = None
    sample: Rows | None = None
    folds: list[np.ndarray] | None = None
    repeats_earlier_rows: bool = False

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
            retired_texts=list(map(spoken, schema.options.renaming.old_names)),
            label_texts=label_texts(schema.label_names, schema.options.descriptions)
            if options.meanings and _has_meaning(schema)
            else (),
        )
        if isinstance(data, Stream):
            rows, raw = streaming.encode_to_disk(data, validation, options, split), None
        else:
            rows, raw = _encode_in_memory(data, validation, options, split, earlier)
        validation, calibration, known = split.conclude(rows.trained, rows.held, given)
        if earlier and earlier.known_rows is None:  # It may have trained on any of these rows.
            known = replace(known, trained=np.union1d(known.trained, known.validated))
        held, usual, units, held_tokens = None, list(rows.usual), rows.units, {}
        if validation:
            blocks, y = rows.encoder.blocks(validation.x, Use.VALIDATION), validation.sparse_labels
            encoded, held_tokens = blocks.parts[FEATURES], tokens_of(blocks)
            held = encoded, (y if len(y) * len(y.names) > _MOST_DENSE_CELLS else y.toarray())
            usual = usual_novelty(rows.encoder, validation.x, encoded)
            units = independent_units(validation)
        if rows.weights is not None and len(rows.weights) and not rows.weights.any():
            raise InputError(
                "Every row has the weight 0, so there is nothing to learn; correct them."
            )
        rules = {name: getattr(split, name) for name in split.RULES}
        preparation = {k: v for k, v in vars(options).items() if not k.endswith("_texts")}
        if described := schema.options.descriptions:
            preparation["label_descriptions"] = hashlib.sha256(
                to_json(described).encode()
            ).hexdigest()[:12]
        return cls(
            schema=schema,
            encoder=rows.encoder,
            x=rows.x,
            y=rows.y,
            validation=held,
            digest=rows.digest,
            preparation={**preparation, **rules, "streamed": isinstance(data, Stream)},
            tables=None if raw is None else (raw, validation.x if validation else None),
            may_learn_from_validation=not given and rows.weights is None,
            weights=None
            if rows.weights is None or not len(rows.y)
            else rows.weights / rows.weights.mean(),
            calibration=calibration,
            known_rows=known,
            usual_novelty=usual,
            validation_units=units,
            label_counts=rows.label_counts + (rows_by_label_count(validation) if validation else 0),
            earlier_features=rows.earlier_features,
            tokens=rows.tokens,
            held_tokens=held_tokens,
            label_texts=options.label_texts,
            wordings=rows.encoder.wordings(options.label_texts),
            unlabelled=rows.unlabelled,
            sample=rows.sample,
            folds=rows.folds,
            repeats_earlier_rows=bool(
                earlier
                and earlier.known_rows
                and np.isin(rows.trained, earlier.known_rows.trained).any()
            ),
        )

    def encoded_by(self, encoder: InputEncoder) -> Self:
        """Return the same labelled rows, which must be in memory, under other encoders."""
        assert self.tables is not None
        (rows, held_rows), held, usual, held_tokens = self.tables, self.validation, [], {}
        if held and held_rows is not None:
            blocks = encoder.blocks(held_rows, Use.VALIDATION)
            held, held_tokens = (blocks.parts[FEATURES], held[1]), tokens_of(blocks)
            usual = usual_novelty(encoder, held_rows, held[0])
        blocks = encoder.blocks(rows, Use.TRAINING)
        return replace(
            self,
            encoder=encoder,
            x=blocks.parts[FEATURES],
            validation=held,
            usual_novelty=usual,
            tokens=tokens_of(blocks),
            held_tokens=held_tokens,
            wordings=encoder.wordings(self.label_texts),
            unlabelled=None,
        )

    @property
    def rows(self) -> Rows:
        """The training rows, as a scorer takes them."""
        return Rows(
            x=self.x,
            y=self.y,
            weights=self.weights,
            tokens=self.tokens,
            wordings=self.wordings,
            unlabelled=self.unlabelled,
            sample=self.sample,
        )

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
    data, pool, folds = without_weightless_rows(data), None, None
    if options.meanings and _has_meaning(data.schema):
        data, pool = _labelled_and_pool(data, split.seed)
        folds = split.folds(data) if given is None or not len(data) else None
    if not len(data) and not options.label_texts:
        raise InputError(
            "Every label is unknown, and no label's name says what it means; label some rows, or "
            "describe the labels in --label-descriptions."
        )
    if len(data):
        shape = len(data) + (pool is not None), data.x.shape[1]
        check_labels(
            shape,
            data.sparse_labels,
            data.label_names,
            worded(data.label_names, options.label_texts),
        )
    if folds is not None:
        training, held = split.side(data), None if given is None else split.side(given)
    else:
        training, held = split.hold_out(data) if given is None else map(split.side, (data, given))
    data, before = training.rows, None
    if held:
        notice_shared_owners(data, held.rows)
    table = data.x if pool is None else stack_rows([data.x, pool])
    if earlier is None:
        encoder, blocks = InputEncoder.fit_encode(table, data.kinds, options)
    else:
        # Without labelled rows the earlier weights stay, and so must their features.
        grows = options.grows and bool(len(data) or not earlier.record["rows"]["training"])
        encoder, before = earlier.encoder.extended(table, replace(options, grows=grows))
        blocks = encoder.blocks(table, Use.TRAINING)
    own = blocks if pool is None else blocks.take(slice(len(data)))
    return streaming.Encoded(
        encoder=encoder,
        x=own.parts[FEATURES],
        y=data.sparse_labels,
        weights=data.weights,
        trained=training.remembered,
        held=held,
        digest=data_digest(data, held and held.rows),
        label_counts=rows_by_label_count(data),
        earlier_features=before,
        tokens=tokens_of(own),
        unlabelled=None if pool is None else blocks.take(slice(len(data), None)),
        usual=() if folds is None else usual_novelty(encoder, table, blocks.parts[FEATURES], True),
        folds=folds,
        units=independent_units(data) if folds else None,
    ), data.x


def _has_meaning(schema: Schema) -> bool:
    """Say whether the inputs hold text or pictures, which a label's words could match."""
    return bool({WORDS, IMAGE} & set((schema.kinds or {}).values()))


def _labelled_and_pool(data: Dataset, seed: int) -> tuple[Dataset, Features | None]:
    """Return the labelled rows, and as many of the others as are worth their encoding."""
    if (labelled := labelled_rows(data)).all():
        return data, None
    kinds = data.kinds or {}
    enough = _ENOUGH_PICTURES if IMAGE in kinds.values() else _ENOUGH_TEXTS
    others = np.random.default_rng(seed).permutation(np.flatnonzero(~labelled))
    pool = data.table.iloc[others[: max(0, enough - labelled.sum())]]
    sizes = text_lengths(pool, kinds)
    pool = pool[sizes.cumsum() - sizes < _ENOUGH_CHARACTERS]
    return data.take(np.flatnonzero(labelled)), pool if len(pool) else None
