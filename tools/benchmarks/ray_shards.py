"""A million rows on a local Ray cluster, beside one process.

Run `python -m tools.benchmarks.ray_shards`.

It needs the `ray` extra and Linux. The rows are the example tickets, drawn with replacement.
"""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd

from tools.benchmarks.measure import RESULTS, dela_command, report, run_dela

ROWS, SHARDS, DONE_BEFORE_THE_KILL = 1_000_000, 20, 5
TICKETS = RESULTS.parents[1] / "examples/tickets.csv"


def workers_of(driver: int) -> list[int]:
    """Return the processes that tag shards for the cluster that `driver` started."""
    parents, found = {}, []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parents[int(folder.name)] = int(
                (folder / "stat").read_text().rpartition(")")[2].split()[1]
            )
            if (folder / "cmdline").read_bytes().startswith(b"ray::MapWorker"):
                found.append(int(folder.name))
    return [worker for worker in found if parents.get(parents[worker]) == driver]


def outputs(folder: Path) -> bytes:
    """Join a folder's outputs, without their headers."""
    return b"".join(path.read_bytes().partition(b"\n")[2] for path in sorted(folder.glob("*.csv")))


def measure(folder: Path) -> dict[str, object]:
    """Tag all rows into one file, on Ray, and on Ray with a worker killed on the way."""
    run_dela("train", TICKETS, "--label-list", "tags", "--out", folder / "run")
    run_dela("export", folder / "run", "--to", model := folder / "model.tflite")
    rows = pd.read_csv(TICKETS).sample(ROWS, replace=True, random_state=0)
    rows[rows.columns[0]] = [f"T{row}" for row in range(ROWS)]
    (shards := folder / "shards").mkdir()
    for shard, size in ((k, ROWS // SHARDS) for k in range(SHARDS)):
        rows[shard * size : (shard + 1) * size].to_csv(shards / f"{shard:02}.csv", index=False)
    command = ("predict", model, shards, "--out")
    seconds = {
        "one process": run_dela(*command, folder / "alone" / "all.csv", "--stream")["seconds"],
        "Ray": run_dela(*command, folder / "ray", "--ray")["seconds"],
    }
    started, driver = (
        time.perf_counter(),
        subprocess.Popen(dela_command(*command, folder / "killed", "--ray")),
    )
    while (
        len(list((folder / "killed").glob("*.csv"))) < DONE_BEFORE_THE_KILL
        and driver.poll() is None
    ):
        time.sleep(0.2)
    time.sleep(1)
    os.kill(workers_of(driver.pid)[0], signal.SIGKILL)
    if driver.wait():
        raise SystemExit("The job did not outlive its worker.")
    seconds["Ray, one worker killed"] = time.perf_counter() - started
    expected = outputs(folder / "alone")
    same = all(outputs(folder / name) == expected for name in ("ray", "killed"))
    return {"rows": expected.count(b"\n"), "seconds": seconds, "identical": same}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report("ray_shards", measure(Path(scratch)))
