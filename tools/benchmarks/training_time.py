"""The time of `dela train`, beside that of an earlier release.

Run `python -m tools.benchmarks.training_time CHECKOUT`, with a folder that holds that release.

It needs `DELA_DATA`. Both get the same flags, and a first run fills the cache of embeddings.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from tools.benchmarks.corpora import DATA
from tools.benchmarks.measure import report, run_dela

SIZES = (0, 50, 1658)


def measure(rows: int, release: Path, folder: Path) -> dict[str, float]:
    """Train on banking with so many rows labelled."""
    table = pd.read_csv(DATA / "text/banking_train.csv").sample(frac=1, random_state=0)
    table.iloc[rows:, table.columns.get_loc("labels")] = None
    (table if rows else table[["text"]]).to_csv(path := folder / "rows.csv", index=False)
    flags = ["--label-descriptions", DATA / "text/banking_labels.csv", "--encoder", "default"]
    flags += ["--label-list", "labels", "--blank-is-unknown"] * bool(rows)
    return {
        name: run_dela("train", path, *flags, "--out", folder / f"{name}{rows}", checkout=place)[
            "seconds"
        ]
        for name, place in (("now", None), ("release", release))
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        earlier, place = Path(sys.argv[1]), Path(scratch)
        (place / "first").mkdir()
        measure(0, earlier, place / "first")
        cases = {f"{rows:,} rows": measure(rows, earlier, place) for rows in SIZES}
    report("training_time", {"cases": cases}, "CHECKOUT")
