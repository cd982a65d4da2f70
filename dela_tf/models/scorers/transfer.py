"""Copies weights between two models whose labels or features differ."""

from collections.abc import Sequence

import keras
import numpy as np


def growing_axes(
    narrow: Sequence[keras.Variable], wider: Sequence[keras.Variable]
) -> list[list[int]]:
    """Return, for each weight, the axes that one more label or feature has lengthened by one."""
    return [
        np.flatnonzero(np.subtract(b.shape, a.shape) == 1).tolist()
        for a, b in zip(narrow, wider, strict=True)
    ]


def copy_weights(
    sources: Sequence[keras.Variable],
    targets: Sequence[keras.Variable],
    axes: Sequence[Sequence[int]],
    positions: np.ndarray,
    count: int,
) -> None:
    """Copy each source into its target, with the entries on `axes` rearranged.

    Args:
        sources, targets: The weights of the two models, in the same order.
        axes: The `growing_axes` of each weight. On other axes, the leading entries are copied.
        positions: Where each of the target's labels or features lies among the source's, or -1
            for a new one, whose weights become 0; (labels,) or (features,).
        count: The number of the source's labels or features.
    """
    for source, target, own in zip(sources, targets, axes, strict=True):
        values = np.array(target.numpy())  # A scalar weight gives no array.
        read = [np.arange(size) for size in map(min, target.shape, source.shape)]
        written = list(read)
        for axis in own:
            # Whatever else lies on the axis comes after the labels or the features.
            others = min(target.shape[axis] - len(positions), source.shape[axis] - count)
            if others >= 0:
                rest = np.arange(others)
                read[axis] = np.append(positions[positions >= 0], count + rest)
                written[axis] = np.append(np.flatnonzero(positions >= 0), len(positions) + rest)
                np.moveaxis(values, axis, 0)[np.flatnonzero(positions < 0)] = 0
        values[np.ix_(*written)] = source.numpy()[np.ix_(*read)]
        target.assign(values)
