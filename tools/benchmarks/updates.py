"""What a small update costs or gains, when the earlier model's rows are not given again.

Run `python -m tools.benchmarks.updates FOLDER [CASE]...`.

It needs `DELA_DATA`, and resumes from FOLDER. A first model trains on a random part of the
training file. Each draw then updates it three times in a row, with 20 or with 50 other rows.
"""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import dela_tf
from dela_tf import Classifier, Dataset
from tools.benchmarks.corpora import DATA, corpus
from tools.benchmarks.few_rows import banking, tested
from tools.benchmarks.measure import run_cases

DRAWS, SIZES, CHAIN = 3, (20, 50), 3
Parts = Callable[[], tuple[Dataset, Dataset]]


def yeast() -> tuple[Dataset, Dataset]:
    """Return a table of numbers, split as it usually is."""
    data = dela_tf.read(DATA / "yeast.arff")
    return data.take(slice(1500)), data.take(slice(1500, None))


# The data, the first model's rows, and whether it has an encoder.
CASES: dict[str, tuple[Parts, int, bool]] = {
    "banking, 800 rows, no encoder": (lambda: corpus("banking_train"), 800, False),
    "banking, 280 rows, no encoder": (lambda: corpus("banking_train"), 280, False),
    "banking, 800 rows": (banking, 800, True),
    "banking, 50 rows": (banking, 50, True),
    "yeast, 800 rows": (yeast, 800, False),
}


def chains(data: Dataset, test: Dataset, rows: int, has_encoder: bool) -> dict[str, object]:
    """Return the first model's figures, and the mean and the worst change after each update."""
    order = np.random.default_rng(0).permutation(len(data))
    encoder = "default" if has_encoder else False
    first = Classifier(encoder=encoder, random_state=0).fit(data.take(order[:rows]))  # type: ignore[arg-type]
    before, found = tested(first.trained_, test), dict[str, object]()
    for size in SIZES:
        changes = np.zeros((2, DRAWS, CHAIN))
        for draw in range(DRAWS):
            model, others = first, np.random.default_rng(draw).permutation(order[rows:])
            for step in range(CHAIN):
                new = data.take(others[step * size : (step + 1) * size])
                model = Classifier(random_state=draw).fit(new, start_from=model)
                after = tested(model.trained_, test)
                changes[:, draw, step] = [
                    after[k] - before[k] for k in ("average_precision", "micro_f1")
                ]
        found[f"{size} rows"] = {
            "mean": changes[0].mean(axis=0).tolist(),
            "worst": changes[0].min(),
            "micro_f1": changes[1].mean(axis=0).tolist(),
        }
    return {"before": before["average_precision"], **found}


def measure(name: str, _: Path) -> dict[str, object]:
    """Run one case."""
    parts, rows, has_encoder = CASES[name]
    return chains(*parts(), rows, has_encoder)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_cases("updates", list(CASES), measure)
