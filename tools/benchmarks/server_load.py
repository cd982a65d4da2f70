"""`dela serve` under load, while versions change and malformed requests arrive.

Run `python -m tools.benchmarks.server_load STUDENT.tflite CHECKOUT RELEASE.tflite`, with the
banking student of `students`, and the checkout and the release's export of `latency`.

It needs `DELA_DATA`, Linux and the program `wrk`, which shares the machine with the server.
"""

import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from pathlib import Path

import pandas as pd

from export.clients import rest_client
from tools.benchmarks.corpora import DATA
from tools.benchmarks.measure import dela_command, report, resident_megabytes

SECONDS, CONNECTIONS, CHANGES_AT, SAMPLED_EVERY = 60, 32, (20, 40), 5
MALFORMED = (
    b"{",
    b'{"instances": [3]}',
    b'{"inputs": [["a"], []]}',
    b"[" * 50_000,
    b'{"instances": []}',
)
_SCRIPT = """
local bodies, turn = {}, 0
for line in io.lines("bodies.jsonl") do bodies[#bodies + 1] = line end
request = function()
  turn = turn % #bodies + 1
  return wrk.format("POST", nil, nil, bodies[turn])
end
done = function(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50), latency:percentile(99))
end
"""


def publish(model: Path, base: Path, number: int) -> None:
    """Copy the model into a version's folder, as carelessly as a user might."""
    (folder := base / str(number)).mkdir(parents=True)
    for suffix in ("", ".json"):
        shutil.copy(f"{model}{suffix}", folder / f"model.tflite{suffix}")


def pester(url: str, stopped: threading.Event, statuses: Counter[int]) -> None:
    """Send malformed requests until `stopped`."""
    for body in itertools.cycle(MALFORMED):
        if stopped.is_set():
            return
        try:
            statuses[urllib.request.urlopen(url, body).status] += 1
        except urllib.error.HTTPError as error:
            statuses[error.code] += 1


def measure(model: Path, folder: Path, checkout: str | None = None) -> dict[str, object]:
    """Run the minute, and stop the server with SIGTERM."""
    texts = pd.read_csv(DATA / "text/banking_test.csv")["text"]
    (folder / "bodies.jsonl").write_text("\n".join(json.dumps({"instances": [t]}) for t in texts))
    (folder / "script.lua").write_text(_SCRIPT)
    publish(model, base := folder / "base", 1)
    server = subprocess.Popen(
        dela_command("serve", base, "--port", 0), stderr=subprocess.PIPE, text=True, cwd=checkout
    )
    address = next(
        found[0] for line in server.stderr or () if (found := re.search(r"127[.\d]+:\d+", line))
    )
    url, stopped, statuses = f"http://{address}/v1/models/model", threading.Event(), Counter[int]()
    flags = ["-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", "script.lua", f"{url}:predict"]
    load, memory = (
        subprocess.Popen(["wrk", *flags], cwd=folder, stdout=subprocess.PIPE, text=True),
        [],
    )
    (pest := threading.Thread(target=pester, args=(f"{url}:predict", stopped, statuses))).start()
    for second in range(SAMPLED_EVERY, SECONDS + 1, SAMPLED_EVERY):
        time.sleep(SAMPLED_EVERY)
        memory.append(resident_megabytes(server.pid))
        if second in CHANGES_AT:
            publish(model, base, 2 + CHANGES_AT.index(second))
    requests, micros, failed, median, slowest = map(
        float, load.communicate()[0].splitlines()[-1].split()
    )
    stopped.set()
    pest.join()
    version = rest_client.ask(url)["model_version_status"][0]["version"]
    (answer,) = rest_client.predict([{"text": texts[0]}], address, "model")
    server.terminate()
    return {
        "requests": int(requests),
        "failed": int(failed),
        "requests_per_second": requests / micros * 1e6,
        "median_ms": median / 1000,
        "p99_ms": slowest / 1000,
        "malformed": statuses,
        "last_version": int(version),
        "resident_megabytes": memory,
        "client_labels": answer["labels"],
        "exit_code": server.wait(),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as now, tempfile.TemporaryDirectory() as before:
        release = measure(Path(sys.argv[3]), Path(before), sys.argv[2])
        figures = {**measure(Path(sys.argv[1]), Path(now)), "release": release}
    report("server_load", figures, "STUDENT.tflite", "CHECKOUT", "RELEASE.tflite")
