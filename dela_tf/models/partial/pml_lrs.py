"""A reconstruction of PML-LRS (Sun, Feng, Wang, Lang & Jin, AAAI 2019)."""

from typing import Any

import numpy as np
import scipy.linalg
import tensorflow as tf

from dela_tf.data.matrices import Matrix
from dela_tf.layers.tensors import unit_rows
from dela_tf.models.base import SearchSpace
from dela_tf.models.label_specific.llsf import soft_threshold
from dela_tf.models.registry import register
from dela_tf.models.solver import CandidateModel, LinearSolverModel
from dela_tf.support import checks
from dela_tf.support.errors import InputError

MOST_FEATURES = 10_000
_ROUNDS, _TOLERANCE = 500, 1e-5


@register("pml-lrs")
class PMLLowRankSparse(CandidateModel, LinearSolverModel):
    """Splits candidate labels into low-rank true ones and sparse false ones, and regresses.

    On rows of unit length it minimises, subject to `Y = T + Q`,

        |XW - T|^2 / 2 + label_rank * |T|_* + sparsity * |Q|_1 + weight_rank * |W|_*

    Args:
        num_labels: The number of labels.
        label_rank, weight_rank: As above.
        sparsity: A candidate counts as false once its residual passes this. At 1, none does.
        only_remove: Keep Q within [0, Y], so that it never adds a label.
        **kwargs: `seed`.
    """

    source = "Sun, Feng, Wang, Lang & Jin, AAAI 2019"
    use = "A linear model for tags that hold false positives."
    cost = "One features-by-features inverse, and up to 500 rounds of two thin decompositions."
    departures = (
        "A reconstruction, not a replication: we found no code, and the squared loss is as we "
        "recall it. The ADMM solver, the scaling of rows, the defaults and `only_remove` are ours.",
        "Scores are sigmoid(4 (s - 0.5)) of the regression's s.",
        f"It takes at most {MOST_FEATURES:,} features.",
    )
    label_limit = 2_000

    def __init__(
        self,
        num_labels: int,
        *,
        label_rank: float = 0.1,
        sparsity: float = 0.5,
        weight_rank: float = 0.01,
        only_remove: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.label_rank = checks.non_negative("label_rank", label_rank)
        self.sparsity = checks.positive("sparsity", sparsity)
        self.weight_rank = checks.non_negative("weight_rank", weight_rank)
        self.only_remove = checks.flag("only_remove", only_remove)

    def build_network(self, num_features: int) -> None:
        if num_features > MOST_FEATURES:
            raise InputError(
                f"{num_features:,} features are past PML-LRS's limit of {MOST_FEATURES:,}; keep "
                "the most frequent with --max-features."
            )
        super().build_network(num_features)

    def basis(self, features: tf.Tensor) -> tf.Tensor:
        return unit_rows(features)

    def solve(self, x: Matrix, y: np.ndarray) -> None:
        from sklearn.preprocessing import add_dummy_feature, normalize

        w, _ = self.decompose(add_dummy_feature(normalize(x.astype(np.float64))), y.astype("d"))
        self._load_regression(w[1:], w[0])

    def decompose(self, x: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """W (features, labels) and Q (rows, labels), by ADMM with a penalty of 1."""
        from sklearn.utils.extmath import safe_sparse_dot

        gram = safe_sparse_dot(x.T, x, dense_output=True)
        inverse = scipy.linalg.inv(2 / 3 * gram + np.eye(len(gram)), overwrite_a=True)
        # j and z are copies of T and W, and each u is the scaled multiplier of one constraint.
        j, (q, u_sum, u_j) = y, np.zeros((3, *y.shape))
        z, u_z = np.zeros((2, x.shape[1], y.shape[1]))
        for _ in range(_ROUNDS):
            before, m = (q, j, z), (y - q + u_sum + j - u_j) / 2
            w = inverse @ (2 / 3 * (x.T @ m) + z - u_z)
            t = (x @ w + 2 * m) / 3
            q = soft_threshold(y - t + u_sum, self.sparsity)
            q = np.clip(q, 0, y) if self.only_remove else q
            j = shrink_singular_values(t + u_j, self.label_rank)
            z = shrink_singular_values(w + u_z, self.weight_rank)
            gaps = y - t - q, t - j, w - z
            u_sum, u_j, u_z = u_sum + gaps[0], u_j + gaps[1], u_z + gaps[2]
            changes = map(np.subtract, (q, j, z), before)
            if max(np.abs(part).max() for part in (*gaps, *changes)) < _TOLERANCE:
                break
        return w, q

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Choice("sparsity", [0.1, 0.3, 0.5, 1.0])
        for name in ("label_rank", "weight_rank"):
            hp.Choice(name, [0.01, 0.1, 1.0, 10.0])


def shrink_singular_values(matrix: np.ndarray, amount: float) -> np.ndarray:
    """Soft-threshold the singular values, which come from the small columns-by-columns product."""
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    kept = np.maximum(0, 1 - amount / np.sqrt(np.maximum(squares, 1e-300)))
    return matrix @ ((vectors * kept) @ vectors.T)
