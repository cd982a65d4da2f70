"""The time and the memory of `dela teach`, against a mock on loopback that answers at once.

Run `python -m tools.benchmarks.teach_scale`.
"""

import tempfile
from pathlib import Path

import pandas as pd

from tests import mock_teacher
from tools.benchmarks.measure import report, run_dela

SIZES = (10_000, 100_000)
TEXT = "Message {}: the parcel that I ordered last week has still not come, and nobody answers."


def measure(rows: int, folder: Path) -> dict[str, float]:
    """Label so many different rows."""
    data, tags, out = (folder / f"{name}-{rows}.csv" for name in ("rows", "tags", "taught"))
    pd.DataFrame({"text": map(TEXT.format, range(rows))}).to_csv(data, index=False)
    tags.write_text("label,description\ndelay,A parcel is late\nbilling,About an invoice\n")
    with mock_teacher.serving(lambda request: ["delay"], records=False) as server:
        cost = run_dela("teach", data, "--label-descriptions", tags, *server.flags, "--out", out)
    return {**cost, "labelled": int((pd.read_csv(out)["labels"] == "delay").sum())}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report("teach_scale", {"cases": {f"{n:,} rows": measure(n, Path(scratch)) for n in SIZES}})
