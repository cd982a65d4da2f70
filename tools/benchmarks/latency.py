"""The time of whole commands on banking, beside an earlier release's.

Run `python -m tools.benchmarks.latency FOLDER CHECKOUT`, with a checkout of that release.

It needs `DELA_DATA` and an idle machine. Each side trains with MiniLM and an empty cache, and
exports with dynamic quantisation, into FOLDER. The sides train by turns, and the quickest counts.
"""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

from tools.benchmarks.corpora import DATA
from tools.benchmarks.measure import RESULTS, report, run_dela

ROUNDS = 3
TRAINING, TEST = (DATA / f"text/banking_{part}.csv" for part in ("train", "test"))
# It runs in the checkout under test, and prints the mean seconds for a row and the test figure.
_CLASSIFIER = """
import sys, time, dela_tf
classifier = dela_tf.load(sys.argv[1])
test = dela_tf.read(sys.argv[2], like=classifier.schema_)
for _ in range(2):
    started = time.perf_counter()
    for text in test.x["text"][:100]:
        classifier.predict_labels([text])
print((time.perf_counter() - started) / 100, classifier.score(test))
"""


def measure(folder: Path, release: Path) -> dict[str, object]:
    """Train, export and predict with each version."""
    here, found = RESULTS.parents[1], {}
    pd.read_csv(TEST, nrows=1)[["text"]].to_csv(row := folder / "row.csv", index=False)
    sides = {"release": (release, []), "now": (here, []), "all layers": (here, ["--layers", "all"])}
    trainings: dict[str, list[float]] = {name: [] for name in sides}
    for turn, (name, (checkout, more)) in itertools.product(range(ROUNDS), sides.items()):
        os.environ["DELA_CACHE"] = str(folder / f"{name}-{turn}.cache")
        flags = ("--label-list", "labels", "--encoder", "default", "--overwrite", *more)
        cost = run_dela("train", TRAINING, *flags, "--out", folder / name, checkout=checkout)
        trainings[name].append(cost["seconds"])
    for name, (checkout, _) in sides.items():
        run = folder / name
        export = ("export", run, "--to", f"{run}.tflite", "--quantize", "dynamic")
        python = [sys.executable, "-c", _CLASSIFIER, str(run), str(TEST)]
        seconds, score = map(float, subprocess.check_output(python, cwd=checkout).split())
        found[name] = {
            "training_seconds": min(trainings[name]),
            "export_seconds": run_dela(*export, checkout=checkout)["seconds"],
            "predict_seconds": run_dela("predict", run, row, checkout=checkout)["seconds"],
            "one_row_ms": 1000 * seconds,
            "average_precision": score,
        }
    return {"versions": found}


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    (store := Path(sys.argv[1]).absolute()).mkdir()
    report("latency", measure(store, Path(sys.argv[2]).absolute()), "FOLDER", "CHECKOUT")
