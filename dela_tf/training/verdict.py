"""Compares a teacher, its student and people's rows alone, on the rows that people labelled."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from dela_tf.data import Dataset
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import Features
from dela_tf.data.row_keys import content_keys
from dela_tf.data.trainable import labelled_rows
from dela_tf.metrics.cells import Cells
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE, Bootstrap
from dela_tf.run.predictor import Figure, Verdict, WeakTag
from dela_tf.training.held_out import HeldOut
from dela_tf.training.task import Task

_METRICS = ("micro_f1", "micro_precision", "micro_recall")
_WEAK_F1, _FEWEST_MISTAKES, _MOST_WEAK_TAGS, _MOST_CELLS = 0.6, 3, 10, 5_000_000


def teacher_answers(data: Dataset, table: Features) -> Labels:
    """Return a model's labels, among `data`, for the rows of a `table` with the same inputs."""
    taught = np.flatnonzero(data.by_model & labelled_rows(data))
    places = dict(zip(content_keys(data.take(taught)).tolist(), taught.tolist(), strict=True))
    keys = content_keys(Dataset(table, None, [], data.feature_names, data.kinds)).tolist()
    rows = np.array([places.get(key, -1) for key in keys], int)
    return data.sparse_labels[np.maximum(rows, 0)].only(rows >= 0)


def verdict(
    task: Task, held: HeldOut, logits: Mapping[str, np.ndarray], decisions: Mapping[str, Decision]
) -> Verdict | None:
    """Judge each candidate by its `logits` for the held-out cells, if those rows are enough.

    A candidate without a decision gives as many tags as the rows have. If the teacher has labelled
    enough of the rows, all are judged on those alone, and the teacher too.
    """
    cells = held.cells
    count = int(cells.row.max(initial=-1)) + 1
    if count < FEWEST_ROWS_TO_QUOTE or not Cells.keeps_all((count, cells.width)):
        return None
    y, rows = _matrix(cells, cells.truth, np.nan), np.arange(count)
    tags, units = {}, task.units
    answers = task.teacher_answers
    if task.folds is not None:
        units = None if units is None else units[held.positions]
        answers = answers and answers[held.positions]
    if answers is not None and (~answers.unlabelled[:count]).sum() >= FEWEST_ROWS_TO_QUOTE:
        rows = np.flatnonzero(~answers.unlabelled[:count])
        tags["teacher"] = answers[:count].positives.toarray()
    for name, own in logits.items():
        scores = task.undecided.coherent(_matrix(cells, expit(own), 0.0))
        cut = np.quantile(expit(own), 1 - cells.truth.mean())
        tags[name] = decisions[name].apply(scores) if name in decisions else scores > cut
    groups = units[rows] if units is not None and len(np.unique(units)) < len(units) else None
    figures = {name: _figures(y[rows], own[rows], groups) for name, own in tags.items()}
    weak = _weak_tags(y[rows], tags.get("teacher", tags["student"])[rows], task.schema.label_names)
    return {"rows": len(rows), "figures": figures, "weak_tags": weak}


def _matrix(cells: Cells, values: np.ndarray, elsewhere: float) -> np.ndarray:
    matrix = np.full((cells.row.max() + 1, cells.width), elsewhere, np.float32)
    matrix[cells.row, cells.label] = values
    return matrix


def _figures(y: np.ndarray, tags: np.ndarray, groups: np.ndarray | None) -> dict[str, Figure]:
    (bootstrap := Bootstrap()).update(y, tags.astype(np.float32), tags, groups)
    values, intervals = bootstrap.samples()[0], bootstrap.intervals()
    return {
        name: {"value": float(values[name][0]), "interval": intervals[name]} for name in _METRICS
    }


def _weak_tags(y: np.ndarray, tags: np.ndarray, names: list[str]) -> list[WeakTag]:
    """Return the tags with several mistakes and a low F1, those with the most mistakes first."""
    right, false, missed = (
        (tags & (y == 1)).sum(axis=0),
        (tags & (y == 0)).sum(axis=0),
        (~tags & (y == 1)).sum(axis=0),
    )
    wrong = false + missed
    weak = np.flatnonzero(
        (wrong >= _FEWEST_MISTAKES) & (2 * right < _WEAK_F1 * (2 * right + wrong))
    )
    return [
        {
            "label": names[k],
            "right": int(right[k]),
            "false": int(false[k]),
            "missed": int(missed[k]),
        }
        for k in weak[np.argsort(-wrong[weak], kind="stable")][:_MOST_WEAK_TAGS]
    ]
