"""A million rows on a Dask cluster of two workers on loopback, beside one process.

Run `python -m tools.benchmarks.cluster_shards`.

It needs the `dask` extra. The rows are the example tickets, drawn with replacement.
"""

import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from distributed import LocalCluster

from tools.benchmarks.measure import RESULTS, dela_command, report, run_dela

ROWS, SHARDS, DONE_BEFORE_THE_KILL = 1_000_000, 20, 5
TICKETS = RESULTS.parents[1] / "examples/tickets.csv"


def outputs(folder: Path) -> bytes:
    """Join a folder's outputs, without their headers."""
    return b"".join(path.read_bytes().partition(b"\n")[2] for path in sorted(folder.glob("*.csv")))


def measure(folder: Path, cluster: LocalCluster) -> dict[str, object]:
    """Tag all rows into one file, on the cluster, and there with a worker killed on the way."""
    run_dela("train", TICKETS, "--label-list", "tags", "--out", folder / "run")
    run_dela("export", folder / "run", "--to", model := folder / "model.tflite")
    rows = pd.read_csv(TICKETS).sample(ROWS, replace=True, random_state=0)
    rows[rows.columns[0]] = [f"T{row}" for row in range(ROWS)]
    (shards := folder / "shards").mkdir()
    for shard, size in ((k, ROWS // SHARDS) for k in range(SHARDS)):
        rows[shard * size : (shard + 1) * size].to_csv(shards / f"{shard:02}.csv", index=False)
    command, on_dask = ("predict", model, shards, "--out"), ("--dask", cluster.scheduler_address)
    seconds = {
        "one process": run_dela(*command, folder / "alone" / "all.csv", "--stream")["seconds"],
        "Dask": run_dela(*command, folder / "dask", *on_dask)["seconds"],
    }
    started, killed = time.perf_counter(), folder / "killed"
    driver = subprocess.Popen(dela_command(*command, killed, *on_dask))
    while len(list(killed.glob("*.csv"))) < DONE_BEFORE_THE_KILL and driver.poll() is None:
        time.sleep(0.2)
    time.sleep(1)
    os.kill(cluster.workers[0].pid, signal.SIGKILL)
    if driver.wait():
        raise SystemExit("The job did not outlive its worker.")
    seconds["Dask, one worker killed"] = time.perf_counter() - started
    expected = outputs(folder / "alone")
    same = all(outputs(folder / name) == expected for name in ("dask", "killed"))
    return {"rows": expected.count(b"\n"), "seconds": seconds, "identical": same}


if __name__ == "__main__":
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as local,
    ):
        report("cluster_shards", measure(Path(scratch), local))
