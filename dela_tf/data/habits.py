"""How a training file wrote things, for later files that leave it open."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Habits:
    """What a reader found out beyond the columns' kinds.

    Attributes:
        decimal_marks: The mark of each column of numbers that showed one, or was given one.
        semicolons: Whether semicolons divided the cells, as they do where decimals have commas.
        tag_vectors: Whether each row's labels were a vector of 0 and 1 in one cell.
        date_orders: The order of day, month and year in each column that needed one.
        plain_kinds: For each column that is private, copies the labels or names pictures, the
            kind that the form of its values alone would give it.
    """

    decimal_marks: dict[str, str] = field(default_factory=dict)
    semicolons: bool = False
    tag_vectors: bool = False
    date_orders: dict[str, str] = field(default_factory=dict)
    plain_kinds: dict[str, str] = field(default_factory=dict)
