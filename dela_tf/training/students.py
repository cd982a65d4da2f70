"""Finds the smallest student that keeps to a run's scores on rows that neither has seen."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy.special import expit

from dela_tf.data import Dataset
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import FEATURES
from dela_tf.data.row_keys import independent_units, input_hashes
from dela_tf.data.tables.columns import text_lengths
from dela_tf.data.trainable import labelled_rows
from dela_tf.embedders.defaults import text_encoder_for
from dela_tf.embedders.own_tokenizer import OwnTokenizer
from dela_tf.embedders.presets import Preset, load_preset
from dela_tf.encoders import EncodingOptions, InputEncoder, PictureEncoder, TextEmbeddingEncoder
from dela_tf.encoders.base import Use
from dela_tf.encoders.drift import usual_novelty
from dela_tf.metrics import average_precision
from dela_tf.metrics.decisions import Decision
from dela_tf.models.epochs.loop import FitOptions
from dela_tf.models.mixing import logits_of
from dela_tf.models.scorers.profile import MOST_LABELS_IN_FULL
from dela_tf.run import decide
from dela_tf.run.known_rows import Role
from dela_tf.run.run import Run
from dela_tf.support import checks
from dela_tf.support.errors import InputError, TargetOutOfReachError, notify
from dela_tf.training.depth import TOLERANCE
from dela_tf.training.distilling import Lesson
from dela_tf.training.plan import student_plan
from dela_tf.training.split import Split
from dela_tf.training.task import Task
from dela_tf.training.train import train

# Without labels, every difference from the run counts as the student's error, though much of it is
# the run's own noise. So the limit is wide, and a deeper student is tried unless the loss is small.
MAX_LOSS, MAX_LOSS_WITHOUT_LABELS, _SMALL_LOSS_WITHOUT_LABELS = 0.01, 0.04, 0.02
_MOST_LAYERS, _WIDEST = 3, 384
_FEWEST_ROWS, _FEWEST_JUDGES, _FEWEST_LABELLED_JUDGES, _MOST_JUDGES = 200, 100, 300, 1000
_LESSON_ROWS, _LESSON_CHARACTERS, _SPLICES_A_ROW = 10_000, 1_500_000, 6
_MOST_WORDS, _WORDS_A_HALF, _DROPPED_WORDS = 200, 60, 0.1
_ROWS_TO_START, _LABEL_DRAWS = 500, 30
_Student = TypeVar("_Student")


class Judges(NamedTuple):
    """Conformed rows that neither model was trained on, and their labels.

    Attributes:
        labels: One or many draws of them, (draws, rows, labels).
        kind: "labels" if people labelled the rows. With "scores" the labels are drawn from the
            run's scores, which favours the run. With "splices" they are too, and each text is made
            from halves of two held-out ones, since too few whole texts were new to the run.
    """

    rows: pd.DataFrame
    labels: np.ndarray
    kind: str

    def figure(self, scores: np.ndarray) -> float:
        """Return the average precision of (rows, labels) scores."""
        repeated = np.tile(scores, (len(self.labels), 1))
        return average_precision(np.concatenate(self.labels), repeated)


class Distillation(NamedTuple):
    """A `student`, its `judges`, its run's `average_precision` on those, and the loss allowed."""

    student: Run
    judges: Judges
    average_precision: float
    max_loss: float


def distil(
    run: Run,
    unlabelled: Dataset,
    labelled: Dataset | None = None,
    max_loss: float | None = None,
    seed: int = 0,
    verbose: bool = False,
) -> Distillation:
    """Train students of 1, 2 and 3 layers, until one loses at most `max_loss` of average precision.

    Args:
        run: The model to copy.
        unlabelled: Conformed rows like those that the student will meet. Labels play no part.
        labelled: Conformed rows that people labelled. Those that are new to the run set the
            thresholds for its promise, if it has one, and judge the students if they are enough.
        max_loss, verbose: As for `export_student`.
        seed: Chooses the judging rows, the splices and the order of the batches.

    Raises:
        TargetOutOfReachError: No student is good enough, or the promise cannot be kept.
    """
    if max_loss is not None:
        checks.non_negative("max_loss", max_loss)
    columns, random = _text_columns(run), np.random.default_rng(seed)
    if "guarantee" in run.record and labelled is None:
        raise InputError(
            "A student's scores differ from the RUN's, so its precision or recall target must be "
            "met again; name labelled rows that the RUN was not trained on with --data."
        )
    if labelled is not None:
        labelled = decide.new_rows(run, labelled.take(np.flatnonzero(labelled_rows(labelled))))
        unlabelled = _without(unlabelled, labelled)
    if len(unlabelled) < _FEWEST_ROWS:
        raise InputError(
            f"{len(unlabelled):,} rows are too few to distil on; give at least {_FEWEST_ROWS}, and "
            "best a few thousand. They need no labels."
        )
    judges, pool = _judges(run, unlabelled, labelled, columns, random)
    limit, enough = (MAX_LOSS if max_loss is None else max_loss,) * 2
    if max_loss is None and judges.kind != "labels":
        limit, enough = MAX_LOSS_WITHOUT_LABELS, _SMALL_LOSS_WITHOUT_LABELS
    rows = _lesson_rows(pool.table, columns, random)
    lesson, wanted = Lesson(rows, _scores(run, rows), seed), _scores(run, judges.rows)
    presets = {column: _student_preset(run, column, pool.table) for column in columns}
    deepest = min(_MOST_LAYERS, *(preset.network.depth or 0 for preset in presets.values()))
    figure = judges.figure(wanted)

    def attempts() -> Iterator[tuple[tuple[Run, np.ndarray], float]]:
        for layers in range(1, deepest + 1):
            task = _task(run, pool, lesson, presets, layers)
            student = train(task, student_plan(task, lesson), FitOptions(verbose=verbose))
            loss = figure - judges.figure(scores := student.scores(judges.rows))
            notify(f"The student of depth {layers} loses {loss:.4f} of average precision.")
            yield (student, scores), loss

    if (chosen := smallest(attempts(), limit, enough)) is None:
        raise TargetOutOfReachError(
            f"No student of up to {deepest} layers stays within {limit:g} of the RUN's average "
            "precision, so nothing was exported. Give more rows to --distil, allow more with "
            "--max-loss, or export the RUN itself."
        )
    student = _finished(run, *chosen, judges.rows, wanted)
    if "guarantee" in run.record and labelled is not None:
        student = decide.promising_again(student, run.record["guarantee"], labelled)
    return Distillation(student, judges, figure, limit)


