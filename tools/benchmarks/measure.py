"""Timing, memory and result files for the benchmarks."""

import os
import platform
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dela_tf.support.files import read_json, to_json, write_json

RESULTS = Path(__file__).parents[2] / "docs" / "results"
# On Linux a process starts with its parent's peak memory as its own, so it needs a small parent.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss, used.ru_utime + used.ru_stime)
"""


def alternate(
    calls: dict[str, Callable[[], Any]], rounds: int, seconds: float = 0.3
) -> dict[str, float]:
    """The median seconds per call of each, taking turns so that all meet the same machine load.

    A turn repeats its call for at least `seconds`.
    """
    for call in calls.values():
        call()
    turns: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            started, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - started) < seconds or not count:
                call()
                count += 1
            turns[name].append(elapsed / count)
    return {name: statistics.median(times) for name, times in turns.items()}


def dela_command(*arguments: Any) -> list[str]:
    """The command line that runs `dela` with this interpreter."""
    return [sys.executable, "-m", "dela_tf", *map(str, arguments)]


def run_dela(*arguments: Any, checkout: Path | None = None) -> dict[str, float]:
    """Run a `dela` command in its own process; returns its times and peak resident memory.

    With a `checkout`, the code in that folder runs in place of the installed one.
    """
    started = time.perf_counter()
    command = dela_command(*arguments)
    launcher = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *command], stdout=subprocess.PIPE, cwd=checkout
    )
    if launcher.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    peak, processor_seconds = map(float, launcher.stdout.split())
    return {
        "seconds": time.perf_counter() - started,
        "processor_seconds": processor_seconds,
        "peak_gb": peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
    }


def resident_megabytes(pid: int) -> int:
    """Return the memory that a process holds now, on Linux."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") // 10**6


def use_one_thread() -> Any:
    """A context in which TensorFlow and the numerical libraries keep to one thread."""
    import tensorflow as tf
    from threadpoolctl import threadpool_limits

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return threadpool_limits(1)


def cached(path: Path, compute: Callable[..., Any], *arguments: Any) -> Any:
    """The JSON in `path`, computed first if it is not there, so that long studies resume."""
    if not path.exists():
        write_json(path, compute(*arguments))
    return read_json(path)


def provenance(*arguments: str) -> dict[str, str]:
    """Return the commit and the command of the benchmark that is running."""
    git = ["git", "-C", str(RESULTS), "rev-parse", "--short", "HEAD"]
    module = getattr(sys.modules["__main__"].__spec__, "name", "")
    return {
        "commit": subprocess.run(git, capture_output=True, text=True).stdout.strip(),
        "command": shlex.join(["python", "-m", module, *arguments]),
    }


def report(name: str, figures: dict[str, Any], *arguments: str) -> None:
    """Print the figures, and write them to `docs/results/NAME.json` with where they come from."""
    result: dict[str, object] = {"machine": f"{os.cpu_count()} cores, {platform.machine()}"}
    result |= {"measured": provenance(*arguments), **figures}
    write_json(RESULTS / f"{name}.json", result)
    print(to_json(result))


def run_cases(name: str, cases: Sequence[str], measure: Callable[[str, Path], object]) -> None:
    """Serve a command line `FOLDER [CASE]...`. Each case replaces its own figures in the report."""
    (store := Path(sys.argv[1]).absolute()).mkdir(exist_ok=True)
    for case in sys.argv[2:] or cases:
        source = cached(store / f"{case}.measured.json", provenance, "FOLDER", case)
        found = cached(store / f"{case}.json", measure, case, store)
        before = read_json(path) if (path := RESULTS / f"{name}.json").exists() else {}
        figures = before.get("cases", {}) | {case: found}
        kept = {each: figures[each] for each in cases if each in figures}
        report(name, {"measured": before.get("measured", {}) | {case: source}, "cases": kept})
