"""From a table of raw cells to a `Dataset`, whole or piece by piece, whichever format held it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from dela_tf.data import limits
from dela_tf.data.conform import without_skipped_rows
from dela_tf.data.dataset import Blanks, Dataset, FileConventions, Schema
from dela_tf.data.labels import Labels
from dela_tf.data.layouts import LAYOUTS
from dela_tf.data.matrices import is_numbered
from dela_tf.data.meanings import spelt_as
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.annotations import accepted_rows, bookkeeping_columns, labelling_columns
from dela_tf.data.tables.cells import as_text, is_collection, text_column
from dela_tf.data.tables.columns import IDENTIFIER, IMAGE, NUMBER, Column, RawTable, is_used
from dela_tf.data.tables.gathering import with_repeats_joined, with_tags_gathered
from dela_tf.data.tables.indicators import (
    is_binary,
    label_columns,
    no_labels_error,
    read_indicators,
)
from dela_tf.data.tables.names import is_named_like_id, match, respelt, with_clean_names
from dela_tf.data.tables.picture_files import remembered_root, roots_to_remember
from dela_tf.data.tables.pictures import holds_pictures
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.roles import read_roles, role_columns, without_roles
from dela_tf.data.tables.schema import apply_schema, infer_schema
from dela_tf.data.tables.sources import (
    read_sources,
    source_column,
    with_usual_columns,
    without_escapes,
)
from dela_tf.data.tables.tag_syntax import ANY_COMMA, COMMAS, unclear_separator
from dela_tf.data.tables.tags import TagColumn, read_tags, usual_spellings
from dela_tf.support.errors import InputError, listing, notify

_TAG_BREAK, _ROWS_TO_FIND_TAGS = re.compile(r"""[|;,\[\]"']"""), 100_000


def find_label_columns(names: Sequence[str], request: Request) -> list[str]:
    """The columns that hold labels. For prediction, none need be there."""
    options, like = request.options, request.like
    wanted = [options.label_list] if options.label_list else options.labels
    if not request.with_labels and like and not options.label_count:
        known = set(wanted)
        return [name for name in names if name in known]
    # In an update each file may have labels of its own, and after a renaming either name.
    if like and options.labels and (options.renaming or not like.label_names):
        renamed = options.renaming.names(options.labels)
        return match([*options.labels, *renamed], names, "--labels", required=False)
    if not options.label_list:
        return label_columns(names, options)
    found = match(wanted, names, "--label-list", required=not _holds_only_inputs(names, request))
    if len(found) > 1:
        raise InputError(f"--label-list takes one column here, not {listing(found)}; see --labels.")
    return found


def _holds_only_inputs(names: Sequence[str], request: Request) -> bool:
    """Say whether a later file may go without labels, since none of its columns could hold any."""
    if not (like := request.like) or like.label_names:
        return False
    adds_labels = request.options.descriptions.keys() - like.options.descriptions.keys()
    strangers = set(names) - set(request.known_columns)
    return bool(adds_labels) or all(map(is_named_like_id, strangers))


def to_dataset(raw: RawTable, request: Request, labels: Labels | None = None) -> Dataset:
    """Split a table into labels and typed inputs.

    `labels` are those of a table that is read without them, by which their copies are found.
    """
    if len(raw):
        raw, request = prepared(request.completed(raw) if request.completed else raw, request)
    if not len(raw):
        raise InputError("It has no rows of data; check that it is the right file.")
    names, options, like = list(raw.cells), request.options, request.like
    held, y, blanks, vectors = find_label_columns(names, request), None, None, False
    if request.with_labels:
        y, blanks, options, vectors = read_labels(raw, held, request)
    has_roles = request.with_labels or not like
    roles = role_columns(names, options, required=like is None) if has_roles else {}
    sources = None if y is None else read_sources(raw.cells, options, y, like is None)
    if column := source_column(names, options):
        held, blanks = [*held, column], None if options.label_list else blanks
    features = cells = raw.cells.drop(columns=held)
    folder = request.path if request.path.is_dir() else request.path.parent
    root = options.image_root or (remembered_root(features, like, folder) if like else folder)
    rooted = replace(options, image_root=root)
    if like is None:
        features = features.drop(columns=match(options.ignore, names, "--ignore"))
        table = infer_schema(
            raw, list(without_roles(features, roles, options)), rooted, y or labels
        )
    else:
        kinds = _kinds_of(like, list(features), options)
        table = apply_schema(raw.with_cells(features), kinds, rooted, like.conventions)
        if not like.label_names:
            _notice_new_columns(features, replace(request, options=options))
    data = Dataset(
        table.cells,
        y,
        y.names if y else [],
        list(table.cells),
        kinds=table.kinds,
        ids=_identifiers(raw.cells, request, table.kinds, table.conventions),
        options=options,
        conventions=like.conventions
        if like
        else replace(
            table.conventions,
            tag_vectors=vectors,
            picture_roots=roots_to_remember(options.image_root, folder),
        ),
        blanks=blanks,
        sources=sources,
        cells=cells if options.keep_cells else None,
    )
    return without_skipped_rows(
        data.replace(**read_roles(raw.cells, roles, options, table.conventions))
    )


