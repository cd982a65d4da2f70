"""Finds the known items in cells that list several."""

import re
from collections.abc import Iterable
from typing import TypedDict

from dela_tf.data.tables.privacy import Rewrites, rewritten
from dela_tf.features.entries import Entries, indicators

# Python's patterns backtrack over such a run, of which only the ends can matter.
_LONG_RUN = re.compile(r"""([ \t'"]{24})[ \t'"]+([ \t'"]{24})""")


class ListSpec(TypedDict):
    """The known items in lower case, how a cell is divided, and an indicator's value.

    The `rewrites` put a bar wherever an item certainly ends. A piece that is no known item is then
    divided again at the `separator`. Every item was in at least `fewest_rows` rows.
    """

    columns: list[str]
    vocabulary: list[str]
    rewrites: Rewrites
    separator: str
    weight: float
    fewest_rows: int


class Items:
    """One column's known items. Their order in a cell, their case and repeats play no part."""

    def __init__(self, spec: ListSpec) -> None:
        self.spec, self.positions = spec, {item: k for k, item in enumerate(spec["vocabulary"])}

    def of(self, cell: str) -> list[str]:
        """Return a cell's items, known or not."""
        pieces = rewritten(
            _LONG_RUN.sub(r"\1\2", cell.replace("\0", "").lower()), self.spec["rewrites"]
        ).split("|")
        divided = (
            [p] if p in self.positions else re.split(self.spec["separator"], p) for p in pieces
        )
        return [item for items in divided for item in items if item]

    def encode(self, cells: Iterable[str]) -> Entries:
        """Return the block, (rows, items)."""
        cells, known = list(cells), self.positions
        found = {c: sorted({known[i] for i in self.of(c) if i in known}) for c in set(cells)}
        return indicators([found[cell] for cell in cells], len(known), self.spec["weight"])
