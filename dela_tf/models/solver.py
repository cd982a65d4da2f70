"""The bases of the models that a solver fits, rather than gradient descent."""

from collections.abc import Callable
from typing import Any, ClassVar

import keras
import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from dela_tf.data.matrices import Blocks, Matrix, dense_array
from dela_tf.data.trainable import AnyLabels
from dela_tf.layers.heads import LabelHeads
from dela_tf.layers.tensors import rows_per_batch
from dela_tf.models.base import MultiLabelModel
from dela_tf.support.errors import InputError, require


class SolverModel(MultiLabelModel):
    """`fit` runs `solve` on arrays, and then one pass without updates for the logs and callbacks.

    It needs no `compile`, and `epochs` and `batch_size` play no part.
    """

    fits_by_solver = True
    refused_options: ClassVar[tuple[str, ...]] = ("backbone", "input_dropout", "positive_weight")

    def solve(self, x: Matrix, y: np.ndarray) -> None:
        """Set the weights of the built model from (rows, features) and (rows, labels)."""
        raise NotImplementedError

    def _solve(self, x: Matrix, y: np.ndarray, validation: Any, say: Callable[[str], None]) -> None:
        """For a model that needs validation rows, or has something to report."""
        self.solve(x, y)

    def _fit(
        self, x: Any, y: Any, weights: Any, validation: Any, batch_size: Any, kwargs: dict[str, Any]
    ) -> keras.callbacks.History:
        if not self.fits_by_solver:
            return super()._fit(x, y, weights, validation, batch_size, kwargs)
        name = type(self).__name__
        if y is None:
            raise InputError(f"{name} needs all rows at once; give `fit` the arrays `x` and `y`.")
        require(weights is None, "sample_weight", f"left out for {name}", "weights")
        x, y = self._matrices(x, y)
        self.check_labels(y, training=True)
        if ((y > 0) & (y < 1)).any():
            raise InputError(f"{name} cannot train on labels between 0 and 1; round them.")
        self.build((None, *x.shape[1:]))
        self._check_width(x)
        self.adapt(y)
        self._solve(x, y, validation, _reporter(kwargs))
        if not all(np.isfinite(weight).all() for weight in self.get_weights()):
            raise InputError(
                f"{name}'s solver diverged; scale the features, or change its options."
            )
        if not self.compiled:
            self.compile()
        self.predict_function = self.test_function = self.train_function = None
        once = {**kwargs, "initial_epoch": 0, "epochs": 1, "steps_per_epoch": None}
        size = rows_per_batch(max(self.floats_per_row, self.num_features))
        return super()._fit(x, y, None, validation, size, once)

    def _matrices(self, x: Matrix, y: AnyLabels) -> tuple[Matrix, np.ndarray]:
        require(not isinstance(x, Blocks), "x", f"one matrix for {type(self).__name__}", "a dict")
        x = sp.csr_matrix(x, dtype=np.float32) if sp.issparse(x) else np.asarray(x, np.float32)
        y = dense_array(y)
        require(x.shape[0] == len(y), "y", f"{x.shape[0]} rows long, like `x`", y.shape)
        if not np.isfinite(x.data if isinstance(x, sp.csr_matrix) else x).all():
            raise InputError(
                "The features hold NaN or infinity; fill them in, or use `Classifier`."
            )
        return x, y

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        return self.test_step(data) if self.fits_by_solver else super().train_step(data)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        if self.fits_by_solver:
            raise InputError(f"{type(self).__name__} cannot learn batch by batch; call `fit`.")
        return super().train_on_batch(*args, **kwargs)


class LinearSolverModel(SolverModel):
    """A solver's model that ends in one linear layer on `basis(features)`."""

    heads: LabelHeads

    def __init__(self, num_labels: int, **kwargs: Any) -> None:
        super().__init__(num_labels, **kwargs)
        self.heads = LabelHeads(num_labels, self._seeds(), trainable=False, name="heads")

    def build_network(self, num_features: int) -> None:
        self.heads.build((None, num_features))

    def basis(self, features: tf.Tensor) -> tf.Tensor:
        """What the last layer reads, (rows, width)."""
        return features

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return self.heads(self.basis(features))

    def _load_regression(
        self, coefficients: np.ndarray, intercept: np.ndarray | float = 0.0
    ) -> None:
        """Take a regression on 0/1 labels, (width, labels), so that its 0.5 is a score of 0.5.

        The sigmoid has slope 1 there, and keeps the order of values beyond [0, 1].
        """
        self.heads.kernel.assign(4 * coefficients.T)
        self.heads.bias.assign(np.broadcast_to(4 * (intercept - 0.5), self.num_labels))


def _reporter(fit_arguments: dict[str, Any]) -> Callable[[str], None]:
    """A progress callback's `note` if there is one, and else `print` if `fit` is verbose."""
    for callback in fit_arguments.get("callbacks") or ():
        if hasattr(callback, "note"):
            return callback.note
    return print if fit_arguments.get("verbose", 1) else lambda _: None


class CandidateModel(SolverModel):
    """A 1 in `y` may be false, and a 0 is sure."""

    masks_unknown_labels = False
    reads_candidates: ClassVar[bool] = True

    def rows_with_candidates(self, x: Matrix, y: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """The rows that have a candidate, with the labels in float64."""
        kept = np.flatnonzero(y.any(axis=1))
        if len(kept) < 2:
            raise InputError(
                f"{type(self).__name__} needs two rows with a label; add some, or choose dela."
            )
        return x[kept], y[kept].astype(np.float64)
