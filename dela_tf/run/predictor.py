"""What a RUN and a TFLite export can both do. This imports no TensorFlow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, NotRequired, Self, TypeAlias, TypedDict

import numpy as np
import pandas as pd

from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.matrices import Features
from dela_tf.data.row_keys import independent_units
from dela_tf.data.tables.pictures import skipped_rows
from dela_tf.data.trainable import labelled_rows
from dela_tf.features.novelty import Usual
from dela_tf.metrics.decisions import EVERY_LABEL, Decision, Target, by_label
from dela_tf.metrics.diagnosis import Diagnosis
from dela_tf.metrics.intervals import Bootstrap
from dela_tf.metrics.ranking import inverse_propensities
from dela_tf.metrics.running import RunningMetrics
from dela_tf.run.known_rows import KnownRows
from dela_tf.support import checks
from dela_tf.support.errors import InputError, notify, require

Thresholds: TypeAlias = float | Sequence[float] | np.ndarray | Mapping[str, float]
PatchEffects: TypeAlias = Callable[[pd.DataFrame, str, Sequence[int]], np.ndarray | None]
ROWS_A_CHUNK, _MOST_EXACT_CELLS = 4096, 100_000_000


class RowCounts(TypedDict):
    """The numbers of rows behind a model, those of the models that it kept included.

    `by_model` of the `training` rows had a model's labels. `folds` counts any folds.
    """

    training: int
    validation: int
    folds: NotRequired[int]
    by_model: NotRequired[int]


class Promise(TypedDict):
    """The targets that a run's thresholds meet, by the evidence of so many `rows`.

    `unpromised` lists, for "precision" and for "recall", the labels that fell short. The targets
    were not applied to the labels in `by_hand`.
    """

    min_precision: Target
    min_recall: Target
    confidence: float
    rows: int
    unpromised: dict[str, list[str]]
    by_hand: list[str]


class TuningOutcome(TypedDict):
    """The validation score before and after fine-tuning, and whether the result was `kept`."""

    frozen: float
    tuned: float
    kept: bool
    history: dict[str, list[float]]


class Figure(TypedDict):
    """A metric's value, and its 95% interval as `[low, high]`."""

    value: float
    interval: list[float]


class WeakTag(TypedDict):
    """How often a teacher gave a label rightly, gave it wrongly, and missed it."""

    label: str
    right: int
    false: int
    missed: int


class Verdict(TypedDict):
    """The `figures` of "teacher", "student", "people" and "both", on people's `rows`."""

    rows: int
    figures: dict[str, dict[str, Figure]]
    weak_tags: list[WeakTag]


class Record(TypedDict):
    """What a training reported, as plain JSON values. An export keeps only a part of it.

    Attributes:
        shares: How much each scorer adds to the blend.
        files: The names of the files that held the labelled rows.
        history: The logs of each epoch, by name.
        diagnosis: The result of `diagnose` on the rows that `measured_on` names, or empty.
        judged_by: It is present if a model labelled those rows, so that the figures are agreement.
        unevenness: The rows of the largest group in training, as a multiple of the average.
        by_hand: Whether any threshold was set by hand.
    """

    model: str
    shares: dict[str, float]
    settings: Mapping[str, object]
    rows: RowCounts
    files: list[str]
    training_seconds: float
    history: dict[str, list[float]]
    validation_metrics: dict[str, float]
    label_frequencies: list[float]
    diagnosis: Diagnosis
    usual_novelty: list[Usual]
    measured_on: NotRequired[str]
    guarantee: NotRequired[Promise]
    fine_tuning: NotRequired[TuningOutcome]
    judged_by: NotRequired[Literal["model"]]
    verdict: NotRequired[Verdict]
    unevenness: NotRequired[float]
    by_hand: NotRequired[bool]
    interrupted: NotRequired[bool]


class Scored(NamedTuple):
    """Some rows, their scores (rows, labels), and which are `far` from the training data."""

    rows: Dataset
    scores: np.ndarray
    far: np.ndarray | None


