"""The routes of the labelling page, and the call that serves them."""

import ipaddress
import json
import shlex
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from dela_tf import pages
from dela_tf.data import Dataset
from dela_tf.labelling.checking.desk import Desk
from dela_tf.labelling.checking.learner import LearnerError
from dela_tf.labelling.checking.sheet import locked
from dela_tf.labelling.checking.tutor import Tutor
from dela_tf.server.connections import listening, run_until_stopped
from dela_tf.support.errors import InputError, notify

_PAGE, _LARGEST_BODY, _SECONDS_TO_STOP = pages.files_of("label"), 1_000_000, 5


def next_steps(run: Path) -> list[str]:
    """Return the commands that usually follow."""
    return [
        shlex.join(["dela", "export", str(run), "--to", "tags.tflite", "--quantize", "dynamic"]),
        "dela serve tags.tflite",
    ]


class Page:
    """Answers only its own page. Every call is a POST of JSON, which no other site can make.

    Attributes:
        run: The RUN, once the person has finished.
    """

    def __init__(self, desk: Desk, tutor: Tutor, out: Path, host: str) -> None:
        self._desk, self._tutor, self._out, self._host = desk, tutor, out, host.lower()
        self.run: Path | None = None
        self.app = Starlette(routes=[Route("/{name:path}", self._answer, methods=["GET", "POST"])])

    def _is_ours(self, request: Request) -> bool:
        """A site that points its own name at this machine still sends that name."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name = (
            host.lower().partition("]")[0].lstrip("[")
            if "]" in host
            else host.lower().partition(":")[0]
        )
        with suppress(ValueError):
            name = "localhost" if ipaddress.ip_address(name) else name
        is_json = request.headers.get("content-type") == "application/json"
        is_own_call = is_json and origin in (None, f"http://{host}")
        return name in ("localhost", self._host) and (request.method != "POST" or is_own_call)

    async def _answer(self, request: Request) -> Response:
        path, size = request.scope["path"], request.headers.get("content-length", "")
        if not self._is_ours(request):
            return _json({"error": "Only this program's own page may call it."}, 403)
        if request.method != "POST":
            return (
                FileResponse(_PAGE[path], headers=pages.HEADERS)
                if path in _PAGE
                else _json({}, 404)
            )
        if not size.isdecimal() or int(size) > _LARGEST_BODY:
            return _json({"error": f"A request may have at most {_LARGEST_BODY:,} bytes."}, 413)
        try:
            return _json(await run_in_threadpool(self._called, path, await request.json()))
        except (ValueError, RecursionError, LearnerError) as error:
            return _json({"error": str(error)}, getattr(error, "status", 400))
        except OSError as error:
            return _json({"error": f"Nothing was saved. {error}"}, 500)

    def _called(self, path: str, body: object) -> Mapping[str, object]:
        desk = self._desk
        match path, body:
            case "/state", _:
                is_current = self._tutor.learnt == desk.version
                return {**desk.state(), "status": self._tutor.status, "current": is_current}
            case "/tags", _:
                return {"tags": desk.tags()}
            case "/next", {"tab": str(tab)}:
                return {"card": desk.next_card(tab)}
            case "/row", {"key": str(key)}:
                return {"card": desk.card(int(key))}
            case "/decide", {"key": str(key), "revision": str(seen), "tags": list() | None as tags}:
                return {"revision": desk.decide(int(key), seen, tags and list(map(str, tags)))}
            case "/withdraw", {"key": str(key), "revision": str(seen)}:
                return {"revision": desk.withdraw(int(key), seen)}
            case "/earlier", {"text": str(text)}:
                return {"rows": desk.earlier(text)}
            case "/edit", {"old": str() | None as old, "name": str(name), "description": str(text)}:
                return {"name": desk.edit_tag(old, name, text)}
            case "/finish", _:
                self.run = self.run or self._tutor.save(self._out)
                return {"run": str(self.run), "commands": next_steps(self.run)}
        raise InputError("The page sent something unknown; reload it.")


def _json(body: Mapping[str, object], status: int = 200) -> Response:
    return Response(json.dumps(body), status, pages.HEADERS, "application/json")


def serve(
    data: Dataset,
    out: Path,
    random_share: float,
    encoder: str | bool | None,
    address: tuple[str, int],
    announce: Callable[[str], None],
) -> Path | None:
    """Serve until the person finishes or a signal comes. Return the RUN, if a model could train."""
    with locked(out), listening(*address) as listener:
        desk = Desk(data, out, random_share)
        with closing(Tutor(desk, encoder)) as tutor:
            page = Page(desk, tutor, out, address[0])
            run_until_stopped(
                page.app, listener, announce, _SECONDS_TO_STOP, lambda: bool(page.run)
            )
            if page.run or not desk.state()["decided"]:
                return page.run
            notify(
                f"Every decision is in {out}. Saving the model; press Ctrl-C to leave without it."
            )
            try:
                return tutor.save(out)
            except LearnerError as error:
                notify(f"No model was saved. {error}")
                return None
