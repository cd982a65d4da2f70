"""Trains from raw files by one command each, noting peak memory.

Run `python -m tools.benchmarks.raw_files`.

Needs `DELA_DATA`. Names given as arguments run only those; the others' results are kept.
"""

import sys
import tempfile
from typing import Any

import dela_tf
from dela_tf.support.files import read_json
from tools.benchmarks.corpora import DATA
from tools.benchmarks.measure import RESULTS, report, run_dela

NAMES = DATA / "tables" / "goemotions_labels.txt"
COMMANDS: dict[str, list[Any]] = {
    "goemotions": [
        DATA / "tables" / "goemotions_train.tsv.xz",
        *("--no-header", "--label-list", 2, "--label-names", NAMES),
    ],
    "tox21": [DATA / "tables" / "tox21.csv", "--labels", "NR-*,SR-*"],
    "rcv1, 47,236 features": [DATA / "formats" / "rcv1subset1.arff.xz", "--label-count", -101],
    "delicious": [DATA / "delicious.arff"],
}
TEST_FILES = {"goemotions": DATA / "tables" / "goemotions_dev.tsv"}


def measure(name: str) -> dict[str, Any]:
    """Peak memory, and metrics on the test file if there is one and else on validation rows."""
    with tempfile.TemporaryDirectory() as run:
        peak = run_dela("train", *COMMANDS[name], "--out", run)["peak_gb"]
        classifier = dela_tf.load(run)
    result = {"peak_gb": peak, "scored_on": "validation", **classifier.validation_metrics_}
    if name in TEST_FILES:
        test = dela_tf.read(TEST_FILES[name], like=classifier.schema_)
        result |= {"scored_on": TEST_FILES[name].name, **classifier.evaluate(test)}
    return result


if __name__ == "__main__":
    stored = RESULTS / "raw_files.json"
    runs = read_json(stored)["runs"] if stored.exists() else {}
    for chosen in [name for name in COMMANDS if name.startswith(tuple(sys.argv[1:] or [""]))]:
        runs[chosen] = measure(chosen)
        report("raw_files", {"runs": runs})
