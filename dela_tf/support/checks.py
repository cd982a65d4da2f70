"""Range checks for options, shared by layers, models and recipes."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from dela_tf.support.errors import listing, require


def is_number(value: Any) -> bool:
    """Whether `value` is a finite number and not a Boolean."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def count(name: str, value: Any, least: int = 1) -> int:
    """Return `value` if it is a whole number of at least `least`."""
    whole = is_number(value) and isinstance(value, Integral)
    require(whole and value >= least, name, f"a whole number of at least {least}", value)
    return int(value)


def optional_count(name: str, value: Any, least: int = 1) -> int | None:
    """Like `count`, but None passes."""
    return None if value is None else count(name, value, least)


def positive(name: str, value: Any) -> float:
    """Return `value` if it is a number above 0."""
    require(is_number(value) and value > 0, name, "a number above 0", value)
    return float(value)


def non_negative(name: str, value: Any) -> float:
    """Return `value` if it is a number of at least 0."""
    require(is_number(value) and value >= 0, name, "a number of at least 0", value)
    return float(value)


def fraction(name: str, value: Any) -> float:
    """Return `value` if it lies in [0, 1)."""
    require(is_number(value) and 0 <= value < 1, name, "at least 0 and below 1", value)
    return float(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    known = isinstance(value, str) and value in choices
    require(known, name, f"one of {listing(choices, limit=30)}", value)
    return str(value)


def share(name: str, value: Any) -> float:
    """Return `value` if it lies in (0, 1]."""
    require(is_number(value) and 0 < value <= 1, name, "above 0 and at most 1", value)
    return float(value)


def flag(name: str, value: Any) -> bool:
    """Return `value` if it is a Boolean."""
    require(isinstance(value, bool), name, "true or false", value)
    return bool(value)


def probability(name: str, value: object) -> float:
    """Return `value` if it lies in (0, 1)."""
    number = value if isinstance(value, Real) and is_number(value) else math.nan
    require(0 < float(number) < 1, name, "above 0 and below 1, such as 0.9", value)
    return float(number)
