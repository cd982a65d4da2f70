"""From a table of raw cells to a `Dataset`, whichever format held it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from dela_tf.data import columns
from dela_tf.data.blanks import Blanks
from dela_tf.data.cells import text_column
from dela_tf.data.column import Column
from dela_tf.data.columns import Columns
from dela_tf.data.conform import without_skipped_rows
from dela_tf.data.dataset import Dataset
from dela_tf.data.habits import Habits
from dela_tf.data.indicators import label_columns, no_labels_error, read_indicators
from dela_tf.data.inference import infer_kinds
from dela_tf.data.kinds import IDENTIFIER, IMAGE, NUMBER, is_used
from dela_tf.data.labelling_tools import bookkeeping_columns
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import is_numbered
from dela_tf.data.names import is_named_like_id, match, respelt, with_clean_names
from dela_tf.data.options import ReadOptions
from dela_tf.data.picture_columns import holds_pictures
from dela_tf.data.request import Request
from dela_tf.data.roles import read_roles, role_columns, without_roles
from dela_tf.data.tag_column import TagColumn, read_tags
from dela_tf.errors import InputError, listing, notify


def find_label_columns(names: Sequence[str], request: Request) -> list[str]:
    """The columns that hold labels. For prediction, none need be there."""
    options, like = request.options, request.like
    wanted = [options.label_list] if options.label_list else options.labels
    if not request.with_labels and like and not options.label_count:
        known = set(wanted)
        return [name for name in names if name in known]
    if like and not like.label_names and options.labels:  # Each file may have labels of its own.
        return match(options.labels, names, "--labels", required=False)
    if not options.label_list:
        return label_columns(names, options)
    found = match(wanted, names, "--label-list")
    if len(found) > 1:
        raise InputError(f"--label-list takes one column, not {listing(found)}; see --labels.")
    return found


def interpret(
    table: pd.DataFrame,
    request: Request,
    declared: Mapping[str, str] | None = None,
    semicolons: bool = False,
    labels: Labels | None = None,
) -> Dataset:
    """Split a table into labels and typed features.

    Args:
        table: Raw cells, indexed by line or row number.
        request: What was asked for.
        declared: Column kinds that the format states.
        semicolons: Whether semicolons divide the cells, so that decimals may well have commas.
        labels: Those of a table that is read without them, by which their copies are found.
    """
    if not len(table):
        raise InputError("It has no rows of data; check that it is the right file.")
    table, request = prepared(table, request)
    names, options, like = list(table.columns), request.options, request.like
    held, y, blanks, vectors = find_label_columns(names, request), None, None, False
    if request.with_labels:
        y, blanks, options, vectors = read_labels(table, held, request)
    roles = (
        role_columns(names, options, required=like is None)
        if request.with_labels or not like
        else {}
    )
    features = table.drop(columns=held)
    folder = request.path if request.path.is_dir() else request.path.parent
    rooted = replace(options, image_root=options.image_root or folder)
    if like is None:
        features = features.drop(columns=match(options.ignore, names, "--ignore"))
        features = without_roles(features, roles, options)
        kinds, plain_kinds = infer_kinds(cells := Columns(features), rooted, declared, y or labels)
    elif like.kinds is not None:
        kinds = like.kinds
    elif is_numbered(like.feature_names):
        features = features.drop(
            columns=[*options.ignore, options.id_column, *options.roles.values()], errors="ignore"
        )
        kinds = dict.fromkeys(features.columns, NUMBER)
    else:
        kinds = dict.fromkeys(like.feature_names, NUMBER)
    if like is None:
        x = columns.convert(cells, kinds, rooted, semicolons)
        marks = columns.decimal_marks(cells, kinds, options.decimal)
    else:
        x = columns.convert(Columns(features), kinds, rooted, semicolons, like.habits)
    habits = (
        like.habits
        if like
        else Habits(
            marks, semicolons, vectors, columns.date_orders(table, kinds, options), plain_kinds
        )
    )
    ids = _identifiers(table, request, kinds, habits or Habits())
    data = Dataset(
        x,
        y,
        y.names if y else [],
        list(x.columns),
        kinds,
        ids,
        options,
        habits=habits,
        blanks=blanks,
    )
    if like and not like.label_names:
        _notice_new_columns(features, replace(request, options=options))
    return without_skipped_rows(
        data.replace(**read_roles(table, roles, options, habits or Habits()))
    )


def read_labels(
    table: pd.DataFrame, held: list[str], request: Request
) -> tuple[Labels, Blanks, ReadOptions, bool]:
    """Return these columns' labels and blanks, the settled options, and if they hold vectors."""
    options, like = request.options, request.like
    if not held:
        raise no_labels_error(table, table.shape[1])
    if not options.label_list:
        y, blanks = read_indicators(table[held], options)
        return Labels.of(y, held), blanks, replace(options, labels=held, label_count=None), False
    tags = tag_column_of(table, held[0], request)
    options = replace(options if like else tags.options, label_list=held[0])
    return tags.labels(like.label_names if like else None), tags.blanks, options, tags.vectors


