"""Hashes of the rows that made a model, by which later commands tell them from new ones."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.digest import input_hashes


class KnownRows(NamedTuple):
    """The `input_hashes` of the rows that a model was `trained` and `validated` on."""

    trained: np.ndarray
    validated: np.ndarray

    def among(self, data: Dataset) -> np.ndarray:
        """Say which of these conformed rows are known, as Booleans of shape (rows,).

        Where most training rows had a twin, as in a table of a few categories, new rows have
        one too, and none counts as known.
        """
        hashes = np.concatenate(self)
        telling = 2 * len(np.unique(hashes)) > len(hashes)
        return np.isin(input_hashes(data), hashes) & telling

    def save(self, folder: Path) -> None:
        """Write one file for each field."""
        for name, hashes in self._asdict().items():
            np.save(folder / f"{name}.npy", np.sort(hashes))

    @classmethod
    def load(cls, parts: Mapping[str, Path]) -> Self | None:
        """Read the files of `save`. A RUN of format 1 has none."""
        paths = [parts.get(f"{name}.npy") for name in cls._fields]
        return cls(*(np.load(path) for path in paths if path)) if all(paths) else None
