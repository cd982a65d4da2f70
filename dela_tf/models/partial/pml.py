"""Reconstructions of PML-lc and PML-fp (Xie & Huang, AAAI 2018).

Arrays are (rows, slots), where a row's slots hold its candidates and are padded to the most that
any row has. `real` is 1 in the slots that hold one.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dela_tf.data.matrices import Matrix, dense_array
from dela_tf.layers.heads import fit_cut
from dela_tf.layers.tensors import rows_per_batch
from dela_tf.losses.ranking import hinge_sums
from dela_tf.models.base import SearchSpace
from dela_tf.models.registry import register
from dela_tf.models.solver import CandidateModel, LinearSolverModel
from dela_tf.models.statistics import label_graph
from dela_tf.support import checks
from dela_tf.support.errors import InputError

_STEPS, _STEP_LENGTH = 50, 0.1

MOST_CANDIDATES = 100
_ROUNDS, _TOLERANCE = 10, 1e-3
_EPOCHS, _BATCH_SIZE, _LEARNING_RATE = 5, 128, 1e-2


def candidate_slots(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The label in each slot, and `real`, for candidates (rows, labels)."""
    slots = np.argsort(-y, axis=1, kind="stable")[:, : int(y.sum(axis=1).max())]
    return slots, np.take_along_axis(y, slots, axis=1)


