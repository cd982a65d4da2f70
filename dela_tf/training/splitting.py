"""Chooses the rows that are held out of training."""

from dataclasses import dataclass

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.digest import input_hashes
from dela_tf.data.holdout import split_keys, split_rows
from dela_tf.data.limits import MAX_LABEL_CELLS
from dela_tf.errors import InputError, notify
from dela_tf.run.known_rows import KnownRows

FEWEST_VALIDATION_ROWS = 5
CALIBRATION_FRACTION = 0.15
_MOST_HELD_ROWS, _FEWEST_HELD_ROWS, _MOST_HELD_CELLS = 20_000, 3000, 10_000_000


def most_held_rows(labels: int, as_first_release: bool = False) -> int:
    """Return how many validation rows to keep of a stream, or of very many label cells."""
    fewest = 0 if as_first_release else _FEWEST_HELD_ROWS
    return max(fewest, min(_MOST_HELD_ROWS, _MOST_HELD_CELLS // max(1, labels)))


@dataclass(frozen=True)
class Holdout:
    """How many rows to hold out.

    Attributes:
        fraction: The share for validation, unless validation rows are given.
        seed: Chooses the rows.
        calibrates: Whether further rows are kept for a precision or recall target.
        as_first_release: Whether to stream just as version 0.1.0 did, to resume its checkpoint.
    """

    fraction: float = 0.0
    seed: int = 0
    calibrates: bool = False
    as_first_release: bool = False

    def share(self, rows: int) -> float:
        """Return the share of `rows` for both parts, or 0 with a notice if they are too few."""
        share = min(0.9, self.fraction + CALIBRATION_FRACTION * self.calibrates)
        if rows * share >= FEWEST_VALIDATION_ROWS:
            return share
        if share:
            notify(f"{rows} rows are too few to hold any out; there is no early stopping.")
        return 0.0

    def split(
        self, data: Dataset, known: KnownRows | None = None
    ) -> tuple[Dataset, Dataset | None]:
        """Return the training rows and the rest, among which an earlier model trained on none."""
        if not (share := self.share(len(data))):
            return data, None
        if known is not None and split_keys(data, self.seed) is None:
            hashes = input_hashes(data)
            trained, is_held = np.isin(hashes, known.trained), np.isin(hashes, known.validated)
            is_held &= ~trained
            if len(new := np.flatnonzero(~trained & ~is_held)):
                is_held[new[split_rows(data.take(new), (1 - share, share), self.seed)[1]]] = True
            if (
                max(FEWEST_VALIDATION_ROWS, len(data) * share / 4)
                <= is_held.sum()
                <= len(data) * 2 * share
            ):
                return data.take(np.flatnonzero(~is_held)), data.take(np.flatnonzero(is_held))
        if len(data) * (labels := len(data.label_names)) > MAX_LABEL_CELLS:
            share = min(share, most_held_rows(labels) * (1 + self.calibrates) / len(data))
        training, held = split_rows(data, (1 - share, share), self.seed)
        return data.take(training), data.take(held)

    def divide(self, held: Dataset | None, given: bool) -> tuple[Dataset | None, Dataset | None]:
        """Divide held-out rows into those for validation and those for calibration."""
        if not self.calibrates:
            return held, None
        if held is None or len(held) < FEWEST_VALIDATION_ROWS:
            raise InputError("A precision or recall target needs held-out rows; add more data.")
        share = 0.5 if given else self.fraction / (self.fraction + CALIBRATION_FRACTION)
        if not share:
            return None, held
        validation, calibration = split_rows(held, (share, 1 - share), self.seed)
        return held.take(validation) if len(validation) else None, held.take(calibration)


def without_weightless_rows(data: Dataset) -> Dataset:
    """Drop the rows of weight 0, which must not steer validation either."""
    if data.weights is None or data.weights.all():
        return data
    return data.take(np.flatnonzero(data.weights))
