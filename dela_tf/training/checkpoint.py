"""Everything that a run needs to go on after its last finished epoch, in one file.

The file is a NumPy archive: `about` is JSON, and `<part>/<number>` are the arrays of each part.
"""

import io
import json
import math
import time
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.models import registry
from dela_tf.models.epochs.callbacks import Stateful
from dela_tf.models.epochs.distributed import any_worker, from_chief, is_chief, losing_workers
from dela_tf.models.epochs.loop import FitOptions, NetworkPlan
from dela_tf.models.epochs.settings import storable
from dela_tf.run import migrations
from dela_tf.support.errors import InputError, listing, notify
from dela_tf.support.files import PathLike, atomic_file, check_writable, to_json
from dela_tf.training.task import Task

FORMAT_VERSION = 3
_UNREADABLE = (ValueError, KeyError, TypeError, EOFError, OSError, zipfile.BadZipFile)
_START_ANEW = "delete it to start anew, or use --overwrite without --resume"


class Checkpoint(keras.callbacks.Callback):
    """Saves after each whole epoch, and restores when training begins. Goes last.

    Args:
        path: The file. Only the chief reads and writes it, so workers need no shared disk.
        identity: Plain values that a run must share with the one that it continues.
        resume: Whether to go on from the file, if there is one.
        strategy: Of a distributed run.

    Attributes:
        epoch: The number of finished epochs.
        history: Their logs, by name.
        parts: The callbacks to save along with the model and its optimizer.
        least_seconds_apart: Skip an epoch that ends so soon after a save, unless it is the last.
    """

    def __init__(
        self,
        path: PathLike,
        identity: Mapping[str, Any],
        resume: bool,
        strategy: tf.distribute.Strategy | None = None,
    ) -> None:
        super().__init__()
        self.path, self.identity = Path(path), json.loads(to_json(dict(identity)))
        self.epoch, self._writes = 0, is_chief(strategy)
        self.history: dict[str, list[float]] = {}
        self.parts: dict[str, Stateful] = {}
        self.least_seconds_apart, self._written_at = 0.0, -math.inf
        self._saved: dict[str, list[np.ndarray]] = {}
        if self._writes:
            check_writable(self.path)
        found = resume and self._writes and self.path.is_file()
        if any_worker(strategy, found):
            self._read(from_chief(strategy, self.path.read_bytes() if found else b""))
            notify(f"Resuming after epoch {self.epoch}.")

    def _read(self, content: bytes) -> None:
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as archive:
                about = json.loads(archive["about"].tobytes())
                newer = about["format_version"] > FORMAT_VERSION
                for part, count in {} if newer else about["parts"].items():
                    self._saved[part] = [archive[f"{part}/{index}"] for index in range(count)]
        except _UNREADABLE as error:
            raise InputError(f"The checkpoint {self.path} is damaged; {_START_ANEW}.") from error
        if newer:
            raise InputError(f"The checkpoint {self.path} has a newer format; upgrade dela_tf.")
        # A setting that a later version adds is not in an earlier checkpoint, and is let pass.
        stored = migrations.checkpoint_about(about)["identity"].items()
        changed = [k for k, value in stored if self.identity.get(k, value) != value]
        if changed:
            raise InputError(
                f"The checkpoint {self.path} is of a run that differs in {listing(changed)}; "
                f"repeat its command, or {_START_ANEW}."
            )
        self.epoch, self.history = about["epoch"], about["history"]

    def saved(self, part: str) -> list[np.ndarray]:
        """The state of one of `parts` that training will begin with; empty in a new run."""
        return self._saved.get(part, [])

    def _variables(self) -> dict[str, list[keras.Variable]]:
        """A model's variables include the state of its random generators."""
        return {"model": self.model.variables, "optimizer": self.model.optimizer.variables}

    def on_train_begin(self, logs: Any = None) -> None:
        if not self._saved:
            return
        for part, variables in self._variables().items():
            if [value.shape for value in self._saved[part]] != [tuple(v.shape) for v in variables]:
                raise InputError(f"The checkpoint {self.path} is of another {part}; {_START_ANEW}.")
            for variable, value in zip(variables, self._saved[part], strict=True):
                variable.assign(value)
        for part, callback in self.parts.items():
            callback.restore(self._saved[part])
        self._saved = {}

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._epoch_is_whole = batch + 1 == self.params["steps"]

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not self._epoch_is_whole:
            return
        self.epoch = epoch + 1
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)
        is_last = self.model.stop_training or self.epoch == self.params["epochs"]
        is_due = time.monotonic() - self._written_at >= self.least_seconds_apart
        if self._writes and (is_last or is_due):
            self._write()
            self._written_at = time.monotonic()

    def _write(self) -> None:
        parts = self._variables()  # `savez` copies them out one at a time.
        parts |= {part: callback.state() for part, callback in self.parts.items()}
        about = {
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "epoch": self.epoch,
            "history": self.history,
            "parts": {part: len(arrays) for part, arrays in parts.items()},
        }
        arrays: dict[str, Any] = {"about": np.frombuffer(to_json(about).encode(), np.uint8)}
        arrays |= {f"{part}/{i}": a for part, values in parts.items() for i, a in enumerate(values)}
        with atomic_file(self.path) as staged, staged.open("wb") as file:
            np.savez(file, **arrays)


def with_saver(fitting: FitOptions, task: Task) -> FitOptions:
    """Return options under which a network's training on this task checks and saves its state."""

    def open_saver(plan: NetworkPlan) -> Checkpoint | None:
        # These decide the weights after each epoch, which the number of epochs does not.
        values = {k: v for k, v in storable(plan.values()).items() if k != "epochs"}
        rows = task.provenance
        identity = {"model": plan.model, "data": rows.digest, **rows.preparation, **values}
        if fitting.strategy is not None:
            _check_workers_agree(fitting.strategy, identity, plan.settings.epochs)
        if fitting.checkpoint is None or registry.get(plan.model).fits_by_solver:
            return None
        saver = Checkpoint(fitting.checkpoint, identity, fitting.resume, fitting.strategy)
        saver.least_seconds_apart = fitting.checkpoint_seconds
        return saver

    return replace(fitting, open_saver=open_saver)


def _check_workers_agree(strategy: tf.distribute.Strategy, *values: object) -> None:
    own = to_json(values, sort_keys=True).encode()
    if any_worker(strategy, from_chief(strategy, own) != own):
        raise InputError(
            "The workers differ in their data, settings or seed; give each the same files and the "
            "same command."
        )


def stored_settings(path: PathLike, strategy: tf.distribute.Strategy | None) -> dict[str, object]:
    """Return the `identity` of the chief's checkpoint, or nothing if there is none to read."""
    found = {}
    if is_chief(strategy):
        with suppress(*_UNREADABLE), np.load(path, allow_pickle=False) as archive:
            about = json.loads(archive["about"].tobytes())  # `Checkpoint` will report any damage.
            found = migrations.checkpoint_about(about)["identity"]
    with losing_workers():
        return json.loads(from_chief(strategy, to_json(found).encode()))
