"""Splits that respect the rows' groups or their order in time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dela_tf.data.dataset import Dataset
from dela_tf.data.repeats import independent_units
from dela_tf.data.splits import PROTOCOL_FOLDS, Fold, protocol_folds, stratified_split
from dela_tf.errors import InputError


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