def smallest(
    attempts: Iterable[tuple[_Student, float]], limit: float, enough: float
) -> _Student | None:
    """Choose among ever deeper students with their losses, and try no more of them than needed.

    One within the `limit` is taken if its loss is at most `enough`, or if the next is no better.
    """
    kept, kept_loss = None, np.inf
    for student, loss in attempts:
        if kept_loss - loss < TOLERANCE:
            break
        if loss <= limit:
            kept, kept_loss = student, loss
        if loss <= enough:
            break
    return kept


def _text_columns(run: Run) -> list[str]:
    """Return the columns whose encoders a student replaces, or refuse a run that can have none."""
    if not run.layers or any(isinstance(part, PictureEncoder) for part in run.encoder.parts):
        raise InputError(
            "--distil shrinks a pretrained text encoder, and this model has none, or reads "
            "pictures too; export it without --distil."
        )
    if (labels := len(run.schema.label_names)) > MOST_LABELS_IN_FULL:
        raise InputError(
            f"A student can have at most {MOST_LABELS_IN_FULL:,} labels, and the RUN has "
            f"{labels:,}; export it without --distil."
        )
    return list(run.layers)


def _scores(run: Run, rows: pd.DataFrame) -> np.ndarray:
    """Score rows through the cache, so that a second try need not run the large encoder again."""
    blocks = (run.encoder.blocks(rows[part], Use.VALIDATION) for part in run.slices(rows))
    return np.concatenate(list(map(run.scores_of_encoded, blocks)))


def _without(data: Dataset, others: Dataset) -> Dataset:
    return data.take(np.flatnonzero(~np.isin(input_hashes(data), input_hashes(others))))


