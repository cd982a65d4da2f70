"""Sets `auto` against other libraries on our folds.

Run `python -m tools.benchmarks.peers FOLDER [DATA]...`.

Needs the `benchmark` extra. Every peer gets the features as `Classifier` encodes them, and the
best of its few settings by the validation part. Times are processor seconds on one thread.
Finished fits are kept in FOLDER; the report is written once it holds all of them.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from dela_tf import Classifier, Dataset, datasets, metrics
from dela_tf.data import protocol_folds
from dela_tf.data.matrices import dense_array, nonzero_count
from dela_tf.encoders import EncodingOptions
from dela_tf.experiments.benchmark import run_fold, summarize
from dela_tf.training.split import Split
from dela_tf.training.task import Task
from tools.benchmarks.measure import cached, report, use_one_thread

FOLDS = {"corel5k": 3, "rcv1-s1": 3, "tmc2007": 3}
FOLDS |= dict.fromkeys(("yeast", "emotions", "scene", "medical"), 10)
AUTO_FOLDS = FOLDS | {"corel5k": 10}
Scorer = Callable[[Any], np.ndarray]


def logistic_regression(task: Task, c: float) -> Scorer:
    """One per label."""
    model = OneVsRestClassifier(LogisticRegression(C=c, solver="liblinear", intercept_scaling=10))
    return model.fit(task.x, np.asarray(task.y, int)).predict_proba


def extra_trees(task: Task, leaf: int) -> Scorer:
    """200 trees, each for all labels."""
    model = ExtraTreesRegressor(200, min_samples_leaf=leaf, max_features="sqrt", random_state=0)
    crowded = sp.issparse(task.x) and nonzero_count(task.x) > 0.05 * np.prod(task.x.shape)
    # Dense columns then give the same trees several times as fast.
    return model.fit(np.asfortranarray(dense_array(task.x)) if crowded else task.x, task.y).predict


def xgboost(task: Task, depth: int) -> Scorer:
    """Trees per label, stopped early on the validation part."""
    from xgboost import XGBClassifier

    model = XGBClassifier(
        n_estimators=400,
        max_depth=depth,
        learning_rate=0.15,
        colsample_bytree=0.5,
        max_bin=64,
        early_stopping_rounds=15,
        n_jobs=1,
    )
    return model.fit(task.x, task.y, eval_set=[task.validation], verbose=False).predict_proba


def napkinxc(task: Task, c: float) -> Scorer:
    """A probabilistic label tree."""
    from napkinxc.models import PLT

    folder, labels = tempfile.TemporaryDirectory(), task.y.shape[1]
    model = PLT(folder.name, liblinear_c=c, threads=1, seed=1)
    model.fit(sp.csr_matrix(task.x), [np.flatnonzero(row).tolist() for row in np.asarray(task.y)])

    def scores(x: Any) -> np.ndarray:
        dense = np.zeros((x.shape[0], labels))
        for row, pairs in enumerate(model.predict_proba(sp.csr_matrix(x), top_k=labels)):
            for label, score in pairs:
                dense[row, label] = score
        return dense

    scores.folder = folder  # type: ignore[attr-defined]  # The model lives there.
    return scores


PEERS: dict[str, tuple[Callable[[Task, Any], Scorer], tuple[float, ...]]] = {
    "logistic regression": (logistic_regression, (0.1, 0.5, 3.0)),
    "extra trees": (extra_trees, (1, 3)),
    "XGBoost": (xgboost, (3, 6)),
    "napkinXC": (napkinxc, (1.0, 4.0, 16.0)),
}


def peer_fold(peer: str, setting: float, data: Dataset, index: int) -> dict[str, float]:
    """Train one peer on one fold."""
    train, validation, test = map(data.take, protocol_folds(len(data))[index])
    started = time.process_time()
    task = Task.create(train, validation, EncodingOptions(), Split(independent_rows=True))
    task = replace(task, rows=replace(task.rows, y=train.labels))
    scorer = PEERS[peer][0](task, setting)
    parts = {"val_average_precision": validation, "average_precision": test}
    return {
        **{
            name: metrics.average_precision(part.labels, scorer(task.encoder.transform(part.x)))
            for name, part in parts.items()
        },
        "seconds": time.process_time() - started,
    }


def auto_fold(data: Dataset, index: int) -> dict[str, float]:
    """Train `auto` on one fold, seeded as `dela benchmark` seeds it."""
    started, fold = time.process_time(), protocol_folds(len(data))[index]
    figures = run_fold(Classifier("auto", random_state=index), data, fold)
    return {**figures, "seconds": time.process_time() - started}


def compare(name: str, folder: Path) -> dict[str, Any]:
    """The figures of every peer and of `auto` on one data set."""
    data, results = datasets.load(name), {}

    def fit(peer: str, setting: float, index: int) -> dict[str, float]:
        return cached(
            folder / f"{peer}-{setting}-{index}.json", peer_fold, peer, setting, data, index
        )

    for peer, (_, settings) in PEERS.items():
        validation = {value: fit(peer, value, 0)["val_average_precision"] for value in settings}
        best = max(validation, key=validation.__getitem__)
        results[peer] = {
            "setting": best,
            **summarize([fit(peer, best, i) for i in range(FOLDS[name])]),
        }
    rows = [cached(folder / f"auto-{i}.json", auto_fold, data, i) for i in range(AUTO_FOLDS[name])]
    return {
        "peers": results,
        "auto": summarize(rows[: FOLDS[name]]),
        "auto_all_folds": summarize(rows),
    }


if __name__ == "__main__":
    store, names = Path(sys.argv[1]), sys.argv[2:] or list(FOLDS)
    with use_one_thread():
        found = {name: compare(name, store / name) for name in names}
    if found.keys() == FOLDS.keys():
        report("peers", {"datasets": found})
