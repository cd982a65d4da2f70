"""A uniform sample of rows that arrive piece by piece."""

import numpy as np
import pandas as pd

_MOST_BYTES, _FEWEST_ROWS = 200_000_000, 100


class Reservoir:
    """Keeps the rows that drew the lowest random keys: `rows` of them, or fewer if they are large.

    Attributes:
        seen: How many rows were offered.
    """

    def __init__(self, rows: int) -> None:
        self.seen, self._rows, self._cutoff = 0, rows, 1.0
        self._random = np.random.default_rng(0)
        self._parts: list[tuple[pd.DataFrame, np.ndarray, np.ndarray]] = []

    def add(self, piece: pd.DataFrame, source: str = "") -> None:
        """Offer rows. `source` is added to their index, for messages."""
        if not self.seen:
            row_bytes = piece.memory_usage(deep=True).sum() / len(piece)
            self._rows = min(self._rows, max(_FEWEST_ROWS, int(_MOST_BYTES / row_bytes)))
        keys = self._random.random(len(piece))
        kept = np.flatnonzero(keys < self._cutoff)
        rows = piece.iloc[kept]
        if source:
            rows = rows.set_axis(rows.index.map(lambda number: f"{number} of {source}"))
        self._parts.append((rows, keys[kept], self.seen + kept))
        self.seen += len(piece)
        if sum(len(part[1]) for part in self._parts) > 1.25 * self._rows:
            self.sample()

    def sample(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows in their order of arrival, and their positions among all that were offered."""
        tables, key_parts, position_parts = zip(*self._parts, strict=True)
        keys = np.concatenate(key_parts)
        kept = np.sort(np.argsort(keys)[: self._rows])
        table = pd.concat(tables).iloc[kept]
        table.attrs = tables[0].attrs
        positions = np.concatenate(position_parts)[kept]
        self._parts = [(table, keys[kept], positions)]
        if len(keys) > self._rows:
            self._cutoff = keys[kept].max()
        return table, positions
