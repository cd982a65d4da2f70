"""finna's 25,000 labels, against napkinXC and fastText.

Run `python -m tools.benchmarks.extreme FOLDER [CASE]...`.

It needs `DELA_DATA`, the `benchmark` extra and an idle machine. Our training is the whole command,
from the raw file. napkinXC starts from our encoded features, and fastText from its own lines.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import scipy.sparse as sp

import dela_tf
from dela_tf import Dataset
from dela_tf.data import Schema
from dela_tf.data.matrices import Matrix
from dela_tf.layers.tensors import rows_per_batch
from dela_tf.run.run import Run
from tools.benchmarks.corpora import DATA
from tools.benchmarks.measure import run_cases, run_dela

TRAINING, TEST = (DATA / f"extreme/finna_{part}.csv.gz" for part in ("train", "test"))
NAMES = DATA / "extreme/finna_label_names.csv"
TEST_ROWS, TOP, THREADS = 10_000, 5, 2
Result = TypeVar("Result")
Figures = dict[str, float]


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """Return the result, and the processor seconds that it took."""
    started = time.process_time()
    return call(), time.process_time() - started


def sampled_test(schema: Schema) -> Dataset:
    """Read evenly spaced rows of the test file."""
    data = dela_tf.read(TEST, like=schema)
    return data.take(np.linspace(0, len(data) - 1, TEST_ROWS).astype(int))


def tag_lists(data: Dataset) -> list[list[int]]:
    """Return the positions of each row's labels."""
    return data.sparse_labels.positives.tolil().rows.tolist()


def judged(test: Dataset, predict: Callable[[], list[list[int]]]) -> Figures:
    """Time a prediction of each row's best labels, and score it."""
    best, seconds = timed(predict)
    pairs = list(zip(best, map(set, tag_lists(test)), strict=True))
    hits = {
        k: np.mean([len(true.intersection(top[:k])) / k for top, true in pairs]) for k in (1, TOP)
    }
    return {
        **{f"precision_at_{k}": float(v) for k, v in hits.items()},
        "prediction_seconds": seconds,
    }


def our_best(run: Run, x: Matrix) -> list[list[int]]:
    """Return each encoded row's best labels, as `dela predict --top-k` does."""
    rule, names = replace(run.decision, top_k=TOP), run.schema.label_names
    step, number = rows_per_batch(len(names)), {name: k for k, name in enumerate(names)}
    chunks = (run.scores_of_encoded(x[i : i + step]) for i in range(0, x.shape[0], step))
    return [[number[n] for n in row] for scores in chunks for row in rule.names(scores, names)]


def napkinxc(folder: Path) -> Figures:
    """Train its default label tree."""
    from napkinxc.models import PLT

    run = dela_tf.load(folder / "run").trained_
    data, test = dela_tf.read(TRAINING, like=run.schema), sampled_test(run.schema)
    model = PLT(str(folder / "plt"), threads=THREADS, seed=1)
    x, test_x = (sp.csr_matrix(run.encoder.transform(part.x)) for part in (data, test))
    tags = tag_lists(data)
    seconds = timed(lambda: model.fit(x, tags))[1]
    model.predict(test_x[:1], top_k=TOP)  # Loads the model.
    return {"training_seconds": seconds, **judged(test, lambda: model.predict(test_x, top_k=TOP))}


def fasttext(folder: Path) -> Figures:
    """Train it with a hierarchical softmax, as its authors advise for many labels."""
    import fasttext

    def lines(data: Dataset) -> list[str]:
        return [" ".join(title.lower().split()) for title in data.table["title"]]

    data = dela_tf.read(TRAINING, label_list="labels")
    test = sampled_test(data.schema)
    with (folder / "lines.txt").open("w", encoding="utf-8") as file:
        for text, tags in zip(lines(data), tag_lists(data), strict=True):
            print(*(f"__label__{tag}" for tag in tags), text, file=file)
    options = {
        "loss": "hs",
        "epoch": 25,
        "lr": 0.5,
        "wordNgrams": 2,
        "minCount": 2,
        "thread": THREADS,
    }
    model, seconds = timed(lambda: fasttext.train_supervised(file.name, verbose=0, **options))

    def predict() -> list[list[int]]:
        return [
            [int(name.removeprefix("__label__")) for name in row]
            for row in model.predict(lines(test), TOP)[0]
        ]

    return {"training_seconds": seconds, **judged(test, predict)}


def dela(folder: Path) -> Figures:
    """Run one `dela train`. It goes first, since napkinXC takes its encoder."""
    out = folder / "run"
    cost = run_dela(
        "train",
        TRAINING,
        "--label-list",
        "labels",
        "--label-descriptions",
        NAMES,
        "--out",
        out,
        "--overwrite",
    )
    run = dela_tf.load(out).trained_
    test = sampled_test(run.schema)
    x = run.encoder.transform(test.x)
    our_best(run, x[:1000])  # Traces the model.
    return {
        "training_seconds": cost["processor_seconds"],
        **judged(test, lambda: our_best(run, x)),
        "peak_gb": cost["peak_gb"],
        "ps_precision_at_5": ranked(run, test)["ps_precision_at_5"],
    }


def ranked(run: Run, test: Dataset) -> Figures:
    """Return the precision, plain and propensity-scored."""
    found = run.measure(test, propensity=True).result()
    return {name: found[name] for name in ("precision_at_1", "precision_at_5", "ps_precision_at_5")}


def without_names(folder: Path) -> Figures:
    """Score the same RUN without the term for the names, and without the labels that need it."""
    run = dela_tf.load(folder / "run").trained_
    factors = run.model.factors.numpy()
    factors[[each.title for each in run.model.scorers].index("counted names")] = 0
    run.model.factors.assign(factors)
    run.model.bias.assign_sub(np.float32(100) * ~factors.any(axis=0))
    return ranked(run, sampled_test(run.schema))


CONTENDERS = {
    "dela": dela,
    "dela, names left out": without_names,
    "napkinXC": napkinxc,
    "fastText": fasttext,
}

if __name__ == "__main__":
    run_cases("extreme", list(CONTENDERS), lambda name, folder: CONTENDERS[name](folder))
