"""The kinds of column, to which an encoder can add its own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dela_tf.data.column import Column

NUMBER, CATEGORY, WORDS, CHARACTERS = "number", "category", "text", "characters"
IMAGE, DATETIME, LIST, VECTOR = "image", "datetime", "list", "vector"
IDENTIFIER, DATE, EMPTY, LABEL_COPY = "identifier", "date", "empty", "label copy"


@dataclass(frozen=True)
class ColumnKind:
    """How a table's reader finds and converts the columns of one kind.

    Attributes:
        name: What `Dataset.kinds` and `dela inspect` call it.
        recognises: Says whether a column is of this kind. It is asked before the built-in rules.
        convert: Gives the values to keep in `Dataset.x`, of shape (rows,). Defaults to the text.
    """

    name: str
    recognises: Callable[[Column], bool] | None = None
    convert: Callable[[Column], np.ndarray] | None = None


ADDED_KINDS: dict[str, ColumnKind] = {}


def is_used(kind: str) -> bool:
    """Whether models read the columns of this kind."""
    return kind not in (IDENTIFIER, DATE, EMPTY, LABEL_COPY)
