"""Canonical correlation analysis, linear (Hotelling, 1936) or deep (Andrew et al., ICML 2013)."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.linalg
import tensorflow as tf

from dela_tf.data.matrices import Matrix
from dela_tf.data.trainable import AnyLabels
from dela_tf.layers.dense import ReLUStack
from dela_tf.losses import Targets
from dela_tf.losses.correlation import total_correlation
from dela_tf.models.base import SearchSpace
from dela_tf.models.batches import ModelInput
from dela_tf.models.registry import register
from dela_tf.models.solver import LinearSolverModel
from dela_tf.support import checks
from dela_tf.support.errors import InputError, require

_MOST_FEATURES = 10_000
_RIDGE = 1e-4
_RELATIVE_RIDGES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.01, 0.001)  # Times the features' mean variance.
_MOST_DEEP_LATENT = 64  # A batch must be well above this.


@register("cca")
class CCA(LinearSolverModel):
    """Regresses the labels on the features' projections that correlate most with them.

    Args:
        num_labels: The number of labels.
        latent_ratio: The number of projections, as a share of the labels.
        ridge: Added to the diagonal of the covariances. With None, as in the default recipe,
            linear CCA tries several on the validation rows.
        deep: First pass both sides through networks that are trained to correlate.
        **kwargs: `seed`, and with `deep` also `backbone`.
    """

    source = "Hotelling, Biometrika 1936; deep: Andrew et al., ICML 2013"
    use = "The linear ancestor of C2AE; a low-rank baseline."
    cost = "Covariances of features by features, so at most 10,000 of them unless `deep`."
    departures = (
        "Classifying by ridge regression on the projections, cut at 0.5, is ours.",
        "Scores are sigmoid(4 (s - 0.5)) of the regression's s.",
        "The deep form's networks are ours, have at most 64 outputs, and train on batches.",
    )
    refused_options = ("input_dropout", "positive_weight", "direct_share")
    masks_unknown_labels = False
    needs_full_batches = True
    label_limit = 5_000

    def __init__(
        self,
        num_labels: int,
        *,
        latent_ratio: float = 0.8,
        ridge: float | None = _RIDGE,
        deep: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.latent_ratio = checks.share("latent_ratio", latent_ratio)
        self.ridge = None if ridge is None else checks.positive("ridge", ridge)
        self.deep = checks.flag("deep", deep)
        require(deep or not self._input_layers, "deep", "true for CCA to train a backbone", deep)
        self.fits_by_solver, self.heads.trainable = not deep, deep
        self.latent_dim = max(1, round(latent_ratio * num_labels))
        if deep:
            width = self.latent_dim = min(self.latent_dim, _MOST_DEEP_LATENT)
            self.feature_network = ReLUStack((512, 512), 0.2, self._seeds(), outputs=width)
            self.label_network = ReLUStack((512,), 0.0, self._seeds(), outputs=width)

    def build_network(self, num_features: int) -> None:
        if self.deep:
            self.feature_network.build((None, num_features))
            self.label_network.build((None, self.num_labels))
        elif num_features > _MOST_FEATURES:
            raise InputError(
                f"{num_features:,} features are past linear CCA's limit of {_MOST_FEATURES:,}; "
                "keep fewer, or set `deep`."
            )
        self.heads.build((None, self.latent_dim if self.deep else num_features))

    def basis(self, features: tf.Tensor) -> tf.Tensor:
        return self.feature_network(features, training=False) if self.deep else features

    def training_loss(self, features: tf.Tensor, targets: Targets) -> tuple[tf.Tensor, tf.Tensor]:
        outputs = self.feature_network(features, training=True)
        correlation = total_correlation(
            outputs, self.label_network(targets.values), self.ridge or _RIDGE
        )
        # The last layer follows along, so that epochs can be validated; `conclude` solves for it.
        logits = tf.cast(self.heads(tf.stop_gradient(outputs)), tf.float32)
        error = tf.reduce_sum(tf.square(logits / 4 + 0.5 - targets.values), axis=-1)
        return self.latent_dim - correlation + error, logits

    def conclude(self, x: ModelInput, y: np.ndarray) -> None:
        # Both networks are as wide as the projection, so that is all of the feature network.
        outputs = self.map_rows(self.basis, x)
        self._load_regression(*_Moments.of(outputs, y).regression(self.ridge or _RIDGE, None))

    def solve(self, x: Matrix, y: np.ndarray) -> None:
        self._solve(x, y, None, print)

    def _solve(
        self,
        x: Matrix,
        y: np.ndarray,
        validation: tuple[Matrix, np.ndarray] | None,
        say: Callable[[str], None],
    ) -> None:
        moments, ridge = _Moments.of(x, y), self.ridge
        if ridge is None and validation is not None:
            ridge = moments.best_ridge(*self._matrices(*validation[:2]), self.latent_dim)
        elif ridge is None and len(y) >= 10:
            held = np.arange(len(y)) % 5 == 0
            ridge = _Moments.of(x[~held], y[~held]).best_ridge(x[held], y[held], self.latent_dim)
        self._load_regression(*moments.regression(ridge or _RIDGE, self.latent_dim))

    @classmethod
    def recipe_options(
        cls, recipe: str, common: Mapping[str, object], y: AnyLabels
    ) -> dict[str, object]:
        return {"ridge": None} if recipe == "default" else {}

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Float("ridge", 1e-5, 1.0, sampling="log")
        hp.Float("latent_ratio", 0.2, 1.0, step=0.2)


class _Moments(NamedTuple):
    """The means and the covariances of features and labels."""

    x_mean: np.ndarray
    y_mean: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray

    @classmethod
    def of(cls, x: Matrix, y: np.ndarray) -> Self:
        x_mean, y_mean = (
            np.asarray(part.mean(axis=0, dtype=np.float64)).ravel() for part in (x, y)
        )
        return cls(x_mean, y_mean, _covariance(x, x), _covariance(x, y), _covariance(y, y))

    def regression(self, ridge: float, count: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, (features, labels), and intercepts on `count` projections."""
        xx, yy = (part + ridge * np.eye(len(part)) for part in (self.xx, self.yy))
        projection = canonical_projection(xx, self.xy, yy, count)
        # The projections have unit covariance, ridge included, so regression is one product.
        coefficients = projection @ (projection.T @ self.xy)
        return coefficients, self.y_mean - self.x_mean @ coefficients

    def best_ridge(self, x: Matrix, y: np.ndarray, count: int) -> float:
        """Return the ridge with the least squared error on these held-out rows."""

        def error(ridge: float) -> float:
            coefficients, intercept = self.regression(ridge, count)
            return float(np.nansum(np.square(x @ coefficients + intercept - y)))

        variance = float(self.xx.diagonal().mean()) or 1.0
        return min((variance * ratio for ratio in _RELATIVE_RIDGES), key=error)


def canonical_projection(
    xx: np.ndarray, xy: np.ndarray, yy: np.ndarray, count: int | None
) -> np.ndarray:
    """The first `count` canonical directions of x, (features, count), from the covariances."""
    x_root, y_root = np.linalg.cholesky(xx), np.linalg.cholesky(yy)
    whitened = scipy.linalg.solve_triangular(x_root, xy, lower=True)
    whitened = scipy.linalg.solve_triangular(y_root, whitened.T, lower=True).T
    left = np.linalg.svd(whitened, full_matrices=False)[0][:, :count]
    return scipy.linalg.solve_triangular(x_root.T, left)


def _covariance(a: Matrix, b: Matrix) -> np.ndarray:
    from sklearn.utils.extmath import safe_sparse_dot

    a, b = a.astype(np.float64), b.astype(np.float64)
    product = safe_sparse_dot(a.T, b, dense_output=True)
    return product / a.shape[0] - np.outer(a.mean(axis=0), b.mean(axis=0))
