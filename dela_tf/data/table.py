"""From a table of raw cells to a `Dataset`, whichever format held it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dela_tf.data import columns, limits
from dela_tf.data.cells import text_column
from dela_tf.data.column import Column
from dela_tf.data.columns import Columns
from dela_tf.data.conform import without_skipped_rows
from dela_tf.data.dataset import Dataset
from dela_tf.data.indicators import label_columns, no_labels_error, read_indicators
from dela_tf.data.inference import infer_kinds
from dela_tf.data.kinds import IDENTIFIER, IMAGE, NUMBER
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import is_numbered
from dela_tf.data.names import is_named_like_id, match, with_clean_names
from dela_tf.data.options import ReadOptions
from dela_tf.data.picture_columns import holds_pictures
from dela_tf.data.request import Request
from dela_tf.data.tags import split_tags, unclear_separator
from dela_tf.errors import InputError, listing


def find_label_columns(names: Sequence[str], request: Request) -> list[str]:
    """The columns that hold labels. For prediction, none need be there."""
    options, like = request.options, request.like
    wanted = [options.label_list] if options.label_list else options.labels
    if not request.with_labels and like and not options.label_count:
        known = set(wanted)
        return [name for name in names if name in known]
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
    ambiguous_decimal: bool = False,
) -> Dataset:
    """Split a table into labels and typed features.

    Args:
        table: Raw cells, indexed by line or row number.
        request: What was asked for.
        declared: Column kinds that the format states.
        ambiguous_decimal: Whether the decimal mark could well be a comma.
    """
    table, options, like = with_clean_names(table), request.options, request.like
    if table.empty:
        raise InputError("It has no rows of data; check that it is the right file.")
    names = list(table.columns)
    label_names = held = find_label_columns(names, request)
    y: np.ndarray | Labels | None = None
    if not request.with_labels:
        label_names = []
    elif not held:
        raise no_labels_error(table, len(names))
    elif options.label_list:
        tags, separator = split_tags(table[held[0]], options)
        y = request.tag_labels(tags)
        label_names = y.names
        options = _settled(options, held, separator)
    else:
        y = read_indicators(table[held], options)
        options = _settled(options, held, None)

    features = table.drop(columns=held)
    folder = request.path if request.path.is_dir() else request.path.parent
    rooted = replace(options, image_root=options.image_root or folder)
    if like is None:
        features = features.drop(columns=match(options.ignore, names, "--ignore"))
        kinds = infer_kinds(cells := Columns(features), rooted, declared)
    elif like.kinds is not None:
        kinds = like.kinds
    elif is_numbered(like.feature_names):
        features = features.drop(columns=[*options.ignore, options.id_column], errors="ignore")
        kinds = dict.fromkeys(features.columns, NUMBER)
    else:
        kinds = dict.fromkeys(like.feature_names, NUMBER)
    x = columns.convert(Columns(features) if like else cells, kinds, rooted, ambiguous_decimal)
    ids = _identifiers(table, request, kinds)
    return without_skipped_rows(Dataset(x, y, label_names, list(x.columns), kinds, ids, options))


def from_piece(table: pd.DataFrame, request: Request) -> Dataset:
    """`interpret`, for a table that may note in `attrs` the delimiter that it was split at."""
    delimiter = table.attrs.get("delimiter", request.options.delimiter)
    request = replace(request, options=replace(request.options, delimiter=delimiter))
    return interpret(table, request, ambiguous_decimal=delimiter == ";")


class Survey:
    """Finds the labels of a table that arrives in pieces."""

    def __init__(self, request: Request) -> None:
        self.request, self._separator = request, request.options.tag_separator
        self._held: list[str] = []
        self._tags: set[str] = set()

    def add(self, piece: pd.DataFrame) -> None:
        """Take note of one piece."""
        piece, options = with_clean_names(piece), self.request.options
        self._held = find_label_columns(list(piece.columns), self.request)
        if not self._held and self.request.with_labels:
            raise no_labels_error(piece, piece.shape[1])
        if options.label_list:
            rows, separator = split_tags(piece[self._held[0]], options)
            if separator and self._separator not in (None, separator):
                raise unclear_separator(self._held[0], [self._separator, separator])
            self._separator = self._separator or separator
            self._tags.update(tag for row in rows for tag in row or ())
            limits.check_shape(labels=len(self._tags))

    def describe(self, sample: pd.DataFrame) -> tuple[Dataset, list[str]]:
        """The sample's features, with the options that read every piece alike; all label names."""
        data = from_piece(sample, replace(self.request, with_labels=False))
        options, names = _settled(data.options, self._held, self._separator), self._held
        if options.label_list:
            names = self.request.tag_labels([list(self._tags)]).names
        return data.replace(options=options), names


def _settled(options: ReadOptions, held: list[str], separator: str | None) -> ReadOptions:
    """The options with the label columns spelt out."""
    if options.label_list:
        return replace(options, label_list=held[0], tag_separator=separator)
    return replace(options, labels=held, label_count=None)


def _identifiers(
    table: pd.DataFrame, request: Request, kinds: Mapping[str, str]
) -> pd.Series | None:
    named, like = request.options.id_column, request.like
    if named and not (like and like.options.id_column == named and named not in table):
        candidates = match([named], list(table.columns), "--id")
    else:
        candidates = [name for name, kind in kinds.items() if kind == IDENTIFIER]
        candidates += [n for n in table if n not in kinds and is_named_like_id(n)]
    present = [name for name in candidates if name in table]
    present += [n for n, kind in kinds.items() if kind == IMAGE and _names_files(table, n)]
    return text_column(table[present[0]]).reset_index(drop=True) if present else None


def _names_files(table: pd.DataFrame, name: str) -> bool:
    return name in table and not holds_pictures(Column(table[name]))
