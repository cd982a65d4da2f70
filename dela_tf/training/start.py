"""Decides how a training goes on from an earlier run, by the rows that it has been given."""

import enum
from dataclasses import dataclass

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.trainable import labelled_rows
from dela_tf.encoders.embedding import EmbeddingEncoder, chosen_encoders
from dela_tf.encoders.terms import TermEncoder
from dela_tf.encoders.text_embedding import TextEmbeddingEncoder
from dela_tf.run.known_rows import KnownRows, Role
from dela_tf.run.run import Run
from dela_tf.support.errors import InputError, listing, notify
from dela_tf.support.files import portable
from dela_tf.training.options import TrainingOptions

_MOST_MISSING_SHARE = 0.1  # Training anew without so few of the earlier rows loses little.


class Keeps(enum.Enum):
    """What a training takes over from the earlier run."""

    LABELS = enum.auto()  # Only the order of the labels: all else is fitted anew.
    ENCODERS = enum.auto()  # The encoders too.
    NETWORK = enum.auto()  # The network's weights too, as a start.
    BLEND = enum.auto()  # Every scorer and the blend, which the new rows only adjust.
    TEACHER = enum.auto()  # The whole model, as one term in a blend with new scorers.


@dataclass(frozen=True)
class Start:
    """An earlier `run`, and what is kept of it. `missing` of its rows are not at hand."""

    run: Run
    keeps: Keeps
    missing: int = 0

    @property
    def keeps_scorers(self) -> bool:
        """Whether all of the run's scorers live on."""
        return self.keeps in (Keeps.BLEND, Keeps.TEACHER)

    @property
    def keeps_weights(self) -> bool:
        """Whether anything that the run learnt from labels lives on."""
        return self.keeps_scorers or self.keeps is Keeps.NETWORK

    @property
    def known_rows(self) -> KnownRows | None:
        """The rows that the kept weights have seen."""
        return self.run.known_rows if self.keeps_weights else None


def starting_point(earlier: Run, data: Dataset, options: TrainingOptions, merges: bool) -> Start:
    """Train anew if nearly all earlier rows are given, and otherwise keep what the run knows.

    `merges` says whether a label map has joined labels or moved them in their hierarchy.

    Raises:
        InputError: The earlier rows are missing, and the new ones alone would give a worse model.
    """
    labelled, counts = labelled_rows(data), earlier.record["rows"]
    by_model, of_model = data.by_model[labelled], counts.get("by_model", 0)
    if known := earlier.known_rows:
        present = int((known.row_roles(data)[labelled] == Role.TRAINED).sum())
    else:
        present = int(labelled.sum())
        notify(
            "The earlier RUN does not record its rows; if they are among these, validation "
            "flatters."
        )
    missing, changes = max(0, counts["training"] - present), _other_encoders(earlier, options)
    is_resumed = "data" in options.pinned  # Only the training of a network writes a checkpoint.
    if is_resumed or missing <= _MOST_MISSING_SHARE * (labelled.sum() + missing):
        if earlier.record.get("by_hand"):
            notify("Thresholds set by hand do not carry over; set them with `dela calibrate`.")
        is_mixed = by_model.any() and not by_model.all()
        has_start = earlier.model.network is not None and not is_mixed
        keeps = Keeps.NETWORK if has_start else Keeps.ENCODERS
        return Start(earlier, Keeps.LABELS if changes and not is_resumed else keeps)

    of_people = counts["training"] - of_model
    obstacles = {
        "other encoders": changes,
        "merged or moved labels": merges,
        "another model": options.model != earlier.record["model"] and labelled.any(),
        "a model's labels": by_model.any() and (of_people or not by_model.all()),
        "a model that a solver fits": labelled.any() and not earlier.model.learns_by_steps,
    }
    if reasons := [reason for reason, holds in obstacles.items() if holds]:
        files = earlier.record.get("files")
        raise InputError(
            f"The earlier RUN learnt from {missing:,} labelled rows that are not among these. An "
            f"update with {' and '.join(reasons)} must train anew, and would forget them. Name "
            f"{listing(files, 20) if files else 'the files that it was trained on'} too, before "
            "the new files."
        )
    if not of_people and labelled.any() and not by_model.any():
        return Start(earlier, Keeps.TEACHER, missing)
    return Start(earlier, Keeps.BLEND, min(missing, of_people or missing))


def adds_nothing(run: Run, data: Dataset) -> bool:
    """Say whether an update has only the run's own labels, and labelled rows that it knows."""
    if run.known_rows is None or data.label_names != run.schema.label_names:
        return False
    return bool(np.all(data.sparse_labels.unlabelled | (run.known_rows.roles(data) < Role.NEW)))


def _other_encoders(earlier: Run, options: TrainingOptions) -> bool:
    """Say whether the options ask for encoders that the run does not have."""
    kinds, parts = earlier.schema.kinds or {}, earlier.encoder.parts
    depths = {part.network.depth for part in parts if isinstance(part, TextEmbeddingEncoder)}
    if isinstance(options.layers, int) and depths != {options.layers}:
        return True
    if options.encoders is None:
        return False
    own = {p.columns[0]: p.spec["preset"] for p in parts if isinstance(p, EmbeddingEncoder)}
    asked = chosen_encoders(kinds, options.encoders)
    counted = {part.columns[0] for part in parts if isinstance(part, TermEncoder)}
    return (
        asked.keys() != own.keys()
        or any(name != "default" and portable(name) != own[c] for c, name in asked.items())
        or (not options.terms and bool(counted & asked.keys()))
    )
