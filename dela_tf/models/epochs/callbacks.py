"""Keras callbacks: weight averaging, validation, early stopping, signals and progress."""

import signal
import threading
from collections.abc import Sequence
from typing import Any, Protocol, Self, TypeAlias

import keras
import numpy as np
import tensorflow as tf
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from dela_tf import metrics
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import Matrix, dense_array
from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
from dela_tf.metrics.summary import gain_sign
from dela_tf.models.batches import ModelInput
from dela_tf.models.epochs.distributed import any_worker, losing_workers
from dela_tf.models.epochs.validation import validation_scores
from dela_tf.support.errors import InputError

# A ReLU turns NaN into 0 on some CPUs, so a ruined network may keep a finite loss.
_LARGEST_LOSS = 1e12
Logs: TypeAlias = dict[str, float]


class Stateful(Protocol):
    """A callback that remembers something from one epoch to the next."""

    def state(self) -> list[np.ndarray | keras.Variable]:
        """Return all of it, between two epochs, as arrays or variables."""

    def restore(self, state: list[np.ndarray]) -> None:
        """Restore the state that `state()` returned, after `on_train_begin`."""


class DivergedError(InputError):
    """Training produced NaN or infinity."""

    def __init__(self, epoch: int, compute_dtype: str = "float32") -> None:
        overflow = " If float16 overflowed, use mixed_bfloat16." * (compute_dtype == "float16")
        super().__init__(
            f"Training diverged in epoch {epoch + 1}, most likely from too large a step; lower "
            f"`learning_rate`, or check the features for extreme values.{overflow}"
        )


class StopOnDivergence(keras.callbacks.Callback):
    """Raises `DivergedError` as soon as the loss is NaN or beyond any real loss."""

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if logs and not abs(logs["loss"]) < _LARGEST_LOSS:
            raise DivergedError(self._epoch, self.model.compute_dtype)


class WeightAverage(keras.callbacks.Callback):
    """Keeps a moving average of the weights, and leaves it in the model between epochs.

    Callbacks listed after this one see the averaged weights in `on_epoch_end`, and training ends
    with them. Early on the average forgets faster, so that the initial values do not linger.

    Args:
        momentum: Per training step.
        every: Steps between updates. Consecutive weights differ too little to pay for each.
    """

    def __init__(self, momentum: float = 0.99, every: int = 4) -> None:
        super().__init__()
        self.momentum, self.every = momentum, every

    def on_train_begin(self, logs: Logs | None = None) -> None:
        weights = [weight.value for weight in self.model.trainable_weights]
        averages = [tf.Variable(tf.convert_to_tensor(w), trainable=False) for w in weights]

        def update(share: tf.Tensor) -> None:
            for weight, average in zip(weights, averages, strict=True):
                average.assign_add(share * (weight - average))

        def swap() -> None:
            for weight, average in zip(weights, averages, strict=True):
                held = tf.identity(weight)
                weight.assign(average)
                average.assign(held)

        self._update, self._swap = (tf.function(f, autograph=False) for f in (update, swap))
        self._steps = self._updated_at = 0
        self._averages, self._swapped = averages, False

    def state(self) -> list[Any]:
        """The step count and the weights as trained, whose place the average has taken."""
        return [np.array(self._steps), *self._averages]

    def restore(self, state: list[np.ndarray]) -> None:
        """Restore the state that `state()` returned."""
        self._steps = self._updated_at = int(state[0])
        for variable, value in zip(self._averages, state[1:], strict=True):
            variable.assign(value)
        self._swapped = True

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        if self._swapped:
            self._swap()

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self._steps += 1
        if self._steps - self._updated_at >= self.every:
            self._catch_up()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._catch_up()
        self._swap()
        self._swapped = True

    def _catch_up(self) -> None:
        momentum = min(self.momentum, (1 + self._steps) / (10 + self._steps))
        self._update(tf.constant(1 - momentum ** (self._steps - self._updated_at), tf.float32))
        self._updated_at = self._steps


class ValidationMetrics(keras.callbacks.Callback):
    """Logs any of `dela_tf.metrics` as `val_<name>`, and `val_cross_entropy`, for later callbacks.

    Args:
        x, y: Validation features (an array or a CSR matrix) and labels (rows, labels).
        names: The metrics. Precision, recall and F1 are taken at the best common threshold,
            the Hamming loss and subset accuracy at 0.5.
    """

    def __init__(
        self, x: ModelInput, y: Matrix | Labels, names: Sequence[str] = ("average_precision",)
    ) -> None:
        super().__init__()
        for name in names:
            metrics.direction(name)
        self.x, self.names = x, names
        self.y = y if isinstance(y, Labels) else dense_array(y)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        found = validation_scores(self.model, (self.x, self.y), self.names)
        if np.isnan(found["cross_entropy"]):
            raise DivergedError(epoch, self.model.compute_dtype)
        if logs is not None:
            logs.update({f"val_{name}": value for name, value in found.items()})


