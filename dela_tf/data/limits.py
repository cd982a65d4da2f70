"""The sizes past which input is refused, before memory is spent on it."""

import os

from dela_tf.support.errors import InputError, TooManyCellsError

MAX_FEATURES = 2_000_000
MAX_LABELS = 100_000
MAX_PIXELS, MAX_SIDE = 80_000_000, 65_535  # Of one picture. No JPEG has a longer side.
MAX_LABEL_CELLS = 500_000_000
MAX_STREAMED_ROWS = 50_000_000  # To train on; each takes some 40 bytes of memory.
BLOCK_BYTES = 2**22  # What a stream reads at a time.
BYTES_PER_ROW = 8  # However short a row is, it takes the memory that so many bytes of text do.
_MAX_BYTES = 2**30
_MAX_ROW_BYTES = 2**24
_MOST_CELLS_OF_ANY_FILLING, _MOST_CELLS_PER_VALUE = 5_000_000, 100
_CELLS_PER_CHUNK = 4_000_000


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
            f"It unpacks past the limit of {max_bytes():,} bytes; stream it where the command and "
            "the model can, or raise DELA_MAX_BYTES if there is memory for 30 times its size."
        )


def check_shape(rows: int = 0, features: int = 0, labels: int = 0) -> None:
    """Refuse data with too many features, labels or label cells."""
    for size, limit, what in ((features, MAX_FEATURES, "features"), (labels, MAX_LABELS, "labels")):
        if size > limit:
            raise InputError(
                f"The data claims {size:,} {what}, past the limit of {limit:,}; correct the "
                "file, or reduce the data."
            )
    if rows * labels > MAX_LABEL_CELLS:
        raise TooManyCellsError(
            f"The data has {rows * labels:,} label cells (rows times labels), past the limit of "
            f"{MAX_LABEL_CELLS:,} for one array; use `sparse_labels`, stream it, or reduce it."
        )


def check_streamed_rows(rows: int) -> None:
    """Refuse to train on a stream of `rows` rows."""
    if rows > MAX_STREAMED_ROWS:
        raise InputError(
            f"The data is past the limit of {MAX_STREAMED_ROWS:,} rows for training; use a part."
        )


def check_filling(rows: int, columns: int, values: int) -> None:
    """Refuse a large table that is nearly all gaps, which would cost rows times columns."""
    if rows * columns > max(_MOST_CELLS_OF_ANY_FILLING, _MOST_CELLS_PER_VALUE * values):
        raise InputError(
            f"Its {rows:,} rows have {columns:,} different keys or columns but only {values:,} "
            "values; remove stray cells, or list varying keys in one text column."
        )


def check_row(size: int, line: int) -> None:
    """Refuse a row of `size` characters."""
    if size > _MAX_ROW_BYTES:
        raise InputError(
            f"The row that starts on line {line} runs past the limit of {_MAX_ROW_BYTES:,} "
            "characters; look for an unclosed quote or missing line breaks."
        )


def rows_per_chunk(labels: int) -> int:
    """How many rows of labels or scores to hold at a time."""
    return max(1, _CELLS_PER_CHUNK // max(1, labels))
