"""The one place that says which rows train, validate and calibrate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from dela_tf.data import Dataset, Stream
from dela_tf.data.limits import MAX_LABEL_CELLS
from dela_tf.data.row_keys import Repeats, content_keys, independent_units
from dela_tf.data.splits import cutoffs, split_keys, split_rows
from dela_tf.data.tables.columns import CATEGORY, IDENTIFIER, NUMBER
from dela_tf.data.tables.names import is_named_like_id
from dela_tf.data.tables.roles import named_groups
from dela_tf.run.known_rows import KnownRows, Role
from dela_tf.support.errors import InputError, listing, notify

FEWEST_VALIDATION_ROWS = 5
FEW_ENCODED_ROWS = 500  # With a pretrained encoder, a network adds nothing to fewer rows.
_FOLDS = 5
_MOST_HELD_ROWS, _MOST_HELD_CELLS = 20_000, 10_000_000
_MOST_OF_THE_NEW = 0.5  # An update must learn from its new rows too.

_OWNERS = re.compile(
    r"(?i)(customer|client|user|account|patient|author|member|device|session|thread|conversation"
    r"|doc|document|household|order)([\W_]?(name|no|nr|number|code|ref))?"
)
_CODE = re.compile(r"[A-Za-z]{1,10}[-_ ]?\d{2,}|[0-9a-f-]{8,}|\S+@\S+")
_FEWEST_OWNERS, _SHARED_OWNERS = 20, 0.2


class Side(NamedTuple):
    """Rows on one side of a split, each with its `Repeats.keys` and its earlier `Role`."""

    rows: Dataset
    keys: np.ndarray
    before: np.ndarray

    def take(self, chosen: np.ndarray) -> "Side":
        """Return the rows for which (rows,) Booleans hold."""
        return Side(self.rows.take(np.flatnonzero(chosen)), self.keys[chosen], self.before[chosen])

    @property
    def remembered(self) -> np.ndarray:
        """The keys of the rows and of their groups."""
        return np.concatenate([self.keys, named_groups(self.rows.groups)])


class HeldOut(NamedTuple):
    """The rows for validation and for calibration, if there are any, and what a run remembers."""

    validation: Dataset | None
    calibration: Dataset | None
    known: KnownRows


@dataclass(frozen=True)
class Split:
    """Keeps copies and groups on one side, and what earlier models trained on out of the rest.

    Attributes:
        fraction: The share for validation, unless validation rows are given.
        seed: Chooses the rows.
        calibrates: Whether further rows are kept for a precision or recall target.
        known: The rows of the models that this one starts from.
        independent_rows: Treat equal rows as unrelated, as the benchmarks' protocol does.
        fewest_held_rows: Validation keeps at least so many, however many labels there are.
        folds_below: Fewer rows are cross-validated, and none is held out for validation.
        calibration_fraction: The share of the rows that is kept for a target.
    """

    # A stored training fixes these.
    RULES: ClassVar[tuple[str, ...]] = ("independent_rows", "fewest_held_rows")

    fraction: float = 0.0
    seed: int = 0
    calibrates: bool = False
    known: KnownRows | None = None
    independent_rows: bool = False
    fewest_held_rows: int = 3000
    folds_below: int = 0
    calibration_fraction: float = 0.15

    def sides(
        self, data: Dataset, given: Dataset | None
    ) -> tuple[Side, Side | None, list[np.ndarray] | None]:
        """Return the training rows, the held-out rows, and any folds of the training rows.

        Validation rows that are `given` take the place of a share of `data`.
        """
        if given is not None:
            _check_by_people(given, data)
            return self.side(data), self.side(given), None if len(data) else []
        if len(data) and (len(data) >= self.folds_below or data.times is not None):
            return *self.hold_out(data), None
        training, held = self.side(data), None
        if self.calibrates and len(data):
            training, held = replace(self, fraction=0.0).hold_out(data)
        return training, held, self._folds(training)

    def _folds(self, side: Side) -> list[np.ndarray]:
        """Divide the rows that no earlier model has learnt from. The others always train."""
        if not len(rows := np.flatnonzero(side.before >= Role.CALIBRATED)):
            return []
        data = side.rows.take(rows)
        if (count := min(_FOLDS, len(np.unique(independent_units(data))))) < 2:
            return []
        return [rows[fold] for fold in self._parts(data, [1 / count] * count) if len(fold)]

    def most_held_rows(self, labels: int) -> int:
        """Return how many validation rows to keep of a stream, or of very many label cells."""
        return max(self.fewest_held_rows, min(_MOST_HELD_ROWS, _MOST_HELD_CELLS // max(1, labels)))

    def share(self, rows: int, quietly: bool = False) -> float:
        """Return the share of `rows` to hold out, or 0 with a notice if they are too few."""
        share = min(0.9, self.fraction + self.calibration_fraction * self.calibrates)
        if rows * share >= FEWEST_VALIDATION_ROWS:
            return share
        if self.fraction and not quietly:
            notify(f"{rows} rows are too few to hold any out; there is no early stopping.")
        return 0.0

    def side(self, data: Dataset) -> Side:
        """Give rows their keys and their earlier roles."""
        content = content_keys(data)
        before = self.known.roles(data) if self.known else np.full(len(data), Role.NEW)
        if data.is_picked.any():
            before = np.where(np.isin(content, content[data.is_picked]), Role.TRAINED, before)
        return Side(data, Repeats.of(data, content).keys(content), before)

    def hold_out(self, data: Dataset) -> tuple[Side, Side | None]:
        """Return the training rows and the rest."""
        whole, share = self.side(data), self.share(len(data))
        if not share:
            return whole, None
        held = None if (whole.before == Role.NEW).all() else self._unseen(whole, share)
        if held is None:
            if len(data) * (labels := len(data.label_names)) > MAX_LABEL_CELLS:
                share = min(share, self.most_held_rows(labels) * (1 + self.calibrates) / len(data))
            held = np.zeros(len(data), bool)
            held[self._parts(data, (1 - share, share))[1]] = True
        return whole.take(~held), whole.take(held) if held.any() else None

    def _unseen(self, whole: Side, share: float) -> np.ndarray | None:
        """Mark what was held out before, and a share of the new rows."""
        data, before, wanted = whole.rows, whole.before, share * len(whole.rows)
        held = (before == Role.VALIDATED) | ((before == Role.CALIBRATED) & self.calibrates)
        new = (before != Role.TRAINED) & ~held
        if self.independent_rows:  # Stored trainings fell back on a plain split.
            held |= self._some(data, new, share)
            fits = max(FEWEST_VALIDATION_ROWS, wanted / 4) <= held.sum() <= 2 * wanted
            return held if fits and split_keys(data, self.seed) is None else None
        if data.times is not None and data.groups is None:
            most = max(held.sum(), _MOST_OF_THE_NEW * (held | new).sum())
            return self._some(data, held | new, min(wanted, most) / max(1, (held | new).sum()))
        if held.sum() > 2 * wanted:
            held = self._some(data, held, wanted / held.sum())
        lacking = (wanted / 2 - held.sum()) / max(1, new.sum())
        return held | self._some(data, new, max(share, min(lacking, _MOST_OF_THE_NEW)))

    def _some(self, data: Dataset, among: np.ndarray, share: float) -> np.ndarray:
        """Mark a share of the rows `among`, the last by time, if they can be parted."""
        rows, chosen = np.flatnonzero(among), np.zeros(len(data), bool)
        if share >= 1 or not len(rows):
            return among
        keys = split_keys(part := data.take(rows), self.seed)
        if len(pd.unique(independent_units(part) if keys is None else keys)) > 1:
            chosen[rows[self._parts(part, (1 - share, share))[1]]] = True
        return chosen

    def _parts(self, data: Dataset, fractions: Sequence[float]) -> list[np.ndarray]:
        return split_rows(data, fractions, self.seed, self.independent_rows)

    def conclude(self, trained: np.ndarray, held: Side | None, given: bool) -> HeldOut:
        """Divide the held-out rows, given what the training rows left to be `remembered`."""
        none = np.zeros(0, np.uint64)
        if held is not None and not self.independent_rows:
            held = self._without_trained(held, trained, given)
        validation, calibration = held, None
        if self.calibrates and len(trained):
            validation, calibration = self._divide(held, given)
        elif self.known and held is None and self.share(len(trained), quietly=True):
            notify("The earlier model trained on all these rows, so none validates this one.")
        parts = (validation, calibration)
        known = KnownRows(trained, *(none if part is None else part.remembered for part in parts))
        return HeldOut(
            validation and validation.rows,
            calibration and calibration.rows,
            known.joined(self.known) if self.known else known,
        )

    def _without_trained(self, held: Side, trained: np.ndarray, given: bool) -> Side | None:
        copies = np.isin(content_keys(held.rows), trained) | (held.before == Role.TRAINED)
        if held.rows.groups is not None:
            copies |= np.isin(held.rows.groups, trained)
        if given and copies.all():
            raise InputError(
                "Every validation row, or its group, is also trained on; name other rows in "
                "--valid, or leave it out."
            )
        if copies.any():
            notify(
                f"Left out {copies.sum():,} of the {len(copies):,} held-out rows, since they or "
                "their groups are trained on."
            )
        return None if copies.all() else held.take(~copies)

    def _divide(self, held: Side | None, given: bool) -> tuple[Side | None, Side]:
        if held is not None:
            share = (
                0.5
                if given
                else self.calibration_fraction / (self.fraction + self.calibration_fraction)
            )
            chosen = self._some(held.rows, held.before == Role.NEW, share)
            chosen = chosen | (held.before == Role.CALIBRATED)
        if held is None or len(held.rows) < FEWEST_VALIDATION_ROWS or not chosen.any():
            raise InputError(
                "A precision or recall target needs held-out rows, of several groups if there are "
                "groups, that no model here has trained or validated on; add labelled rows."
            )
        return None if chosen.all() else held.take(~chosen), held.take(chosen)


class StreamSplit:
    """Marks the held-out rows of a stream chunk by chunk, as its sample says.

    Attributes:
        sample: The training rows of the stream's sample.
    """

    def __init__(self, stream: Stream, split: Split, holds_out: bool) -> None:
        schema, rows, sample, positions = stream.overview
        self._split, self._cutoff, self._by_position = split, None, np.zeros(rows, bool)
        self._repeats = Repeats.of(sample, content := content_keys(sample))
        if holds_out and (share := split.share(rows)):
            most = split.most_held_rows(len(schema.label_names)) * (1 + split.calibrates)
            count = min(round(rows * share), most, rows - 1)
            if (keys := self._order(sample, content, positions)) is None:
                drawn = np.random.default_rng(split.seed).choice(rows, count, replace=False)
                self._by_position[drawn] = True
            else:
                self._cutoff = cutoffs(keys, (1 - count / rows, count / rows))[0]
        self.sample = sample.take(np.flatnonzero(~self._marks(sample, content, positions)))

    def sides(self, chunk: Dataset, first_row: int) -> tuple[Side, Side]:
        """Return a chunk's training rows and its held-out ones."""
        content = content_keys(chunk)
        whole = Side(chunk, self._repeats.keys(content), np.full(len(chunk), Role.NEW))
        held = self._marks(chunk, content, first_row + np.arange(len(chunk)))
        return whole.take(~held), whole.take(held)

    def _marks(self, rows: Dataset, content: np.ndarray, positions: np.ndarray) -> np.ndarray:
        if self._cutoff is None:
            return self._by_position[positions]
        return self._order(rows, content, positions) >= self._cutoff

    def _order(
        self, rows: Dataset, content: np.ndarray, positions: np.ndarray
    ) -> np.ndarray | None:
        """Return the keys that order the rows. Without groups or times, copies form a group."""
        if rows.groups is None and rows.times is None and not self._split.independent_rows:
            own = pd.util.hash_array(positions.astype(np.uint64))
            rows = rows.replace(groups=np.where(self._repeats.identify(content), content, own))
        return split_keys(rows, self._split.seed)


