"""Two workers on loopback against one process, and a worker's death.

Run `python -m tools.benchmarks.workers`.
"""

import hashlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dela_tf.run.folder import CHECKPOINT
from tools.benchmarks.measure import dela_command, report

PATIENCE_SECONDS = 300


@contextmanager
def two_workers(commands: list[list[str]]) -> Iterator[list[subprocess.Popen]]:
    """Run two commands as the workers of one cluster on free ports. Their output is piped."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, two)]}
    with ExitStack() as stack:
        workers = []
        for index, command in enumerate(commands):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            environment = {**os.environ, "TF_CONFIG": config}
            workers.append(subprocess.Popen(command, env=environment, text=True, **pipes))
            stack.enter_context(workers[-1])
            stack.callback(workers[-1].kill)
        yield workers


def outputs(commands: list[list[str]]) -> list[tuple[str, str]]:
    """What each of two workers printed, once both have succeeded."""
    with two_workers(commands) as workers:
        printed = [worker.communicate(timeout=PATIENCE_SECONDS) for worker in workers]
    if any(worker.returncode for worker in workers):
        raise RuntimeError("\n".join(errors for _, errors in printed))
    return printed


def fit_a_fold(data: str, fold: int, epochs: int | None = None) -> dict[str, Any]:
    """Train as one of the workers of TF_CONFIG, or alone; the test score and a weight digest."""
    from dela_tf.training import strategy_from_environment

    strategy = strategy_from_environment() if "TF_CONFIG" in os.environ else None

    from dela_tf import Classifier
    from dela_tf.cli.loading import load_data
    from dela_tf.data import protocol_folds

    rows = load_data(data, {})
    train, held, test = map(rows.take, list(protocol_folds(len(rows)))[fold])
    classifier = Classifier(epochs=epochs, random_state=0)
    classifier.fit(train, validation_data=held, strategy=strategy)
    weights = b"".join(weight.tobytes() for weight in classifier.model_.get_weights())
    return {
        "average_precision": classifier.score(test),
        "weights": hashlib.sha256(weights).hexdigest(),
    }


def lose_a_worker(data: str, folder: Path, victim: int, epochs: int) -> dict[str, Any]:
    """Kill one worker after the first checkpoint, time the other's exit, and restart both."""
    flags = ("--distribute", "--resume", "--json", "--epochs", epochs, "--set", "patience=none")
    commands = [dela_command("train", data, "--out", folder / f"run{i}", *flags) for i in (0, 1)]
    with two_workers(commands) as workers:
        while workers[0].poll() is None and not (folder / "run0" / CHECKPOINT).exists():
            time.sleep(0.01)
        workers[victim].kill()
        started, survivor = time.perf_counter(), workers[1 - victim]
        errors = survivor.communicate(timeout=PATIENCE_SECONDS)[1]
        seconds = time.perf_counter() - started
    restarted = outputs(commands)
    return {
        "seconds_to_exit": seconds,
        "exit_code": survivor.returncode,
        "message": errors.splitlines()[-1],
        "both_resumed": all("Resuming after epoch" in errors for _, errors in restarted),
        "average_precision": json.loads(restarted[0][0])["validation"]["average_precision"],
        "only_the_chief_wrote": not (folder / "run1").exists(),
    }


def measure() -> dict[str, Any]:
    """Three folds of yeast, and the loss of each worker in turn."""
    folds = []
    for fold in range(3):
        command = [sys.executable, "-m", "tools.benchmarks.workers", "yeast", str(fold)]
        first, second = (json.loads(printed) for printed, _ in outputs([command] * 2))
        folds.append(
            {
                "one_process": fit_a_fold("yeast", fold)["average_precision"],
                "two_workers": first["average_precision"],
                "identical_weights": first["weights"] == second["weights"],
            }
        )
    with tempfile.TemporaryDirectory() as scratch:
        losses = [lose_a_worker("yeast", Path(scratch, str(n)), n, 20) for n in (0, 1)]
    return {"folds": folds, "chief_killed": losses[0], "other_killed": losses[1]}


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(fit_a_fold(sys.argv[1], *map(int, sys.argv[2:]))))
    else:
        report("workers", measure())
