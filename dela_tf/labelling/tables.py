"""Writes labelled rows as a table that `dela train` reads with no flag."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dela_tf.data import Dataset
from dela_tf.data.tables.cells import is_collection
from dela_tf.data.tables.columns import IMAGE
from dela_tf.data.tables.pictures import Picture
from dela_tf.data.tables.sources import LABELS_COLUMN, SOURCE_COLUMN
from dela_tf.data.trainable import labelled_rows
from dela_tf.data.writers import label_joiner, write_csv
from dela_tf.support.errors import InputError
from dela_tf.support.files import atomic_file, to_json


class Labelled(NamedTuple):
    """A row's `cells` by column, its `tags` or None if they are unknown, and who gave those."""

    cells: dict[str, object]
    tags: Sequence[str] | None
    source: str


def check_format(out: Path) -> None:
    """Refuse a file's name that says neither CSV nor JSON Lines."""
    if out.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"The rows are saved as a table; end {out.name} in .csv or .jsonl.")


def cells_of(data: Dataset, folder: Path) -> Iterator[dict[str, object]]:
    """Yield each row's cells as its file had them, with pictures' paths as seen from `folder`."""
    cells = (data.table if data.cells is None else data.cells).reset_index(drop=True)
    for name in (n for n in (LABELS_COLUMN, SOURCE_COLUMN) if n in cells):
        if name not in data.options.ignore:
            raise InputError(
                f"The data has a column {name!r}, which the output needs. If it holds tags, add "
                f"--label-list {name}; to replace it, add --ignore {name}."
            )
        cells = cells.drop(columns=name)
    for name in (name for name, kind in (data.kinds or {}).items() if kind == IMAGE):
        cells[name] = [_path_of(picture, folder) for picture in data.table[name]]
    return iter(cells.astype(object).to_dict("records"))


def tags_of(data: Dataset) -> list[list[str] | None]:
    """Return each row's tags, or None if nobody has labelled it."""
    rows, names = data.sparse_labels.positives.tolil().rows, data.label_names
    pairs = zip(rows, labelled_rows(data), strict=True)
    return [[names[k] for k in row] if is_labelled else None for row, is_labelled in pairs]


def _path_of(picture: Picture, folder: Path) -> str:
    if isinstance(picture.source, Path):
        return Path(os.path.relpath(picture.source, folder.absolute())).as_posix()
    if picture.source is not None and not picture.name:
        raise InputError(
            "A table cannot hold the pictures themselves; save them, and list their paths."
        )
    return picture.name


def save(out: Path, rows: Iterable[Labelled], columns: Sequence[str], names: Sequence[str]) -> None:
    """Replace a file with the rows' `columns`, and then their tags and sources."""
    with atomic_file(out) as staged:
        append(staged, rows, columns, names, out.suffix.lower())


def append(
    path: Path, rows: Iterable[Labelled], columns: Sequence[str], names: Sequence[str], suffix: str
) -> None:
    """Add rows to a file. An empty or absent CSV file gets its header first."""
    header, join = [*columns, LABELS_COLUMN, SOURCE_COLUMN], label_joiner(names)
    with path.open("a", encoding="utf-8", errors="replace", newline="") as stream:
        if suffix == ".jsonl":
            for cells, tags, source in rows:
                values = [*(_plain(cells.get(name)) for name in columns), tags, source]
                stream.write(to_json(dict(zip(header, values, strict=True)), None) + "\n")
            return
        lines = (
            [
                *(_cell(cells.get(n)) for n in columns),
                "" if tags is None else join(list(tags)) or "[]",
                source,
            ]
            for cells, tags, source in rows
        )
        write_csv(stream, [header] * (not stream.tell()))
        write_csv(stream, lines)


def _plain(cell: object) -> object:
    if is_collection(cell) or isinstance(cell, str | int | float | bool):
        return cell
    return None if pd.isna(cell) else str(cell)


def _cell(cell: object) -> object:
    if is_collection(cell):
        return to_json(cell, None)
    return "" if pd.isna(cell) else _plain(cell)
