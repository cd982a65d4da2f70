"""Blank label cells, which may mean "no" or "nobody has looked"."""

from dataclasses import dataclass

import numpy as np

from dela_tf.data.options import ReadOptions
from dela_tf.errors import InputError, listing

_FEW_ROWS = 5


@dataclass(frozen=True, eq=False)
class Blanks:
    """What some rows show of their label columns.

    Attributes:
        columns: The indicator columns, or the one column of tags.
        blank: How many cells of each are blank, (columns,).
        spelt_no: Whether each also has a way to write "no", such as 0 or `[]`, (columns,).
        filled: Whether any cell is filled at all.
    """

    columns: list[str]
    blank: np.ndarray
    spelt_no: np.ndarray
    filled: bool

    def joined(self, other: "Blanks | None") -> "Blanks":
        """Return what these rows and others of the same file show together."""
        if other is None or other.columns != self.columns:
            return self
        totals = self.blank + other.blank, self.spelt_no | other.spelt_no
        return Blanks(self.columns, *totals, self.filled or other.filled)

    def check(self, options: ReadOptions) -> None:
        """Ask what blanks mean, if they are more than a few and nothing shows it."""
        unclear = np.flatnonzero((self.blank > _FEW_ROWS) & ~self.spelt_no)
        if len(unclear) and self.filled and not (options.blank_is_no or options.blank_is_unknown):
            raise InputError(
                f"{self.blank[unclear].max():,} rows are blank in "
                f"{listing(self.columns[k] for k in unclear)}, and nothing shows what that means. "
                "Add --blank-is-no if the tags do not apply to those rows, or --blank-is-unknown "
                "if nobody has labelled them."
            )
