"""Each label's best and worst pictures, small enough to go into the page."""

import base64
import io
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from dela_tf.data import Dataset
from dela_tf.data.kinds import IMAGE
from dela_tf.data.pictures import Picture
from dela_tf.run.run import Run

MOST_LABELS = 40
_PER_GROUP, _SIDE = 4, 112


class Case(NamedTuple):
    """One picture under one label. `row` counts from 1."""

    address: str
    name: str
    row: int
    score: float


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

    def cases(label: int, rows: np.ndarray, sign: int) -> list[Case]:
        chosen = np.flatnonzero(rows & present)
        chosen = chosen[np.argsort(-sign * scores[chosen, label], kind="stable")[:_PER_GROUP]]
        return [
            Case(small(pictures[i]), str(pictures[i]), i + 1, scores[i, label])
            for i in chosen.tolist()
        ]

    return {
        run.schema.label_names[k]: {
            "surest": cases(k, given[:, k] & (y[:, k] != 0), 1),
            "wrongly given": cases(k, given[:, k] & (y[:, k] == 0), 1),
            "missed": cases(k, ~given[:, k] & (y[:, k] == 1), -1),
        }
        for k in np.argsort(-counts, kind="stable")[:MOST_LABELS]
        if counts[k]
    }
