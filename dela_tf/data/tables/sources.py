"""The column that says who labelled each row: a person or a model."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from dela_tf.data.dataset import MODEL, PEOPLE, PERSON
from dela_tf.data.labels import Labels
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import as_written, is_escaped, text_column
from dela_tf.data.tables.names import loosely
from dela_tf.support.errors import InputError, listing, notify

LABELS_COLUMN, SOURCE_COLUMN = "labels", "label_source"
_PEOPLE = re.compile(r"(?i)(person|people|human|manual|hand|gold|expert|annotator|reviewer)s?\b.*")


def source_column(names: list[str], options: ReadOptions) -> str | None:
    """Return the column that the options name for the sources, or else the usual one."""
    wanted = map(loosely, filter(None, [options.label_source, SOURCE_COLUMN]))
    found = (name for each in wanted for name in names if loosely(name) == each)
    return next((name for name in found if name not in options.ignore), None)


def names_a_model(source: str | None) -> bool:
    """Say whether a source is `model` or `model:NAME`, in any case."""
    return bool(source) and str(source).casefold().partition(":")[0] == MODEL


def with_usual_columns(names: list[str], options: ReadOptions, is_remembered: bool) -> ReadOptions:
    """Find the tags of a table that has a column of sources. Its blank tags are always unknown.

    If the place of the labels `is_remembered` from other files, the usual column may replace it.
    """
    if source_column(names, options) is None:
        return options
    located = {options.label_list, *options.labels} & set(names)
    usual = next((name for name in names if loosely(name) == LABELS_COLUMN), None)
    if usual and (not options.locates_labels or (is_remembered and not located)):
        options = replace(options, labels=(), label_count=None, label_list=usual)
    return replace(options, blank_is_no=False) if options.label_list else options


def without_escapes(table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """In a table with sources, drop the apostrophes that keep spreadsheets from running text."""
    if source_column(list(map(str, table)), options) is None:
        return table
    texts = [k for k, dtype in enumerate(table.dtypes) if pd.api.types.is_string_dtype(dtype)]
    table = table.rename(columns=as_written)
    for k in texts:
        if (cells := (column := table.iloc[:, k]).tolist()) and any(map(is_escaped, cells)):
            table.isetitem(k, pd.Series(map(as_written, cells), column.index, object))
    return table


def read_sources(
    table: pd.DataFrame, options: ReadOptions, y: Labels, is_first_file: bool
) -> np.ndarray | None:
    """Return who labelled each row, (rows,), or None if people labelled all."""
    column, given = source_column(list(table.columns), options), options.label_source
    if column is None:
        if given and names_a_model(given):
            return np.where(y.unlabelled, PERSON, _source(given)).astype(object)
        if given and is_first_file:
            raise InputError(
                f"There is no column {given!r} for --label-source among {listing(table.columns)}; "
                "name one, or give model:NAME if one model labelled every row."
            )
        return None
    cells = text_column(table[column])
    meanings = {cell: _source(cell) for cell in cells[~y.unlabelled].unique()}
    if guessed := [c for c, own in meanings.items() if own != PERSON and not _is_plain(c)]:
        notify(
            f"The sources {listing(guessed)} are taken for models; write `person` in {column!r} "
            "where a person gave the tags."
        )
    return np.where(y.unlabelled, PERSON, cells.map(meanings).to_numpy(object))


def _is_plain(cell: str) -> bool:
    return cell in PEOPLE or names_a_model(cell)


def _source(cell: str) -> str:
    if cell in PEOPLE:
        return cell
    if not cell or _PEOPLE.fullmatch(cell):
        return PERSON
    return MODEL + cell[len(MODEL) :] if names_a_model(cell) else f"{MODEL}:{cell}"
