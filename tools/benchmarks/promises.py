"""How often a precision target is broken where rows could leak.

Run `python -m tools.benchmarks.promises FOLDER`.

Each draw makes new tickets, and lets `Split` choose the calibration rows. The model is a forest
that learns its rows by heart, fitted on all that any model in the chain has trained on, so that a
leak shows in full. The control takes the rows at random instead.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from dela_tf import Dataset
from dela_tf.data import ReadOptions
from dela_tf.data.conform import from_memory
from dela_tf.data.row_keys import independent_units
from dela_tf.metrics.cells import Cells
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.guarantees import Targets, guaranteed
from dela_tf.training.split import Split
from tests.samples import CUES, tickets
from tools.benchmarks.measure import run_cases

DRAWS, TARGET, EARLIER_ROWS, ALL_ROWS = 100, 0.9, 1000, 2000
ROLES = {"update by group": {"group": "customer"}, "update by time": {"split_by_time": "day"}}
CASES = ["every row twice", *ROLES, "update after --valid"]


def rows_of(table: pd.DataFrame, case: str) -> Dataset:
    """Read tickets with the case's group or time."""
    numbers = np.arange(len(table))
    inputs = table[["message"]].assign(customer=numbers // 4, day=numbers * 7919 % ALL_ROWS + 0.5)
    options = ReadOptions(ignore=["customer", "day"], **ROLES.get(case, {}))  # type: ignore[arg-type]
    return from_memory(inputs, table["tags"], options)


def divided(case: str, seed: int) -> tuple[list[Dataset], Dataset, Dataset]:
    """Return what the chain of models trained on, the calibration rows, and all rows."""
    table, trained, known = tickets(ALL_ROWS, seed), [], None
    if case == CASES[0]:
        data = rows_of(pd.concat([table[:EARLIER_ROWS]] * 2), case)
    else:
        data, first = rows_of(table, case), Split(0.1, seed)
        earlier, valid = data.take(slice(EARLIER_ROWS)), rows_of(tickets(100, 10**6), case)
        given = case == CASES[-1]
        training, held = map(first.side, (earlier, valid)) if given else first.hold_out(earlier)
        trained, known = [training.rows], first.conclude(training.remembered, held, given).known
    split = Split(0.1, seed + 1, calibrates=True, known=known)
    training, held = split.hold_out(data)
    calibration = split.conclude(training.remembered, held, given=False).calibration
    assert calibration is not None
    return [*trained, training.rows], calibration, data


def measure(case: str, _: Path) -> dict[str, dict[str, float]]:
    """Return the share of draws that broke the target, and that applied any tag."""
    fresh, outcomes = rows_of(tickets(4000, 10**6 + 1), case), []
    usual = Decision(np.full(len(CUES), 0.5, np.float32))
    for seed in range(DRAWS):
        trained, calibration, data = divided(case, seed)
        model = make_pipeline(CountVectorizer(), ExtraTreesRegressor(20, random_state=0))
        texts = pd.concat([part.table["message"] for part in trained])
        model.fit(texts, np.vstack([part.labels for part in trained]))
        scores = model.predict(fresh.table["message"])
        control = data.take(np.random.default_rng(seed).permutation(len(data))[: len(calibration)])
        for method, rows in (("ours", calibration), ("random rows", control)):
            cells = Cells.of(rows.labels, model.predict(rows.table["message"]).astype(np.float32))
            cells = cells._replace(row=independent_units(rows)[cells.row])
            applied = guaranteed(usual, cells, data.label_names, Targets(TARGET))[0].apply(scores)
            broken = fresh.labels[applied].sum() < TARGET * applied.sum()
            outcomes.append((method, broken, applied.any()))
    table = pd.DataFrame(outcomes, columns=["method", "broken", "any_tag"])
    return table.groupby("method").mean().to_dict("index")


if __name__ == "__main__":
    run_cases("promises", CASES, measure)
