"""Finds each categorical cell among the known values."""

import re
from collections.abc import Mapping, Sequence
from typing import TypedDict

from dela_tf.data.matrices import Features
from dela_tf.data.tables.cells import BOOLEAN_WORDS
from dela_tf.features.entries import Entries, indicators

UNKNOWN, _FEATURELESS = -1, -2
_WHOLE_NUMBER = re.compile(r"([0-9]+)(?:\.0+)?")


class CategorySpec(TypedDict):
    """Each column's known values, and the value of an indicator that is on.

    `spellings` maps the `loosely` spelt form of a value to that value, where only one of the
    training rows' values has that form. A known value without a feature is among them too.
    Every value was in at least `fewest_rows` rows.
    """

    columns: list[str]
    vocabularies: list[list[str]]
    weight: float
    spellings: list[dict[str, str]]
    fewest_rows: int


def normal(value: str) -> str:
    """Fold the case of yes/no and true/false, which spreadsheets change."""
    return value.lower() if value.lower() in BOOLEAN_WORDS else value


def loosely(value: str) -> str:
    """Drop what spreadsheets and people change: case, leading zeros, and a final `.0`."""
    whole = _WHOLE_NUMBER.fullmatch(value := value.replace("\0", ""))
    return whole[1].lstrip("0") or "0" if whole else value.lower()


def feature_keys(spec: CategorySpec) -> list[str]:
    """Return "column:value" for each feature."""
    return [f"{i}:{value}" for i, values in enumerate(spec["vocabularies"]) for value in values]


class Categories:
    """All categorical columns, whose `positions` are by "column:value" and "column~loose form"."""

    def __init__(self, spec: CategorySpec) -> None:
        self.spec, self.positions = spec, {key: k for k, key in enumerate(feature_keys(spec))}
        self.width = len(self.positions)
        for i, spellings in enumerate(spec["spellings"]):
            for form, value in spellings.items():
                self.positions[f"{i}~{form}"] = self.positions.get(f"{i}:{value}", _FEATURELESS)

    def find(self, column: int, cells: Sequence[str]) -> list[int]:
        """Return each cell's feature. A cell without one gets a negative number."""
        find = self.positions.get
        found = {
            cell: find(f"{column}:{normal(cell)}", find(f"{column}~{loosely(cell)}", UNKNOWN))
            for cell in set(cells)
        }
        return [found[cell] for cell in cells]

    def encode(self, x: Features | Mapping[str, Sequence[str]]) -> Entries:
        """Return the block, (rows, values)."""
        columns = [self.find(i, list(x[name])) for i, name in enumerate(self.spec["columns"])]
        found = [[k for k in row if k >= 0] for row in zip(*columns, strict=True)]
        return indicators(found, self.width, self.spec["weight"])
