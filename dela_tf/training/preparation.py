"""The first half of a training: chooses the encoders and the split, and makes a `Task`."""

from dataclasses import replace
from typing import cast

import numpy as np

from dela_tf.data import Dataset, ReadOptions, Stream
from dela_tf.data.meanings import has_meaning
from dela_tf.data.row_keys import independent_units
from dela_tf.data.tables.columns import CHARACTERS, IMAGE, WORDS
from dela_tf.data.trainable import is_labelled, labelled_rows
from dela_tf.embedders import catalogue
from dela_tf.embedders.defaults import available_text_encoder
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.encoders.base import PLAIN_VOCABULARY
from dela_tf.encoders.embedding import EmbeddingEncoder
from dela_tf.metrics.guarantees import Targets
from dela_tf.models import registry
from dela_tf.models.scorers.profile import FEW_ROWS, MOST_LABELS_IN_FULL
from dela_tf.run import migrations
from dela_tf.run.run import Run
from dela_tf.support.errors import InputError, notify
from dela_tf.training import recipes
from dela_tf.training.options import VALIDATION_FRACTION, TrainingOptions
from dela_tf.training.relabelling import (
    NEEDS_ROWS,
    keeps_labels_apart,
    only_renames,
    relabelled_run,
)
from dela_tf.training.split import FEW_ENCODED_ROWS, Split
from dela_tf.training.start import Keeps, Start, adds_nothing, starting_point
from dela_tf.training.task import Task
from dela_tf.training.verdict import teacher_answers

_MOST_ROWS_TO_ENCODE_UNASKED = 20_000
_MOST_CELLS_IN_FOLDS = 5_000_000
_CALIBRATION_BESIDE_A_TEACHER = 0.5  # People's rows are then needed more to judge than to teach.


def prepare(
    data: Dataset | Stream,
    validation: Dataset | None,
    options: TrainingOptions,
    earlier: Run | None = None,
    reading: ReadOptions | None = None,
    needs_network: bool = True,
) -> Task:
    """Split and encode the rows. Many trainings can share the result.

    Args:
        data, validation: The rows. Those of an update have been through `update_data`.
        options: What the user asked for.
        earlier, reading: The run to go on from, and the options whose `label_map` applies to it.
        needs_network: Whether the caller relies on epochs, however few the rows are.
    """
    data = migrations.as_read_by(options.pinned, data)
    validation = validation and migrations.as_read_by(options.pinned, validation)
    options.targets.check_labels(data.schema.label_names)
    if isinstance(data, Stream):
        data = _in_memory_if_needed(data, options)
    start = None
    if earlier is not None:
        assert isinstance(data, Dataset)
        start, data = _update_of(earlier, data, options, reading or ReadOptions())
    encoding = _encoding(data, options, start)
    kept = start.run.encoder if start and start.keeps is not Keeps.LABELS else None
    if isinstance(data, Stream) or not (taught := data.by_model & labelled_rows(data)).any():
        return _task(data, validation, options, encoding, start, kept, needs_network)

    checked = labelled_rows(data) & ~taught
    if options.targets and not checked.any() and (validation is None or validation.by_model.any()):
        raise InputError(
            "A model labelled every row, and its mistakes would pass for right answers, so no "
            "precision or recall can be promised. Add rows that a person has labelled, or leave "
            "the target out."
        )
    # A model's row must not teach the answer for a copy, or for a group, that judges the result.
    units = independent_units(data)
    taught &= ~np.isin(units, units[checked])
    if not (checked.any() and taught.any()):
        rows = _labelled_only(data, checked | taught)
        return _task(rows, validation, options, encoding, start, kept, needs_network)
    untargeted = replace(options, targets=Targets())
    teacher = _task(
        _labelled_only(data, taught), None, untargeted, encoding, start, kept, needs_network
    )
    people = _labelled_only(data, checked)
    encoding = replace(encoding, grows=False)
    task = _task(people, validation, options, encoding, None, teacher.encoder, False, True)
    assert task.tables is not None
    judged = task.tables[0] if task.tables[1] is None else task.tables[1]
    return replace(task, teacher=teacher, teacher_answers=teacher_answers(data, judged))


