"""Data that is read piece by piece, because it does not fit in memory."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dela_tf.data import limits, symptoms
from dela_tf.data.dataset import Blanks, Dataset, FileConventions, Schema, join
from dela_tf.data.formats import plain, sources
from dela_tf.data.formats.descriptions import read_options
from dela_tf.data.formats.text import COMPRESSIONS, unpacked
from dela_tf.data.hierarchy import with_parent_names
from dela_tf.data.meanings import spelt_as
from dela_tf.data.tables.annotations import merged_items, repeated_items
from dela_tf.data.tables.columns import RawTable
from dela_tf.data.tables.names import respelt
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.sources import source_column
from dela_tf.data.tables.table import tidied
from dela_tf.support import remote
from dela_tf.support.errors import InputError, NoRowsError, require
from dela_tf.support.files import PathLike

_MOST_BYTES, _FEWEST_ROWS = 200_000_000, 100

_LARGE_BYTES, _MANY_ROWS = 2**28, 3_000_000

SAMPLE_ROWS, _ROWS_TO_CHECK = 50_000, 5000


class Reservoir:
    """Keeps the rows that drew the lowest random keys: `rows` of them, or fewer if they are large.

    Attributes:
        seen: How many rows were offered.
    """

    def __init__(self, rows: int) -> None:
        self.seen, self._rows, self._cutoff = 0, rows, 1.0
        self._random = np.random.default_rng(0)
        self._parts: list[tuple[pd.DataFrame, np.ndarray, np.ndarray]] = []

    def add(self, raw: RawTable, source: str = "") -> None:
        """Offer rows. `source` is added to their index, for messages."""
        piece = raw.cells
        if not self.seen:
            self._form = raw.with_cells(piece[:0].copy())
            row_bytes = piece.memory_usage(deep=True).sum() / len(piece)
            self._rows = min(self._rows, max(_FEWEST_ROWS, int(_MOST_BYTES / row_bytes)))
        keys = self._random.random(len(piece))
        kept = np.flatnonzero(keys < self._cutoff)
        rows = piece.iloc[kept]
        if source:
            rows = rows.set_axis(rows.index.map(lambda number: f"{number} of {source}"))
        self._parts.append((rows, keys[kept], self.seen + kept))
        self.seen += len(piece)
        if sum(len(part[1]) for part in self._parts) > 1.25 * self._rows:
            self.sample()

    def sample(self) -> tuple[RawTable, np.ndarray]:
        """The rows in their order of arrival, and their positions among all that were offered."""
        tables, key_parts, position_parts = zip(*self._parts, strict=True)
        keys = np.concatenate(key_parts)
        kept = np.sort(np.argsort(keys)[: self._rows])
        table = pd.concat(tables).iloc[kept]
        positions = np.concatenate(position_parts)[kept]
        self._parts = [(table, keys[kept], positions)]
        if len(keys) > self._rows:
            self._cutoff = keys[kept].max()
        return self._form.with_cells(table), positions


def rows_if_small(path: Path) -> int | None:
    """Count the lines or rows of a file or folder, or give None if it is better streamed.

    A format that cannot be streamed counts as having none.
    """
    files, size, rows = sources.files_of(path), 0, 0
    for file in files if sources.is_streamable(files[0]) else ():
        with sources.errors_with_path(file):
            for more_bytes, more_rows in _sizes(file):
                size, rows = size + more_bytes, rows + more_rows
                if size > _LARGE_BYTES or rows > _MANY_ROWS:
                    return None
    return rows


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


class Overview(NamedTuple):
    """What a first pass finds. `sample` has no labels, and its rows lie at `positions`."""

    schema: Schema
    rows: int
    sample: Dataset
    positions: np.ndarray


class Stream:
    """A file or a folder of shards, read in chunks. `Classifier.fit` and `evaluate` take one.

    Args:
        path: CSV, TSV, JSON Lines or LIBSVM (also packed), Parquet or TFRecord.
        like, with_labels, **options: As for `read`. Without `like`, a first pass finds the labels
            in all rows, and the kinds of the columns in a random sample of `SAMPLE_ROWS`.
        scratch: The folder in which training keeps the encoded rows. By default, the system's
            temporary one.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        like: Schema | None = None,
        with_labels: bool = True,
        scratch: PathLike | None = None,
        **options: Any,
    ) -> None:
        self.path, self.like, self.with_labels = remote.local(path), like, with_labels
        self.scratch, self.options = scratch, read_options(options)
        self._files, self._columns = sources.files_of(self.path), pd.Index([])
        if with_labels:
            sources.refuse_splits(self.path, self._files)
        if not (self.path.is_dir() or sources.is_streamable(self._files[0])):
            sources.format_of(self.path)
            raise InputError(
                f"{self.path} cannot be streamed; save it as CSV, TSV, JSON Lines, LIBSVM, Parquet "
                "or TFRecord."
            )

    @property
    def schema(self) -> Schema:
        """The columns and labels of every chunk."""
        return self.like or self.overview.schema

    @cached_property
    def overview(self) -> Overview:
        """The first pass, made once."""
        require(self.like is None, "like", "left out of a stream to train on", "a schema")
        with sources.errors_with_path(self.path):
            limits.check_streamed_rows(certain_rows(self._files))
        request = self._request(self._files[0], None)
        survey, reservoir = self._reader.Survey(request), Reservoir(SAMPLE_ROWS)
        for piece, source in self._pieces(None):
            with sources.errors_with_path(source.path):
                survey.add(piece)
            reservoir.add(piece, source.path.name if self.path.is_dir() else "")
            limits.check_streamed_rows(reservoir.seen)
        table, positions = reservoir.sample()
        with sources.errors_with_path(self.path):
            sample, label_names = survey.describe(table)
        names, options = list(self.options.label_names or label_names), sample.schema.options
        options.renaming.check_used(names)
        names = options.renaming.names(names)
        if described := spelt_as(options.descriptions, names, must_meet=True):
            names = list(dict.fromkeys([*names, *described]))
            options = replace(options, label_descriptions=described)
        names = with_parent_names(names, self.options.hierarchy)
        schema = replace(sample.schema, label_names=names, options=options)
        if self.with_labels:
            self._check(table.with_cells(table.cells[:_ROWS_TO_CHECK]), schema)
        return Overview(schema, reservoir.seen, sample, positions)

    def _check(self, rows: RawTable, schema: Schema) -> None:
        """Look for the signs of a misread in some rows. Their notices come with the chunks."""
        with warnings.catch_warnings(action="ignore"):
            data = self._dataset(rows, self._request(self.path, schema))
            with sources.errors_with_path(self.path):
                symptoms.check(merged_items(data), self.options)

    def is_crowded(self, rows: int) -> bool:
        """Say, from the first piece, whether so many `rows` have too many label cells."""
        survey, (piece, source) = (
            self._reader.Survey(self._request(self._files[0], None)),
            next(self._pieces(None)),
        )
        with sources.errors_with_path(source.path), warnings.catch_warnings(action="ignore"):
            survey.add(piece)
            names = survey.describe(piece.with_cells(piece.cells[:1000]))[1]
        return rows * max(len(names), len(self.options.descriptions)) > limits.MAX_LABEL_CELLS

    @property
    def has_sources(self) -> bool:
        """Whether the rows say who labelled them."""
        options = self.overview.schema.options
        return bool(self.options.label_source or source_column(list(self._columns), options))

    @property
    def files(self) -> tuple[str, ...]:
        """The name of the file or of the folder, as a `Dataset` has it."""
        return (self.path.name,)

    def chunks(self, like: Schema | None = None, rows: int | None = None) -> Iterator[Dataset]:
        """Yield all rows in order, in the form of `like` or of `schema`.

        A chunk has at most `rows` rows. By default it has so few that their scores fit in memory.
        """
        for data in self._chunks(like, rows):
            if repeated_items(data) is not None:
                raise InputError(
                    f"{self.path} has a row for each item and tag, which a stream cannot join; add "
                    "--no-stream, or list each item's tags in one cell."
                )
            yield data

    def _chunks(self, like: Schema | None, rows: int | None) -> Iterator[Dataset]:
        schema, unknown, cells, noticed = like or self.schema, 0, 0, set()
        blanks: Blanks | None = None
        step = rows or limits.rows_per_chunk(len(schema.label_names))
        for piece, request in self._pieces(schema):
            for start in range(0, len(piece), step):
                with warnings.catch_warnings(record=True) as notices:
                    warnings.simplefilter("always")
                    data = self._dataset(
                        piece.with_cells(piece.cells.iloc[start : start + step]), request
                    )
                for notice in notices:  # Once of each kind, not once for every chunk.
                    if (kind := re.sub(r"\d+", "", str(notice.message))[:30]) not in noticed:
                        noticed.add(kind)
                        warnings.warn(notice.message, stacklevel=2)
                cells += len(data) * len(data.label_names)
                unknown += data.sparse_labels.unknown_count if data.has_labels else 0
                blanks = data.blanks.joined(blanks) if data.blanks else blanks
                yield data
        with sources.errors_with_path(self.path):
            if blanks:
                blanks.check(self.options.over(schema.options))
        sources.notice_unknown(unknown, cells, self.path)

    def random_rows(self, count: int, like: Schema | None = None) -> Dataset:
        """A uniform sample of at most `count` rows, in memory."""
        schema, reservoir = like or self.schema, Reservoir(count)
        for piece, source in self._pieces(schema):
            reservoir.add(piece, source.path.name if self.path.is_dir() else "")
        data = self._dataset(reservoir.sample()[0], request := self._request(self.path, schema))
        with sources.errors_with_path(self.path):
            if data.blanks:
                data.blanks.check(request.options)
        return data

    def whole(self) -> Dataset:
        """All rows in memory, within the limits of `read`."""
        with sources.errors_with_path(self.path):
            limits.check_bytes(sum(file.stat().st_size for file in self._files))
        parts, size = [], 0
        for part in self._chunks(None, SAMPLE_ROWS):
            parts.append(part)
            size += part.feature_bytes
            with sources.errors_with_path(self.path):
                limits.check_bytes(size // 4)
        name = sources.unpacked_name(self.path.absolute()).stem
        options = self.options.over(self.schema.options)
        return join(parts).replace(name=name, options=options, files=self.files)

    @cached_property
    def _reader(self) -> ModuleType:
        first = self._request(self._files[0], self.like)
        with sources.errors_with_path(first.path):
            reader = sources.reader_of(first.path)
            return plain.reader_for(first) if reader is plain else reader

    def _request(self, file: Path, like: Schema | None) -> Request:
        options = self.options.over(like.options) if like else self.options
        if like and like.conventions is None and len(self._files) > 1:
            like = replace(
                like, conventions=FileConventions()
            )  # Or each shard would settle its own marks.
        suffix = sources.unpacked_name(file).suffix.lower()
        return Request(file, suffix, options, like, self.with_labels)

    def _pieces(self, like: Schema | None) -> Iterator[tuple[RawTable, Request]]:
        reader, rows = self._reader, 0
        for file in self._files:
            request = self._request(file, like)
            with sources.errors_with_path(file):
                for raw in reader.pieces(request):
                    piece = raw.cells if raw.label_list else tidied(raw.cells, request)
                    if not len(piece):
                        continue
                    names = respelt(list(piece.columns), self._columns)
                    piece = piece.set_axis(pd.Index(names, dtype=object), axis="columns")
                    self._columns = self._columns.union(piece.columns, sort=False)
                    if raw.optional_columns:
                        limits.check_filling(len(piece), len(self._columns), piece.count().sum())
                        piece = piece.reindex(columns=self._columns)
                    rows += len(piece)
                    yield raw.with_cells(piece), request
        if not rows:
            raise NoRowsError(f"{self.path} has no rows of data; check that it is the right one.")

    def _dataset(self, piece: RawTable, request: Request) -> Dataset:
        with sources.errors_with_path(request.path):
            return sources.finished(self._reader.to_dataset(piece, request), request)


def chunks_of(
    data: Dataset | Stream, like: Schema | None = None, rows: int | None = None
) -> Iterator[Dataset]:
    """Yield at most `rows` rows at a time, or few enough to score. `like` applies to a stream."""
    if isinstance(data, Stream):
        return data.chunks(like, rows)
    step = rows or limits.rows_per_chunk(len(like.label_names if like else data.label_names))
    return (data.take(slice(start, start + step)) for start in range(0, len(data), step))
