"""The metrics together, and by name."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dela_tf.metrics.inputs import checked
from dela_tf.metrics.ranking import label_auc, macro_auc, ranking_metrics
from dela_tf.metrics.sets import precision_recall_f1, set_metrics, set_totals
from dela_tf.support.errors import InputError, listing

PAPER_METRICS = (
    "average_precision",
    "macro_auc",
    "hamming_loss",
    "one_error",
    "coverage",
    "ranking_loss",
)
_ROW_RANKING = ("average_precision", "one_error", "coverage", "ranking_loss")
_SETS = (
    "hamming_loss",
    "subset_accuracy",
    *(f"{a}_{m}" for a in ("micro", "macro", "row") for m in ("precision", "recall", "f1")),
)
_LOWER_IS_BETTER = ("hamming_loss", "one_error", "coverage", "ranking_loss")
_AT_K = re.compile(r"(?:precision|ndcg)_at_([1-9]\d*)")


def direction(name: str) -> str:
    """Whether the metric `name` is best at its "max" or its "min"."""
    names = (*_ROW_RANKING, "macro_auc", *_SETS)
    if name not in names and not _AT_K.fullmatch(str(name)):
        known = listing((*names, "precision_at_K", "ndcg_at_K"), limit=30)
        raise InputError(f"There is no metric {name!r}; choose from {known}.")
    return "min" if name in _LOWER_IS_BETTER else "max"


def needs_decisions(name: str) -> bool:
    """Whether the metric `name` judges label sets, and so depends on thresholds."""
    return name in _SETS


def compute(
    name: str, y_true: ArrayLike, scores: ArrayLike, predicted: ArrayLike | None = None
) -> float:
    """One metric by name. Label sets are `predicted`, or else the scores above 0.5."""
    direction(name)
    if name == "macro_auc":
        return macro_auc(y_true, scores)
    if needs_decisions(name):
        return set_metrics(y_true, scores if predicted is None else predicted)[name]
    k = top_count(name)
    return ranking_metrics(y_true, scores, [k] if k else [])[name]


def gain_sign(name: str) -> int:
    """Return 1 if a higher value of this metric is better, and otherwise -1."""
    return 1 if direction(name) == "max" else -1


def top_count(name: str) -> int | None:
    """Return the K of a metric such as `precision_at_K`."""
    return int(found[1]) if (found := _AT_K.fullmatch(name)) else None


def evaluate(
    y_true: ArrayLike, scores: ArrayLike, predicted: ArrayLike | None = None
) -> dict[str, float]:
    """The paper's six metrics.

    Args:
        y_true: (rows, labels) of 0, 1, or NaN for unknown; dense or sparse.
        scores: (rows, labels).
        predicted: The label sets for the Hamming loss. By default, the scores above 0.5.
    """
    everything = evaluate_all(y_true, scores, predicted, ks=())
    return {name: everything[name] for name in PAPER_METRICS}


def evaluate_all(
    y_true: ArrayLike,
    scores: ArrayLike,
    predicted: ArrayLike | None = None,
    ks: Sequence[int] = (1, 3, 5),
) -> dict[str, float]:
    """Every metric, the paper's six first. Arguments as for `evaluate`."""
    y, scores = checked(y_true, scores)
    return {
        **dict.fromkeys(PAPER_METRICS, macro_auc(y, scores)),
        **set_metrics(y, scores if predicted is None else predicted),
        **ranking_metrics(y, scores, ks),
    }


def per_label(
    y_true: ArrayLike,
    scores: ArrayLike,
    predicted: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> list[dict[str, Any]]:
    """One record per label: its name, support, precision, recall, F1 and AUC."""
    counts = set_totals(y_true, scores if predicted is None else predicted)["labels"]
    return label_records(counts, label_auc(y_true, scores), names)


def label_records(
    counts: np.ndarray, auc: np.ndarray, names: Sequence[str] | None
) -> list[dict[str, Any]]:
    """`per_label` from the (3, labels) counts of `set_totals`, and each label's AUC."""
    columns = {
        "label": np.array(list(names) if names is not None else range(len(auc)), dtype=object),
        "support": counts[0] + counts[2],
        **precision_recall_f1(counts),
        "auc": auc,
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
