"""Listens on a port, runs an application there, and closes connections that send no request."""

import asyncio
import signal
import socket
import threading
from collections.abc import Callable
from typing import ClassVar

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from dela_tf.support.errors import InputError

MOST_CONNECTIONS = 900  # With the server's own files, that fits the usual limit of 1,024.
SECONDS_FOR_HEADERS = 10.0


class TimedProtocol(HttpToolsProtocol):
    """Gives a client a few seconds for its headers. A new client ousts the longest idle one.

    Uvicorn itself times out only between two requests.
    """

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


def listening(host: str, port: int) -> socket.socket:
    """Open a port, or say why that is not possible."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error.strerror}); give another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def run_until_stopped(
    app: ASGIApp,
    listener: socket.socket,
    announce: Callable[[str], None],
    seconds_to_stop: int,
    is_over: Callable[[], bool] = lambda: False,
) -> None:
    """Serve until SIGINT or SIGTERM, or until `is_over`, which is asked every second."""

    async def look() -> None:
        server.should_exit |= is_over()

    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        ws="none",
        http=TimedProtocol,
        timeout_graceful_shutdown=seconds_to_stop,
        callback_notify=look,
        timeout_notify=0,
    )
    server, (host, port, *_) = uvicorn.Server(config), listener.getsockname()
    # Uvicorn raises a signal again once it has stopped, which would end the process at once.
    signals = (signal.SIGINT, signal.SIGTERM) * (
        threading.current_thread() is threading.main_thread()
    )
    before = {number: signal.signal(number, server.handle_exit) for number in signals}
    announce(f"http://{f'[{host}]' if ':' in host else host}:{port}")
    server.run([listener])
    for number, handler in before.items():
        signal.signal(number, handler)
