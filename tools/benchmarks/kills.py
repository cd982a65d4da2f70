"""SIGKILLs `dela train` at random moments and resumes it: `python -m tools.benchmarks.kills`."""

import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import dela_tf
from dela_tf.cli.loading import load_data
from dela_tf.cli.main import app
from dela_tf.run.folder import CHECKPOINT, MANIFEST
from tools.benchmarks.measure import dela_command, report

# Writing takes a small share of the time, so some kills wait for a half-written file.
MOMENTS = {
    "training": CHECKPOINT,
    "writing a checkpoint": f".{CHECKPOINT}.*.partial",
    "saving the RUN": ".parts.*.partial",
}


def _kill(arguments: list[str], run: Path, moment: str, delay: float) -> bool:
    """Start training, and kill it `delay` seconds after `moment`. False if it ended first."""
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(dela_command(*arguments), **silent)  # type: ignore[call-overload]
    for pattern in (CHECKPOINT, MOMENTS[moment]):
        while process.poll() is None and not any(run.glob(pattern)):
            time.sleep(0.0005)
    time.sleep(delay)
    process.kill()
    return process.wait() < 0


def survive(data: str, moments: list[str], epochs: int, folder: Path) -> list[dict[str, Any]]:
    """One run killed at each of `moments`, and how it compares with one that was left alone."""
    x, chance = load_data(data, {}), random.Random(0)

    def finish(arguments: list[str], run: Path) -> dela_tf.Classifier:
        app([*arguments, "--resume", "--json"], standalone_mode=False)
        return dela_tf.load(run)

    def command(run: Path) -> list[str]:
        return ["train", data, "--out", str(run), "--epochs", str(epochs)]

    reference = finish(command(folder / "whole"), folder / "whole")
    seconds = reference.trained_.record["training_seconds"]
    outcomes: list[dict[str, Any]] = []
    for number, moment in enumerate(moments):
        run = folder / f"killed-{number}"
        delay = chance.uniform(0, seconds / 3 if moment == "training" else 0.004)
        killed = _kill(command(run), run, moment, delay)
        half_written, had_run = any(run.glob(".*.partial")), (run / MANIFEST).exists()
        if had_run:
            dela_tf.load(run)
        resumed = finish(command(run), run)  # Fails if the checkpoint does not load.
        gap = np.abs(resumed.predict_proba(x) - reference.predict_proba(x)).max()
        outcomes.append(
            {
                "moment": moment,
                "killed": killed,
                "left_half_written_file": half_written,
                "left_run": had_run,
                "largest_score_difference": float(gap),
                "leftovers_after_resuming": len(list(run.glob(".*"))),
            }
        )
    return outcomes


if __name__ == "__main__":
    plan = ["training"] * 10 + ["writing a checkpoint", "saving the RUN"] * 5
    with tempfile.TemporaryDirectory() as scratch:
        report("kills", {"kills": survive("yeast", plan, 12, Path(scratch))})
