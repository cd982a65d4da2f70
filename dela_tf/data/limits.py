"""The sizes past which input is refused, before memory is spent on it."""

import os

from dela_tf.errors import InputError

MAX_FEATURES = 2_000_000
MAX_LABELS = 100_000
MAX_LABEL_CELLS = 500_000_000
_MAX_BYTES = 2**30


def max_bytes() -> int:
    """The most that one file may unpack to. `DELA_MAX_BYTES` overrides it."""
    setting = os.environ.get("DELA_MAX_BYTES", str(_MAX_BYTES))
    if not setting.isdecimal():
        raise InputError(f"DELA_MAX_BYTES must be a number of bytes; it is {setting!r}.")
    return int(setting)


def check_bytes(size: int) -> None:
    """Refuse a file that unpacks to `size` bytes."""
    if size > max_bytes():
        raise InputError(
            f"It unpacks past the limit of {max_bytes():,} bytes; use a part of it, or raise "
            "DELA_MAX_BYTES if there is memory for about ten times its size."
        )


def check_shape(rows: int = 0, features: int = 0, labels: int = 0) -> None:
    """Refuse data with too many features, labels or label cells."""
    for size, limit, what in (
        (features, MAX_FEATURES, "features"),
        (labels, MAX_LABELS, "labels"),
        (rows * labels, MAX_LABEL_CELLS, "label cells (rows times labels)"),
    ):
        if size > limit:
            raise InputError(
                f"The data claims {size:,} {what}, past the limit of {limit:,}; correct the "
                "file, or reduce the data."
            )
