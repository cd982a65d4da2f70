"""The confidence step of PML-lc and PML-fp, over each row's candidates alone.

Arrays are (rows, slots), where a row's slots hold its candidates and are padded to the most that
any row has. `real` is 1 in the slots that hold one.
"""

import numpy as np

_STEPS, _STEP_LENGTH = 50, 0.1


def candidate_slots(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The label in each slot, and `real`, for candidates (rows, labels)."""
    slots = np.argsort(-y, axis=1, kind="stable")[:, : int(y.sum(axis=1).max())]
    return slots, np.take_along_axis(y, slots, axis=1)


def project(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The nearest confidences in [0, `real`] whose sum in each row is at least 1."""
    clipped = np.clip(values, 0, real)
    short = clipped.sum(axis=1) < 1
    own = np.where(real[short] > 0, values[short], -np.inf)
    ordered = -np.sort(-own, axis=1)
    shift = ((ordered.cumsum(axis=1) - 1) / np.arange(1, own.shape[1] + 1)).max(axis=1)
    clipped[short] = np.maximum(own - shift[:, None], 0)
    return clipped


def refine(start: np.ndarray, real: np.ndarray, costs: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Minimise `sum_k costs_k F_k + sum_kl pairs_kl max(0, F_k - F_l)` for each row.

    Takes projected subgradient steps from `start`, and keeps the best point. `pairs` is
    (rows, slots, slots), and 0 wherever a slot is padding.
    """
    current, best, lowest = start, start.copy(), np.full(len(start), np.inf)
    for step in range(1, _STEPS + 2):
        active = pairs * (current[:, :, None] > current[:, None, :])
        slope = (costs + active.sum(axis=2) - active.sum(axis=1)) * real
        value = (slope * current).sum(axis=1)  # The objective is linear along rays.
        better = value < lowest
        best[better], lowest[better] = current[better], value[better]
        length = np.maximum(np.linalg.norm(slope, axis=1, keepdims=True), 1e-30)
        current = project(current - _STEP_LENGTH / np.sqrt(step) * slope / length, real)
    return best
