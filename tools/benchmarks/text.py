"""Text without a pretrained encoder, against linear peers.

Run `python -m tools.benchmarks.text FOLDER [CASE]...`.

It needs `DELA_DATA` and the `benchmark` extra, and resumes from FOLDER. A peer gets our encoded
features, and its best setting by our validation rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from dela_tf import Classifier, Dataset, datasets, metrics
from dela_tf.data import protocol_folds
from dela_tf.data.matrices import dense_array
from dela_tf.training.task import Task
from tools.benchmarks import peers
from tools.benchmarks.corpora import FILES, corpus
from tools.benchmarks.measure import run_cases, use_one_thread

METRICS = ("average_precision", "precision_at_1", "precision_at_5")
Figures = dict[str, dict[str, float]]


def lasso(task: Task, c: float) -> peers.Scorer:
    """One logistic regression per label, with the L1 penalty."""
    one = LogisticRegression(
        C=c, l1_ratio=1, solver="liblinear", intercept_scaling=10, random_state=0
    )
    return OneVsRestClassifier(one).fit(task.x, np.asarray(task.y, int)).predict_proba


LINEAR = [partial(fit, c=c) for fit in (peers.logistic_regression, lasso) for c in (0.3, 1, 3, 10)]
TREES = [partial(peers.napkinxc, c=c) for c in (1.0, 4.0)]


def side_by_side(
    training: Dataset, validation: Dataset | None, test: Dataset, seed: int
) -> Figures:
    """Train the default and a peer, and score the test rows once with each."""
    classifier = Classifier(random_state=seed)
    task = classifier.prepare(training, validation_data=validation)
    assert task.validation is not None
    held_x, held_y = task.validation[0], dense_array(task.validation[1])
    dense = replace(task, rows=replace(task.rows, y=dense_array(task.y)))
    many = classifier.plan(task).values()["shortlist"]
    fits: list[Callable[[Task], peers.Scorer]] = [*(TREES if many else LINEAR)]
    best = max(
        (fit(dense) for fit in fits),
        key=lambda scorer: metrics.average_precision(held_y, scorer(held_x)),
    )
    scores = {
        "dela": classifier.fit_task(task).predict_proba(test),
        "napkinXC" if many else "logistic regression": best(task.encoder.transform(test.x)),
    }
    return {
        model: {name: metrics.compute(name, test.labels, values) for name in METRICS}
        for model, values in scores.items()
    }


def measure(name: str, _: Path) -> Figures:
    """Score a corpus on its test file, and medical over the protocol's ten folds."""
    if name in FILES:
        training, test = corpus(name)
        return side_by_side(training, None, test, 0)
    data = datasets.load(name)
    folds = [
        side_by_side(data.take(fold.train), data.take(fold.validation), data.take(fold.test), seed)
        for seed, fold in enumerate(protocol_folds(len(data)))
    ]
    return {
        model: pd.DataFrame(fold[model] for fold in folds).mean().to_dict() for model in folds[0]
    }


if __name__ == "__main__":
    with use_one_thread():
        run_cases("text", [*FILES, "medical"], measure)
