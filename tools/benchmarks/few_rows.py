"""Accuracy against the number of labelled rows, from none upwards.

Run `python -m tools.benchmarks.few_rows FOLDER [CASE]...`.

It needs `DELA_DATA`, and resumes from FOLDER. "N rows" is the training file with all but N random
rows unlabelled. The peer is a logistic regression on the same embeddings. For SetFit, each draw is
written to FOLDER as `banking-N-DRAW.csv`; any `banking-N-DRAW.npz` that `setfit_peer.py` makes of
it is scored too.
"""

import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

import dela_tf
from dela_tf import Classifier, Dataset, metrics
from dela_tf.data.labels import Labels
from dela_tf.data.matrices import dense_array
from dela_tf.encoders.base import Use
from dela_tf.run.run import Run
from tools.benchmarks.corpora import DATA, corpus
from tools.benchmarks.measure import run_cases

DRAWS, SIZES, INTERVAL_DRAWS = 3, (0, 3, 10, 20, 50, 200), 10
SAMPLE, PICTURE_POOL, HIDDEN_ROWS, HIDDEN_WORDS = 1000, 700, 300, 500
Figures = dict[str, float]


@cache
def banking() -> tuple[Dataset, Dataset]:
    """Return the training and the test rows, with the labels' descriptions."""
    path, described = DATA / "text/banking_train.csv", DATA / "text/banking_labels.csv"
    data = dela_tf.read(path, label_list="labels", label_descriptions=described)
    return data, dela_tf.read(path.with_name("banking_test.csv"), like=data.schema)


@cache
def sampled(name: str) -> tuple[Dataset, Dataset]:
    """Return fixed samples of a corpus's training and test rows. Its tags have only their names."""
    random, names = np.random.default_rng(0), DATA / f"tables/{name}_labels.txt"
    parts = corpus(name, label_names=names.read_text().split() if names.exists() else ())
    data, test = (part.take(random.permutation(len(part))[:SAMPLE]) for part in parts)
    return data, test


@cache
def pictures() -> tuple[Dataset, Dataset]:
    """Return a fixed sample of corel5k's training pictures, and all its test pictures."""
    data = dela_tf.read(DATA / "pictures/corel5k/train.csv", label_list="labels")
    pool = data.take(np.random.default_rng(0).permutation(len(data))[:PICTURE_POOL])
    return pool, dela_tf.read(DATA / "pictures/corel5k/test.csv", like=data.schema)


def coded(data: Dataset) -> Dataset:
    """Rename the labels to codes, and drop their descriptions."""
    names = [f"p{100 + k}" for k in range(len(data.label_names))]
    options = dela_tf.data.ReadOptions(label_list="labels")
    return data.replace(y=Labels.of(data.sparse_labels, names), label_names=names, options=options)


def drawn(data: Dataset, rows: int, draw: int) -> Dataset:
    """Leave `rows` random rows labelled."""
    hidden = np.random.default_rng(draw).permutation(len(data)) >= rows
    cells = (sp.diags(np.float32(1) - hidden) @ data.sparse_labels.cells).tocsr()
    cells.eliminate_zeros()
    return data.replace(y=Labels(cells, hidden, data.label_names))


def tested(run: Run, test: Dataset) -> Figures:
    """Score the test rows, whose encoding is cached. Macro-F1 is over the labels they have."""
    scores = run.scores_of_encoded(run.encoder.blocks(test.x, Use.VALIDATION))
    tags, y = run.decision.apply(scores), test.labels
    occurs = y.any(axis=0)
    return {
        "average_precision": metrics.average_precision(y, scores),
        "micro_f1": f1_score(y, tags, average="micro"),
        "macro_f1": f1_score(y[:, occurs], tags[:, occurs], average="macro", zero_division=0),
        "tags_per_true_tag": tags.sum() / y.sum(),
    }


def regression(run: Run, data: Dataset, test: Dataset) -> float:
    """Return the test average precision of a logistic regression on the run's embeddings."""
    data, span = data.take(np.flatnonzero(~data.sparse_labels.unlabelled)), run.encoder.spans()[-1]
    x, test_x = (
        dense_array(run.encoder.transform(part.x, Use.STREAMING)[:, span]) for part in (data, test)
    )
    model = OneVsRestClassifier(LogisticRegression(C=10, max_iter=300)).fit(x, data.labels)
    return metrics.average_precision(test.labels, model.predict_proba(test_x))


