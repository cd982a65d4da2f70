"""Hierarchy, update, compare and suggest.

Run `python -m tools.benchmarks.lifecycle FOLDER [CASE]...`.
"""

from pathlib import Path

import numpy as np
from scipy.special import expit

import dela_tf
from dela_tf import Classifier, Dataset, metrics
from dela_tf.data import stratified_split
from dela_tf.data.conform import conform
from dela_tf.data.reading import merged
from dela_tf.experiments import compare, suggest
from dela_tf.experiments.copies import fit_copy
from dela_tf.metrics.comparison import PairedRows, compare_scores
from dela_tf.models.mixing import logits_of
from tools.benchmarks.corpora import DATA, corpus
from tools.benchmarks.measure import run_cases, use_one_thread

NEW_TAGS = ("15", "18")  # Gratitude and love.
TRIES, SEEDS, AP = 200, 5, "average_precision"
Figures = dict[str, float | list[float]]


def fitted(data: Dataset, seed: int = 0) -> Classifier:
    """Return the default classifier."""
    return fit_copy(Classifier(random_state=seed), data)


def hierarchy() -> Figures:
    """Train on two thirds of hallmarks with and without `hierarchy`, and test on the rest."""
    path, found = DATA / "text/hallmarks.csv.xz", {}
    flat = dela_tf.read(path, label_list="labels")
    training, test = stratified_split(flat.labels, (2 / 3, 1 / 3), 0)
    names = flat.label_names
    pairs = [
        (k, names.index(p))
        for k, name in enumerate(names)
        if (p := name.rpartition("/")[0]) in names
    ]
    for title, data in (
        ("without", flat),
        ("with", dela_tf.read(path, label_list="labels", hierarchy="/")),
    ):
        classifier, columns = (
            fitted(data.take(training)),
            [data.label_names.index(n) for n in names],
        )
        scores, on = (
            f(data.take(test))[:, columns] for f in (classifier.predict_proba, classifier.predict)
        )
        found[f"{AP}, {title}"] = metrics.average_precision(flat.labels[test], scores)
        found[f"orphan rows, {title}"] = int(
            np.any([on[:, k] > on[:, p] for k, p in pairs], axis=0).sum()
        )
    return {**found, "rows": len(test)}


def update() -> Figures:
    """Withhold two tags from 4,000 rows, and update with 500 more that have them."""
    data, test = corpus("goemotions")
    kept = [k for k, name in enumerate(data.label_names) if name not in NEW_TAGS]
    old, y = data.take(slice(4000)), data.sparse_labels[:4000].select(kept)
    first = fitted(old := old.replace(y=y, label_names=y.names))
    both = merged([old, data.take(slice(4000, 4500))], first.label_names_)
    second, anew = Classifier(random_state=0).fit(both, start_from=first), fitted(both)
    assert second.label_names_ == [*first.label_names_, *NEW_TAGS]
    rows = conform(test, second.schema_)
    labels = second.trained_.measure(rows).per_label(second.label_names_)
    return {
        "new F1": [label["f1"] for label in labels[-2:]],
        "change of old tags": compare(first, second, test).difference,
        "epochs": len(second.history_["loss"]),
        "epochs anew": len(anew.history_["loss"]),
    }


def comparison() -> Figures:
    """Compare noisy copies of one model's scores, a planted loss, and four seeds of one recipe."""
    data, test = corpus("goemotions")
    scores = [fitted(data.take(slice(4000)), seed).predict_proba(test) for seed in range(4)]
    random, logits, y = np.random.default_rng(0), logits_of(scores[0]), test.labels

    def verdict(a: np.ndarray, b: np.ndarray, rows: np.ndarray) -> str:
        pair = [a[rows], b[rows]]
        return compare_scores(
            [PairedRows(y[rows], pair, [s > 0.5 for s in pair])], test.label_names, AP
        ).verdict

    def noisy(spread: float) -> np.ndarray:
        return expit(logits + random.normal(0, spread, logits.shape))

    def some() -> np.ndarray:
        return random.choice(len(y), 2000)

    whole = [metrics.average_precision(y, values) for values in scores]
    spoilt = min(
        map(noisy, np.arange(0.2, 1.5, 0.02)),
        key=lambda s: abs(whole[0] - metrics.average_precision(y, s) - 0.02),
    )
    seeds = [
        verdict(scores[a], scores[b], some()) for a in range(4) for b in range(a) for _ in range(10)
    ]
    return {
        "winners among copies": float(
            np.mean([verdict(noisy(0.5), noisy(0.5), some()) != "tie" for _ in range(TRIES)])
        ),
        "planted loss": whole[0] - metrics.average_precision(y, spoilt),
        "loss seen": float(
            np.mean([verdict(scores[0], spoilt, some()) == "worse" for _ in range(50)])
        ),
        "seeds": whole,
        "winners among seeds": float(np.mean([each != "tie" for each in seeds])),
    }


def suggestions() -> Figures:
    """From 200 banking rows, add three rounds of 100, by `suggest` and at random."""
    data, test = corpus("banking_train")
    found: dict[str, list[float]] = {"suggested": [], "random": []}
    for seed in range(SEEDS):
        order = np.random.default_rng(seed).permutation(len(data))
        labelled = order[:200]
        for _ in range(3):
            pool = np.setdiff1d(order, labelled)
            chosen = suggest(fitted(data.take(labelled), seed), data.take(pool), top=100, seed=seed)
            labelled = np.concatenate([labelled, pool[chosen["row"].to_numpy() - 1]])
        for name, rows in (("suggested", labelled), ("random", order[:500])):
            found[name].append(fitted(data.take(rows), seed).score(test))
    return dict(found)


CASES = {case.__name__: case for case in (hierarchy, update, comparison, suggestions)}


def measure(name: str, _: Path) -> Figures:
    """Run one study."""
    return CASES[name]()


if __name__ == "__main__":
    with use_one_thread():
        run_cases("lifecycle", list(CASES), measure)