class Predictor:
    """Scores conformed rows.

    A subclass is a dataclass with these fields, and supplies `tagged` and `scores`.
    """

    schema: Schema
    decision: Decision
    record: Record
    known_rows: KnownRows | None

    def tagged(self, data: Dataset | Stream, marks_far: bool = False) -> Iterator[Scored]:
        """Score conformed rows or a stream, in chunks."""
        raise NotImplementedError

    def scores(self, x: Features) -> np.ndarray:
        """Return the scores of conformed features, (rows, labels)."""
        raise NotImplementedError

    def made_up_cell(self, column: str) -> object:
        """Return a valid cell for a column of a kind that a user has added."""
        raise NotImplementedError

    def patch_effects(
        self, row: pd.DataFrame, column: str, labels: Sequence[int]
    ) -> np.ndarray | None:
        """Return what each patch of a row's picture adds to logits, (labels, patches), if known."""
        return None

    @property
    def knows_usual_rows(self) -> bool:
        """Whether it can tell which rows are far from the training data."""
        return bool(self.record.get("usual_novelty"))

    def scored(self, data: Dataset | Stream) -> Iterator[tuple[Dataset, np.ndarray]]:
        """Yield each chunk with its scores, (rows, labels)."""
        return ((rows, scores) for rows, scores, _ in self.tagged(data))

    def with_thresholds(self, thresholds: Thresholds) -> Self:
        """Return a copy that cuts at one number, at one for each label, or at some by name."""
        cuts = self.decision.thresholds.copy()
        chosen = thresholds_by_hand(thresholds, self.schema.label_names)
        cuts[list(chosen)] = list(chosen.values())
        record = self.record.copy()
        record.pop("guarantee", None)
        record["by_hand"] = True
        record["measured_on"] = "held-out rows, before the thresholds were set by hand"
        return self.deciding(replace(self.decision, thresholds=cuts, top_k=None), record)

    def deciding(self, decision: Decision, record: Record | None = None) -> Self:
        """Return a copy with another rule for choosing labels."""
        return replace(self, decision=decision, record=record or self.record)  # type: ignore[type-var]

    def _without_skipped(self, x: Features, scores: np.ndarray) -> np.ndarray:
        scores[skipped_rows(x, self.schema.kinds)] = np.nan
        return scores

    def count_trained_rows(self, data: Dataset, name: str = "The model") -> int | None:
        """Count, with a notice, the rows that trained or validated. None means no record."""
        count = int(self.known_rows.among(data).sum()) if self.known_rows else None
        _notice_trained(name, count, len(data))
        return count

    def measure(
        self, data: Dataset | Stream, propensity: bool = False, bootstrap: Bootstrap | None = None
    ) -> RunningMetrics:
        """The metrics on conformed rows or a stream. Of very many scores, AUC is binned.

        A `bootstrap` is given the same rows.
        """
        running, data = RunningMetrics(self.decision), _judging_source(data)
        if propensity:
            if "label_frequencies" not in self.record:
                raise InputError("This export lacks its labels' frequencies; export it again.")
            rows = self.record["rows"]["training"]
            counts = np.array(self.record["label_frequencies"], float) * rows
            running.label_weights = inverse_propensities(np.nan_to_num(counts), rows)
        if isinstance(data, Dataset) and len(data) * len(data.label_names) <= _MOST_EXACT_CELLS:
            running.exact_cells = np.inf
        trained, known = 0, self.known_rows
        if isinstance(data, Dataset):
            trained = int(known.among(data).sum()) if known else 0
            if bootstrap is not None and (units := independent_units(data)).max() + 1 < len(data):
                data = data.replace(groups=units)
        for chunk, scores in self.scored(data):
            running.update(y := chunk.sparse_labels.toarray(), scores)
            if known and isinstance(data, Stream):
                trained += int(known.among(chunk).sum())
            if bootstrap is not None:
                bootstrap.update(y, scores, self.decision.apply(scores), chunk.groups)
        running.notice_if_binned()
        running.trained_rows = trained if known else None
        _notice_trained("The model", trained, running.rows)
        return running


def is_by_model(data: Dataset | Stream) -> bool:
    """Say whether a model gave all the labels that `Predictor.measure` would judge by."""
    chunks = data.chunks() if isinstance(data, Stream) else iter([data])
    if (first := next(chunks)).sources is None:
        return False
    kinds = {bool(own) for part in (first, *chunks) for own in part.by_model[labelled_rows(part)]}
    return kinds == {True}


def _judging_source(data: Dataset | Stream) -> Dataset | Stream:
    if isinstance(data, Stream):
        return data if next(data.chunks()).sources is None else judging_rows(data.whole())
    return judging_rows(data)


def judging_rows(data: Dataset) -> Dataset:
    """Leave out a model's rows beside people's, and picked rows beside random ones."""
    if (picked := data.is_picked).any() and (labelled_rows(data) & ~picked & ~data.by_model).any():
        notify(f"Left out {picked.sum():,} rows that were not drawn at random.")
        data = data.take(np.flatnonzero(~picked))
    if not data.by_model.any():
        return data
    if is_by_model(data):
        notify("A model labelled these rows, so the figures are agreement with it, not accuracy.")
        return data
    notify(f"Left out the {data.by_model.sum():,} rows that a model labelled; people's rows judge.")
    return data.take(np.flatnonzero(~data.by_model))


def _notice_trained(name: str, count: int | None, rows: int) -> None:
    if count:
        notify(
            f"{name} was trained or validated on {count:,} of these {rows:,} rows, which "
            "flatters it."
        )


def check_finite(scores: np.ndarray, first_row: int) -> None:
    """Refuse (rows, labels) scores with NaN or infinity in them."""
    if not (finite := np.isfinite(scores).all(axis=1)).all():
        row = first_row + finite.argmin() + 1
        raise InputError(f"Row {row} has values too extreme to score; correct them.")


def thresholds_by_hand(thresholds: Thresholds, names: list[str]) -> dict[int, float]:
    """Check given thresholds, and return them by the label's position."""
    if isinstance(thresholds, Sequence | np.ndarray) and not isinstance(thresholds, str):
        rule = f"{len(names)} numbers, one for each label"
        require(len(thresholds) == len(names), "threshold", rule, len(thresholds))
        thresholds = dict(zip(names, thresholds, strict=True))
    chosen = by_label(
        thresholds if isinstance(thresholds, Mapping) else {EVERY_LABEL: thresholds}, names
    )
    for value in chosen.values():
        require(checks.is_number(value) and 0 <= value <= 1, "threshold", "from 0 to 1", value)
    return chosen
