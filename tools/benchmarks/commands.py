"""Times whole commands against another checkout: `python -m tools.benchmarks.commands CHECKOUT`."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from tools.benchmarks.corpora import DATA, FILES
from tools.benchmarks.measure import report, run_dela

HERE = Path(__file__).parents[2]
TICKETS, EMOTIONS = HERE / "examples", DATA / FILES["goemotions"][0]
TURNS = 3


def commands(run: Path) -> dict[str, tuple[object, ...]]:
    """Return the arguments of each, in an order in which they can run."""
    out = ("--out", run, "--overwrite")
    return {
        "train, GoEmotions": (
            "train",
            EMOTIONS,
            "--no-header",
            "--label-list",
            2,
            "--ignore",
            3,
            *out,
        ),
        "train, corel5k": ("train", "corel5k", *out),
        "train, tickets": ("train", TICKETS / "tickets.csv", "--label-list", "tags", *out),
        "predict, tickets": ("predict", run, TICKETS / "more_tickets.csv"),
        "export, tickets": ("export", run, "--to", run / "exports"),
    }


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    checkouts, seconds = {"other": Path(sys.argv[1]), "this": HERE}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for checkout in checkouts.values():
            run_dela("models", checkout=checkout)  # Compiles the modules.
        for name in commands(HERE):
            turns = [
                {
                    which: run_dela(*commands(Path(scratch, which))[name], checkout=path)["seconds"]
                    for which, path in checkouts.items()
                }
                for _ in range(TURNS)
            ]
            seconds[name] = {which: median(t[which] for t in turns) for which in checkouts}
    report("commands", {"seconds": seconds})
