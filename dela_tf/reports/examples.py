"""The rows that a report shows: the surest mistakes, and each label's best and worst pictures."""

import base64
import io
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from dela_tf.data import Dataset
from dela_tf.data.tables.columns import IMAGE
from dela_tf.data.tables.pictures import Picture
from dela_tf.encoders.input_encoder import token_block
from dela_tf.reports.reasons import effects, leading_words, reasons
from dela_tf.run.run import Run

_EACH, _PASSAGE = 8, 150

MOST_LABELS = 40
_PER_GROUP, _SIDE = 4, 112


class Mistake(NamedTuple):
    """One label of one row, by their positions."""

    score: float
    row: int
    label: int


class WorstMistakes:
    """Takes rows in chunks, and keeps the highest `wrongly_given` and the lowest `missed`."""

    def __init__(self) -> None:
        self.wrongly_given: list[Mistake] = []
        self.missed: list[Mistake] = []
        self._rows = 0

    def update(self, y: np.ndarray, scores: np.ndarray, predicted: np.ndarray) -> None:
        """Add (rows, labels) labels, scores and Booleans."""
        for kept, cells, sign in (
            (self.wrongly_given, predicted & (y == 0), -1),
            (self.missed, ~predicted & (y == 1), 1),
        ):
            rows, labels = np.nonzero(cells)
            worst = np.argsort(sign * scores[rows, labels], kind="stable")[:_EACH]
            kept += [
                Mistake(float(scores[r, k]), self._rows + int(r), int(k))
                for r, k in zip(rows[worst], labels[worst], strict=True)
            ]
            kept[:] = sorted(kept, reverse=sign < 0)[:_EACH]
        self._rows += len(y)


class Case(NamedTuple):
    """One picture under one label. `row` counts from 1.

    `seen_at` says, row by row of a grid and from 0 to 1, where the label was seen, if known.
    """

    address: str
    name: str
    row: int
    score: float
    seen_at: list[float]


def thumbnail(picture: Picture) -> str:
    """Return a small JPEG of the picture as a `data:` address."""
    image = picture.image(_SIDE).convert("RGBA")
    image.thumbnail((_SIDE, _SIDE))
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    flat.save(content := io.BytesIO(), "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def gallery(run: Run, data: Dataset, scores: np.ndarray) -> dict[str, dict[str, list[Case]]]:
    """For the commonest labels, pick the surest hits and the worst mistakes among `data`'s rows.

    `data` is conformed, and `scores` is (rows, labels). Only the first column of pictures is shown.
    """
    columns = [name for name, kind in (run.schema.kinds or {}).items() if kind == IMAGE]
    if not columns:
        return {}
    pictures, given = data.table[columns[0]].to_numpy(), run.decision.apply(scores)
    present, small = np.array([p.source is not None for p in pictures]), cache(thumbnail)
    y = data.labels if data.has_labels else np.full(scores.shape, np.nan)
    counts = (y == 1).sum(axis=0) + given.sum(axis=0)

    def cases(label: int, rows: np.ndarray, sign: int) -> list[tuple[int, int]]:
        chosen = np.flatnonzero(rows & present)
        chosen = chosen[np.argsort(-sign * scores[chosen, label], kind="stable")[:_PER_GROUP]]
        return [(label, row) for row in chosen.tolist()]

    shown = {
        run.schema.label_names[k]: {
            "surest": cases(k, given[:, k] & (y[:, k] != 0), 1),
            "wrongly given": cases(k, given[:, k] & (y[:, k] == 0), 1),
            "missed": cases(k, ~given[:, k] & (y[:, k] == 1), -1),
        }
        for k in np.argsort(-counts, kind="stable")[:MOST_LABELS]
        if counts[k]
    }
    seen = _seen_at(
        run, data, columns[0], [p for own in shown.values() for g in own.values() for p in g]
    )
    return {
        name: {
            title: [
                Case(
                    small(pictures[i]), str(pictures[i]), i + 1, scores[i, k], seen.get((k, i), [])
                )
                for k, i in group
            ]
            for title, group in groups.items()
        }
        for name, groups in shown.items()
    }


def _seen_at(
    run: Run, data: Dataset, column: str, cases: list[tuple[int, int]]
) -> dict[tuple[int, int], list[float]]:
    """Return each grid cell's share of the strongest effect, for pairs of a label and a row."""
    block = token_block([part.columns[0] for part in run.encoder.parts].index(column))
    if not cases or not any(block in each.token_blocks for each in run.model.scorers):
        return {}
    found = effects(run, data.table.iloc[[row for _, row in cases]], [[k] for k, _ in cases])
    cells = (np.maximum(own.tokens[block], 0) for (own,) in found)
    return {
        case: (own / max(own.max(), 1e-9)).tolist() for case, own in zip(cases, cells, strict=True)
    }


def passages(run: Run, row: pd.DataFrame, labels: list[int]) -> dict[str, list[tuple[str, bool]]]:
    """For each label, cut one row's text around its strongest word, and mark the leading words."""
    shown: dict[str, list[tuple[str, bool]]] = {}
    for label, found in zip(labels, next(reasons(run, row, [labels])), strict=True):
        shown[name := run.schema.label_names[label]] = []
        if not found:
            continue
        best, leading = (
            max(found, key=lambda each: each.effect),
            set(map(str.lower, leading_words(found))),
        )
        text, start = best.word.string, max(0, best.word.start() - _PASSAGE)
        end, pieces = best.word.end() + _PASSAGE, [("…" * (start > 0), False)]
        for column, word, _ in found:
            if column == best.column and start <= word.start() < end and word[0].lower() in leading:
                pieces += [(text[start : word.start()], False), (word[0], True)]
                start = word.end()
        shown[name] = [*pieces, (text[start:end] + "…" * (end < len(text)), False)]
    return shown
