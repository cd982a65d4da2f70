"""From a table of raw cells to a `Dataset`, whichever format held it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from dela_tf.data import columns
from dela_tf.data.cells import text_column
from dela_tf.data.dataset import Dataset, is_numbered
from dela_tf.data.indicators import label_columns, no_labels_error, read_indicators
from dela_tf.data.request import Request
from dela_tf.data.tags import split_tags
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
    found = columns.match(wanted, names, "--label-list")
    if len(found) > 1:
        raise InputError(f"--label-list takes one column, not {listing(found)}; see --labels.")
    return found


def interpret(
    table: pd.DataFrame,
    request: Request,
    declared: Mapping[str, str] | None = None,
    doubt: bool = False,
) -> Dataset:
    """Split a table into labels and typed features.

    Args:
        table: Raw cells, indexed by line or row number.
        request: What was asked for.
        declared: Column kinds that the format states.
        doubt: Whether the decimal mark could well be a comma.
    """
    table, options, like = columns.with_clean_names(table), request.options, request.like
    if table.empty:
        raise InputError("It has no rows of data; check that it is the right file.")
    names = list(table.columns)
    label_names = held = find_label_columns(names, request)
    y = None
    if not request.with_labels:
        label_names = []
    elif not held:
        raise no_labels_error(table, len(names))
    elif options.label_list:
        tags, separator = split_tags(table[held[0]], options)
        y, label_names = request.tag_matrix(tags)
        options = replace(options, label_list=held[0], tag_separator=separator)
    else:
        y = read_indicators(table[held], options)
        options = replace(options, labels=held, label_count=None)

    features = table.drop(columns=held)
    if like is None:
        features = features.drop(columns=columns.match(options.ignore, names, "--ignore"))
        kinds = columns.infer_kinds(features, options, declared)
    elif like.kinds is not None:
        kinds = like.kinds
    elif is_numbered(like.feature_names):
        features = features.drop(columns=[*options.ignore, options.id_column], errors="ignore")
        kinds = dict.fromkeys(features.columns, columns.NUMBER)
    else:
        kinds = dict.fromkeys(like.feature_names, columns.NUMBER)
    x = columns.convert(features, kinds, options.decimal, doubt)
    ids = _identifiers(table, request, kinds)
    return Dataset(x, y, label_names, list(x.columns), kinds, ids, options)


def _identifiers(
    table: pd.DataFrame, request: Request, kinds: Mapping[str, str]
) -> pd.Series | None:
    named, like = request.options.id_column, request.like
    if named and not (like and like.options.id_column == named and named not in table):
        candidates = columns.match([named], list(table.columns), "--id")
    else:
        candidates = [name for name, kind in kinds.items() if kind == columns.IDENTIFIER]
        candidates += [n for n in table if n not in kinds and columns.is_named_like_id(n)]
    present = [name for name in candidates if name in table]
    return text_column(table[present[0]]).reset_index(drop=True) if present else None
