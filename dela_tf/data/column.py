"""One column of a table, before its kind is known."""

from functools import cached_property

import pandas as pd

from dela_tf.data.cells import text_column
from dela_tf.data.numbers import Readings


class Column:
    """A column's raw `cells`, parsed at most once for inference and conversion together."""

    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells

    @cached_property
    def readings(self) -> Readings:
        """The cells as numbers."""
        return Readings.of(self.cells)

    @cached_property
    def texts(self) -> pd.Series:
        """The cells as text, which is "" where one is missing."""
        return text_column(self.cells)

    @property
    def filled(self) -> pd.Series:
        """The texts that are not empty."""
        return self.texts[self.texts != ""]
