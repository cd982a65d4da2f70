"""The routes, and the process that serves them."""

import asyncio
import json
import re
import sys
import threading
import time
import zlib
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

import numpy as np
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from dela_tf import pages
from dela_tf.data.limits import rows_per_chunk
from dela_tf.lite.signatures import DEFAULT
from dela_tf.server import batching, protocol, trying, workload
from dela_tf.server.connections import listening, run_until_stopped
from dela_tf.server.models import Arrays, Model
from dela_tf.server.monitoring import Monitor
from dela_tf.server.protocol import RefusedError
from dela_tf.server.versions import Versions, log
from dela_tf.server.workload import Lanes
from dela_tf.support.cancellation import CancelledError
from dela_tf.support.errors import InputError

_PATH = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<verb>:predict|:classify|:regress|/metadata)?"
)
_PAGE = pages.files_of("serve")
_STALE = "A newer model could not be loaded, so this one still answers. The server's log says why."
_SECONDS_FOR_A_BODY, _SECONDS_TO_STOP = 30, 22  # The last step of a request may take a few more.
_LARGEST_BATCHED_BODY, _LARGEST_SHORT_BODY = 4000, 500_000
_WORK_OF_REASONS = 10  # At most so many predictions, which a picture takes.
_SECONDS_A_TURN = 0.0002  # By default a thread waits 5 ms for Python, far longer than a row takes.
_Answer = TypeVar("_Answer")
_MOST_WAITING_BODIES = 6  # The long requests in memory, counted in bodies of the largest size.


def _json(body: object, status: int = 200) -> Response:
    return Response(json.dumps(body), status, pages.HEADERS, "application/json")


def _reply(model: Model, query: protocol.Query, outputs: Arrays) -> tuple[Arrays, Response]:
    asked = {name: outputs[name] for name in model.signatures[query.signature].outputs}
    body = protocol.reply(asked, query.by_row)
    return outputs, Response(body, 200, pages.HEADERS, "application/json")


def _scored_reply(
    model: Model, query: protocol.Query, costs: np.ndarray
) -> tuple[Arrays, Response]:
    return _reply(model, query, batching.scored(model, query, costs))


