"""`--layers auto` against all layers, by the number of labelled rows.

Run `python -m tools.benchmarks.depths FOLDER [CASE]...`.

It needs `DELA_DATA`, and resumes from FOLDER. Where `auto` keeps every layer, both are one model.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from dela_tf import Classifier, Dataset
from dela_tf.embedders.presets import load_preset
from tools.benchmarks.corpora import DATA, corpus
from tools.benchmarks.few_rows import DRAWS, banking, drawn, tested
from tools.benchmarks.measure import run_cases

EMOTION_ROWS, TEST_ROWS = 2000, 2000


@cache
def goemotions() -> tuple[Dataset, Dataset, Dataset]:
    """Return fixed samples of the training and the test rows, and the other training rows."""
    names = (DATA / "tables/goemotions_labels.txt").read_text().split()
    data, test = corpus("goemotions", label_names=names)
    order, chosen = (np.random.default_rng(0).permutation(len(part)) for part in (data, test))
    return (
        data.take(order[:EMOTION_ROWS]),
        test.take(chosen[:TEST_ROWS]),
        data.take(order[EMOTION_ROWS:]),
    )


SETS: dict[str, Callable[[], tuple[Dataset, Dataset]]] = {
    "banking": banking,
    "GoEmotions": lambda: goemotions()[:2],
    "Spanish emotions": cache(partial(corpus, "esp")),
}


def measure(case: str, _: Path) -> dict[str, object]:
    """Return the depths that the draws chose, and both means of test average precision."""
    name, size = case.split(", ")
    (data, test), layers, figures = SETS[name](), list[int | None](), []
    for draw in range(1 if size == "0" else DRAWS):
        rows = data if size == "all" else drawn(data, int(size), draw)
        auto = full = Classifier(encoder="default", random_state=draw).fit(rows).trained_
        layers += auto.layers.values()
        if layers[-1] != (
            depth := load_preset(auto.encoder.parts[-1].spec["preset"]).network.depth
        ):
            full = Classifier(encoder="default", layers="all", random_state=draw).fit(rows).trained_
        figures.append([tested(run, test)["average_precision"] for run in (auto, full)])
    means = dict(zip(("auto", "all"), np.mean(figures, axis=0), strict=True))
    return {"layers": layers, "of": depth, **means}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_cases("depths", [f"{name}, {n}" for name in SETS for n in (0, 50, 200, "all")], measure)
