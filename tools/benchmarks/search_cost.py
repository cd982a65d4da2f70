"""What a 20-trial search on corel5k costs: `python -m tools.benchmarks.search_cost`."""

import tempfile
from pathlib import Path

from dela_tf.support.files import read_json
from tools.benchmarks.measure import report, run_dela

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        costs = {
            command: run_dela(command, "corel5k", "--out", Path(scratch, command))
            for command in ("train", "tune")
        }
        confirmed = Path(scratch, "tune/search/confirmation.json")
        report(
            "search",
            {**costs, "confirmations": read_json(confirmed)["found"] if confirmed.exists() else []},
        )
