"""Labels as one column each: 0/1, -1/+1, yes/no, true/false, or a mark such as x."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dela_tf.data import limits
from dela_tf.data import sparse as sp
from dela_tf.data.dataset import Blanks
from dela_tf.data.matrices import Matrix, dense_array, to_csr
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import MISSING_WORDS, as_text, place, text_column
from dela_tf.data.tables.names import match
from dela_tf.data.tables.numbers import parse_number
from dela_tf.support.errors import InputError, listing, quote

_YES = ("yes", "y", "true", "t", "x", "checked", "selected", "ja", "oui", "si", "s\u00ed")
NO_WORDS = ("no", "n", "false", "f", "unchecked", "not selected", "unselected", "nein", "non")
_WORDS = {
    **dict.fromkeys((*_YES, *"\u2713\u2714\u2611\u2705\u2612"), 1.0),
    **dict.fromkeys((*NO_WORDS, "not checked", "\u2610"), 0.0),
}
_INVALID = 2.0
_CUT_SHARES = "--label-cutoff 0.5 for shares of votes"


def label_columns(names: Sequence[str], options: ReadOptions) -> list[str]:
    """The indicator columns that `options` select; none if they select none."""
    count = options.label_count
    if not count:
        return match(options.labels, names, "--labels")
    if abs(count) >= len(names):
        raise InputError(
            f"A label count of {count} leaves none of the {len(names)} columns as features; "
            "correct --label-count."
        )
    return list(names[:count] if count > 0 else names[count:])


def indicator_value(cell: object, options: ReadOptions) -> float:
    """One cell as 1, 0, -1, NaN for unknown, or another number if it is no indicator."""
    text = as_text(cell).lower()
    if not text:
        return 0.0 if options.blank_is_no else np.nan
    if text in MISSING_WORDS or text == (options.unknown or "").lower():
        return np.nan
    number = _WORDS.get(text, parse_number(text.replace(",", "."), "."))
    if number is None:
        return _INVALID
    if number == parse_number(options.unknown or "", "."):
        return np.nan
    cutoff = options.label_cutoff
    # As float32, in which a share of exactly 0.7 may have been stored.
    return float(np.float32(number) >= np.float32(cutoff)) if cutoff and 0 < number < 1 else number


def read_indicators(table: pd.DataFrame, options: ReadOptions) -> tuple[np.ndarray, Blanks]:
    """Return label columns as (rows, labels) of 0, 1 and NaN, and what they show of blanks."""
    limits.check_shape(rows=len(table), labels=table.shape[1])
    y = np.empty(table.shape, np.float32, order="F")
    blanks = np.zeros(table.shape, bool, order="F")
    for index, (name, column) in enumerate(table.items()):
        codes, cells = pd.factorize(text_column(column) if column.dtype == object else column)
        cells = [*cells, None]  # Code -1 is a missing cell.
        blank = np.array([as_text(cell) == "" for cell in cells])
        # A survey's column for one option may repeat the option's name where it was chosen.
        values = [indicator_value(cell, options) for cell in cells]
        values = [
            1 if v == _INVALID and c == name else v for c, v in zip(cells, values, strict=True)
        ]
        y[:, index] = np.array(values)[codes]
        blanks[:, index] = blank[codes]
        if (wrong := _not_binary(y[:, index])).any():
            row = int(wrong.argmax())
            if 0 < y[row, index] < 1:
                other_way = _CUT_SHARES
            elif (~blank).sum() <= 2:  # As tags, so few values would mean nothing.
                other_way = "x for yes with --blank-is-no"
            else:
                other_way = "--label-list for a column of tags"
            raise InputError(
                f"The label column {name!r} is not binary: {place(column, row)} holds "
                f"{quote(as_text(column.iloc[row]))}; use 0/1, -1/+1, yes/no or true/false, or "
                f"{other_way}."
            )
    if options.blank_is_no and (y == -1).any():
        y[blanks] = -1
    y = _without_minus(np.ascontiguousarray(y))
    return y, Blanks(list(table.columns), blanks.sum(0), (y == 0).any(0), not blanks.all())


def read_label_matrix(matrix: Matrix, options: ReadOptions) -> np.ndarray:
    """A numeric label matrix, dense or sparse, as (rows, labels) of 0, 1 and NaN."""
    limits.check_shape(rows=matrix.shape[0], labels=matrix.shape[1])
    y = np.array(dense_array(matrix), order="C")
    if options.blank_is_no:
        y[np.isnan(y)] = -1 if (y == -1).any() else 0
    if (unknown := parse_number(options.unknown or "", ".")) is not None:
        y[y == unknown] = np.nan
    if options.label_cutoff:
        shares = (y > 0) & (y < 1)
        y[shares] = y[shares] >= np.float32(options.label_cutoff)
    if (wrong := _not_binary(y)).any():
        row, label = np.argwhere(wrong)[0]
        raise InputError(
            f"The labels are not binary: row {row + 1}, label {label + 1} holds "
            f"{y[row, label]:g}; use 0/1 or -1/+1, with NaN for unknown, or {_CUT_SHARES}."
        )
    return _without_minus(y)


def checked_indicators(y: ArrayLike | Matrix) -> Matrix:
    """Return a caller's (rows, labels) indicators as a matrix, or say why they are none."""
    try:
        matrix = sp.csr_matrix(y) if sp.issparse(y) else np.asarray(y, np.float32)
    except (TypeError, ValueError):
        matrix = None
    if matrix is None or matrix.ndim != 2 or _not_binary(to_csr(matrix).data).any():
        raise InputError(
            "`y` must be indicators of shape (rows, labels): 0, 1, or NaN for unknown. For tags, "
            "pass a Dataset's `y`."
        )
    return matrix


def _not_binary(y: np.ndarray) -> np.ndarray:
    return (y != 0) & (abs(y) != 1) & ~np.isnan(y)


def _without_minus(y: np.ndarray) -> np.ndarray:
    negative = y == -1
    if negative.any() and (y == 0).any():
        raise InputError(
            "The labels hold both 0 and -1, so one of them may mean unknown; say which with "
            "--unknown 0 or --unknown -1, or recode them."
        )
    y[negative] = 0
    return y


def is_binary(column: pd.Series) -> bool:
    """Say whether a column's first cells read as indicators."""
    plain = ReadOptions()
    values = np.array([indicator_value(cell, plain) for cell in column.head(200).tolist()])
    return not (_not_binary(values).any() or np.isnan(values).all())


class NoLabelsError(InputError):
    """Nothing says where a table's labels are."""


def no_labels_error(table: pd.DataFrame, width: int) -> InputError:
    """Says which of the columns, `width` in all, could be the labels, and how to choose."""
    ends = dict.fromkeys([*table.columns[:100], *table.columns[-100:]])
    binary = [name for name in ends if is_binary(table[name])]
    found = f"{listing(binary)} look binary" if binary else f"there are {listing(table.columns)}"
    return NoLabelsError(
        f"Nothing says which of the {width} columns are labels ({found}); name them with "
        "--labels, --label-count or --label-list. If no row is labelled, give --label-descriptions."
    )
