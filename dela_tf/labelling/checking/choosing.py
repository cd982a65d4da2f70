"""Chooses the rows whose labels will teach a model most."""

import numpy as np

_SURE_SHARE, _DISAGREEMENT = 0.25, 0.5


def most_useful(
    scores: np.ndarray, disputed: np.ndarray, positives: np.ndarray, count: int
) -> list[int]:
    """Pick rows one by one, for tags that have few rows so far and for cells that are in doubt.

    Args:
        scores: The model's, (rows, labels).
        disputed: The cells on which it and a teacher disagree, (rows, labels).
        positives: How many labelled rows have each tag, (labels,). A pick adds its likely tags, so
            that the next one turns to others.
        count: How many rows to pick at most.
    """
    doubt = scores * (1 + _SURE_SHARE - scores) + _DISAGREEMENT * disputed
    seen, is_open, picked = positives.astype(np.float32), np.ones(len(scores), bool), []
    for _ in range(min(count, len(scores))):
        picked.append(best := int(np.argmax(np.where(is_open, doubt @ (1 / (1 + seen)), -1))))
        is_open[best], seen = False, seen + scores[best]
    return picked
