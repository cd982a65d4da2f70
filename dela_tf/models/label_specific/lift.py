"""LIFT (Zhang & Wu, IEEE TPAMI 2015)."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import Matrix, dense_array
from dela_tf.layers.heads import PrototypeHeads
from dela_tf.layers.tensors import is_very_sparse
from dela_tf.models.base import SearchSpace
from dela_tf.models.registry import register
from dela_tf.models.solver import SolverModel
from dela_tf.models.statistics import fit_logistic
from dela_tf.support import checks
from dela_tf.support.errors import InputError

_MOST_FLOATS = 250_000_000
# Of the rows' variance. Near 0 the root of a squared distance is mostly rounding error.
_DISTANCE_FLOOR = 1e-2


@register("lift")
class LIFT(SolverModel):
    """Each label reads the distances to clusters of its own positive and negative rows.

    Args:
        num_labels: The number of labels.
        ratio: Clusters on each side, as a share of the rows on the label's smaller side.
        c: The inverse of the weight of the classifiers' L2 penalty.
        **kwargs: `seed`.
    """

    source = "Zhang & Wu, IEEE TPAMI 2015"
    use = "The classic of label-specific features; good on small, dense data."
    cost = "Two k-means runs per label. The model holds about 0.2 centres per positive cell."
    departures = (
        "Logistic regression on standardised distances replaces the SVM and its Platt scaling.",
        "k-means starts from k-means++, once, for at most 100 iterations.",
        "Squared distances are floored at 1% of the rows' variance, so that exports agree.",
        "A label with one class scores its smoothed frequency.",
        "Centres are means of training rows, sometimes of one, and exports hold them too.",
    )

    def __init__(
        self,
        num_labels: int,
        clusters: Sequence[int] | None = None,
        *,
        ratio: float = 0.1,
        c: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.ratio, self.c = checks.share("ratio", ratio), checks.positive("c", c)
        self.clusters = None if clusters is None else tuple(clusters)  # Per label and side.
        self.prototypes = PrototypeHeads(name="prototypes")

    def build_network(self, num_features: int) -> None:
        if self.clusters is not None:
            self.prototypes.allocate([2 * count for count in self.clusters], num_features)

    def adapt(self, y: np.ndarray) -> None:
        smaller = np.minimum((y == 1).sum(axis=0), (y == 0).sum(axis=0))
        clusters = tuple(np.ceil(self.ratio * smaller - 1e-9).astype(int).tolist())
        floats = 2 * max(sum(clusters) * self.num_features, max(clusters) * len(y))
        if floats > _MOST_FLOATS:
            raise InputError(
                f"LIFT would hold {floats:,} numbers, past its limit of {_MOST_FLOATS:,}; lower "
                "`ratio`, or keep fewer features."
            )
        if self.clusters is None:
            self.clusters = clusters
            self.build_network(self.num_features)
        elif self.clusters != clusters:
            raise InputError("This LIFT was sized for other labels; create a new one to fit these.")

    def solve(self, x: Matrix, y: np.ndarray) -> None:
        from sklearn.preprocessing import StandardScaler

        variance = StandardScaler(with_mean=False).fit(x).var_.sum()
        floor = _DISTANCE_FLOOR * (variance or 1.0)
        parts = []
        for column, count in zip(y.T, self.clusters or (), strict=True):
            centres = np.concatenate([self._centres(x[column == side], count) for side in (1, 0)])
            parts.append((centres, *self._head(x, column, centres, floor)))
        *by_label, biases = zip(*parts, strict=True)
        centres, means, kernels = (np.concatenate(part) for part in by_label)
        self.prototypes.load(centres, means, kernels, biases, floor)

    def _centres(self, rows: Matrix, count: int) -> np.ndarray:
        from sklearn.cluster import KMeans, kmeans_plusplus
        from sklearn.exceptions import ConvergenceWarning

        if count == 0:
            return np.zeros((0, rows.shape[1]), np.float32)
        start = kmeans_plusplus(rows, count, random_state=self.seed, n_local_trials=1)[0]
        if not is_very_sparse(rows) and math.prod(rows.shape) <= _MOST_FLOATS:
            rows = dense_array(rows)  # scikit-learn's sparse iterations are several times slower.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Duplicate centres do no harm.
            means = KMeans(count, init=start, n_init=1, max_iter=100)
            return means.fit(rows).cluster_centers_

    def _head(
        self, x: Matrix, y: np.ndarray, centres: np.ndarray, floor: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The distances' means and coefficients, and the intercept."""
        from sklearn.metrics.pairwise import euclidean_distances
        from sklearn.preprocessing import StandardScaler

        if not len(centres):
            return np.zeros(0), *fit_logistic(np.zeros((len(y), 0)), y)
        distances = np.sqrt(np.maximum(euclidean_distances(x, centres, squared=True), floor))
        scaler = StandardScaler(copy=False)
        kernel, bias = fit_logistic(scaler.fit_transform(distances), y, C=self.c, max_iter=300)
        return scaler.mean_, kernel / scaler.scale_, bias

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        if self.clusters is None:
            raise InputError("LIFT has no centres yet; call `fit` first.")
        return self.prototypes(features)

    @property
    def floats_per_row(self) -> int:
        return 2 * sum(self.clusters or ()) + self.num_labels

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Float("c", 1e-2, 10.0, sampling="log")
        hp.Choice("ratio", [0.05, 0.1, 0.2])

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "clusters": self.clusters and list(self.clusters)}
