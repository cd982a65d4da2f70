"""How often precision and recall targets hold, beside MAPIE.

Run `python -m tools.benchmarks.targets FOLDER`.

One model scores each corpus' test file. Those rows are then halved at random, again and again:
one half sets the thresholds, and the other shows what they give. MAPIE's controller gets every
cell as one binary case, and its default grid.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.risk_control import BinaryClassificationController

from dela_tf import Classifier
from dela_tf.metrics.cells import Cells
from dela_tf.metrics.guarantees import Targets, guaranteed
from tools.benchmarks.corpora import corpus
from tools.benchmarks.measure import run_cases, use_one_thread

SPLITS, LEVEL, CONFIDENCE = 200, 0.9, 0.9


def mapie_threshold(y: np.ndarray, scores: np.ndarray, risk: str) -> float:
    """Return the threshold of MAPIE's Learn then Test, or infinity if it finds none."""
    controller = BinaryClassificationController(
        lambda p: np.hstack([1 - p, p]), risk, LEVEL, CONFIDENCE
    )
    with warnings.catch_warnings(action="ignore"):
        controller.calibrate(scores.reshape(-1, 1), y.ravel().astype(int))
    return np.inf if controller.best_predict_param is None else float(controller.best_predict_param)


def measure(name: str, _: Path) -> dict[str, dict[str, float]]:
    """Return, for each target and method, how often it was met and how many tags it applied."""
    training, test = corpus(name)
    run = Classifier(random_state=0).fit(training).trained_
    y, scores, outcomes = test.labels, run.scores(test.x), []
    for seed in range(SPLITS):
        chosen, rest = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
        cells = Cells.of(y[chosen], scores[chosen])
        for risk in ("precision", "recall"):
            targets = Targets(**{f"min_{risk}": LEVEL}, confidence=CONFIDENCE)
            ours = guaranteed(run.decision, cells, run.schema.label_names, targets)[0]
            theirs = mapie_threshold(y[chosen], scores[chosen], risk)
            for method, applied in (
                ("ours", ours.apply(scores[rest])),
                ("MAPIE", scores[rest] >= theirs),
            ):
                whole = applied.sum() if risk == "precision" else y[rest].sum()
                met = y[rest][applied].sum() >= LEVEL * whole
                outcomes.append((f"{risk}, {method}", met, applied.any(), applied.sum()))
    table = pd.DataFrame(outcomes, columns=["case", "met", "any_tag", "tags"])
    return table.groupby("case", sort=False).mean().to_dict("index")


if __name__ == "__main__":
    with use_one_thread():
        run_cases("targets", ["goemotions", "reuters"], measure)
