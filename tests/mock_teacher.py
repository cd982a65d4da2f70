"""An OpenAI-compatible server on loopback, which answers by a function of the request."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()  # Closes the connection without an answer.


def row_in(request):
    """The text of the row that a request asks about."""
    content = request["messages"][-1]["content"]
    return (content if isinstance(content, str) else content[0]["text"]).partition("row is:\n")[2]


def completion(content, finish_reason="stop", **message):
    text = content if isinstance(content, str | None) else json.dumps(content)
    choice = {"message": {"content": text, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 5}}


def failure(status, message):
    return status, {"error": {"message": message}}


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.key = self.headers["Authorization"]
        if self.server.requests is not None:
            self.server.requests.append(request)
        if (answer := self.server.answer(request)) is DROP:
            self.close_connection = True
            return
        status, body = answer if isinstance(answer, tuple) else completion({"labels": answer})
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in (("Content-Type", "application/json"), ("Retry-After-Ms", 1)):
            self.send_header(name, value)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer, records=True):
    """`answer` returns a list of tags, a status with a body, or DROP."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.requests = answer, [] if records else None
        server.handle_error = lambda *_: None  # A killed client leaves broken pipes.
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.flags = ("--endpoint", server.url, "--teacher", "mock")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
