"""Keeps scores and label sets true to a hierarchy."""

from collections.abc import Sequence

import numpy as np

CHILD_SHARE = np.float32(0.999)  # A child stays below its parent, so that the two never tie.


class LabelTree:
    """A forest of labels, as arrays that NumPy and an export's graph use alike.

    Args:
        parents: The position of each label's parent, or -1.

    Attributes:
        above: Each label's parent, or itself if it has none, (labels,).
        shares: The most that a label may score, as a share of the label `above`, (labels,).
        depth: The most ancestors that any label has.
        order: The labels depth first, so that each is followed by its descendants.
        first, last: Where each label and its last descendant lie in `order`, (labels,).
    """

    def __init__(self, parents: Sequence[int]) -> None:
        def path(label: int) -> list[int]:
            return [label] if parents[label] < 0 else [*path(parents[label]), label]

        own, is_root = np.arange(len(parents)), np.array(parents) < 0
        paths = [path(label) for label in range(len(parents))]
        self.above = np.where(is_root, own, parents).astype(np.int32)
        self.shares = np.where(is_root, np.float32(1), CHILD_SHARE)
        self.depth = max(map(len, paths)) - 1
        self.order = np.array(sorted(range(len(paths)), key=paths.__getitem__), np.int32)
        self.first = np.argsort(self.order).astype(np.int32)
        self.last = (self.first + np.bincount(np.concatenate(paths)) - 1).astype(np.int32)

    def capped(self, scores: np.ndarray) -> np.ndarray:
        """Lower each score, (rows, labels), that is not below its parent's."""
        for _ in range(self.depth):
            scores = np.minimum(scores, scores[:, self.above] * self.shares)
        return scores

    def with_ancestors(self, chosen: np.ndarray) -> np.ndarray:
        """Add the ancestors of the chosen labels, (rows, labels) Booleans."""
        counts = np.cumsum(chosen[:, self.order], axis=1, dtype=np.int32)
        return chosen | (counts[:, self.last] > counts[:, self.first])
