"""The routes, and the process that serves them."""

import asyncio
import json
import os
import re
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from dela_tf.data.limits import rows_per_chunk
from dela_tf.lite.signatures import DEFAULT, MONITORED
from dela_tf.server import protocol
from dela_tf.server.models import Arrays, Model
from dela_tf.server.monitoring import Monitor
from dela_tf.server.protocol import RefusedError
from dela_tf.server.versions import Versions, log
from dela_tf.support.errors import InputError
from dela_tf.support.files import Json

_PATH = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<verb>:predict|:classify|:regress|/metadata)?"
)
_PAGE = {"/": "page.html", "/page.js": "page.js", "/page.css": "page.css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_MOST_CONNECTIONS, _SECONDS_FOR_A_BODY, _SECONDS_TO_STOP = 1000, 30, 30


def _json(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, _HEADERS, "application/json")


class Service:
    """Answers for the model called `name`. Each request is scored alone, in a pool of threads."""

    def __init__(self, versions: Versions, name: str, most_rows: int, most_bytes: int) -> None:
        self._versions, self._name, self._monitor = versions, name, Monitor()
        self._most_rows, self._most_bytes = most_rows, most_bytes
        # The spare threads keep a few long requests from holding up all others.
        self._pool = ThreadPoolExecutor((os.cpu_count() or 1) + 2)
        self.app = Starlette(
            routes=[
                *(Route(path, self._page) for path in _PAGE),
                Route("/about", self._about),
                Route("/metrics", self._metrics),
                Route("/{rest:path}", self._api, methods=["GET", "POST"]),
            ]
        )

    async def _page(self, request: Request) -> Response:
        return FileResponse(
            Path(__file__).with_name(_PAGE[request.scope["path"]]), headers=_HEADERS
        )

    async def _about(self, request: Request) -> Response:
        about, inputs = (model := self._versions.current).about, model.signatures[DEFAULT].inputs
        texts = about.get("texts", inputs if len(inputs) == 1 else ())
        kinds = dict.fromkeys(texts, "text") | dict.fromkeys(about.get("pictures", ()), "picture")
        fields = [
            {
                "name": name,
                "column": own["column"],
                "kind": kinds.get(name, "string")
                if inputs[name].dtype == "string"
                else "numbers"
                if inputs[name].shape[1:]
                else "number",
            }
            for name, own in about["inputs"].items()
        ]
        return _json(
            {
                "name": self._name,
                "labels": about["labels"],
                "fields": fields,
                "rows": self._row_limit(model),
            }
        )

    async def _metrics(self, request: Request) -> Response:
        text = self._monitor.text(self._versions.current.version)
        return Response(text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _api(self, request: Request) -> Response:
        started = time.perf_counter()
        try:
            response = await self._answer(request)
        except InputError as error:
            response = _json({"error": str(error)}, getattr(error, "status", 400))
        except Exception:  # The client learns nothing of the server's inside.
            log.exception("A request failed.")
            response = _json({"error": "The server failed; its log has the cause."}, 500)
        if request.method == "POST":
            self._monitor.request(response.status_code, time.perf_counter() - started)
        return response

    async def _answer(self, request: Request) -> Response:
        model, path = self._versions.current, _PATH.fullmatch(request.scope["path"])
        if not path or (request.method == "POST") != (path["verb"] or "").startswith(":"):
            raise InputError(f"Malformed request: {request.method} {request.scope['path'][:200]}")
        name, version = path["name"], path["version"] and int(path["version"])
        if path["label"]:
            raise InputError(f"Unrecognized servable version label: {path['label']}")
        if name != self._name or version not in (None, model.version):
            if path["verb"]:
                wanted = f"Latest({name})" if version is None else f"Specific({name}, {version})"
                raise RefusedError(404, f"Servable not found for request: {wanted}")
            lacking = f"version {version}" if name == self._name else "any versions"
            raise RefusedError(404, f"Could not find {lacking} of model {name}")
        if request.method != "POST":
            return _json(protocol.metadata(name, model) if path["verb"] else protocol.status(model))
        if path["verb"] != ":predict":
            raise InputError(f"The model has no signature for {path['verb']}; use :predict.")
        body, loop = await self._body(request), asyncio.get_running_loop()
        outputs, response = await loop.run_in_executor(self._pool, self._predict, model, body)
        if "x-dela-trial" not in request.headers:  # The page's variants of a row are no traffic.
            self._monitor.rows(outputs, model.about["labels"])
        return response

    async def _body(self, request: Request) -> bytes:
        too_large = RefusedError(
            413, f"A request may have at most {self._most_bytes:,} bytes; split it."
        )
        parts, size = [], 0
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                # The rest is read and dropped, or the client would see a reset and not the reason.
                async for part in request.stream():
                    if (size := size + len(part)) > 8 * self._most_bytes:
                        break
                    parts += [part] * (size <= self._most_bytes)
        except (TimeoutError, ClientDisconnect):
            raise RefusedError(408, "The request's body did not arrive.") from None
        if size > self._most_bytes:
            raise too_large
        return b"".join(parts)

    def _row_limit(self, model: Model) -> int:
        return min(self._most_rows, rows_per_chunk(len(model.about["labels"])))

    def _predict(self, model: Model, body: bytes) -> tuple[Arrays, Response]:
        query = protocol.parse(body, model, self._row_limit(model))
        asked = model.signatures[query.signature]
        used = model.signatures.get(MONITORED, asked) if query.signature == DEFAULT else asked
        outputs = used.run(query.inputs)
        return outputs, _json(protocol.reply({k: outputs[k] for k in asked.outputs}, query.by_row))


def serve(
    place: str,
    name: str,
    address: tuple[str, int],
    most_rows: int,
    most_bytes: int,
    announce: Callable[[str], None],
) -> None:
    """Serve until SIGINT or SIGTERM, and then finish the requests under way."""
    host, port = address
    if not re.fullmatch(r"[^/:]+", name):
        raise InputError("A model's name cannot be empty, or hold / or :; give another --name.")
    try:
        listener = socket.create_server(
            address, family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error.strerror}); give another --port or --host."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
        versions, stopped = Versions(place), threading.Event()
        threading.Thread(target=versions.watch, args=[stopped], daemon=True).start()
        config = uvicorn.Config(
            Service(versions, name, most_rows, most_bytes).app,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=_SECONDS_TO_STOP,
        )
        server = uvicorn.Server(config)
        for number in (
            signal.SIGINT,
            signal.SIGTERM,
        ):  # Uvicorn raises it again once it has stopped.
            signal.signal(number, server.handle_exit)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])
        stopped.set()
