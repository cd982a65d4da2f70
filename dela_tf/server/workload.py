"""Scores requests so that long ones neither starve short ones nor fill the memory.

Long requests wait in a lane of their own, and are scored a few rows at a time. Work is dropped as
soon as its client has gone.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import numpy as np

from dela_tf.data.tables.pictures import Picture
from dela_tf.data.tokens import slices_within
from dela_tf.server.models import Arrays, Model, Signature
from dela_tf.support import cancellation
from dela_tf.support.errors import InputError

_Result = TypeVar("_Result")
SHORT = 20_000  # In bytes of text, which a pretrained encoder reads in a fraction of a second.
_PIXELS_PER_BYTE, _BYTES_PER_PICTURE = 400, 4000


class Lanes:
    """Two pools of threads. The one for long work has a single thread, which bounds its memory."""

    def __init__(self) -> None:
        self._pools = {
            False: ThreadPoolExecutor((os.cpu_count() or 1) + 1),
            True: ThreadPoolExecutor(1),
        }

    async def run(
        self, work: Callable[[], _Result], is_long: bool, gone: Callable[[], Awaitable[object]]
    ) -> _Result:
        """Do the work in its lane. Long work is cancelled when `gone` returns.

        Raises:
            CancelledError: The client has gone.
        """
        loop, cancelled = asyncio.get_running_loop(), threading.Event()
        done = loop.run_in_executor(self._pools[is_long], cancellation.cancellable, work, cancelled)
        watcher = asyncio.ensure_future(gone()) if is_long else None
        try:
            if watcher is not None:
                either: list[asyncio.Future[object]] = [done, watcher]  # type: ignore[list-item]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if not done.done():
                    raise cancellation.CancelledError
            return await done
        finally:
            cancelled.set()
            done.cancel()
            if watcher is not None:
                watcher.cancel()


def row_costs(inputs: Arrays, model: Model) -> np.ndarray:
    """Estimate the work for each row, (rows,), in bytes of text."""
    costs = np.ones(len(next(iter(inputs.values()))), int)
    for name, values in inputs.items():
        if values.dtype == object and values.ndim == 1:
            cost = _picture_cost if name in model.about.get("pictures", ()) else len
            costs += np.fromiter(map(cost, values), int, len(values))
    return costs


def _picture_cost(content: bytes) -> int:
    with suppress(InputError), Picture(content).opened() as image:  # The model reports a bad one.
        return _BYTES_PER_PICTURE + image.width * image.height // _PIXELS_PER_BYTE
    return _BYTES_PER_PICTURE


def in_steps(signature: Signature, inputs: Arrays, costs: np.ndarray) -> Arrays:
    """Run a signature on a few rows at a time."""
    parts = []
    for rows in list(slices_within(costs, SHORT, len(costs))) or [slice(0)]:
        cancellation.checkpoint()
        parts.append(signature.run({name: values[rows] for name, values in inputs.items()}))
    return {name: _joined([part[name] for part in parts]) for name in parts[0]}


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    if parts[0].dtype == object:  # Rows of names are filled up with empty ones.
        width = max(part.shape[1] for part in parts)
        parts = [np.pad(p, [(0, 0), (0, width - p.shape[1])], constant_values=b"") for p in parts]
    return np.concatenate(parts)
