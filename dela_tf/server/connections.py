"""Closes connections that send no request. Uvicorn times out only between two requests."""

import asyncio
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_CONNECTIONS = 900  # With the server's own files, that fits the usual limit of 1,024.
SECONDS_FOR_HEADERS = 10.0


class TimedProtocol(HttpToolsProtocol):
    """Gives a client a few seconds for its headers. A new client ousts the longest idle one."""

    _waiting: ClassVar[dict["TimedProtocol", asyncio.TimerHandle]] = {}  # The oldest come first.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait()
        if len(self.connections) > MOST_CONNECTIONS:
            next(iter(self._waiting))._drop()

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self._wait()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def _wait(self) -> None:
        self._stop_waiting()
        self._waiting[self] = self.loop.call_later(SECONDS_FOR_HEADERS, self._drop)

    def _stop_waiting(self) -> None:
        if timer := self._waiting.pop(self, None):
            timer.cancel()

    def _drop(self) -> None:
        self._stop_waiting()
        self.transport.close()
