"""Hashes of the rows and groups that made a model, which tell them from new ones."""

from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dela_tf.data import Dataset
from dela_tf.data.row_keys import content_keys, independent_units, input_hashes, place_keys


class Role(IntEnum):
    """What a row did for a model. Of a row that did several things, the lowest counts."""

    TRAINED = 0
    VALIDATED = 1
    CALIBRATED = 2
    NEW = 3


@dataclass(frozen=True, eq=False)
class KnownRows:
    """The keys of the rows and groups in each role, for a model and all that it started from."""

    trained: np.ndarray
    validated: np.ndarray
    calibrated: np.ndarray

    def among(self, data: Dataset) -> np.ndarray:
        """Say which of these conformed rows trained or validated, as Booleans of shape (rows,)."""
        return self.row_roles(data) <= Role.VALIDATED

    def roles(self, data: Dataset) -> np.ndarray:
        """Return each row's `Role`, (rows,), which it shares with its copies and its group."""
        found = self.row_roles(data)
        if data.groups is not None:
            found = np.minimum(found, self._roles_of(data.groups))
        return pd.Series(found).groupby(independent_units(data)).transform("min").to_numpy()

    def row_roles(self, data: Dataset) -> np.ndarray:
        """Return the `Role` that each row had itself, (rows,), whatever its group did."""
        content = content_keys(data)
        keys = (content, place_keys(content), input_hashes(data))
        return np.minimum.reduce([self._roles_of(each) for each in keys])

    def _roles_of(self, keys: np.ndarray) -> np.ndarray:
        return self._roles.reindex(keys, fill_value=Role.NEW).to_numpy()

    @cached_property
    def _roles(self) -> pd.Series:
        parts = [self.trained, self.validated, self.calibrated]
        roles = pd.Series(np.repeat(range(3), list(map(len, parts))), np.concatenate(parts))
        return roles[~roles.index.duplicated()]

    def joined(self, other: "KnownRows") -> "KnownRows":
        """Return what this model and another know together."""
        return KnownRows(
            *(np.union1d(vars(self)[f.name], vars(other)[f.name]) for f in fields(self))
        )

    def save(self, folder: Path) -> None:
        """Write one file for each field."""
        for field in fields(self):
            np.save(folder / f"{field.name}.npy", np.unique(getattr(self, field.name)))
