"""Tells when rows hold unknown values, or are far from those that a model was trained on."""

import functools
from collections import Counter

import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import Features, Matrix, dense_array, take_rows
from dela_tf.data.tables.privacy import safe_to_show
from dela_tf.encoders.base import Tensors
from dela_tf.encoders.embedding import EmbeddingEncoder
from dela_tf.encoders.input_encoder import InputEncoder
from dela_tf.encoders.numbers import NumberEncoder
from dela_tf.features.novelty import FEWEST_ROWS, Usual, notice_far
from dela_tf.layers.tensors import Block, dense_columns
from dela_tf.support.errors import listing, notify

_EXAMPLES = 3

_ROWS_A_CHUNK, _ENOUGH_ROWS = 500, 5000
_USUAL_SHARE = 0.95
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


def usual_novelty(
    encoder: InputEncoder, x: Features, encoded: Matrix, was_trained: bool = False
) -> list[Usual]:
    """Describe rows, given before and after encoding. They are best such as were held out."""
    found: list[Usual] = []
    x, encoded = _sample(x, encoded)
    for number, (part, span) in enumerate(zip(encoder.parts, encoder.spans(), strict=True)):
        if x.shape[0] < FEWEST_ROWS or not part.width:
            continue
        center, values = None, part.novelty(x, was_trained)
        if isinstance(part, NumberEncoder | EmbeddingEncoder) and part.width <= _WIDEST_BLOCK:
            center = dense_array(encoded[:, span]).mean(axis=0, dtype=np.float64).round(4).tolist()
            values = _distances(encoded[:, span], center)
        if values is not None:
            limit = float(np.quantile(values, _USUAL_SHARE)) + 1e-3
            found.append({"part": number, "center": center, "limit": limit})
    return found


class Drift:
    """Finds the rows that are far from the training data in any of their inputs."""

    def __init__(self, encoder: InputEncoder, usual: list[Usual]) -> None:
        self._encoder, self._usual = encoder, usual
        self._rows, self._far = 0, np.zeros(len(usual), int)

    def far(self, x: Features, encoded: Matrix) -> np.ndarray:
        """Mark rows, (rows,), that are given before and after encoding, and count them."""
        beyond = np.zeros((len(self._usual), x.shape[0]), bool)
        for own, usual in zip(beyond, self._usual, strict=True):
            part, span = self._encoder.parts[usual["part"]], self._encoder.spans()[usual["part"]]
            center = usual["center"]
            values = part.novelty(x) if center is None else _distances(encoded[:, span], center)
            own[:] = np.asarray(values) > usual["limit"]
        self._rows, self._far = self._rows + x.shape[0], self._far + beyond.sum(axis=1)
        return beyond.sum(axis=0) > 0

    def add(self, x: Features, encoded: Matrix) -> None:
        """Count those in a sample of these rows, until enough have been seen."""
        if self._rows < _ENOUGH_ROWS and x.shape[0] > 1:
            self.far(*_sample(x, encoded))

    def notice(self) -> None:
        """Give one notice for each encoder that found far too many."""
        for usual, far in zip(self._usual, self._far, strict=True):
            notice_far(far, self._rows, self._encoder.parts[usual["part"]].columns)


def far_graph(
    encoder: InputEncoder, usual: list[Usual], features: Block, inputs: Tensors | None
) -> tf.Tensor | None:
    """Do as `Drift.far` does with TensorFlow ops. Without raw `inputs`, only distances count."""
    beyond = []
    for each in usual:
        part, span = encoder.parts[each["part"]], encoder.spans()[each["part"]]
        if each["center"] is not None:
            offsets = dense_columns(features, span.start, part.width) - each["center"]
            beyond.append(tf.reduce_sum(offsets * offsets, axis=1) > each["limit"] ** 2)
        elif inputs is not None:
            beyond.append(part.novelty_graph(inputs) > each["limit"])
    return functools.reduce(tf.logical_or, beyond) if beyond else None


def _sample(x: Features, encoded: Matrix) -> tuple[Features, Matrix]:
    """Return evenly spaced rows, before and after encoding."""
    chosen = np.linspace(0, x.shape[0] - 1, min(x.shape[0], _ROWS_A_CHUNK)).astype(int)
    return take_rows(x, chosen), encoded[chosen]


def _distances(block: Matrix, center: list[float]) -> np.ndarray:
    return np.linalg.norm(dense_array(block) - center, axis=1)