def draws(
    parts: Callable[[], tuple[Dataset, Dataset]],
    rows: int,
    encoder: str | Literal[False] | None,
    _: Path,
    codes: bool = False,
) -> Figures:
    """Return the means over the draws."""
    (data, test), found = map(coded, parts()) if codes else parts(), []
    for draw in range(DRAWS if rows else 1):
        own = drawn(data, rows, draw)
        run = Classifier(encoder=encoder, random_state=draw).fit(own).trained_
        found.append(tested(run, test))
        if rows and encoder is not False and not codes:
            found[-1]["logistic_regression"] = regression(run, own, test)
    return pd.DataFrame(found).mean().to_dict()


def intervals(_: Path) -> Figures:
    """Count the draws of 50 rows whose reported interval holds the test average precision."""
    (data, test), held, errors = banking(), 0, []
    for draw in range(INTERVAL_DRAWS):
        run = Classifier(encoder="default", random_state=draw).fit(drawn(data, 50, draw)).trained_
        low, high = run.record["diagnosis"]["intervals"]["average_precision"]
        held += low <= (figure := tested(run, test)["average_precision"]) <= high
        errors.append(run.validation_metrics["average_precision"] - figure)
    return {"draws": INTERVAL_DRAWS, "held": int(held), "mean_error": float(np.mean(errors))}


def hidden_message(_: Path) -> Figures:
    """Put each banking message at a random place among words of Reuters."""
    words, random = " ".join(corpus("reuters")[0].table["text"]).split(), np.random.default_rng(0)

    def buried(message: str) -> str:
        start, place = random.integers(len(words) - HIDDEN_WORDS), random.integers(HIDDEN_WORDS)
        around = words[start : start + HIDDEN_WORDS]
        return " ".join([*around[:place], message, *around[place:]])

    data, test = (part.take(random.permutation(len(part))[:HIDDEN_ROWS]) for part in banking())
    data, test = (
        p.replace(x=p.table.assign(text=p.table["text"].map(buried))) for p in (data, test)
    )
    return tested(Classifier(encoder="default", random_state=0).fit(data).trained_, test)


def setfit(folder: Path) -> dict[str, Figures]:
    """Score SetFit's files by their number of rows. A label that it never saw comes last."""
    test, found = banking()[1], []
    for path in sorted(folder.glob("banking-*.npz")):
        stored = np.load(path)
        scores = pd.DataFrame(stored["scores"], columns=stored["labels"])
        scores = scores.reindex(columns=test.label_names, fill_value=0).to_numpy()
        found.append((path.stem.split("-")[1], metrics.average_precision(test.labels, scores)))
    groups = pd.DataFrame(found, columns=["rows", "figure"]).groupby("rows")["figure"]
    return groups.agg(average_precision="mean", draws="size").to_dict("index")


def write_draws(folder: Path) -> None:
    """Write the labelled rows of each draw for SetFit."""
    table = pd.read_csv(DATA / "text/banking_train.csv", keep_default_na=False)
    for rows in SIZES:
        for draw in range(DRAWS):
            labelled = ~drawn(banking()[0], rows, draw).sparse_labels.unlabelled
            table[labelled].to_csv(folder / f"banking-{rows}-{draw}.csv", index=False)


CASES: dict[str, Callable[[Path], object]] = {
    **{f"banking, {n}": partial(draws, banking, n, None) for n in (*SIZES, 1658)},
    **{
        f"{title}, {n}": partial(draws, partial(sampled, name), n, None)
        for title, name in (("Spanish emotions", "esp"), ("GoEmotions", "goemotions"))
        for n in SIZES
    },
    "Spanish emotions with `multilingual`, 50": partial(
        draws, partial(sampled, "esp"), 50, "multilingual"
    ),
    **{
        f"banking as codes, {n}": partial(draws, banking, n, "default", codes=True)
        for n in (50, 200, 1658)
    },
    "banking without an encoder, 50": partial(draws, banking, 50, False),
    "banking as codes without an encoder, 50": partial(draws, banking, 50, False, codes=True),
    "intervals": intervals,
    "hidden message": hidden_message,
    **{f"corel5k, {n}": partial(draws, pictures, n, "siglip") for n in (0, 50, 400)},
    "SetFit": setfit,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (store := Path(sys.argv[1])).mkdir(exist_ok=True)
    write_draws(store)
    run_cases("few_rows", list(CASES), lambda name, folder: CASES[name](folder))
