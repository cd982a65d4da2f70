"""Estimates how many tags a row has, from scores alone."""

import numpy as np

_MOST_TAGS, _NEAR_THE_TOP = 15, 0.72


def likely_tags_per_row(logits: np.ndarray) -> float:
    """Return the mean of two counts of the labels that stand out in (rows, labels) logits.

    The first counts those above the largest gap in a row's ranking. The second counts those that
    lie most of the way from the row's lower quartile to its best label. The first is the lower
    where many labels are alike, and the second where one label is far ahead of other true ones.
    """
    if logits.shape[1] < 2:
        return 0.5
    ranked = -np.sort(-logits, axis=1)
    above_gap = np.argmin(np.diff(ranked[:, : _MOST_TAGS + 1], axis=1), axis=1) + 1
    heights = ranked - np.quantile(logits, 0.25, axis=1, keepdims=True)
    near_top = (heights > _NEAR_THE_TOP * heights[:, :1]).sum(axis=1)
    return float(np.mean(above_gap + np.minimum(near_top, _MOST_TAGS)) / 2)
