"""Ridge regression with a Gaussian kernel, on random Fourier features (Rahimi & Recht, 2007)."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import Matrix
from dela_tf.models.base import SearchSpace
from dela_tf.models.registry import register
from dela_tf.models.solver import LinearSolverModel
from dela_tf.support import checks
from dela_tf.support.errors import InputError

MOST_FLOATS = 100_000_000
_PENALTIES = np.logspace(-2, 2, 9)


@register("kernel-ridge")
class KernelRidge(LinearSolverModel):
    """Ridge regression with a Gaussian kernel; its penalty is chosen by leave-one-out error.

    Args:
        num_labels: The number of labels.
        sharpness: The kernel is `exp(-sharpness * squared distance / its mean over all pairs)`.
        frequencies: How many random directions approximate the kernel. Each gives two features.
        **kwargs: `seed`.
    """

    source = "Rahimi & Recht, NeurIPS 2007"
    use = "Up to a few thousand rows of dense numbers."
    cost = "One eigendecomposition, as wide as the fewer of the rows and the random features."
    departures = ("Scores are sigmoid(4 (s - 0.5)) of the regression's s.",)
    masks_unknown_labels = False

    def __init__(
        self, num_labels: int, *, sharpness: float = 2.0, frequencies: int = 4096, **kwargs: Any
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.sharpness = checks.positive("sharpness", sharpness)
        self.frequencies = checks.count("frequencies", frequencies)

    def build_network(self, num_features: int) -> None:
        self._check_size(num_features, "features")
        shape, normal = (num_features, self.frequencies), keras.initializers.RandomNormal
        self.directions = self.add_weight(
            shape, normal(0, 1, self._seeds()), trainable=False, name="directions"
        )
        self.stretch = self.add_weight((), "ones", trainable=False, name="stretch")
        self.heads.build((None, 2 * self.frequencies))

    def _check_size(self, count: int, what: str) -> None:
        if 2 * self.frequencies * count > MOST_FLOATS:
            raise InputError(
                f"{count:,} {what} are too many for KernelRidge, which holds at most "
                f"{MOST_FLOATS:,} numbers; lower `frequencies`, or choose another model."
            )

    def basis(self, features: tf.Tensor) -> tf.Tensor:
        angles = keras.ops.matmul(features, self.directions) * self.stretch
        return tf.concat([tf.cos(angles), tf.sin(angles)], axis=-1) / math.sqrt(self.frequencies)

    def solve(self, x: Matrix, y: np.ndarray) -> None:
        from sklearn.linear_model import RidgeCV
        from sklearn.preprocessing import StandardScaler

        self._check_size(len(y), "rows")
        variance = StandardScaler(with_mean=False).fit(x).var_.sum() or 1.0
        self.stretch.assign(math.sqrt(self.sharpness / variance))
        angles = x @ (self.directions.numpy() * self.stretch.numpy())
        basis = np.hstack([np.cos(angles), np.sin(angles)]) / np.float32(self.frequencies**0.5)
        fitted = RidgeCV(_PENALTIES).fit(basis, y)
        self._load_regression(fitted.coef_.reshape(self.num_labels, -1).T, fitted.intercept_)

    @property
    def floats_per_row(self) -> int:
        return 2 * self.frequencies + self.num_labels

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Float("sharpness", 0.25, 8.0, sampling="log")
