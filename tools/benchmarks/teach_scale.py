"""The time and the memory of `dela teach`, against a mock on loopback that answers at once.

Run `python -m tools.benchmarks.teach_scale`. It needs Linux.
"""

import itertools
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

from tests import mock_teacher
from tools.benchmarks.measure import dela_command, report, resident_megabytes

ROWS, MARKED_EVERY = 100_000, 20_000
TEXT = "Message {}: the parcel that I ordered last week has still not come, and nobody answers."


def measure(folder: Path) -> dict[str, object]:
    """Label different rows, and note the time and the memory as the job passes each mark."""
    data, tags, out = (folder / f"{name}.csv" for name in ("rows", "tags", "taught"))
    pd.DataFrame({"text": map(TEXT.format, range(ROWS))}).to_csv(data, index=False)
    tags.write_text("label,description\ndelay,A parcel is late\nbilling,About an invoice\n")
    marks: dict[str, dict[str, float]] = {}
    requests, started = itertools.count(1), time.perf_counter()

    def answer(request: object) -> list[str]:
        if not (count := next(requests)) % MARKED_EVERY:
            seconds, memory = time.perf_counter() - started, resident_megabytes(job.pid)
            marks[f"{count:,} rows"] = {"seconds": seconds, "megabytes": memory}
        return ["delay"]

    with mock_teacher.serving(answer, records=False) as server:
        flags = ("--label-descriptions", tags, *server.flags, "--out", out)
        job = subprocess.Popen(dela_command("teach", data, *flags))
        job.wait()
    return {"marks": marks, "labelled": int((pd.read_csv(out)["labels"] == "delay").sum())}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report("teach_scale", measure(Path(scratch)))
