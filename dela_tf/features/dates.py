"""A date's features: the day of the week, the month, the time of day and the trend."""

import calendar
from collections.abc import Iterable
from typing import TypedDict

import numpy as np

HOURS_A_PART = 3
MINOR = 0.5  # The weight of all that is not the day of the week.
NAMES = (
    *(f"is a {day}" for day in calendar.day_name),
    *(f"is in {month}" for month in calendar.month_name[1:]),
    *(f"is from {h}:00 to {h + HOURS_A_PART}:00" for h in range(0, 24, HOURS_A_PART)),
    *("is late in the month", "is recent", "is missing"),
)


class DateSpec(TypedDict):
    """How dates are spelt, and the training rows' `first` and `last` day, counted from 1970."""

    columns: list[str]
    rewrites: list[tuple[str, str]]
    missing: str
    first: int
    last: int


def date_features(cells: Iterable[str], spec: DateSpec) -> np.ndarray:
    """Encode ISO 8601 texts, with "" for a missing one, to float32 of shape (rows, len(NAMES))."""
    moments = np.array(list(cells), "datetime64[s]")
    present = ~np.isnat(moments)
    hours, days, months = (moments[present].astype(f"datetime64[{unit}]") for unit in "hDM")
    day, days = (days - months).astype(int) + 1, days.astype(int)
    trend = np.clip((days - spec["first"]) / (spec["last"] - spec["first"]), 0, 1)
    minor = (
        np.eye(12)[months.astype(int) % 12],
        np.eye(24 // HOURS_A_PART)[hours.astype(int) % 24 // HOURS_A_PART],
        (day - 16) / 15,
        2 * trend - 1,
    )
    block = np.zeros((len(moments), len(NAMES)), np.float32)
    block[present, :-1] = np.hstack([np.eye(7)[(days + 3) % 7], MINOR * np.column_stack(minor)])
    block[:, -1] = ~present
    return block