def _check_by_people(given: Dataset, training: Dataset) -> None:
    """Refuse a model's labels as the judge of what people labelled, or beside people's labels."""
    if given.by_model.any() and not (
        given.by_model.all() and (training.by_model.all() or not len(training))
    ):
        raise InputError(
            "A model labelled some of the validation rows, so they cannot judge the result; name "
            "rows that people labelled in --valid, or leave it out."
        )


def without_weightless_rows(data: Dataset) -> Dataset:
    """Drop the rows of weight 0, which must not steer validation either."""
    if data.weights is None or data.weights.all():
        return data
    return data.take(np.flatnonzero(data.weights))


def notice_shared_owners(training: Dataset, held: Dataset) -> None:
    """Give a notice if the values of a column such as `customer` lie on both sides."""
    if training.groups is not None or training.times is not None:
        return
    owners = [
        name
        for name, kind in (training.kinds or {}).items()
        if name in held.table
        and _names_owners(column := training.table[name], kind)
        and held.table[name].isin(column[column.notna() & (column != "")]).mean() > _SHARED_OWNERS
    ]
    if owners:
        notify(
            f"The validation rows share their {listing(owners)} with training rows. If the model "
            f"will meet new ones, validation flatters it; add --group {owners[0]}."
        )


def _names_owners(column: pd.Series, kind: str) -> bool:
    named = is_named_like_id(column.name) or _OWNERS.fullmatch(str(column.name))
    if kind not in (CATEGORY, IDENTIFIER) and not (kind == NUMBER and named):
        return False
    values = pd.Series(column.unique())
    return len(values) >= _FEWEST_OWNERS and bool(named or values.str.fullmatch(_CODE).mean() > 0.9)