def _judges(
    run: Run,
    data: Dataset,
    labelled: Dataset | None,
    columns: list[str],
    random: np.random.Generator,
) -> tuple[Judges, Dataset]:
    """Return the rows that judge the students, and the shuffled rows that are left to teach."""
    data = data.take(random.permutation(len(data)))
    if labelled is not None and len(labelled) >= _FEWEST_LABELLED_JUDGES:
        return Judges(labelled.table, labelled.labels[None], "labels"), data
    roles = run.known_rows.roles(data) if run.known_rows else np.full(len(data), Role.NEW)
    if are_new := (roles >= Role.CALIBRATED).sum() >= _FEWEST_JUDGES:
        count = int(np.clip(len(data) // 5, _FEWEST_JUDGES, _MOST_JUDGES))
        chosen = np.flatnonzero(roles >= Role.CALIBRATED)[:count]
    else:
        chosen = np.argsort(-roles, kind="stable")[: max(_FEWEST_JUDGES // 2, len(data) // 10)]
    units = independent_units(data)
    rows, rest = data.table.iloc[chosen], np.flatnonzero(~np.isin(units, units[chosen]))
    if len(rest) < _FEWEST_ROWS // 4:
        raise InputError("Nearly all rows to distil on are copies, or of one group; give others.")
    if not are_new:
        rows = _spliced(rows, columns, min(_MOST_JUDGES, len(rows) * _SPLICES_A_ROW), random, 0.0)
    scores = _scores(run, rows)
    labels = random.random((_LABEL_DRAWS, *scores.shape), np.float32) < scores
    return Judges(rows, labels, "scores" if are_new else "splices"), data.take(rest)


def _lesson_rows(
    real: pd.DataFrame, columns: list[str], random: np.random.Generator
) -> pd.DataFrame:
    """Return the starts of real texts, and then spliced ones, up to a fixed size in all."""

    def start(text: str) -> str:
        words = text.split(maxsplit=_MOST_WORDS)
        return " ".join(words[:-1]) if len(words) > _MOST_WORDS else text

    whole, real = real, real[:_LESSON_ROWS]
    real = real.assign(**{column: real[column].map(start) for column in columns})
    count = min(_LESSON_ROWS - len(real), _SPLICES_A_ROW * len(real))
    rows = pd.concat([real, _spliced(whole, columns, count, random)], ignore_index=True)
    sizes = text_lengths(rows, dict.fromkeys(columns, "text"))
    return rows[sizes.cumsum() - sizes < _LESSON_CHARACTERS]


def _spliced(
    table: pd.DataFrame,
    columns: list[str],
    count: int,
    random: np.random.Generator,
    dropped: float = _DROPPED_WORDS,
) -> pd.DataFrame:
    """Make new rows, whose texts join the first half of one text and the second of another."""

    def splice(first: str, second: str) -> str:
        # A text that is written without spaces is cut between its characters.
        gap = " " if " " in first + second else ""
        head, tail = (text.split() if gap else list(text) for text in (first, second))
        middles = [round(len(words) * random.uniform(0.3, 0.7)) for words in (head, tail)]
        words = head[: middles[0]][-_WORDS_A_HALF:] + tail[middles[1] :][:_WORDS_A_HALF]
        return gap.join(word for word in words if random.random() >= dropped)

    firsts, seconds = (table.iloc[rows] for rows in random.integers(len(table), size=(2, count)))
    texts = {c: np.array(list(map(splice, firsts[c], seconds[c])), object) for c in columns}
    return firsts.assign(**texts).reset_index(drop=True)


def _student_preset(run: Run, column: str, table: pd.DataFrame) -> Preset:
    """Return the run's own encoder if it is narrow and can be cut, and else the default one."""
    own = next(
        part.preset
        for part in run.encoder.parts
        if isinstance(part, TextEmbeddingEncoder) and part.columns == [column]
    )
    is_small = own.network.depth and own.network.token_width <= _WIDEST
    if is_small and not isinstance(own.tokenizer, OwnTokenizer):
        return own
    default = load_preset(text_encoder_for(table[column].tolist()))
    if default.network.depth is None:
        raise InputError(f"A student cannot be cut from the encoder {default.name}; use another.")
    return default


def _task(run: Run, pool: Dataset, lesson: Lesson, presets: dict[str, Preset], layers: int) -> Task:
    """Encode a few rows with the run's tags, on which the student's scorers start."""
    count = min(_ROWS_TO_START, len(pool), len(lesson.rows))
    table, scores = lesson.rows[:count], lesson.scores[:count]
    tags = run.decision.apply(scores) | (scores == scores.max(axis=1, keepdims=True))
    names, options = run.schema.label_names, EncodingOptions(grows=False)
    parts = [part for part in run.encoder.parts if part.columns[0] not in presets]
    for column, preset in presets.items():
        shallow = preset._replace(network=preset.network.cut(layers).lean())
        parts.append(TextEmbeddingEncoder.fitted(table, column, shallow, options)[0])
    data = pool.take(slice(count)).replace(
        x=table, y=Labels.of(tags, names), sources=None, weights=None, groups=None, times=None
    )
    split = Split(0.2, lesson.seed)
    task = Task.create(data, None, options, split, encoder=InputEncoder(parts))
    return replace(task, schema=run.schema)


def _finished(
    run: Run, student: Run, scores: np.ndarray, rows: pd.DataFrame, wanted: np.ndarray
) -> Run:
    """Give a student its thresholds and its record, by its `scores` and the `wanted` ones."""
    record = run.record.copy()
    for key in ("guarantee", "verdict", "fine_tuning", "measured_on"):
        record.pop(key, None)  # type: ignore[misc]
    features = student.encode(rows).parts[FEATURES]
    record |= {
        "shares": student.record["shares"],
        "diagnosis": {},
        "validation_metrics": {},
        "usual_novelty": usual_novelty(student.encoder, rows, features),
    }
    decision = _matching(run.decision, wanted, scores)
    return replace(student, decision=decision, record=record, known_rows=run.known_rows)


def _matching(decision: Decision, wanted: np.ndarray, scores: np.ndarray) -> Decision:
    """Shift all thresholds alike, so that `scores` pass them as often as the `wanted` ones do."""
    cuts = logits_of(decision.thresholds)
    margins = np.sort((logits_of(scores) - cuts).ravel())[::-1]
    count = int((wanted > decision.thresholds).sum())
    shift = margins[count - 1 : count + 1].mean() if 0 < count < len(margins) else 0.0
    # Thresholds of 0 and 1 mean always and never.
    is_open = (decision.thresholds > 0) & (decision.thresholds < 1)
    thresholds = np.where(is_open, expit(cuts + shift), decision.thresholds).astype(np.float32)
    return replace(decision, thresholds=thresholds, review_thresholds=None)
