"""Wilcoxon signed-rank tests between two models over data sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dela_tf.metrics.summary import gain_sign

LEVEL = 0.05
FEWEST_DATASETS = 6  # With five, even five wins give a two-sided p of 0.0625.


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
