"""How much a file holds once it is unpacked, found without parsing it."""

from collections.abc import Iterator
from pathlib import Path

from dela_tf.data import limits, sources
from dela_tf.data.readers.text import COMPRESSIONS, unpacked

_LARGE_BYTES, _MANY_ROWS = 2**28, 3_000_000


def is_large(path: Path) -> bool:
    """Say whether a file or folder is better streamed than read whole."""
    files, size, rows = sources.files_of(path), 0, 0
    for file in files if sources.is_streamable(files[0]) else ():
        with sources.errors_with_path(file):
            for more_bytes, more_rows in _sizes(file):
                size, rows = size + more_bytes, rows + more_rows
                if size > _LARGE_BYTES or rows > _MANY_ROWS:
                    return True
    return False


def _sizes(file: Path) -> Iterator[tuple[int, int]]:
    """Yield the bytes and the rows of each part of a file."""
    if sources.format_of(file) == "parquet":
        yield sources.reader_of(file).unpacked_size(file)
    else:
        is_text = sources.format_of(file) != "tfrecord"
        yield from ((len(part), is_text * part.count(b"\n")) for part in unpacked(file))


def certain_rows(files: list[Path]) -> int:
    """Count text files' lines, up to the limit of a stream, unless quotes may join some."""
    rows = 0
    packed = files[0].suffix.lower() in COMPRESSIONS
    roomy = packed or sum(file.stat().st_size for file in files) > limits.MAX_STREAMED_ROWS
    for file in files if roomy and sources.format_of(files[0]) == "delimited" else ():
        rows -= 1  # The header.
        for part in unpacked(file):
            if b'"' in part or rows > limits.MAX_STREAMED_ROWS:
                return rows
            rows += part.count(b"\n") - part.count(b"\n\n") - part.count(b"\n\r\n")
    return rows
