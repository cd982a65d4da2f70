"""False candidates, hidden labels and the audit: `python -m tools.benchmarks.noisy_labels FOLDER`.

It resumes from FOLDER, and needs `partial/mirflickr_partial.mat` under `DELA_DATA`.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dela_tf import Classifier, datasets, read
from dela_tf.data import Dataset
from dela_tf.experiments import LabelNoise, audit, cross_validate
from tools.benchmarks.measure import cached, report

FOLDS, LEVELS = 3, (0.5, 1.5)
DELAS = {
    "dela": Classifier(options={"companions": None}),
    "dela, candidates": Classifier(options={"candidates": True}),
}
METHODS = {name: Classifier(name) for name in ("pml-lc", "pml-fp", "pml-lrs", "particle")} | DELAS


def compare(models: dict[str, Classifier], data: Dataset, noise: LabelNoise, folder: Path) -> Any:
    """Each model's means and deviations under `noise`."""
    found = {}
    for name, model in models.items():
        result = cross_validate(model, data, folds=FOLDS, noise=noise, folder=folder)
        found[name] = {key: result[key] for key in ("mean", "std")}
        print(result["dataset"], name, flush=True)
    return found


def false_candidates(folder: Path) -> dict[str, Any]:
    """By data set, and by level of noise."""
    found: dict[str, Any] = {}
    for name in ("emotions", "scene", "yeast", "medical"):
        data = datasets.load(name)
        found[name] = {f"{n:.0%}": compare(METHODS, data, LabelNoise(n), folder) for n in LEVELS}
        found[name]["clean"] = compare(DELAS, data, LabelNoise(), folder)
    data = read(Path(os.environ["DELA_DATA"], "partial", "mirflickr_partial.mat"))
    found["mirflickr"] = {
        "its own": compare(METHODS, data, LabelNoise(), folder),
        "clean": compare(DELAS, data, LabelNoise(given_candidates=False), folder),
    }
    return found


def hidden_labels(folder: Path) -> dict[str, Any]:
    """By data set, and by how the hidden half is read."""
    models = {name: Classifier(name) for name in ("dela", "c2ae")}
    noises = {"masked": LabelNoise(hidden=0.5), "negative": LabelNoise(0, 0.5, True)}
    return {
        data.name: {way: compare(models, data, noise, folder) for way, noise in noises.items()}
        for data in map(datasets.load, ("yeast", "rcv1-s1"))
    }


def planted_share(name: str, seed: int) -> dict[str, Any]:
    """Plant 5% more positives; how many of as many entries at the top of the audit are these?"""
    data = datasets.load(name)
    y, count = data.labels.copy(), round(0.05 * data.labels.sum())
    planted = np.random.default_rng(seed).choice(np.flatnonzero(y == 0), count, replace=False)
    y.flat[planted] = 1
    table = audit(Classifier(random_state=seed), replace(data, y=y), top=count)
    wrong = table[table["issue"] == "wrong"]
    listed = (wrong["row"] - 1) * y.shape[1] + wrong["label"].map(data.label_names.index)
    return {"planted": count, "share": float(np.isin(listed, planted).mean())}


if __name__ == "__main__":
    store = Path(sys.argv[1])
    figures = {
        "audit": cached(store / "audit.json", planted_share, "scene", 0),
        "hidden": hidden_labels(store),
        "candidates": false_candidates(store),
    }
    report("noisy_labels", figures)
