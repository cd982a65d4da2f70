"""Hashes of the rows that made a model, by which later commands tell them from new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from dela_tf.data import Dataset
from dela_tf.data.digest import input_hashes


@dataclass(frozen=True, eq=False)
class KnownRows:
    """The `input_hashes` of the rows that a model was `trained` and `validated` on."""

    trained: np.ndarray
    validated: np.ndarray

    def among(self, data: Dataset) -> np.ndarray:
        """Say which of these conformed rows are known, as Booleans of shape (rows,).

        Where most training rows had a twin, as in a table of a few categories, new rows have
        one too, and none counts as known.
        """
        return self._telling.get_indexer(pd.Index(input_hashes(data))) >= 0

    @cached_property
    def _telling(self) -> pd.Index:
        hashes = np.concatenate([self.trained, self.validated])
        distinct = pd.unique(hashes)
        return pd.Index(distinct if 2 * len(distinct) > len(hashes) else distinct[:0])

    def save(self, folder: Path) -> None:
        """Write one file for each field."""
        for field in fields(self):
            np.save(folder / f"{field.name}.npy", np.sort(getattr(self, field.name)))

    @classmethod
    def load(cls, parts: Mapping[str, Path]) -> Self | None:
        """Read the files of `save`. A RUN of format 1 has none."""
        paths = [parts.get(f"{field.name}.npy") for field in fields(cls)]
        return cls(*(np.load(path) for path in paths if path)) if all(paths) else None
