"""A logistic regression beside the network. On few rows it is often the better of the two."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dela_tf.data.kinds import WORDS
from dela_tf.data.matrices import Matrix, dense_array, nonzero_count, stack_rows
from dela_tf.encoders.numbers import is_bag
from dela_tf.encoders.pretrained.embedding import EmbeddingEncoder
from dela_tf.errors import InputError
from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.label_statistics import prior_logits
from dela_tf.modeling.logistic import fit_each_label
from dela_tf.modeling.scoring import predict_scores
from dela_tf.training.calibration import fit_mixture, logits_of
from dela_tf.training.task import Task

_INVERSE_PENALTIES = (0.3, 2.0, 12.0)
_L1_INVERSE_PENALTIES, _FEW_ROWS = (3.0, 12.0), 2000
_ITERATIONS, _WEIGHT_BOUNDS = 60, (0.02, 4.0)
_MOST_WEIGHTS, _MOST_CELLS, _MOST_TEXTS = 2_000_000, 3_000_000, 10_000


class DirectPath(NamedTuple):
    """A fitted regression, and how its logits enter the model's.

    Attributes:
        weights: The kernel with the bias as its last row, (features + 1, labels).
        inverse_penalty: As `C` in scikit-learn.
        scale, shift: They calibrate the mixture.
        is_l1: Whether the penalty is L1, under which a label uses few features, and not L2.
    """

    weights: np.ndarray
    inverse_penalty: float
    scale: float
    shift: float
    is_l1: bool = False

    def load_into(self, model: MultiLabelModel) -> None:
        """Set the weights of the model's direct layer."""
        assert model.direct is not None
        model.direct.kernel.assign(self.scale * self.weights[:-1].T)
        model.direct.bias.assign(self.scale * self.weights[-1] + self.shift)


def suits(task: Task) -> bool:
    """Say whether the task has embeddings, few texts or a small bag, and is quick to regress."""
    rows, labels = task.y.shape
    few_texts = WORDS in (task.schema.kinds or {}).values() and rows <= _MOST_TEXTS
    bag = (
        rows <= _FEW_ROWS
        and task.tables is not None
        and is_bag(task.encoder.width, nonzero_count(task.x) / max(1, rows * task.encoder.width))
    )
    in_memory = task.tables is not None and task.validation is not None
    small = task.encoder.width * labels <= _MOST_WEIGHTS and rows * labels <= _MOST_CELLS
    return (_has_embeddings(task) or few_texts or bag) and in_memory and small


def _has_embeddings(task: Task) -> bool:
    return any(isinstance(part, EmbeddingEncoder) for part in task.encoder.parts)


def fit_regression(
    x: Matrix,
    y: np.ndarray,
    inverse_penalty: float,
    start: np.ndarray,
    row_weights: np.ndarray | None = None,
) -> np.ndarray:
    """Fit all labels' regressions at once, leaving out unknown cells. Weights are as `start`."""
    from scipy.optimize import minimize

    known, truth = ~np.isnan(y), np.nan_to_num(y)
    if row_weights is not None:
        known = known * row_weights[:, None]

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape).astype(np.float32)
        kernel, logits = weights[:-1], x @ weights[:-1] + weights[-1]
        entropy = np.maximum(logits, 0) - truth * logits + np.log1p(np.exp(-abs(logits)))
        error = known * (expit(logits) - truth)
        value = (known * entropy).sum(dtype="d") + (kernel**2).sum(dtype="d") / (
            2 * inverse_penalty
        )
        gradient = np.vstack([x.T @ error + kernel / inverse_penalty, error.sum(axis=0)])
        return value, gradient.ravel().astype(np.float64)

    options = {"maxiter": _ITERATIONS, "maxcor": 5}
    found = minimize(cost, start.ravel(), method="L-BFGS-B", jac=True, options=options)
    return found.x.reshape(start.shape).astype(np.float32)


def fit_l1_regression(x: Matrix, y: np.ndarray, inverse_penalty: float) -> np.ndarray:
    """Fit each label's regression under the L1 penalty. Weights are as in `DirectPath`."""
    kernel, bias = fit_each_label(x, y, inverse_penalty, "l1", seed=0)
    return np.vstack([kernel.T, bias]).astype(np.float32)


def _regressions(task: Task) -> Iterator[tuple[np.ndarray, float, bool]]:
    """Yield the weights of each regression to try, its `inverse_penalty`, and `is_l1`."""
    y = dense_array(task.y)
    weights = np.vstack([np.zeros((task.x.shape[1], y.shape[1])), prior_logits(y)])
    for inverse_penalty in _INVERSE_PENALTIES:
        weights = fit_regression(task.x, y, inverse_penalty, weights, task.weights)
        yield weights, inverse_penalty, False
    if len(y) <= _FEW_ROWS and task.weights is None and not _has_embeddings(task):
        yield from ((fit_l1_regression(task.x, y, c), c, True) for c in _L1_INVERSE_PENALTIES)


def with_direct_path(model: MultiLabelModel, task: Task) -> tuple[MultiLabelModel, DirectPath]:
    """Return a copy of a trained network, mixed with the regression that validates best with it."""
    if (
        model.heads is None
        or model.backbone
        or task.tables is None
        or task.dense_validation is None
    ):
        raise InputError(
            "`direct_path` needs validation rows, data in memory, and a network that ends in a "
            "linear layer and has no backbone; leave it out."
        )
    held_x, held_y = task.dense_validation
    network, trials = logits_of(predict_scores(model, held_x)), []
    for weights, inverse_penalty, is_l1 in _regressions(task):
        linear = held_x @ weights[:-1] + weights[-1]
        shares, shift, cost = fit_mixture(held_y, [network, linear], _WEIGHT_BOUNDS)
        path = DirectPath(weights, inverse_penalty, float(shares.sum()), shift, is_l1)
        trials.append((cost, float(shares[1] / shares.sum()), path))
    _, share, path = min(trials, key=lambda trial: trial[0])
    mixed = type(model).from_config({**model.get_config(), "direct_share": share})
    mixed.build((None, model.num_features))
    mixed.copy_weights_from(model)
    mixed.rescale_logits(path.scale, path.shift)
    path.load_into(mixed)
    return mixed, path


def learn_from_validation_rows(model: MultiLabelModel, path: DirectPath, task: Task) -> None:
    """Fit the regression again on all rows. Call it once the validation figures are taken."""
    assert task.validation is not None
    x = stack_rows([task.x, task.validation[0]])
    y = np.vstack([dense_array(task.y), dense_array(task.validation[1])])
    c = path.inverse_penalty
    weights = fit_l1_regression(x, y, c) if path.is_l1 else fit_regression(x, y, c, path.weights)
    path._replace(weights=weights).load_into(model)
