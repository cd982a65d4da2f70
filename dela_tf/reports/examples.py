"""The rows that a report shows: each label's mistakes, and its surest pictures."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.matrices import dense_array
from dela_tf.data.tables.columns import IMAGE
from dela_tf.reasons.explainer import Explainer
from dela_tf.reasons.markup import SMALL, reasons_html, row_html
from dela_tf.reports.attribution import row_drivers
from dela_tf.run.run import Run

MOST_MISTAKES, MOST_WITH_PICTURES = 10_000, 1500
_MOST_EXPLAINED_PICTURES, _MOST_EXPLAINED_MATRIX_ROWS = 100, 30
_LABELS_WITH_HITS, _HITS_A_LABEL, _SHOWN_FEATURES, _SHOWN_CHARACTERS = 40, 4, 8, 300


class Case(NamedTuple):
    """One label of one row, by their positions, and whether the model `applied` it."""

    row: int
    label: int
    score: float
    applied: bool


class Mistakes:
    """Takes rows in chunks, counts their mistakes, and keeps `most` of them."""

    def __init__(self, most: int) -> None:
        self.count, self._most, self._rows = 0, most, 0
        self._kept = np.zeros((0, 4))

    def update(self, y: np.ndarray, scores: np.ndarray, predicted: np.ndarray) -> None:
        """Add (rows, labels) labels, scores and Booleans."""
        rows, labels = np.nonzero(np.where(predicted, y == 0, y == 1))
        new = np.stack(
            [self._rows + rows, labels, scores[rows, labels], predicted[rows, labels]], 1
        )
        self.count, self._rows = self.count + len(new), self._rows + len(y)
        cases = np.vstack([self._kept, new])
        cases = cases[np.lexsort((-abs(1 - cases[:, 3] - cases[:, 2]), cases[:, 1]))]
        # Each label's surest mistakes come first, so that a common label cannot crowd out the rest.
        turns = np.arange(len(cases)) - np.searchsorted(cases[:, 1], cases[:, 1])
        self._kept = cases[np.argsort(turns, kind="stable")[: self._most]]

    @property
    def cases(self) -> list[Case]:
        """The kept mistakes, the surest first."""
        found = (Case(int(row), int(k), score, bool(on)) for row, k, score, on in self._kept)
        return sorted(found, key=lambda case: -case.score if case.applied else case.score - 1)


def surest_hits(run: Run, data: Dataset) -> list[Case]:
    """Pick the best-scored rows that are not known to be wrong, for the most applied labels."""
    hits = run.decision.apply(scores := run.scores(data.x))
    hits &= data.labels != 0 if data.has_labels else True
    return [
        Case(row, label, scores[row, label], True)
        for label in np.argsort(-hits.sum(axis=0), kind="stable")[:_LABELS_WITH_HITS].tolist()
        for row in np.argsort(-scores[:, label] * hits[:, label])[:_HITS_A_LABEL].tolist()
        if hits[row, label]
    ]


def has_pictures(run: Run) -> bool:
    """Say whether the run reads a column of pictures."""
    return IMAGE in (run.schema.kinds or {}).values()


class Shown(NamedTuple):
    """A case, with the HTML of its `row` and of `why` the model applied the label."""

    case: Case
    row: str
    why: str


def shown(run: Run, data: Dataset, cases: Sequence[Case]) -> list[Shown]:
    """Show conformed rows. Where reasons are slow to find, only the first cases get them."""
    if not cases:
        return []
    rows, applied = sorted({case.row for case in cases}), [case for case in cases if case.applied]
    if run.schema.kinds is None:
        inputs = {row: _features_html(run, data, row) for row in rows}
        why = _feature_reasons(run, data, applied[:_MOST_EXPLAINED_MATRIX_ROWS])
    else:
        explainer, labels = Explainer.of(run), defaultdict[int, list[int]](list)
        cells = dict(zip(rows, explainer.cells(data.table.iloc[rows]), strict=True))
        inputs = {k: row_html(cells[k], explainer.kinds, SMALL, _SHOWN_CHARACTERS) for k in rows}
        for case in applied[: _MOST_EXPLAINED_PICTURES if has_pictures(run) else None]:
            labels[case.row].append(case.label)
        found = explainer.reasons(data.table.iloc[list(labels)], list(labels.values()))
        why = {
            (row, label): reasons_html(each, cells[row])
            for (row, own), reasons in zip(labels.items(), found, strict=True)
            for label, each in zip(own, reasons, strict=True)
        }
    return [Shown(case, inputs[case.row], why.get(case[:2], "")) for case in cases]


def _features_html(run: Run, data: Dataset, row: int) -> str:
    """Show a matrix row's largest values."""
    values, names = dense_array(data.x[row : row + 1]).ravel(), run.schema.feature_names
    if len(names) != len(values):
        return ""
    largest = np.sort(np.argsort(-abs(np.nan_to_num(values)))[:_SHOWN_FEATURES])
    cells = {names[k]: f"{values[k]:.4g}" for k in largest if values[k]}
    return row_html(cells, dict.fromkeys(cells, ""), SMALL, _SHOWN_CHARACTERS)


def _feature_reasons(run: Run, data: Dataset, cases: Sequence[Case]) -> dict[tuple[int, int], str]:
    """Name the features of a matrix that raise each case's score most."""
    found = {}
    for row, label, *_ in cases if run.encoder.width else ():
        drivers = row_drivers(run, data, row, 3)[run.schema.label_names[label]]
        chips = (f'<bdi class="chip">{escape(name)}</bdi>' for name, gain in drivers if gain > 0)
        found[row, label] = f'<div class="why">{" ".join(chips)}</div>'
    return found
