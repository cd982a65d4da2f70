"""Looks for where DELA's gates help: `python -m tools.benchmarks.gate_study [FOLDER]`.

On a quarter of the training rows, with and without as many irrelevant features again, it sets
DELA against no gates (`dela-sn`) and no noise (`dela-nn`). Beta is chosen on validation data.
Finished fits are kept in FOLDER.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dela_tf import Classifier, Dataset, datasets
from dela_tf.data import protocol_folds
from dela_tf.data.matrices import numbered
from dela_tf.experiments.benchmark import run_fold, summarize
from tools.benchmarks.measure import cached, report

FOLDS, TRAINING_SHARE, BETAS = 3, 0.25, (1e-3, 0.1, 3.0)


def with_irrelevant_features(data: Dataset) -> Dataset:
    """Add a copy of the features with its rows shuffled: alike, but unrelated to the labels."""
    x = sp.csr_matrix(data.x)
    x = sp.hstack([x, x[np.random.default_rng(0).permutation(len(data))]], format="csr")
    return replace(data, x=x, feature_names=numbered(x.shape[1]))


def compare(data: Dataset, folder: Path) -> dict[str, Any]:
    """Each model's figures over the folds."""

    def fit(model: str, beta: float | None, index: int) -> dict[str, float]:
        fold = protocol_folds(len(data))[index]
        order = np.random.default_rng(index).permutation(fold.train)
        fold = fold._replace(train=np.sort(order[: int(TRAINING_SHARE * len(order))]))
        classifier = Classifier(model, beta=beta, random_state=index)
        return cached(folder / f"{model}-{beta}-{index}.json", run_fold, classifier, data, fold)

    results = {}
    for model, betas in (("dela", BETAS), ("dela-sn", BETAS), ("dela-nn", (None,))):
        validation = {beta: fit(model, beta, 0)["val_average_precision"] for beta in betas}
        best = max(validation, key=validation.__getitem__)
        results[model] = {"beta": best, **summarize([fit(model, best, i) for i in range(FOLDS)])}
    return results


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store, cases = Path(sys.argv[1] if sys.argv[1:] else scratch), {}
        for name in ("corel5k", "rcv1-s1"):
            plain = datasets.load(name)
            for title, variant in (
                (name, plain),
                (f"{name} + irrelevant", with_irrelevant_features(plain)),
            ):
                cases[title] = compare(variant, store / title)
    report("gate_study", {"cases": cases})
