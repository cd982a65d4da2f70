"""What a model remembers of how usual its rows were, and the notice of unusual ones."""

from collections.abc import Iterable
from typing import TypedDict

from dela_tf.support.errors import listing, notify

FEWEST_ROWS, _ALARMING_SHARE = 20, 1 / 3


class Usual(TypedDict):
    """The `limit` within which most validation rows lay, for the encoder numbered `part`.

    It bounds the distance from `center`, or without one the encoder's own `novelty`.
    """

    part: int
    center: list[float] | None
    limit: float


def notice_far(far: int, rows: int, columns: Iterable[str]) -> None:
    """Give a notice if far too many `rows` are `far` from the training data in these columns."""
    if rows >= FEWEST_ROWS and far > _ALARMING_SHARE * rows:
        notify(
            f"These rows are far from the training data: {far / rows:.0%} are unusual in "
            f"{listing(columns)}, against 5% of the validation rows. Their tags may be wrong; "
            "label some, and run `dela evaluate`."
        )
