"""How often promises and intervals hold, on made-up data whose truth is known.

Run `python -m tools.benchmarks.simulations FOLDER [CASE]...`.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import pandas as pd

from dela_tf import Classifier
from dela_tf.data import read_together
from dela_tf.metrics import guarantees
from dela_tf.support.errors import TargetOutOfReachError
from tests.samples import tickets
from tests.simulated import GROUPS, TAILS, covered_shares, group_promises
from tools.benchmarks.measure import run_cases

TRIES, TRAININGS, TARGET, TEACHER_ROWS, PEOPLES_ROWS = 200, 40, 0.8, 280, 280


def grouped_promises(name: str, _: Path) -> dict[str, float]:
    """Promise on groups, and as a control also without any allowance for their unevenness."""
    with mock.patch.object(guarantees, "_UNEVEN", math.inf):
        control = group_promises(name, TRIES)["broken"]
    return {**group_promises(name, TRIES), "broken_if_taken_as_even": control}


def taught_promises(is_poor: bool, folder: Path) -> dict[str, float]:
    """Train with a precision target on a teacher's tickets and on people's, many times over.

    The poor teacher adds "delay" wherever a filler word occurs, which a student learns with ease.
    """
    fresh, outcomes = tickets(3000, seed=10**6), []
    for seed in range(TRAININGS):
        rows = tickets(TEACHER_ROWS + PEOPLES_ROWS, seed).rename(columns={"tags": "labels"})
        taught, people = rows[:TEACHER_ROWS].assign(label_source="model:m"), rows[TEACHER_ROWS:]
        if is_poor:
            misled = taught["message"].str.contains("today") & ~taught["labels"].str.contains("del")
            taught.loc[misled, "labels"] = ("delay|" + taught["labels"]).str.removesuffix("|[]")
        for name, table in (("taught", taught), ("people", people)):
            table.to_csv(folder / f"{name}.csv", index=False)
        data = read_together([folder / "taught.csv", folder / "people.csv"])
        try:
            fitted = Classifier(encoder=False, min_precision=TARGET, random_state=seed).fit(data)
        except TargetOutOfReachError:
            outcomes.append((False, False))
        else:
            precision = fitted.evaluate(fresh, fresh["tags"])["micro_precision"]
            outcomes.append((precision < TARGET, True))
    return {"tries": TRAININGS, **pd.DataFrame(outcomes, columns=["broken", "promised"]).mean()}


CASES: dict[str, Callable[[Path], object]] = {
    **{name: partial(grouped_promises, name) for name in GROUPS},
    "a poor teacher": partial(taught_promises, True),
    "a good teacher": partial(taught_promises, False),
    **{name: lambda _, name=name: covered_shares(name, TRIES) for name in TAILS},
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_cases("simulations", list(CASES), lambda name, folder: CASES[name](folder))