def _kinds_of(like: Schema, columns: list[str], options: ReadOptions) -> dict[str, str]:
    """Return a model's kinds. One of a matrix without names takes all other columns as numbers."""
    if like.kinds is not None:
        return like.kinds
    others = {*options.ignore, options.id_column, *options.roles.values()}
    by_place = [name for name in columns if name not in others]
    return dict.fromkeys(
        by_place if is_numbered(like.feature_names) else like.feature_names, NUMBER
    )


def read_labels(
    raw: RawTable, held: list[str], request: Request
) -> tuple[Labels, Blanks | None, ReadOptions, bool]:
    """Return these columns' labels and blanks, the settled options, and if they hold vectors."""
    table, options, like = raw.cells, request.options, request.like
    is_expected = bool(like and like.label_names and like.options.locates_labels)
    may_lack = (options.descriptions and not is_expected) or _holds_only_inputs(
        list(table), request
    )
    if not held and may_lack:
        names = like.label_names if like else list(options.descriptions)
        return Labels.from_tags([None] * len(table), names), None, options, False
    if not held:
        raise no_labels_error(table, table.shape[1])
    if not options.label_list:
        y, blanks = read_indicators(table[held], options)
        return Labels.of(y, held), blanks, replace(options, labels=held, label_count=None), False
    tags = tag_column_of(raw, held[0], request)
    options = replace(options if like else tags.options, label_list=held[0])
    return tags.labels(like.label_names if like else None), tags.blanks, options, tags.vectors


def _notice_new_columns(features: pd.DataFrame, request: Request) -> None:
    known = {*request.known_columns, *labelling_columns(features, request.options)}
    if request.like and request.like.kinds and (new := [n for n in features if n not in known]):
        notify(
            f"Left out the new columns {listing(new)}, since the inputs stay as they were. If they "
            "are labels, name them with the others in --labels."
        )


