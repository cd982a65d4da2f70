"""A progress bar over epochs, on standard error."""

import keras
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
from dela_tf.training.callbacks import Logs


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
