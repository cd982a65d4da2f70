"""PARTICLE's first stage: which candidates to believe, by propagation among neighbours."""

import numpy as np
import scipy.sparse as sp

from dela_tf.data.matrices import Matrix

_ROUNDS, _TOLERANCE = 1000, 1e-5


def credible_labels(
    x: Matrix, y: np.ndarray, neighbours: int, alpha: float, credibility: float
) -> np.ndarray:
    """Booleans (rows, labels), for rows that each have a candidate. Each keeps at least one."""
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import minmax_scale, normalize

    distances, nearest = (
        NearestNeighbors(n_neighbors=min(neighbours, len(y) - 1)).fit(x).kneighbors()
    )
    confidences = propagate(_graph(reconstruction_weights(x, nearest), nearest), y, alpha)
    closeness = 1 - normalize(distances.astype(np.float64), "l1")
    closeness[~closeness.any(axis=1)] = 1  # A single neighbour.
    values = np.where(y > 0, minmax_scale(_graph(closeness, nearest) @ confidences, axis=1), -1)
    credible = values >= credibility - 1e-9
    credible[np.arange(len(y)), values.argmax(axis=1)] = True
    return credible


def reconstruction_weights(x: Matrix, nearest: np.ndarray) -> np.ndarray:
    """The non-negative weights, (rows, neighbours), that best rebuild each row. They sum to 1."""
    from scipy.optimize import nnls
    from sklearn.preprocessing import normalize

    weights = np.zeros(nearest.shape)
    for row, others in enumerate(nearest):
        block = x[[row, *others]]
        if isinstance(block, sp.csr_matrix):
            block = block[:, np.unique(block.indices)].toarray()
        if block.size:
            weights[row] = nnls(block[1:].T, block[0], maxiter=100 * len(others))[0]
    return normalize(weights, "l1")


def propagate(graph: sp.csr_matrix, y: np.ndarray, alpha: float) -> np.ndarray:
    """Confidences (rows, labels), each row scaled onto [0, 1]."""
    from sklearn.preprocessing import minmax_scale

    current = y
    for _ in range(_ROUNDS):
        previous, current = current, (alpha * (graph @ current) + (1 - alpha) * y) * y
        current /= current.sum(axis=1, keepdims=True)
        if np.linalg.norm(current - previous) < _TOLERANCE:
            break
    return minmax_scale(current * y.sum(axis=0) / np.maximum(current.sum(axis=0), 1e-300), axis=1)


def _graph(weights: np.ndarray, nearest: np.ndarray) -> sp.csr_matrix:
    rows, count = nearest.shape
    return sp.csr_matrix(
        (weights.ravel(), nearest.ravel(), np.arange(rows + 1) * count), (rows, rows)
    )
