"""Finds the labels most likely to be wrong or missing, from out-of-fold scores."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from dela_tf.classifier import Classifier
from dela_tf.data import Dataset
from dela_tf.data.splits import split_rows
from dela_tf.data.tables.columns import WORDS
from dela_tf.experiments.copies import fit_copy
from dela_tf.support import checks
from dela_tf.support.errors import InputError

_MOST_FITTED_CELLS = 1_000_000
_EXCERPT_LENGTH = 120


def out_of_fold_scores(
    classifier: Classifier,
    data: Dataset,
    folds: int = 5,
    on_fold: Callable[[int], None] = lambda number: None,
) -> np.ndarray:
    """Scores (rows, labels), each from a copy of `classifier` that never saw its row."""
    if len(data) < 2 * checks.count("folds", folds, least=2):
        raise InputError(f"{folds} folds need {2 * folds} rows; there are {len(data)}.")
    seed = classifier.random_state if isinstance(classifier.random_state, int) else None
    scores = np.empty(data.labels.shape, np.float32)
    for number, held in enumerate(split_rows(data, [1 / folds] * folds, seed), 1):
        on_fold(number)
        fitted = fit_copy(classifier, data.take(np.setdiff1d(np.arange(len(data)), held)))
        scores[held] = fitted.predict_proba(data.take(held))
    return scores


def in_context(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each cell's probability given its score and the row's other labels, (rows, labels).

    A low score is less suspect in a row that has no other label, if rows seldom have none. One
    logistic regression over all cells learns how much that, and the others' surplus, count.
    """
    known, on = ~np.isnan(y), y == 1
    surplus = np.where(known, on - scores, 0)
    alone = on.sum(axis=1, keepdims=True) == on
    evidence = [logit(scores.clip(1e-7, 1 - 1e-7)), alone, surplus.sum(1, keepdims=True) - surplus]
    cells = np.flatnonzero(known)
    cells = np.random.default_rng(0).choice(cells, min(len(cells), _MOST_FITTED_CELLS), False)
    if y.shape[1] == 1 or len(np.unique(on.flat[cells])) < 2:
        return scores
    fitted = LogisticRegression().fit(
        np.stack([e.flat[cells] for e in evidence], 1), on.flat[cells]
    )
    logits = sum(weight * part for weight, part in zip(fitted.coef_[0], evidence, strict=True))
    return 1 / (1 + np.exp(-logits - fitted.intercept_[0]))


def suspects(data: Dataset, scores: np.ndarray, top: int = 50) -> pd.DataFrame:
    """The `top` given labels least likely to hold, then the `top` absent ones most likely to.

    Columns: `issue` ("wrong" or "missing"), `row` (from 1), `id` if the data has one, `label`,
    `probability` that it holds, the row's `given` labels, and the start of its `text` if any.
    """
    y, names = data.labels, np.array(data.label_names, dtype=object)
    probabilities, tables = in_context(y, scores), []
    texts = [name for name, kind in (data.kinds or {}).items() if kind == WORDS]
    for issue, value, sign in (("wrong", 1, 1), ("missing", 0, -1)):
        cells = np.flatnonzero(y == value)
        order = np.argsort(sign * probabilities.flat[cells], kind="stable")
        rows, labels = np.divmod(cells[order[: checks.count("top", top)]], y.shape[1])
        columns = {
            "issue": issue,
            "row": rows + 1,
            **({} if data.ids is None else {"id": data.ids.iloc[rows].tolist()}),
            "label": names[labels],
            "probability": probabilities[rows, labels].astype(np.float64).round(5),
            "given": [names[y[row] == 1].tolist() for row in rows],
        }
        if texts:
            joined = (
                " ".join(" ".join(cells).split()) for cells in data.table[texts].iloc[rows].values
            )
            columns["text"] = [text[:_EXCERPT_LENGTH] for text in joined]
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def audit(classifier: Classifier, data: Dataset, *, folds: int = 5, top: int = 50) -> pd.DataFrame:
    """A table of the labels most likely to be wrong or missing; see `suspects` for its columns."""
    return suspects(data, out_of_fold_scores(classifier, data, folds), top)