def tidied(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Return a table with distinct names, its tags in one column, and only rows with an answer."""
    table = with_tags_gathered(with_clean_names(with_repeats_joined(table, request)), request)
    return accepted_rows(table, request.options) if request.with_labels else table


def prepared(raw: RawTable, request: Request) -> tuple[RawTable, Request]:
    """Spell the columns as the model does, and settle what the table's writer implies."""
    options, like = request.options, request.like
    options = replace(options, delimiter=raw.delimiter or options.delimiter)
    if implied := raw.label_list:
        options = replace(options, label_list=implied, labels=(), label_count=None)
    is_remembered = like is not None and options.label_list == like.options.label_list
    options = with_usual_columns(list(map(str, raw.cells)), options, is_remembered)
    cells = without_escapes(raw.cells, options) if raw.delimiter else raw.cells
    table = tidied(cells, replace(request, options=options))
    if options.descriptions and request.with_labels and not options.locates_labels:
        options = _with_described_columns(table, options)
    if like is None:
        for layout in LAYOUTS:
            options = layout.options(table, options)
        options = replace(options, ignore=(*options.ignore, *bookkeeping_columns(table, options)))
        if options.id_column:
            options = replace(options, id_column=respelt([options.id_column], table.columns)[0])
        return raw.with_cells(table), replace(request, options=options)
    names = respelt(list(table.columns), request.known_columns)
    table = table.set_axis(pd.Index(names, dtype=object), axis="columns")
    used = [name for name, kind in (like.kinds or {}).items() if is_used(kind)]
    absent = [name for name in used if name not in table]
    if raw.optional_columns and 0 < len(absent) < len(used):
        notify(f"These records lack {listing(absent)}, which count as missing.")
        table = table.reindex(columns=[*names, *absent])
    return raw.with_cells(table), replace(request, options=options)


def _with_described_columns(table: pd.DataFrame, options: ReadOptions) -> ReadOptions:
    """Locate the labels in the columns that bear the described names, or in one that holds them."""

    def count(names: list[str]) -> int:
        return len(set(names) & set(spelt_as(options.descriptions, names)))

    others = {*options.named_inputs, *options.ignore, *labelling_columns(table, options)}
    inputs = [name for name in table if name not in others]
    described = spelt_as(options.descriptions, inputs)
    if indicators := [n for n in inputs if n in described and is_binary(table[n])]:
        return replace(options, labels=indicators)
    for name in inputs:
        # With more tags than this, half of them could not be described.
        tags = _few_tags(table[name], 2 * len(options.descriptions) - 1)
        if 2 * count(tags) > len(tags) and not all(map(str.isdecimal, tags)):
            return replace(options, label_list=name)
    return options


def _few_tags(column: pd.Series, most: int) -> list[str]:
    """Return the different tags that a column would hold, or none if they are more than `most`."""
    tags: set[str] = set()
    for cell in column.dropna().head(_ROWS_TO_FIND_TAGS):
        if not isinstance(cell, bytes):
            items = cell if is_collection(cell) else _TAG_BREAK.split(as_text(cell))
            tags.update(filter(None, map(as_text, items)))
        if len(tags) > most:
            return []
    return list(tags)


def tag_column_of(raw: RawTable, column: str, request: Request) -> TagColumn:
    """Read the tags, with the names that the file gives to their numbers, if it does."""
    options, like = request.options, request.like
    stated = raw.class_names.get(column, ())
    known = like.label_names if like else None
    if (
        set(options.renaming.names(stated)) & set(known)
        if known
        else stated and (like or not options.label_names)
    ):
        options = replace(options, label_names=stated)
    vectors = bool(like and like.conventions and like.conventions.tag_vectors)
    return read_tags(raw.cells[column], options, known, vectors)


def _identifiers(
    table: pd.DataFrame, request: Request, kinds: Mapping[str, str], conventions: FileConventions
) -> pd.Series | None:
    named, like = request.options.id_column, request.like
    if named and not (like and like.options.id_column == named and named not in table):
        candidates = match([named], list(table.columns), "--id")
    else:
        private = conventions.plain_kinds  # Those name the rows only if they are asked to.
        candidates = [n for n, kind in kinds.items() if kind == IDENTIFIER and n not in private]
        candidates += [n for n in table if n not in kinds and is_named_like_id(n)]
    present = [name for name in candidates if name in table]
    present += [n for n, kind in kinds.items() if kind == IMAGE and _names_files(table, n)]
    return text_column(table[present[0]]).reset_index(drop=True) if present else None


def _names_files(table: pd.DataFrame, name: str) -> bool:
    return name in table and not holds_pictures(Column(table[name]))


class Survey:
    """Finds the labels of a table that arrives in pieces."""

    def __init__(self, request: Request) -> None:
        self.request, self._options = request, request.options
        self._tags = Counter[str]()
        self._vectors = False

    def add(self, piece: RawTable) -> None:
        """Take note of one piece."""
        piece, request = prepared(piece, self.request)
        held = find_label_columns(list(piece.cells), request)
        if not held and request.with_labels and not request.options.descriptions:
            raise no_labels_error(piece.cells, piece.cells.shape[1])
        if not request.options.label_list:
            self._options = replace(request.options, labels=held, label_count=None)
            return
        tags, earlier = tag_column_of(piece, held[0], request), self._options.tag_separator
        separator = tags.options.tag_separator or earlier
        if earlier != separator and {earlier, separator} <= {ANY_COMMA, *COMMAS}:
            separator = ANY_COMMA
        elif earlier not in (None, separator):
            raise unclear_separator(held[0], [earlier, separator])
        self._options = replace(tags.options, label_list=held[0], tag_separator=separator)
        self._vectors |= tags.vectors
        self._tags.update(tags.counts())
        limits.check_shape(labels=len(self._tags))

    def describe(self, sample: RawTable) -> tuple[Dataset, list[str]]:
        """The sample's features, with the options that read every piece alike; all label names."""
        labels, (table, request) = None, prepared(sample, self.request)
        if held := find_label_columns(list(table.cells), request):
            labels = read_labels(table, held, replace(request, options=self._options))[0]
        data = to_dataset(sample, replace(self.request, with_labels=False), labels)
        options, names = (
            replace(self._options, delimiter=data.options.delimiter),
            self._options.labels,
        )
        if options.label_list:
            kept = list(set(usual_spellings(self._tags, options).values()))
            names = replace(self.request, options=options).tag_labels([kept]).names
        conventions = replace(data.conventions or FileConventions(), tag_vectors=self._vectors)
        return data.replace(options=options, conventions=conventions), list(names)
