"""Time and memory of a 20-trial search on corel5k: `python -m tools.search_cost`. Linux only."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

from dela_tf import Classifier, datasets
from dela_tf.experiments.search import TrialResult, tune
from tools.measure import report

TRIALS = 20


def measure() -> dict[str, Any]:
    """Run the search as `dela tune corel5k` does, noting resident memory after each trial."""
    started, trials = time.perf_counter(), []

    def note(trial: TrialResult) -> None:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        trials.append({**vars(trial), "resident_gb": pages * os.sysconf("SC_PAGESIZE") / 1e9})
        print(trials[-1], flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        tune(
            Classifier(random_state=0),
            datasets.load("corel5k"),
            scratch,
            trials=TRIALS,
            on_trial=note,
        )
    return {
        "minutes": (time.perf_counter() - started) / 60,
        "memory_growth": trials[-1]["resident_gb"] / trials[2]["resident_gb"],
        "trials": trials,
    }


if __name__ == "__main__":
    report("search", measure())
