"""PARTICLE with virtual label splitting (Fang & Zhang, AAAI 2019)."""

import warnings
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data.matrices import Matrix
from dela_tf.models.base import SearchSpace
from dela_tf.models.registry import register
from dela_tf.models.solver import CandidateModel
from dela_tf.support import checks
from dela_tf.support.errors import InputError

_ROUNDS, _TOLERANCE = 1000, 1e-5

if TYPE_CHECKING:
    from sklearn.svm import LinearSVC

MOST_WEIGHTS = 100_000_000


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


@register("particle")
class PARTICLE(CandidateModel):
    """Picks the credible candidates by their neighbours, then lets pairwise classifiers vote.

    There is a linear SVM for each pair of labels, and for each label against a virtual one. A
    label is on when its votes pass the virtual label's.

    Args:
        num_labels: The number of labels.
        neighbours: How many rows each row is rebuilt from.
        alpha: The share of a confidence that comes from the neighbours.
        credibility: The least value, from 0 to 1, of a credible candidate.
        **kwargs: `seed`.
    """

    source = "Fang & Zhang, AAAI 2019"
    use = "A few dozen labels that hold false positives."
    cost = "A neighbour search, and an SVM for each pair of labels."
    departures = (
        "Unlike in the authors' code, no row is its own neighbour, test rows play no part, a row "
        "without a credible label keeps its best candidate, and votes are not rounded.",
        "Rows without a candidate are dropped.",
        "The SVMs are LIBLINEAR's, which also penalises the intercept.",
        "Scores are sigmoid(4 (votes - the virtual label's) / labels).",
    )
    label_limit = 200

    def __init__(
        self,
        num_labels: int,
        *,
        neighbours: int = 10,
        alpha: float = 0.95,
        credibility: float = 0.9,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.neighbours = checks.count("neighbours", neighbours)
        self.alpha = checks.fraction("alpha", alpha)
        self.credibility = checks.fraction("credibility", credibility)
        self._pairs = np.triu_indices(num_labels + 1, 1)  # The virtual label is the last.

    def build_network(self, num_features: int) -> None:
        count = len(self._pairs[0])
        if num_features * count > MOST_WEIGHTS:
            raise InputError(
                f"{count:,} classifiers of {num_features:,} features are past PARTICLE's limit of "
                f"{MOST_WEIGHTS:,} weights; use --max-features, or choose another model."
            )
        shapes = {"kernel": (num_features, count), "bias": (count,), "accuracies": (count,)}
        self.kernel, self.bias, self.accuracies = (
            self.add_weight(shape, "zeros", trainable=False, name=name)
            for name, shape in shapes.items()
        )

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        margins = keras.ops.matmul(features, self.kernel) + self.bias
        won = tf.cast(margins > 0, margins.dtype) * self.accuracies
        # What one vote for each label adds to every label's lead over the virtual one.
        lead = np.vstack([np.eye(self.num_labels), -np.ones(self.num_labels)]) * 4 / self.num_labels
        first, second = (tf.constant(lead[side], margins.dtype) for side in self._pairs)
        return won @ first + (self.accuracies - won) @ second

    def solve(self, x: Matrix, y: np.ndarray) -> None:
        x, y = self.rows_with_candidates(x, y)
        credible = credible_labels(x, y, self.neighbours, self.alpha, self.credibility)
        # The virtual label wins wherever a real one is no candidate, and loses to a credible one.
        virtual = np.ones((len(y), 1), bool)
        wins, loses = np.hstack([credible, virtual]), np.hstack([y == 0, virtual])
        kernel = np.zeros(self.kernel.shape, "f")
        bias, accuracies = np.zeros((2, *self.bias.shape), "f")
        for pair, (u, v) in enumerate(zip(*self._pairs, strict=True)):
            positive, negative = wins[:, u] & loses[:, v], wins[:, v] & loses[:, u]
            if positive.any() and negative.any():
                rows = np.flatnonzero(positive | negative)
                svm = self._svm(x[rows], positive[rows])
                kernel[:, pair], bias[pair] = svm.coef_[0], svm.intercept_[0]
                accuracies[pair] = svm.score(x[rows], positive[rows])
        self.kernel.assign(kernel)
        self.bias.assign(bias)
        self.accuracies.assign(accuracies)

    def _svm(self, x: Matrix, y: np.ndarray) -> "LinearSVC":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import LinearSVC

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return LinearSVC(loss="hinge", random_state=self.seed).fit(x, y)

    @property
    def floats_per_row(self) -> int:
        return len(self._pairs[0])

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Choice("credibility", [0.5, 0.7, 0.9])
        if wide:
            hp.Choice("neighbours", [5, 10, 20])
