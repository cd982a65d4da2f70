"""Seeded splits of the rows: stratified, or by their groups or their order in time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dela_tf.data.dataset import Dataset
from dela_tf.data.labels import Labels
from dela_tf.data.row_keys import independent_units
from dela_tf.data.tables.indicators import checked_indicators
from dela_tf.support import checks
from dela_tf.support.errors import InputError, require

PROTOCOL_FOLDS = 10


def stratified_split(
    y: ArrayLike | Labels, fractions: Sequence[float], seed: int | None = None
) -> list[np.ndarray]:
    """Split rows so that every label keeps its frequency in every part.

    This is iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011), with part sizes
    kept exact: the rarest label's rows are dealt first, each to the part that most lacks it.

    Args:
        y: Indicators of shape (rows, labels), dense or sparse. Unknown labels count as absent.
        fractions: The parts' shares, above 0 and adding up to 1.
        seed: Makes the split repeatable.

    Returns:
        One sorted array of row positions per part.
    """
    shares = np.asarray(fractions if np.asarray(fractions).dtype.kind in "iuf" else [], float)
    valid = shares.ndim == 1 and (shares > 0).all() and np.isclose(shares.sum(), 1)
    require(valid, "fractions", "above 0 and add up to 1", fractions)
    generator = np.random.default_rng(checks.optional_count("seed", seed, least=0))
    by_row = (y if isinstance(y, Labels) else Labels.of(checked_indicators(y))).positives
    by_label, rows = by_row.tocsc(), by_row.shape[0]
    room = np.diff(np.round(np.cumsum([0, *shares]) * rows).astype(int))
    left = np.diff(by_label.indptr).astype(float)
    lacking = np.outer(shares, left)
    part_of = np.full(rows, -1)
    while left.any():
        label = np.where(left > 0, left, np.inf).argmin()
        holders = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
        dealt = generator.permutation(holders[part_of[holders] < 0])
        part_of[dealt] = _deal(
            lacking[:, label], room, 1e-6 * generator.random((len(dealt), len(room)))
        )
        held = by_row[dealt]
        np.subtract.at(lacking, (np.repeat(part_of[dealt], np.diff(held.indptr)), held.indices), 1)
        np.subtract.at(left, held.indices, 1)
    part_of[part_of < 0] = generator.permutation(np.repeat(np.arange(len(room)), room))
    return [np.flatnonzero(part_of == part) for part in range(len(room))]


def _deal(lacking: np.ndarray, room: np.ndarray, tie_breaks: np.ndarray) -> list[int]:
    """Give each row of `tie_breaks` the part that most lacks a label, and take it from `room`."""
    wanted, free, parts = lacking.tolist(), room.tolist(), []
    for ties in tie_breaks.tolist():
        merits = [w + tie if f else -np.inf for w, tie, f in zip(wanted, ties, free, strict=True)]
        parts.append(part := merits.index(max(merits)))
        wanted[part] -= 1
        free[part] -= 1
    room[:] = free
    return parts


class Fold(NamedTuple):
    """Row positions of one fold."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def protocol_folds(rows: int) -> list[Fold]:
    """The DELA paper's protocol: a tenth for validation, and ten folds over the rest."""
    from sklearn.model_selection import KFold  # Slow to import, and seldom needed.

    if checks.count("rows", rows, least=0) < 2 * PROTOCOL_FOLDS:
        raise InputError(f"Cross-validation needs {2 * PROTOCOL_FOLDS} rows; there are {rows}.")
    splitter = KFold(n_splits=PROTOCOL_FOLDS, shuffle=True, random_state=0)
    rest, validation = next(splitter.split(np.arange(rows)))
    return [Fold(rest[train], validation, rest[test]) for train, test in splitter.split(rest)]


def split_keys(data: Dataset, seed: int | None) -> np.ndarray | None:
    """Return the times, or a random number for each row's group, (rows,); or None.

    A split takes the rows in the order of these keys, and never parts two equal ones.
    """
    if data.groups is None:
        return data.times
    salt = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
    return pd.util.hash_array(data.groups ^ salt)


def cutoffs(keys: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """Return the lowest key of each part but the first. No part is empty."""
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) < len(fractions):
        raise InputError(
            f"The rows have {len(distinct)} different groups or times, which cannot be split into "
            f"{len(fractions)} parts; name another column, or add rows."
        )
    before, starts = (counts.cumsum() - counts) / len(keys), [0]
    for part, share in enumerate(np.cumsum(fractions)[:-1], 1):
        latest = len(distinct) - len(fractions) + part
        starts.append(int(np.clip(abs(before - share).argmin(), starts[-1] + 1, latest)))
    return distinct[starts[1:]]


def split_rows(
    data: Dataset, fractions: Sequence[float], seed: int | None, independent_rows: bool = False
) -> list[np.ndarray]:
    """Return each part's row positions: by group, earliest first, or else stratified by label.

    The copies of a row stay in one part, unless the rows are to count as `independent_rows`.
    """
    keys = split_keys(data, seed)
    units = np.arange(len(data)) if independent_rows else independent_units(data)
    if keys is None:
        part_of = np.empty(units.max(initial=-1) + 1, int)
        y = data.sparse_labels[np.unique(units, return_index=True)[1]]
        for part, chosen in enumerate(stratified_split(y, fractions, seed)):
            part_of[chosen] = part
        part_of = part_of[units]
    else:  # A unit goes with its first group, or its earliest row.
        keys = pd.Series(keys).groupby(units).transform("min").to_numpy()
        part_of = np.searchsorted(cutoffs(keys, fractions), keys, side="right")
    return [np.flatnonzero(part_of == part) for part in range(len(fractions))]


def benchmark_folds(data: Dataset) -> list[Fold]:
    """Return the protocol's ten folds, or their like for groups or times.

    With times, each fold tests on a later twentieth of the rows than the one before, validates on
    the twentieth that precedes it, and trains on all that is earlier.
    """
    if data.times is not None and data.groups is None:
        parts = split_rows(data, [0.45, *[0.05] * (PROTOCOL_FOLDS + 1)], 0, independent_rows=True)
        return [
            Fold(np.concatenate(parts[:n]), parts[n], parts[n + 1])
            for n in range(1, PROTOCOL_FOLDS + 1)
        ]
    if data.groups is None:
        return protocol_folds(len(data))
    validation, *tests = split_rows(
        data, [0.1, *[0.9 / PROTOCOL_FOLDS] * PROTOCOL_FOLDS], 0, independent_rows=True
    )
    return [Fold(np.setdiff1d(np.concatenate(tests), test), validation, test) for test in tests]
