"""One-vs-rest logistic regression."""

from typing import Any

import numpy as np

from dela_tf.data.matrices import Matrix
from dela_tf.models.base import SearchSpace
from dela_tf.models.registry import register
from dela_tf.models.solver import LinearSolverModel
from dela_tf.models.statistics import fit_each_label
from dela_tf.support import checks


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
        self.heads.set_weights(
            fit_each_label(x, y, self.c, self.penalty, self.seed, self.positive_weight)
        )

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Float("c", 1e-2, 1e2, sampling="log")
        hp.Choice("penalty", ["l2", "l1"])