class Service:
    """Answers for the model called `name`. Small requests share batches, and others take a lane."""

    def __init__(self, versions: Versions, name: str, most_rows: int, most_bytes: int) -> None:
        self._versions, self._name, self._monitor = versions, name, Monitor()
        self._most_rows, self._most_bytes = most_rows, most_bytes
        self._lanes, self._batcher, self._waiting_bytes = Lanes(), batching.Batcher(), 0
        self.app = Starlette(
            routes=[
                # Routes are tried in turn, so the busiest comes first.
                Route("/v1/{rest:path}", self._api, methods=["POST"]),
                *(Route(path, self._page) for path in _PAGE),
                Route("/about", self._about),
                Route("/explain", partial(self._guarded, self._explain), methods=["POST"]),
                Route("/metrics", self._metrics),
                Route("/{rest:path}", self._api, methods=["GET", "POST"]),
            ]
        )

    async def _page(self, request: Request) -> Response:
        return FileResponse(_PAGE[request.scope["path"]], headers=pages.HEADERS)

    async def _about(self, request: Request) -> Response:
        model, problem = self._versions.current, _STALE * self._versions.is_stale
        about = {"name": self._name, "version": model.version, "problem": problem}
        return _json({**about, "fields": trying.fields(model)})

    async def _explain(self, request: Request) -> Response:
        """Answer the page. Its rows are no traffic, so the metrics leave them out."""
        model = self._versions.current

        def answer(query: protocol.Query, costs: np.ndarray) -> Response:
            if query.signature != DEFAULT or not len(costs):
                raise InputError("Give one row, for the default signature.")
            return _json({"tags": trying.tags(model, query.inputs)})

        with ExitStack() as held:
            body = await self._body(request, held)
            return await self._in_a_lane(request, body, model, 1, answer, _WORK_OF_REASONS)

    async def _metrics(self, request: Request) -> Response:
        text = self._monitor.text(self._versions.current.version)
        return Response(text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _api(self, request: Request) -> Response:
        started, response = time.perf_counter(), await self._guarded(self._answer, request)
        if request.method == "POST":
            self._monitor.request(response.status_code, time.perf_counter() - started)
        return response

    async def _guarded(
        self, answer: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Response:
        try:
            return await answer(request)
        except InputError as error:
            # Its frames hold the request's body in a cycle, until the next full collection.
            error.__traceback__ = error.__context__ = None
            return _json({"error": str(error)}, getattr(error, "status", 400))
        except CancelledError:
            return _json({"error": "The client has gone."}, 499)
        except Exception:  # The client learns nothing of the server's inside.
            log.exception("A request failed.")
            return _json({"error": "The server failed; its log has the cause."}, 500)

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
        most_rows = min(self._most_rows, rows_per_chunk(len(model.about["labels"])))
        with ExitStack() as held:
            body = await self._body(request, held)
            found = await self._batched(body, model, most_rows)
            outputs, response = found or await self._in_a_lane(
                request, body, model, most_rows, partial(_scored_reply, model)
            )
        self._monitor.rows(outputs, model.about["labels"])
        return response

    async def _batched(
        self, body: bytes, model: Model, most_rows: int
    ) -> tuple[Arrays, Response] | None:
        """Answer a request in a batch with others, if it is small."""
        if len(body) > _LARGEST_BATCHED_BODY or model.about.get("pictures"):
            return None
        query = protocol.parse(body, model, most_rows)
        if not len(costs := workload.row_costs(query.inputs, model)):
            return None
        return _reply(model, query, await self._batcher.scored(model, query, costs))

    async def _body(self, request: Request, held: ExitStack) -> bytes:
        """Read and unpack a body. Its bytes count as waiting until `held` is closed."""
        is_packed = request.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        unpacker, parts, size, is_busy = zlib.decompressobj(32 + zlib.MAX_WBITS), [], 0, False
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                # The rest is read and dropped, or the client would see a reset and not the reason.
                async for part in request.stream():
                    if is_packed and size <= self._most_bytes:
                        part = unpacker.decompress(part, self._most_bytes + 1 - size)
                    if (size := size + len(part)) > 8 * self._most_bytes:
                        break
                    is_full = self._waiting_bytes > _MOST_WAITING_BODIES * self._most_bytes
                    is_busy |= is_full and size > workload.SHORT
                    if size <= self._most_bytes and not is_busy:
                        parts.append(part)
                        self._count_waiting(len(part))
                        held.callback(self._count_waiting, -len(part))
        except (TimeoutError, ClientDisconnect):
            raise RefusedError(408, "The request's body did not arrive.") from None
        except zlib.error:
            raise InputError("The body is not packed as its Content-Encoding says.") from None
        if size > self._most_bytes:
            raise RefusedError(
                413, f"A request may have at most {self._most_bytes:,} bytes; split it."
            )
        if is_busy:
            raise RefusedError(503, "Too many long requests are waiting; try again later.")
        return b"".join(parts)

    def _count_waiting(self, size: int) -> None:
        self._waiting_bytes += size

    async def _in_a_lane(
        self,
        request: Request,
        body: bytes,
        model: Model,
        most_rows: int,
        answer: Callable[[protocol.Query, np.ndarray], _Answer],
        times: int = 1,
    ) -> _Answer:
        """Answer a request in the lane that suits its rows' costs, so many `times`."""

        def attempt(may_be_long: bool) -> _Answer | None:
            costs = workload.row_costs(
                (query := protocol.parse(body, model, most_rows)).inputs, model
            )
            return (
                answer(query, costs)
                if may_be_long or times * costs.sum() <= workload.SHORT
                else None
            )

        found: _Answer | None = None
        # A small body may still be long work, as a large picture is that packs well.
        for is_long in (True,) if len(body) > _LARGEST_SHORT_BODY else (False, True):
            found = found or await self._lanes.run(
                partial(attempt, is_long), is_long, request.receive
            )
        assert found is not None
        return found


def serve(
    place: str,
    name: str,
    address: tuple[str, int],
    most_rows: int,
    most_bytes: int,
    announce: Callable[[str], None],
) -> None:
    """Serve until SIGINT or SIGTERM, and then finish the requests under way."""
    if not re.fullmatch(r"[^/:]+", name):
        raise InputError("A model's name cannot be empty, or hold / or :; give another --name.")
    sys.setswitchinterval(_SECONDS_A_TURN)
    with listening(*address) as listener:
        versions, stopped = Versions(place), threading.Event()
        threading.Thread(target=versions.watch, args=[stopped], daemon=True).start()
        app = Service(versions, name, most_rows, most_bytes).app
        run_until_stopped(app, listener, announce, _SECONDS_TO_STOP)
        stopped.set()
