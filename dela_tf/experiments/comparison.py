"""Compares benchmark results across models."""

from collections.abc import Sequence
from typing import Any

from dela_tf.metrics import PAPER_METRICS
from dela_tf.metrics.significance import compare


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
