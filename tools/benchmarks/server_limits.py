"""`dela serve` under a memory cap, with the largest legal requests and with rude clients.

Run `python -m tools.benchmarks.server_limits FOLDER`.

It needs `DELA_DATA` and Linux. The two models are made in FOLDER from tag names, as the README
shows, and are kept there for the next run.
"""

import base64
import io
import json
import re
import resource
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
from PIL import Image

from tools.benchmarks.corpora import DATA
from tools.benchmarks.measure import alternate, dela_command, report, run_dela

CAP, CHARACTERS, SIDE, IDLE, ABANDONED = 10**9, 500_000, 8900, 1000, 6
WORDS, PHOTOS, PHOTO_TAGS, PATH = 3000, 60, 18, "/v1/models/model:predict"


def exported(name: str, folder: Path) -> Path:
    """Return the TFLite file for "text" or for "pictures"."""
    rows, tags = folder / f"{name}.csv", DATA / "text/banking_labels.csv"
    if name == "text":
        pd.read_csv(DATA / "text/banking_test.csv")[["text"]].to_csv(rows, index=False)
    else:
        table = pd.read_csv((root := DATA / "pictures/corel5k") / "test.csv")[:PHOTOS]
        common = table.pop("labels").str.split("|").explode().value_counts().index[:PHOTO_TAGS]
        (tags := folder / "tags.txt").write_text("\n".join(common))
        table.map(lambda file: root / file).to_csv(rows, index=False)
    if not (file := folder / f"{name}.tflite").exists():
        run_dela("train", rows, "--label-descriptions", tags, "--out", folder / name, "--overwrite")
        run_dela("export", folder / name, "--to", file, "--quantize", "dynamic")
    return file


@contextmanager
def capped(model: Path) -> Iterator[tuple[subprocess.Popen[str], int]]:
    """Start a server that cannot allocate more than `CAP`, and give its port."""
    command = dela_command("serve", model, "--port", 0)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (CAP, CAP))
        ports = (re.search(r"127[.\d]+:(\d+)", line) for line in server.stderr or ())
        try:
            yield server, int(next(filter(None, ports))[1])
        finally:
            server.kill()


def seconds_for(port: int, row: object, path: str = PATH) -> float:
    """Time one request, which must succeed."""
    body, started = json.dumps({"instances": [row]}).encode(), time.perf_counter()
    urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", body).read()
    return time.perf_counter() - started


def largest(model: Path, row: object) -> dict[str, float]:
    """Return the time of one request, and the server's peak resident memory."""
    with capped(model) as (server, port):
        seconds, status = seconds_for(port, row), Path(f"/proc/{server.pid}/status").read_text()
    return {"seconds": seconds, "peak_mb": int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1000}


def reasons(model: Path, text: str) -> dict[str, float]:
    """Time a prediction, and the page's call for the tags with their reasons, in turns."""
    with capped(model) as (_, port):
        paths = {"prediction_seconds": PATH, "with_reasons_seconds": "/explain"}
        return alternate({k: partial(seconds_for, port, text, p) for k, p in paths.items()}, 5)


def crowded(model: Path, text: str) -> dict[str, float]:
    """Time a short request among idle and abandoned ones, and a stop while a long one runs."""
    body = json.dumps({"instances": [text[:5000]] * 1000}).encode()
    request = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with capped(model) as (server, port), ExitStack() as connections:

        def connect() -> socket.socket:
            return connections.enter_context(socket.create_connection(("127.0.0.1", port)))

        for _ in range(IDLE):
            connect()
        for client in (clients := [connect() for _ in range(ABANDONED)]):
            client.sendall(request.encode() + body)
        time.sleep(1)
        for client in clients:
            client.close()
        short = seconds_for(port, "card lost")
        connect().sendall(request.encode() + body)
        time.sleep(1)
        started = time.perf_counter()
        server.terminate()
        server.wait()
        return {"short_request_seconds": short, "stop_seconds": time.perf_counter() - started}


if __name__ == "__main__":
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4 * IDLE, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    (store := Path(sys.argv[1]).absolute()).mkdir(exist_ok=True)
    texts, pictures = exported("text", store), exported("pictures", store)
    words = (" ".join(pd.read_csv(store / "text.csv")["text"]) * 50)[:CHARACTERS]
    Image.linear_gradient("L").resize((SIDE, SIDE)).convert("RGB").save(png := io.BytesIO(), "PNG")
    news = " ".join(pd.read_csv(DATA / "text/reuters_test.csv.xz")["text"].dropna()[:200])
    figures = {
        "text": largest(texts, words),
        "picture": largest(pictures, {"b64": base64.b64encode(png.getvalue()).decode()}),
        "reasons": reasons(texts, " ".join(news.split()[:WORDS])),
        "crowd": crowded(texts, words),
    }
    report("server_limits", figures, "FOLDER")
