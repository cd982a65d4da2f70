"""Each loss against a literal form that loops over pairs or integrates."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.stats import multivariate_normal

from dela_tf import metrics
from dela_tf.losses import multivariate_probit_loss, pair_loss, warp_loss
from dela_tf.losses.correlation import orthonormality_gap, total_correlation
from tests.samples import matrix_task

Y = np.random.default_rng(1).choice([0, 1, np.nan], (12, 7), p=[0.5, 0.35, 0.15]).astype("f")
Y[0], Y[1], Y[2] = 0, 1, np.nan
SCORES = np.random.default_rng(2).standard_normal(Y.shape).astype("f")


def literal_pairs(y, s):
    pairs = [tf.exp(3 * (s[m] - s[p])) for p in np.where(y == 1)[0] for m in np.where(y == 0)[0]]
    return sum(pairs) / max(1, len(pairs)) + 0 * s[0]


def literal_warp(y, s):
    total = 0 * s[0]
    for p in np.where(y == 1)[0]:
        hinges = [1 - s[p] + s[m] for m in np.where(y == 0)[0] if s[m] > s[p] - 1]
        if hinges:
            total += sum(1 / r for r in range(1, len(hinges) + 1)) * sum(hinges) / len(hinges)
    return total


@pytest.mark.parametrize("scores", [SCORES, SCORES.round()], ids=["distinct", "tied"])
@pytest.mark.parametrize(
    ("fast", "literal"),
    [(lambda y, s: pair_loss(y, s, 3), literal_pairs), (warp_loss, literal_warp)],
)
def test_values_and_gradients_match_the_pairs(fast, literal, scores):
    s = tf.Variable(scores)
    with tf.GradientTape(persistent=True) as tape:
        ours, theirs = fast(Y, s + 0), tf.stack([literal(y, s[i]) for i, y in enumerate(Y)])
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    gradients = [tf.convert_to_tensor(tape.gradient(loss, s)) for loss in (ours, theirs)]
    np.testing.assert_allclose(*gradients, rtol=1e-4, atol=1e-5)


def test_the_pair_loss_of_constant_scores_is_one_however_large():
    np.testing.assert_allclose(pair_loss([[1, 0, 0]], tf.fill((1, 3), 500.0)), 1, rtol=1e-3)


def test_the_probit_loss_is_the_orthant_probability():
    factor, means = np.array([[1.0, 0.2], [0.9, -0.4], [-0.5, 0.3]]), np.array([0.3, -0.5, 0.8])
    y = np.array([[1, 1, 0], [0, 1, 1], [1, np.nan, 0]])
    losses = multivariate_probit_loss(y, np.tile(means, (3, 1)), factor, samples=100_000, seed=1)
    for row, loss in zip(y, losses, strict=True):
        known = ~np.isnan(row)
        signs = 2 * row[known] - 1
        covariance = (factor @ factor.T + np.eye(3))[known][:, known] * np.outer(signs, signs)
        exact = multivariate_normal(cov=covariance).cdf(signs * means[known])
        assert np.exp(-loss) == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize(
    "loss",
    [pair_loss, warp_loss, lambda y, s: multivariate_probit_loss(y, s, s[:3, :, None][0], 4, 1)],
)
def test_no_tensor_is_rows_by_labels_by_labels(loss):
    def gradient(y, s):
        return tf.gradients(loss(y, s), s)

    spec = tf.TensorSpec((16, 300))
    graph = tf.function(gradient).get_concrete_function(spec, spec).graph
    sizes = [out.shape.num_elements() or 0 for op in graph.get_operations() for out in op.outputs]
    assert 16 * 300 <= max(sizes) <= 4 * 16 * 300


@pytest.mark.parametrize("loss", [pair_loss, warp_loss])
def test_it_trains_and_saves_in_anyones_model(loss, tmp_path):
    x, y = matrix_task()
    model = keras.Sequential(
        [keras.Input((20,)), keras.layers.Dense(6, kernel_initializer="zeros")]
    )
    model.compile(keras.optimizers.Adam(0.01), loss, jit_compile=True)
    model.fit(x, y, epochs=4, verbose=0, shuffle=False)
    assert metrics.average_precision(y, model(x)) > 0.9
    model.save(tmp_path / "m.keras")
    assert keras.saving.load_model(tmp_path / "m.keras").loss is loss


def test_total_correlation_follows_the_textbook():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, 200, 3))
    b += a @ random.standard_normal((3, 3))
    c = np.cov(a.T, b.T, bias=True)
    squares = np.linalg.eigvals(
        np.linalg.solve(c[:3, :3], c[:3, 3:]) @ np.linalg.solve(c[3:, 3:], c[3:, :3])
    )
    assert total_correlation(a, b, 1e-9).numpy() == pytest.approx(np.sqrt(squares).sum(), rel=1e-5)


@pytest.mark.parametrize("width", [5, 600])
def test_the_orthonormality_gap_either_way_round(width):
    random = np.random.default_rng(0)
    z = random.standard_normal((20, width)) / 10
    expected = np.square(z.T @ z - np.eye(width)).sum()
    assert orthonormality_gap(tf.constant(z)).numpy() == pytest.approx(expected)