def project(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The nearest confidences in [0, `real`] whose sum in each row is at least 1."""
    clipped = np.clip(values, 0, real)
    short = clipped.sum(axis=1) < 1
    own = np.where(real[short] > 0, values[short], -np.inf)
    ordered = -np.sort(-own, axis=1)
    shift = ((ordered.cumsum(axis=1) - 1) / np.arange(1, own.shape[1] + 1)).max(axis=1)
    clipped[short] = np.maximum(own - shift[:, None], 0)
    return clipped


def refine(start: np.ndarray, real: np.ndarray, costs: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Minimise `sum_k costs_k F_k + sum_kl pairs_kl max(0, F_k - F_l)` for each row.

    Takes projected subgradient steps from `start`, and keeps the best point. `pairs` is
    (rows, slots, slots), and 0 wherever a slot is padding.
    """
    current, best, lowest = start, start.copy(), np.full(len(start), np.inf)
    for step in range(1, _STEPS + 2):
        active = pairs * (current[:, :, None] > current[:, None, :])
        slope = (costs + active.sum(axis=2) - active.sum(axis=1)) * real
        value = (slope * current).sum(axis=1)  # The objective is linear along rays.
        better = value < lowest
        best[better], lowest[better] = current[better], value[better]
        length = np.maximum(np.linalg.norm(slope, axis=1, keepdims=True), 1e-30)
        current = project(current - _STEP_LENGTH / np.sqrt(step) * slope / length, real)
    return best


def ranking_costs(
    scores: tf.Tensor, y: tf.Tensor, slots: tf.Tensor, real: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The hinge losses that confidences weigh, each divided by candidates * (labels - 1).

    Args:
        scores, y: (rows, labels).
        slots, real: From `candidate_slots`.

    Returns:
        Each candidate's sum against all non-candidates, (rows, slots), and its loss against each
        other candidate, (rows, slots, slots).
    """
    share = real / (tf.reduce_sum(real, axis=1, keepdims=True) * max(1, scores.shape[-1] - 1))
    outside = tf.gather(hinge_sums(scores, 1 - y)[1], slots, batch_dims=1)
    own = tf.gather(scores, slots, batch_dims=1)
    inside = tf.nn.relu(1 - own[:, :, None] + own[:, None, :]) * real[:, None, :]
    return share * outside, share[:, :, None] * inside


def ranking_loss(confidences: tf.Tensor, outside: tf.Tensor, inside: tf.Tensor) -> tf.Tensor:
    """`ranking_costs` weighted by confidences (rows, slots): (rows,)."""
    leads = tf.nn.relu(confidences[:, :, None] - confidences[:, None, :])
    return tf.reduce_sum(confidences * outside, axis=1) + tf.reduce_sum(leads * inside, axis=(1, 2))


class ConfidenceRanker(CandidateModel, LinearSolverModel):
    """A linear ranker and a confidence for each candidate, fitted in turns.

    Args:
        num_labels: The number of labels.
        c: The weight of the ranking loss, summed over rows, against `|W|^2`.
        refinement: The weight of the term that refines the confidences.
        **kwargs: `seed`.
    """

    source = "Xie & Huang, AAAI 2018"
    cost = "55 epochs of a linear model, and ten rounds over each row's pairs of candidates."
    departures = (
        "A reconstruction, not a replication: we found no code, and the objective is as we recall "
        "it. Its normalisers and the defaults are ours.",
        "Adam and projected subgradient steps stand in for the quadratic and linear programmes.",
        "Rows without a candidate take no part in ranking. The learnt cut-off per row is ours.",
        f"A row may have at most {MOST_CANDIDATES} candidates.",
    )
    label_limit = 5_000

    def __init__(
        self, num_labels: int, *, c: float = 1.0, refinement: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(num_labels, **kwargs)
        self.c = checks.positive("c", c)
        self.refinement = checks.non_negative("refinement", refinement)

    def refiner(self, x: Matrix, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """The refining term's gradient as a function of the confidences, both (rows, labels).

        The columns of `x` have unit variance.
        """
        raise NotImplementedError

    def solve(self, x: Matrix, y: np.ndarray) -> None:
        from sklearn.preprocessing import StandardScaler

        if (most := int(y.sum(axis=1).max())) > MOST_CANDIDATES:
            raise InputError(
                f"A row has {most} candidates, past {type(self).__name__}'s limit of "
                f"{MOST_CANDIDATES}; choose pml-lrs or dela."
            )
        scaler = StandardScaler(with_mean=False).fit(x)
        x, centre = scaler.transform(x), scaler.mean_ / scaler.scale_
        kernel, bias, confidences = self._alternate(*self.rows_with_candidates(x, y), centre)
        believed = np.zeros_like(y)
        believed[y.any(axis=1)] = confidences >= confidences.max(axis=1, keepdims=True) / 2
        slope, intercept = fit_cut(x @ kernel + bias, believed)
        self.heads.kernel.assign((kernel - (kernel @ slope)[:, None]).T / scaler.scale_)
        self.heads.bias.assign(bias - bias @ slope - intercept)

    def _alternate(self, x: Matrix, y: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, ...]:
        """The kernel (features, labels) and bias for uncentred `x`, and the confidences."""
        slots, real = candidate_slots(y)
        rows, gradient_of = (y.astype("f"), slots.astype("i"), real.astype("f")), self.refiner(x, y)
        fit_ranker, confidences = self._ranker(x, centre, rows), real
        step = rows_per_batch(max(self.num_labels, slots.shape[1] ** 2))

        def by_label(values: np.ndarray) -> np.ndarray:
            np.put_along_axis(spread := np.zeros_like(y), slots, values, axis=1)
            return spread

        for _ in range(_ROUNDS):
            kernel, bias = fit_ranker(confidences)
            scores = dense_array(x @ kernel + bias)
            pull = self.refinement * np.take_along_axis(
                gradient_of(by_label(confidences)), slots, 1
            )
            previous, confidences = confidences, confidences.copy()
            for part in (slice(start, start + step) for start in range(0, len(y), step)):
                costs = ranking_costs(*(tf.constant(whole[part]) for whole in (scores, *rows)))
                outside, inside = (self.c * cost.numpy() for cost in costs)
                confidences[part] = refine(previous[part], real[part], outside + pull[part], inside)
            if np.abs(confidences - previous).max() < _TOLERANCE:
                break
        return *fit_ranker(confidences), by_label(confidences)

    def _ranker(
        self, x: Matrix, centre: np.ndarray, rows: tuple[np.ndarray, ...]
    ) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """A function that trains on under given confidences, and returns the kernel and bias."""
        count, random = x.shape[0], np.random.default_rng(self.seed)
        shapes = (x.shape[1], self.num_labels), (self.num_labels,)
        kernel, bias = weights = [tf.Variable(tf.zeros(shape)) for shape in shapes]
        optimizer = keras.optimizers.Adam(_LEARNING_RATE)
        optimizer.build(weights)

        @tf.function(autograph=False, reduce_retracing=True)
        def step(features: tf.Tensor, confidences: tf.Tensor, *labels: tf.Tensor) -> None:
            with tf.GradientTape() as tape:
                scores = (features - centre.astype("f")) @ kernel + bias
                losses = ranking_loss(confidences, *ranking_costs(scores, *labels))
                loss = tf.reduce_sum(kernel * kernel) / count + self.c * tf.reduce_mean(losses)
            optimizer.apply(tape.gradient(loss, weights), weights)

        def fit(confidences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            for _ in range(_EPOCHS):
                order = random.permutation(count)
                for batch in np.split(order, range(_BATCH_SIZE, count, _BATCH_SIZE)):
                    dense = dense_array(x[batch]), dense_array(confidences[batch])
                    step(*dense, *(part[batch] for part in rows))
            return kernel.numpy(), bias.numpy() - centre @ kernel.numpy()

        return fit

    @classmethod
    def search_space(cls, hp: SearchSpace, wide: bool) -> None:
        hp.Choice("refinement", [0.01, 0.1, 1.0, 10.0])
        if wide:
            hp.Float("c", 0.1, 100.0, sampling="log")


@register("pml-lc")
class PMLLabelCorrelation(ConfidenceRanker):
    """Ranks candidate labels, trusting those that often occur with a row's other candidates.

    The refining term is `-sum_i F_i K F_i'`, where K holds the labels' rates of co-occurrence.
    See `ConfidenceRanker` for the arguments.
    """

    use = "To compare with, on tags that hold false positives."

    def refiner(self, x: Matrix, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        graph = label_graph(y)
        return lambda confidences: -2 * confidences @ graph


@register("pml-fp")
class PMLFeaturePrototype(ConfidenceRanker):
    """Ranks candidate labels, trusting those whose mean row lies near the row at hand.

    The refining term is `sum_ik F_ik |x_i - c_k|`, with the distances scaled to a mean of 1.
    See `ConfidenceRanker` for the arguments.
    """

    use = "To compare with, on tags that hold false positives. It tends to one label a row."

    def refiner(self, x: Matrix, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        from sklearn.metrics import euclidean_distances

        prototypes = (x.T @ (y / np.maximum(1, y.sum(axis=0)))).T
        distances = euclidean_distances(x, prototypes)
        distances /= distances[y > 0].mean() or 1.0
        return lambda _: distances
