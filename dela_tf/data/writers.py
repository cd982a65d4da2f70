"""Writes predictions as CSV, JSON Lines or Parquet."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from dela_tf.data.tables.cells import as_plain_cell
from dela_tf.support import remote
from dela_tf.support.errors import InputError, listing
from dela_tf.support.files import PathLike, atomic_file, to_json

FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}


def write_csv(stream: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    """Write rows in which no cell can become a formula."""
    plain = csv.writer(stream, lineterminator="\n")
    quoted = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        # Where the locale splits at semicolons, a formula could begin after one inside a cell.
        hidden = any(isinstance(cell, str) and re.search(r"[;\t\r]", cell) for cell in row)
        (quoted if hidden else plain).writerow(map(as_plain_cell, row))


def write_table(stream: TextIO, table: pd.DataFrame, header: bool = True) -> None:
    """Write a table, as `write_csv` does."""
    write_csv(stream, [*[list(table)] * header, *table.itertuples(index=False)])


def save_table(path: Path, table: pd.DataFrame, header: bool = True) -> None:
    """Replace a CSV file with this table."""
    with atomic_file(path) as staged, staged.open("w", encoding="utf-8", newline="") as stream:
        write_table(stream, table, header)


def label_joiner(names: Sequence[str]) -> Callable[[list[str]], str]:
    """Puts some of `names` into one cell: joined by "|", or as JSON if that would be misread."""
    joinable = not any(re.search(r"[,;|\n]|^[\[({]", name) for name in names)
    return "|".join if joinable else lambda labels: to_json(labels, indent=None)


@dataclass(frozen=True)
class Predictions:
    """Each row's identifier and label names, and optionally more about it.

    Attributes:
        far: Whether each row is far from the training data, (rows,).
        sources: Which model gave each row's labels, if a teacher was asked about some.
        asked: For such a row, "answered" or "no answer", and for any other an empty text.
    """

    id_name: str
    ids: Sequence[object]
    labels: list[list[str]]
    label_names: list[str]
    scores: np.ndarray | None = None
    review: list[list[str]] | None = None
    why: list[dict[str, list[str]]] | None = None
    far: np.ndarray | None = None
    sources: list[str] | None = None
    asked: list[str] | None = None

    def _score_columns(self) -> list[str]:
        return [] if self.scores is None else [f"score_{name}" for name in self.label_names]

    def _columns(self) -> dict[str, Sequence[object]]:
        """Return every column but the scores."""
        far = None if self.far is None else self.far.tolist()
        given = {"labels": self.labels, "review": self.review, "why": self.why, "far": far}
        given |= {"label_source": self.sources, "asked": self.asked}
        columns = {name: cells for name, cells in given.items() if cells is not None}
        is_taken = self.id_name in (*columns, "scores", *self._score_columns())
        return {"id" if is_taken else self.id_name: self.ids, **columns}

    def _row_scores(self, row: int) -> list[float]:
        # Through text, to keep float32's short form.
        return [] if self.scores is None else [float(str(score)) for score in self.scores[row]]

    def records(self) -> Iterator[dict[str, object]]:
        """Yield each row as a JSON object."""
        columns = self._columns()
        for row, cells in enumerate(zip(*columns.values(), strict=True)):
            record = dict(zip(columns, cells, strict=True))
            if self.scores is not None:
                record["scores"] = dict(zip(self.label_names, self._row_scores(row), strict=True))
            yield record

    def to_stream(self, stream: TextIO, format_name: str, header: bool = True) -> None:
        """Write "csv" or "jsonl"."""
        if format_name == "jsonl":
            stream.writelines(to_json(record, indent=None) + "\n" for record in self.records())
            return
        join, columns = label_joiner(self.label_names), self._columns()

        def spelt(cell: object) -> object:
            if isinstance(cell, dict):
                return " | ".join(f"{tag}: {' '.join(words)}" for tag, words in cell.items())
            return join(cell) if isinstance(cell, list) else cell

        rows = enumerate(zip(*columns.values(), strict=True))
        write_csv(stream, [[*columns, *self._score_columns()]] * header)
        write_csv(stream, ([*map(spelt, cells), *self._row_scores(row)] for row, cells in rows))

    def to_arrow(self) -> Any:
        """As a PyArrow table."""
        import pyarrow as pa

        names, columns = pa.list_(pa.string()), self._columns()
        kinds = {"labels": names, "review": names, "why": pa.map_(pa.string(), names)}
        columns |= {
            key: pa.array(columns[key], kinds[key]) for key in list(columns)[1:] if key in kinds
        }
        if self.scores is not None:
            columns |= dict(zip(self._score_columns(), self.scores.T, strict=True))
        return pa.table(columns)


def print_predictions(stream: TextIO, parts: Iterable[Predictions], format_name: str) -> int:
    """Write "csv" or "jsonl" as the parts arrive. Returns the number of rows."""
    rows = 0
    for part in parts:
        part.to_stream(stream, format_name, header=not rows)
        rows += len(part.ids)
    return rows


def write_predictions(path: PathLike, parts: Iterable[Predictions]) -> int:
    """Write the format that the extension names, to a path or a URL. Returns the number of rows."""
    format_name, rows = format_for(Path(path)), 0
    with remote.written(path) as staged, ExitStack() as stack:
        if format_name != "parquet":
            with staged.open("w", encoding="utf-8", errors="replace", newline="") as stream:
                return print_predictions(stream, parts, format_name)
        import pyarrow.parquet as pq

        writer = None
        for table in map(Predictions.to_arrow, parts):
            writer = writer or stack.enter_context(pq.ParquetWriter(staged, table.schema))
            writer.write_table(table)
            rows += len(table)
    return rows


def format_for(path: Path) -> str:
    """The format that the extension names, or an error if we cannot write it."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot tell a format from {path}; end it in one of {listing(FORMATS)}.")
    if FORMATS[path.suffix.lower()] == "parquet" and find_spec("pyarrow") is None:
        raise InputError("Writing Parquet needs the package pyarrow; install the `tables` extra.")
    return FORMATS[path.suffix.lower()]
