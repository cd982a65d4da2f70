"""Lets Ctrl-C and SIGTERM end training in good order."""

import signal
import threading
from typing import Any, Self

import keras
import tensorflow as tf

from dela_tf.training.cluster import any_worker, losing_workers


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
