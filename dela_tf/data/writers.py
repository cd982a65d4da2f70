"""Writes predictions as CSV, JSON Lines or Parquet."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from dela_tf.errors import InputError, listing
from dela_tf.files import atomic_file, to_json

FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def as_plain_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def write_csv(stream: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    """Write rows in which no cell can become a formula."""
    plain = csv.writer(stream, lineterminator="\n")
    quoted = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        # Where the locale splits at semicolons, a formula could begin after one inside a cell.
        hidden = any(isinstance(cell, str) and re.search(r"[;\t\r]", cell) for cell in row)
        (quoted if hidden else plain).writerow(map(as_plain_cell, row))


def write_table(stream: TextIO, table: pd.DataFrame) -> None:
    """Write a table with its header, as `write_csv` does."""
    write_csv(stream, [list(table), *table.itertuples(index=False)])


def save_table(path: Path, table: pd.DataFrame) -> None:
    """Replace a CSV file with this table."""
    with atomic_file(path) as staged, staged.open("w", encoding="utf-8", newline="") as stream:
        write_table(stream, table)


def label_joiner(names: Sequence[str]) -> Callable[[list[str]], str]:
    """Puts some of `names` into one cell: joined by "|", or as JSON if that would be misread."""
    joinable = not any(re.search(r"[,;|\n]|^[\[({]", name) for name in names)
    return "|".join if joinable else lambda labels: to_json(labels, indent=None)


@dataclass(frozen=True)
class Predictions:
    """Each row's identifier and label names, and optionally its scores, review and reasons."""

    id_name: str
    ids: list[Any]
    labels: list[list[str]]
    label_names: list[str]
    scores: np.ndarray | None = None
    review: list[list[str]] | None = None
    why: list[dict[str, list[str]]] | None = None

    def _lists(self) -> dict[str, list[list[str]]]:
        return {"labels": self.labels, **({} if self.review is None else {"review": self.review})}

    def _score_columns(self) -> list[str]:
        return [] if self.scores is None else [f"score_{name}" for name in self.label_names]

    def _id_column(self) -> str:
        return (
            "id"
            if self.id_name
            in (*self._lists(), "scores", *["why"] * bool(self.why), *self._score_columns())
            else self.id_name
        )

    def _row_scores(self, row: int) -> list[float]:
        # Through text, to keep float32's short form.
        return [] if self.scores is None else [float(str(score)) for score in self.scores[row]]

    def _row_reasons(self, row: int) -> list[str]:
        said = (self.why[row] if self.why else {}).items()
        return [" | ".join(f"{tag}: {' '.join(words)}" for tag, words in said)] * bool(self.why)

    def to_stream(self, stream: TextIO, format_name: str, header: bool = True) -> None:
        """Write "csv" or "jsonl"."""
        lists, id_column = self._lists(), self._id_column()
        rows = enumerate(zip(self.ids, *lists.values(), strict=True))
        if format_name == "jsonl":
            for row, cells in rows:
                record: dict[str, Any] = dict(zip([id_column, *lists], cells, strict=True))
                if self.why is not None:
                    record["why"] = self.why[row]
                if self.scores is not None:
                    record["scores"] = dict(
                        zip(self.label_names, self._row_scores(row), strict=True)
                    )
                stream.write(to_json(record, indent=None) + "\n")
            return
        join = label_joiner(self.label_names)
        write_csv(
            stream,
            [[id_column, *lists, *["why"] * bool(self.why), *self._score_columns()]] * header,
        )
        write_csv(
            stream,
            (
                [key, *map(join, tags), *self._row_reasons(i), *self._row_scores(i)]
                for i, (key, *tags) in rows
            ),
        )

    def to_arrow(self) -> Any:
        """As a PyArrow table."""
        import pyarrow as pa

        lists = {name: pa.array(v, pa.list_(pa.string())) for name, v in self._lists().items()}
        columns = {self._id_column(): self.ids, **lists}
        if self.why is not None:
            kind = pa.map_(pa.string(), pa.list_(pa.string()))
            columns["why"] = pa.array([list(row.items()) for row in self.why], kind)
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


def write_predictions(path: Path, parts: Iterable[Predictions]) -> int:
    """Write the format that the extension names. Returns the number of rows."""
    format_name, rows = format_for(path), 0
    with atomic_file(path) as staged, ExitStack() as stack:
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
