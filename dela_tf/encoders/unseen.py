"""Counts the values that a trained model does not know."""

from collections import Counter

from dela_tf.data.matrices import Features
from dela_tf.data.privacy import safe_to_show
from dela_tf.encoders.input_encoder import InputEncoder
from dela_tf.errors import listing, notify

_EXAMPLES = 3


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