class KeepBest(keras.callbacks.Callback):
    """Early stopping that ends on the best epoch's weights. Goes after `ValidationMetrics`.

    Unlike Keras' own, it breaks ties by the cross entropy. Ranking metrics reach their best at
    once on easy data or a single label, long before the scores are any good.
    """

    def __init__(self, monitor: str, patience: int | None) -> None:
        super().__init__()
        self.monitor, self.patience = monitor, patience

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._best: tuple[float, float] | None = None
        self._weights: list[np.ndarray] = []
        self.best_epoch, self._stopped = 0, False

    def state(self) -> list[np.ndarray]:
        """Whether patience ran out, and the best epoch with its merit and its weights."""
        return [*map(np.array, (self._stopped, self.best_epoch, self._best)), *self._weights]

    def restore(self, state: list[np.ndarray]) -> None:
        """Restore the state that `state()` returned."""
        self._stopped, self.best_epoch = bool(state[0]), int(state[1])
        self._best, self._weights = tuple(state[2]), state[3:]

    @staticmethod
    def had_stopped(state: list[np.ndarray]) -> bool:
        """Whether `state` is that of a run that is over."""
        return bool(state and state[0])

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        logs = logs or {}
        sign = gain_sign(self.monitor)
        merit = (sign * np.nan_to_num(logs[f"val_{self.monitor}"]), -logs["val_cross_entropy"])
        if self._best is None or merit > self._best:
            self._weights = []  # The earlier copy goes before the next is made.
            self._best, self.best_epoch, self._weights = merit, epoch, self.model.get_weights()
        elif self.patience is not None and epoch - self.best_epoch >= self.patience:
            self.model.stop_training = self._stopped = True
        logs["best_epoch"] = self.best_epoch + 1

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self._weights:
            self.model.set_weights(self._weights)


class StopOnSignal(keras.callbacks.Callback):
    """After SIGINT or SIGTERM, stops at the end of the step, so that the best model is kept.

    Use it as a context manager around `fit` and whatever saves the result. A second signal acts
    at once, as does any that comes before the first step.

    Attributes:
        received: The signal's number, or None.
    """

    def __init__(self) -> None:
        super().__init__()
        self.received: int | None = None
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        while self._earlier:
            number, handler = self._earlier.popitem()
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def on_train_begin(self, logs: Any = None) -> None:
        if threading.current_thread() is threading.main_thread() and not self._earlier:
            for number in (signal.SIGINT, signal.SIGTERM):
                self._earlier[number] = signal.signal(number, self._handle)

    def received_anywhere(self, strategy: tf.distribute.Strategy | None) -> int | None:
        """`received`, or SIGTERM if another worker got a signal. Each of them must call this."""
        with losing_workers():
            anywhere = any_worker(strategy, self.received is not None)
        return self.received or (signal.SIGTERM if anywhere else None)

    def _handle(self, number: int, _: Any) -> None:
        self.received = number
        self.model.stop_training = True
        self.__exit__()


class ProgressBar(keras.callbacks.Callback):
    """Shows the epoch and the score on the validation `rows`.

    Use it as a context manager around `fit`. Where standard error is no terminal, it prints one
    line per epoch instead.
    """

    def __init__(self, monitor: str, rows: int) -> None:
        super().__init__()
        self.monitor, self.rows, self.console = monitor, rows, Console(stderr=True)
        parts = (TextColumn("{task.description}"), BarColumn(20), TimeElapsedColumn())
        self.bar = Progress(
            *parts,
            TextColumn("{task.fields[scores]}"),
            console=self.console,
            redirect_stdout=False,
            disable=not (self.console.is_terminal or self.console.is_jupyter),
        )
        self.task = self.bar.add_task("starting", total=None, scores="")

    def __enter__(self) -> "ProgressBar":
        self.bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def note(self, line: str) -> None:
        """Show what a solver reports."""
        self.console.print(line, highlight=False, markup=False, soft_wrap=True)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._title = f"epoch {epoch + 1}/{self.params['epochs']}"
        self._done = epoch * self.params["steps"]
        total = self.params["epochs"] * self.params["steps"]
        self.bar.update(self.task, description=self._title, total=total)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self.bar.update(self.task, completed=self._done + batch + 1)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        logs = logs or {}
        scores = f"loss {logs['loss']:.3f}"
        if f"val_{self.monitor}" in logs and self.rows >= FEWEST_ROWS_TO_QUOTE:
            scores += (
                f"  val {self.monitor} {logs[f'val_{self.monitor}']:.4f} on {self.rows:,} rows"
            )
        self.bar.update(self.task, scores=scores)
        if self.bar.disable:
            self.console.print(f"{self._title}  {scores}", highlight=False)

    def on_train_end(self, logs: Logs | None = None) -> None:
        self.bar.update(self.task, total=1, completed=1)