def _notice_new_columns(features: pd.DataFrame, request: Request) -> None:
    known = set(request.known_columns)
    if request.like and request.like.kinds and (new := [n for n in features if n not in known]):
        notify(
            f"Left out the new columns {listing(new)}, since the inputs stay as they were. If they "
            "are labels, name them with the others in --labels."
        )


def from_piece(table: pd.DataFrame, request: Request, labels: Labels | None = None) -> Dataset:
    """Call `interpret` with what a reader noted in the table's `attrs`."""
    delimiter = table.attrs.get("delimiter", request.options.delimiter)
    request = replace(request, options=replace(request.options, delimiter=delimiter))
    return interpret(table, request, table.attrs.get("declared"), delimiter == ";", labels)


def prepared(table: pd.DataFrame, request: Request) -> tuple[pd.DataFrame, Request]:
    """Spell the columns as the model does, and settle what the table's writer implies."""
    table, options, like = with_clean_names(table), request.options, request.like
    if implied := table.attrs.get("label_list"):
        options = replace(options, label_list=implied, labels=(), label_count=None)
    if like is None:
        options = replace(options, ignore=(*options.ignore, *bookkeeping_columns(table, options)))
        if options.id_column:
            options = replace(options, id_column=respelt([options.id_column], table.columns)[0])
        return table, replace(request, options=options)
    names = respelt(list(table.columns), request.known_columns)
    table = table.set_axis(pd.Index(names, dtype=object), axis="columns")
    used = [name for name, kind in (like.kinds or {}).items() if is_used(kind)]
    absent = [name for name in used if name not in table]
    if table.attrs.get("optional_columns") and 0 < len(absent) < len(used):
        notify(f"These records lack {listing(absent)}, which count as missing.")
        table = table.reindex(columns=[*names, *absent])
    return table, replace(request, options=options)


def tag_column_of(table: pd.DataFrame, column: str, request: Request) -> TagColumn:
    """Read the tags, with the names that the file gives to their numbers, if it does."""
    options, like = request.options, request.like
    stated = table.attrs.get("class_names", {}).get(column, ())
    known = like.label_names if like else None
    if set(stated) & set(known) if known else stated and (like or not options.label_names):
        options = replace(options, label_names=stated)
    vectors = bool(like and like.habits and like.habits.tag_vectors)
    return read_tags(table[column], options, known, vectors)


def _identifiers(
    table: pd.DataFrame, request: Request, kinds: Mapping[str, str], habits: Habits
) -> pd.Series | None:
    named, like = request.options.id_column, request.like
    if named and not (like and like.options.id_column == named and named not in table):
        candidates = match([named], list(table.columns), "--id")
    else:
        private = habits.plain_kinds  # Those name the rows only if they are asked to.
        candidates = [n for n, kind in kinds.items() if kind == IDENTIFIER and n not in private]
        candidates += [n for n in table if n not in kinds and is_named_like_id(n)]
    present = [name for name in candidates if name in table]
    present += [n for n, kind in kinds.items() if kind == IMAGE and _names_files(table, n)]
    return text_column(table[present[0]]).reset_index(drop=True) if present else None


def _names_files(table: pd.DataFrame, name: str) -> bool:
    return name in table and not holds_pictures(Column(table[name]))
