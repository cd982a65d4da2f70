"""What each check is given, and what it returns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dela_tf.data.dataset import Dataset
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.names import match

FEWEST_ROWS, FEWEST_TOGETHER, NOTICEABLE_SHARE = 10, 5, 0.1
_MOST_COLUMNS = 200


class Symptom(NamedTuple):
    """What looks wrong, and what to do about it.

    Attributes:
        cause: A sentence that says what was seen.
        remedy: What to do if the data is misread and none of the `trials` helps.
        trials: Changes to the reading options that may give the right reading.
    """

    cause: str
    remedy: str
    trials: Sequence[Mapping[str, object]] = ()


class Seen(NamedTuple):
    """Data with the `asked` options, and the number of labelled `rows` and of each label's.

    `tags` are the labels that any row has, if the rows list their tags.
    """

    data: Dataset
    asked: ReadOptions
    rows: int
    counts: np.ndarray
    tags: list[str]

    def columns(self, *kinds: str) -> list[str]:
        """Return the columns of these kinds, unless the user stated their kind."""
        own = [name for name, kind in (self.data.kinds or {}).items() if kind in kinds]
        stated = set(match(self.asked.named_inputs, own, "", required=False))
        return [name for name in own if name not in stated][:_MOST_COLUMNS]
