"""The memory that reading takes, for rows of several shapes.

Run `python -m tools.benchmarks.reading_memory`.
"""

import tempfile
from pathlib import Path

from tools.benchmarks.measure import report, run_dela

WORDS = " ".join(["some words of a report"] * 10)
# A file's name, its header, and a function from a row's number to its line.
FILES = {
    "rows of 4 bytes.csv": ("x,tags\n", lambda row: f"{row % 10},a\n"),
    "20 numbers a row.csv": (
        "".join(f"x{column}," for column in range(20)) + "tags\n",
        lambda row: "".join(f"{row * column % 997 / 10}," for column in range(20)) + "a\n",
    ),
    "50 words a row.csv": ("text,tags\n", lambda row: f"{WORDS} {row},a\n"),
    "short records.jsonl": ("", lambda row: f'{{"x":{row % 10},"tags":["a"]}}\n'),
}
BYTES = 10 * 2**20


def measure(folder: Path, name: str) -> dict[str, float]:
    """Write one file of about `BYTES`, and have `dela inspect` read it whole."""
    header, line = FILES[name]
    rows = BYTES // len(line(1234))
    (path := folder / name).write_text(header + "".join(map(line, range(rows))))
    peak = run_dela("inspect", path, "--label-list", "tags", "--no-stream")["peak_gb"]
    return {"rows": rows, "megabytes": path.stat().st_size / 1e6, "peak_gb": peak}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (tiny := Path(scratch, "tiny.csv")).write_text("x,tags\n1,a\n2,b\n")
        base = run_dela("inspect", tiny, "--label-list", "tags")["peak_gb"]
        files = {name: measure(Path(scratch), name) for name in FILES}
    report("reading_memory", {"base_gb": base, "files": files})
