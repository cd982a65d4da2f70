"""Finds the columns of pictures in a table, and checks every picture before any is used."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from dela_tf.data.cells import as_text, place
from dela_tf.data.column import Column
from dela_tf.data.kinds import IMAGE, is_used
from dela_tf.data.options import ReadOptions
from dela_tf.data.pictures import SUFFIXES, Picture, as_picture, is_picture
from dela_tf.errors import InputError, listing, notify, quote

_CHECKED_SIDE = 32  # A JPEG is checked at reduced size, which still reads all of it.
_ROWS_PER_ROUND, _LISTED_FAULTS = 512, 5


def holds_pictures(column: Column) -> bool:
    """Whether the cells are pictures themselves: encoded bytes, arrays or PIL images."""
    return column.cells.dtype == object and any(map(is_picture, column.cells.dropna().head(20)))


def names_pictures(column: Column) -> bool:
    """Whether nearly all of the first filled cells end like the name of a picture file."""
    if pd.api.types.is_numeric_dtype(column.cells.dtype):
        return False
    names = [name for name in map(as_text, column.cells.dropna().head(200)) if name]
    return sum(name.lower().endswith(SUFFIXES) for name in names) > 0.9 * len(names)


def existing_pictures(table: Mapping[str, Column], free: list[str], root: Path) -> list[str]:
    """Return those of the `free` columns that hold the paths of pictures which exist."""

    def exists(name: str) -> bool:
        return any(os.path.isfile(str(as_picture(c, root).source)) for c in table[name].filled[:20])

    return [name for name in free if names_pictures(table[name]) and exists(name)]


def missing_pictures(
    table: Mapping[str, Column], kinds: Mapping[str, str], free: list[str]
) -> list[str]:
    """Return the paths that lead nowhere if there is no other input, so that they are asked for."""
    paths = [name for name in free if kinds[name] != IMAGE and names_pictures(table[name])]
    if not any(map(is_used, kinds.values())):
        return paths
    if paths:
        notify(
            f"{listing(paths)} may name pictures, but those files were not found; to use them, "
            "name their folder with --image-root."
        )
    return []


def picture_root(options: ReadOptions) -> Path:
    """Return the folder in which relative paths start."""
    return Path(options.image_root or ".").expanduser()


def to_pictures(column: Column, options: ReadOptions) -> np.ndarray:
    """Return a `Picture` per row, after decoding each new one to see that it is whole."""
    cells, root = column.cells.tolist(), picture_root(options)
    pictures = [as_picture(cell, root) for cell in cells]
    new = [row for row, cell in enumerate(cells) if not isinstance(cell, Picture)]
    faults: dict[int, str] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(new), _ROWS_PER_ROUND):
            rows = new[start : start + _ROWS_PER_ROUND]
            found = pool.map(_fault, [pictures[row] for row in rows])
            faults |= {row: fault for row, fault in zip(rows, found, strict=True) if fault}
    if faults:
        listed = "; ".join(
            f"{place(column.cells, row)}: {quote(pictures[row])} {fault}"
            for row, fault in list(faults.items())[:_LISTED_FAULTS]
        )
        summary = f"{len(faults):,} of the pictures in {column.cells.name!r} cannot be read"
        if not options.skip_bad_images:
            raise InputError(
                f"{summary} ({listed}). Mend them, name their folder with --image-root, or skip "
                "such rows with --skip-bad-images."
            )
        notify(f"{summary}, and their rows are skipped ({listed}).")
    if blank := sum(pictures[row].source is None for row in new):
        notify(
            f"{blank:,} rows have no picture in {column.cells.name!r}, and get no features of it."
        )
    for row in faults:
        pictures[row] = Picture(None, pictures[row].name, skipped=True)
    return np.fromiter(pictures, object, len(pictures))


def skipped_rows(x: object, kinds: Mapping[str, str] | None) -> np.ndarray:
    """Return the positions of the rows with a picture that was skipped."""
    if not isinstance(x, pd.DataFrame):
        return np.zeros(0, int)
    flags = [[p.skipped for p in x[name]] for name, kind in (kinds or {}).items() if kind == IMAGE]
    return np.flatnonzero(np.any(flags, axis=0))


def _fault(picture: Picture) -> str | None:
    try:
        if picture.source is not None:
            picture.image(_CHECKED_SIDE)
    except InputError as error:
        return str(error)
    return None
