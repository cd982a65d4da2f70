"""Whether two models differ: on the same rows, or over several data sets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from dela_tf.metrics import PAPER_METRICS
from dela_tf.metrics.intervals import Bootstrap, interval
from dela_tf.metrics.summary import gain_sign, top_count
from dela_tf.support import checks
from dela_tf.support.errors import InputError

LEVEL = 0.05
FEWEST_DATASETS = 6  # With five, even five wins give a two-sided p of 0.0625.


class PairedRows(NamedTuple):
    """Labels, and the scores and Booleans of models A and B, all (rows, labels); and any groups."""

    y: np.ndarray
    scores: Sequence[np.ndarray]
    predicted: Sequence[np.ndarray]
    groups: np.ndarray | None = None


class LabelChange(TypedDict):
    """One label's F1 under A and B, and the interval of B minus A."""

    label: str
    a: float
    b: float
    interval: list[float]


@dataclass(frozen=True)
class Comparison:
    """Model B against model A.

    Attributes:
        metric, a, b, difference: The metric's name, its two values, and `b - a`.
        interval: `[low, high]` for the difference on new rows of this kind.
        verdict: "tie" if the interval holds 0. It minds whether higher or lower is better.
        rows, labels: How many were compared.
        worse_labels: Those whose F1 fell by more than its own noise, the largest fall first.
        only_in_a, only_in_b: The labels that were left out.
        trained_rows: How many of the rows A and B were each trained or validated on.
    """

    metric: str
    a: float
    b: float
    difference: float
    interval: list[float]
    verdict: Literal["better", "worse", "tie"]
    rows: int
    labels: int
    worse_labels: list[LabelChange]
    only_in_a: list[str] = field(default_factory=list)
    only_in_b: list[str] = field(default_factory=list)
    trained_rows: list[int | None] = field(default_factory=list)


def compare_scores(
    chunks: Iterable[PairedRows], names: Sequence[str], metric: str, confidence: float = 0.95
) -> Comparison:
    """Compare by a paired bootstrap over rows, or groups; `macro_auc` by DeLong's variance."""
    sign = gain_sign(metric)
    checks.probability("confidence", confidence)
    bootstraps, kept, rows = [Bootstrap([top_count(metric) or 1]) for _ in "ab"], [], 0
    for chunk in chunks:
        for bootstrap, scores, predicted in zip(
            bootstraps, chunk.scores, chunk.predicted, strict=True
        ):
            bootstrap.update(chunk.y, scores, predicted, chunk.groups)
        kept += [chunk] * (metric == "macro_auc")
        rows += len(chunk.y)
    (of_a, f1_a), (of_b, f1_b) = (bootstrap.samples() for bootstrap in bootstraps)
    if kept:
        a, b, (low, high) = _paired_auc(kept, confidence)
    else:
        a, b = float(of_a[metric][0]), float(of_b[metric][0])
        low, high = interval((of_b[metric] - of_a[metric])[1:], confidence)
    if np.isnan(b - a):
        raise InputError(
            f"These rows leave {metric} undefined; add labelled rows, or choose another metric."
        )
    if low == high:  # The rows agree, which says little if they are few.
        unseen = bootstraps[0].unseen_share(metric, confidence)
        low, high = low - unseen, high + unseen
    gains = sign * low, sign * high
    verdict: Literal["better", "worse", "tie"] = (
        "better" if min(gains) > 0 else "worse" if max(gains) < 0 else "tie"
    )
    change = f1_b - f1_a
    fallen = [
        LabelChange(
            label=names[k],
            a=float(f1_a[0, k]),
            b=float(f1_b[0, k]),
            interval=interval(change[1:, k], confidence),
        )
        for k in np.argsort(change[0], kind="stable")
        if change[0, k] < 0
    ]
    worse = [label for label in fallen if label["interval"][0] < label["interval"][1] < 0]
    return Comparison(metric, a, b, b - a, [low, high], verdict, rows, len(names), worse)


def _paired_auc(chunks: list[PairedRows], confidence: float) -> tuple[float, float, list[float]]:
    from scipy.stats import norm

    y = np.concatenate([chunk.y for chunk in chunks])
    (a, from_a), (b, from_b) = (
        _auc(y, np.concatenate([c.scores[i] for c in chunks])) for i in (0, 1)
    )
    influence, groups = from_b - from_a, [c.groups for c in chunks if c.groups is not None]
    if groups:
        influence = np.bincount(pd.factorize(np.concatenate(groups))[0], influence)
    margin = float(norm.ppf((1 + confidence) / 2) * np.linalg.norm(influence))
    return a, b, [b - a - margin, b - a + margin]


def _auc(y: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the macro AUC, and how far each row moves it, (rows,)."""
    values, influence = [], np.zeros(len(y))
    for truth, score in zip(y.T, scores.T, strict=True):
        positive, negative = truth == 1, truth == 0
        if positive.any() and negative.any():
            beats = _share_below(score[positive], score[negative])
            values.append(auc := beats.mean())
            influence[positive] += (beats - auc) / positive.sum()
            influence[negative] += (
                1 - _share_below(score[negative], score[positive]) - auc
            ) / negative.sum()
    return (float(np.mean(values)), influence / len(values)) if values else (np.nan, influence)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    return (others.searchsorted(values) + others.searchsorted(values, "right")) / (2 * len(others))


def compare(metric: str, first: Sequence[float], second: Sequence[float]) -> dict[str, Any]:
    """Test paired means, one pair per data set.

    Returns:
        `wins`, `ties` and `losses` of the first model, the two-sided `p`, and a `verdict`:
        "better", "worse", "no difference shown" or "too few data sets".
    """
    from scipy.stats import wilcoxon

    lead = (np.asarray(first) - np.asarray(second)) * gain_sign(metric)
    lead = lead[~np.isnan(lead)]
    p = float(wilcoxon(lead).pvalue) if lead.any() else 1.0
    if len(lead) < FEWEST_DATASETS:
        verdict = "too few data sets"
    elif p >= LEVEL:
        verdict = "no difference shown"
    else:
        verdict = "better" if wilcoxon(lead, alternative="greater").pvalue < 0.5 else "worse"
    counts = {"wins": lead > 0, "ties": lead == 0, "losses": lead < 0}
    return {**{key: int(mask.sum()) for key, mask in counts.items()}, "p": p, "verdict": verdict}


def wilcoxon_tests(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first model against each other one, per metric. Data sets must come in one order."""
    means: dict[str, list[dict[str, float]]] = {}
    for result in results:
        means.setdefault(result["model"], []).append(result["mean"])
    first, *others = means
    return [
        {
            "model": first,
            "against": other,
            "metric": metric,
            **compare(metric, *([mean[metric] for mean in means[name]] for name in (first, other))),
        }
        for other in others
        for metric in PAPER_METRICS
    ]
