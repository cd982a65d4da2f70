"""One-vs-rest logistic regression."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dela_tf import checks
from dela_tf.data.matrices import Matrix
from dela_tf.modeling.base import SearchSpace
from dela_tf.modeling.logistic import fit_logistic
from dela_tf.modeling.registry import register
from dela_tf.modeling.solver import LinearSolverModel

_INTERCEPT_SCALING = 10.0  # LIBLINEAR penalises the intercept too; this makes that negligible.


@register("linear")
class Linear(LinearSolverModel):
    """One logistic regression per label.

    Args:
        num_labels: The number of labels.
        c: The inverse of the penalty's weight, as in scikit-learn.
        penalty: "l2", or "l1" to use few features per label.
        **kwargs: `positive_weight` and `seed`; see `MultiLabelModel`.
    """

    source = "Fan et al., LIBLINEAR, JMLR 2008"
    use = "The baseline to beat, and often the best on little text."
    cost = "One convex problem per label; the smallest export."
    refused_options = ("backbone", "input_dropout")

    def __init__(
        self, num_labels: int, *, c: float = 0.3, penalty: str = "l2", **kwargs: Any
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.c = checks.positive("c", c)
        self.penalty = checks.choice("penalty", penalty, ("l1", "l2"))

    def solve(self, x: Matrix, y: np.ndarray) -> None:
        rows = sp.csr_matrix(x, dtype=np.float64)
        fits = [
            fit_logistic(
                rows,
                column,
                C=self.c,
                l1_ratio=float(self.penalty == "l1"),
                solver="liblinear",
                intercept_scaling=_INTERCEPT_SCALING,
                class_weight={0: 1.0, 1: weight},
                random_state=self.seed,
            )
            for column, weight in zip(y.T, self.positive_weight or [1.0] * y.shape[1], strict=True)
        ]
        self.heads.set_weights([np.array(part) for part in zip(*fits, strict=True)])

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Float("c", 1e-2, 1e2, sampling="log")
        hp.Choice("penalty", ["l2", "l1"])
