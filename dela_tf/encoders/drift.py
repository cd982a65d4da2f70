"""Tells when rows hold unknown values, or are far from those that a model was trained on."""

from collections import Counter
from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from dela_tf.data.matrices import Features, Matrix, dense_array, take_rows
from dela_tf.data.tables.privacy import safe_to_show
from dela_tf.encoders.input_encoder import InputEncoder
from dela_tf.encoders.numbers import NumberEncoder
from dela_tf.encoders.pretrained.embedding import EmbeddingEncoder
from dela_tf.errors import listing, notify

_EXAMPLES = 3

_FEWEST_ROWS, _ROWS_A_CHUNK, _ENOUGH_ROWS = 20, 500, 5000
_USUAL_SHARE, _ALARMING_SHARE = 0.95, 1 / 3
_WIDEST_BLOCK = 2048


class UnseenValues:
    """A count for each column, with a few examples, over any number of chunks."""

    def __init__(self, encoder: InputEncoder) -> None:
        self._encoder, self._counts = encoder, Counter[str]()
        self._examples: dict[str, list[str]] = {}

    def add(self, x: Features) -> None:
        """Take in rows that conform to the schema."""
        for part in self._encoder.parts if x.shape[0] else ():
            for column, values in part.unseen(x).items():
                if values:
                    self._counts[column] += values.total()
                    self._examples.setdefault(column, [v for v, _ in values.most_common(_EXAMPLES)])

    def notice(self) -> None:
        """Give one notice for each column that had any."""
        for column, count in self._counts.items():
            notify(
                f"In column {column!r}, {count:,} cells hold a value that training never saw, or "
                f"too seldom, such as {listing(map(safe_to_show, self._examples[column]))}; "
                "they count for nothing."
            )


class Usual(TypedDict):
    """The `limit` within which most validation rows lay, for the encoder numbered `part`.

    It bounds the distance from `center`, or without one the encoder's own `novelty`.
    """

    part: int
    center: list[float] | None
    limit: float


def usual_novelty(encoder: InputEncoder, x: Features, encoded: Matrix) -> list[Usual]:
    """Describe rows that training held out, given before and after encoding."""
    found: list[Usual] = []
    for number, rows, block in _samples(encoder, x, encoded) if x.shape[0] >= _FEWEST_ROWS else ():
        part, center = encoder.parts[number], None
        values = part.novelty(rows)
        if isinstance(part, NumberEncoder | EmbeddingEncoder) and part.width <= _WIDEST_BLOCK:
            center = dense_array(block).mean(axis=0, dtype=np.float64).round(4).tolist()
            values = _distances(block, center)
        if values is not None:
            limit = float(np.quantile(values, _USUAL_SHARE)) + 1e-3
            found.append({"part": number, "center": center, "limit": limit})
    return found


class Drift:
    """Counts the unusual rows in a sample of each chunk."""

    def __init__(self, encoder: InputEncoder, usual: list[Usual]) -> None:
        self._encoder, self._usual = encoder, {entry["part"]: entry for entry in usual}
        self._rows, self._far = 0, dict.fromkeys(self._usual, 0)

    def add(self, x: Features, encoded: Matrix) -> None:
        """Take in rows, given before and after encoding."""
        if self._rows >= _ENOUGH_ROWS or not (self._usual and x.shape[0]):
            return
        self._rows += min(x.shape[0], _ROWS_A_CHUNK)
        for number, rows, block in _samples(self._encoder, x, encoded):
            if usual := self._usual.get(number):
                center, part = usual["center"], self._encoder.parts[number]
                values = part.novelty(rows) if center is None else _distances(block, center)
                self._far[number] += int(np.sum(np.asarray(values) > usual["limit"]))

    def notice(self) -> None:
        """Give one notice for each encoder that found far too many."""
        for number, far in self._far.items():
            if self._rows >= _FEWEST_ROWS and far > _ALARMING_SHARE * self._rows:
                notify(
                    f"These rows are far from the training data: {far / self._rows:.0%} are "
                    "unusual "
                    f"in {listing(self._encoder.parts[number].columns)}, against 5% of the "
                    "validation rows. Their tags may be wrong; label some, and run `dela evaluate`."
                )


def _samples(
    encoder: InputEncoder, x: Features, encoded: Matrix
) -> Iterator[tuple[int, Features, Matrix]]:
    """Yield each encoder's number, with evenly spaced rows and their block."""
    chosen = np.linspace(0, x.shape[0] - 1, min(x.shape[0], _ROWS_A_CHUNK)).astype(int)
    rows, encoded, start = take_rows(x, chosen), encoded[chosen], 0
    for number, part in enumerate(encoder.parts):
        if part.width:
            yield number, rows, encoded[:, start : (start := start + part.width)]


def _distances(block: Matrix, center: list[float]) -> np.ndarray:
    return np.linalg.norm(dense_array(block) - center, axis=1)
