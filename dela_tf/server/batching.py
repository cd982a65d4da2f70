"""Scores the small requests that arrive together as one batch.

Nothing waits for a batch to fill. A request starts at once if a core is free, and those that arrive
while all cores are busy share the next turn.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from dela_tf.lite.signatures import DEFAULT, MONITORED, NAMED
from dela_tf.server import workload
from dela_tf.server.models import Arrays, Model
from dela_tf.server.protocol import Query

_MOST_COST = 700  # In bytes of text. A larger batch is no quicker, and leaves other cores idle.


def scored(model: Model, query: Query, costs: np.ndarray) -> Arrays:
    """Return a query's outputs. Those of the default signature come with `far`, if there is any."""
    asked = model.signatures[query.signature]
    used = model.signatures.get(MONITORED, asked) if query.signature == DEFAULT else asked
    return workload.in_steps(used, query.inputs, costs)


class _Request(NamedTuple):
    model: Model
    query: Query
    costs: np.ndarray
    answer: "asyncio.Future[Arrays]"

    @property
    def kind(self) -> Hashable:
        """Requests of one kind can share a batch."""
        shapes = tuple(values.shape[1:] for values in self.query.inputs.values())
        return id(self.model), self.query.signature, shapes


class Batcher:
    """Runs up to one batch on each core. Use it from one event loop.

    A thread takes its next batch by itself, since the event loop is often busy with answers.
    """

    def __init__(self, cores: int = os.cpu_count() or 1) -> None:
        self._pool, self._free = ThreadPoolExecutor(cores), cores
        self._waiting: deque[_Request] = deque()
        self._lock = threading.Lock()  # Guards `_waiting` and `_free`.

    async def scored(self, model: Model, query: Query, costs: np.ndarray) -> Arrays:
        """Do as the function `scored` does. No other request changes the result."""
        loop = asyncio.get_running_loop()
        with self._lock:
            self._waiting.append(request := _Request(model, query, costs, loop.create_future()))
        loop.call_soon(self._start, loop)  # Requests that have arrived already get to join.
        return await request.answer

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            if self._free and self._waiting:
                self._free -= 1
                self._pool.submit(self._work, loop)

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        while batch := self._next_batch():
            loop.call_soon_threadsafe(_deliver, batch, _outcomes(batch))

    def _next_batch(self) -> list[_Request]:
        """Take the oldest requests of one kind. If none waits, this frees the caller's core."""
        with self._lock:
            if not self._waiting:
                self._free += 1
                return []
            batch = [self._waiting.popleft()]
            kind, cost = batch[0].kind, batch[0].costs.sum()
            while self._waiting and self._waiting[0].kind == kind:
                if (cost := cost + self._waiting[0].costs.sum()) > _MOST_COST:
                    break
                batch.append(self._waiting.popleft())
            return batch


def _deliver(batch: list[_Request], outcomes: list[Arrays | Exception]) -> None:
    for request, outcome in zip(batch, outcomes, strict=True):
        if request.answer.cancelled():
            continue
        if isinstance(outcome, Exception):
            request.answer.set_exception(outcome)
        else:
            request.answer.set_result(outcome)


def _outcomes(batch: list[_Request]) -> list[Arrays | Exception]:
    """Score a batch. If that fails, each request is scored alone, and gets only its own error."""
    model, first, *_ = batch[0]
    inputs = {name: np.concatenate([r.query.inputs[name] for r in batch]) for name in first.inputs}
    try:
        outputs = scored(
            model, first._replace(inputs=inputs), np.concatenate([r.costs for r in batch])
        )
    except Exception as error:
        return [error] if len(batch) == 1 else [_outcomes([each])[0] for each in batch]
    ends = np.cumsum([len(request.costs) for request in batch]).tolist()
    return [_rows_of(outputs, slice(a, b)) for a, b in zip([0, *ends], ends, strict=False)]


def _rows_of(outputs: Arrays, rows: slice) -> Arrays:
    """Return some rows, whose names are padded only as far as their own labels need."""
    own = {name: values[rows] for name, values in outputs.items()}
    for chosen in own.keys() & NAMED:
        own[NAMED[chosen]] = own[NAMED[chosen]][:, : own[chosen].sum(axis=1).max(initial=1)]
    return own