def _task(
    data: Dataset | Stream,
    validation: Dataset | None,
    options: TrainingOptions,
    encoding: EncodingOptions,
    start: Start | None,
    encoder: InputEncoder | None,
    needs_network: bool,
    has_teacher: bool = False,
) -> Task:
    """Choose the split for rows of one source, and encode them."""
    has_teacher = has_teacher or bool(start and start.keeps is Keeps.TEACHER)
    keeps_blend = bool(start and start.keeps is Keeps.BLEND)
    split = Split(
        options.validation_fraction,
        options.seed,
        bool(options.targets),
        start.known_rows if start else None,
    )
    if has_teacher:
        split = replace(split, calibration_fraction=_CALIBRATION_BESIDE_A_TEACHER)
    if isinstance(data, Dataset):
        labels, rows = len(data.label_names), int(labelled_rows(data).sum())
        is_encoded = bool(encoding.encoders) or IMAGE in (data.kinds or {}).values()
        is_encoded |= bool(encoder and any(isinstance(p, EmbeddingEncoder) for p in encoder.parts))
        few = FEW_ENCODED_ROWS if is_encoded else FEW_ROWS
        if keeps_blend or has_teacher:
            split = replace(split, folds_below=min(few, _MOST_CELLS_IN_FOLDS // labels))
        elif has_meaning(data.schema) and labels <= MOST_LABELS_IN_FULL:
            asked = options.asks_for_network(rows, labels) or needs_network
            asked |= options.validation_fraction != VALIDATION_FRACTION
            if not (asked or (start and start.keeps is Keeps.NETWORK)):
                split = replace(split, folds_below=few)
    task = Task.create(data, validation, encoding, options.with_pins(split), start, encoder)
    task.provenance.preparation.update(migrations.carried_on(options.pinned))
    return task


def _in_memory_if_needed(stream: Stream, options: TrainingOptions) -> Dataset | Stream:
    needs = {
        "Fine-tuning": options.fine_tune,
        options.model: registry.get(options.model).fits_by_solver,
        "Training on a model's labels": stream.has_sources,
    }
    if what := next((name for name, is_needed in needs.items() if is_needed), None):
        notify(f"{what} cannot stream and needs all rows in memory.")
        return stream.whole()
    return stream


def _update_of(
    earlier: Run, data: Dataset, options: TrainingOptions, reading: ReadOptions
) -> tuple[Start, Dataset]:
    """Return the starting point of an update, and the rows that it must train on."""
    merges = False
    if earlier.schema.relabelled(reading).label_names != earlier.schema.label_names:
        renames, merges = only_renames(earlier, reading), not keeps_labels_apart(earlier, reading)
        earlier = relabelled_run(earlier, reading)
        if renames and adds_nothing(earlier, data):
            notify("No labelled row is new, so the labels are renamed and nothing is trained.")
            missing = earlier.record["rows"]["training"]
            return Start(earlier, Keeps.BLEND, missing), data.take(slice(0))
        if not renames and not is_labelled(data):
            raise InputError(NEEDS_ROWS)
    start = starting_point(earlier, data, options, merges)
    is_idle = data.label_names == earlier.schema.label_names and not is_labelled(data)
    if start.keeps is Keeps.BLEND and is_idle:
        raise InputError("The update has no labelled row and no new label; add either.")
    if options.targets and start.keeps_weights and earlier.known_rows is None:
        raise InputError(
            "The earlier RUN does not record its rows, so no held-out row can carry a target; "
            "update it without one, and then run `dela calibrate` on newly labelled rows."
        )
    return start, data


def _encoding(
    data: Dataset | Stream, options: TrainingOptions, start: Start | None
) -> EncodingOptions:
    rows = data.overview.rows if isinstance(data, Stream) else len(data)
    labels = len(data.schema.label_names)
    encoders = () if start and start.keeps is not Keeps.LABELS else _encoders(data, options)
    chosen = recipes.with_pinned(options.model, options.overrides, options.pinned)
    vocabulary = recipes.vocabulary(options.recipe, options.model, rows, labels, chosen)
    encoding = EncodingOptions(
        options.number_scaling,
        options.max_features,
        encoders or options.encoders or (),
        options.terms,
        PLAIN_VOCABULARY if encoders or options.encoders else vocabulary,
        options.text_layers,
    )
    if start and start.keeps_scorers:
        # New features get weights only from labelled rows, and a term of one row only adds noise.
        grows = isinstance(data, Dataset) and is_labelled(data) and start.run.model.learns_by_steps
        encoding = replace(encoding, grows=grows, rare_terms=False)
    return options.with_pins(encoding)


def _encoders(data: Dataset | Stream, options: TrainingOptions) -> tuple[str, ...]:
    """Return the encoders that were named, and those that the data needs to give a good model."""
    schema, named = data.schema, options.encoders
    kinds, described = set((schema.kinds or {}).values()), bool(schema.options.descriptions)
    if isinstance(options.layers, int):
        if named == () or not kinds & {WORDS, CHARACTERS}:
            raise InputError("--layers is for a text encoder, and there is none; leave it out.")
        named = named or ("default",)
    if (
        named is None
        and WORDS in kinds
        and isinstance(data, Dataset)
        and _wants_text_encoder(data, options)
    ):
        named = ("default",) * available_text_encoder(not is_labelled(data), data.table, schema)
    named = named or ()
    if described and IMAGE in kinds and not set(named) - {"default"}:
        return *named, catalogue.FOR_DESCRIBED_PICTURES
    return named


def _wants_text_encoder(data: Dataset, options: TrainingOptions) -> bool:
    """Say whether the rows are few, or the labels described, and an encoder is quick enough."""
    if "encoders" in options.pinned:
        return "default" in cast(list[str], options.pinned["encoders"])
    if not (rows := labelled_rows(data).sum()):
        return True
    is_quick = rows <= _MOST_ROWS_TO_ENCODE_UNASKED and len(data.label_names) <= MOST_LABELS_IN_FULL
    helps = data.options.descriptions or rows < FEW_ENCODED_ROWS or data.by_model.any()
    return bool(options.recipe == "default" and is_quick and helps)


def _labelled_only(data: Dataset, chosen: np.ndarray) -> Dataset:
    """Return `data` with every row unlabelled but the `chosen` ones, (rows,)."""
    return data.replace(y=data.sparse_labels.only(chosen))
