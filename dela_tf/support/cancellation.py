"""Lets long work in a thread be dropped between its steps, once nobody waits for it."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

_Result = TypeVar("_Result")
_CANCELLED: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class CancelledError(Exception):
    """The work was dropped."""


def cancellable(work: Callable[[], _Result], cancelled: threading.Event) -> _Result:
    """Do the work, which ends at its next `checkpoint` after `cancelled` is set."""
    token = _CANCELLED.set(cancelled)
    try:
        checkpoint()
        return work()
    finally:
        _CANCELLED.reset(token)


def checkpoint() -> None:
    """Raise `CancelledError` if this thread's work has been cancelled."""
    if (cancelled := _CANCELLED.get()) is not None and cancelled.is_set():
        raise CancelledError
