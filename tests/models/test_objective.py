"""The fast path against the objective as the paper writes it."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from dela_tf import models
from dela_tf.losses import sampling
from tools.benchmarks import literal

ROWS, FEATURES, LABELS = 6, 9, 11
X = tf.constant(np.random.default_rng(1).random((ROWS, FEATURES)), tf.float32)
Y = tf.constant(np.random.default_rng(2).random((ROWS, LABELS)) < 0.3, tf.float32)
LOGISTIC = tf.constant(np.random.default_rng(3).logistic(size=(LABELS, 5)), tf.float32)
NORMAL = tf.constant(np.random.default_rng(4).normal(size=(ROWS, 5)), tf.float32)


def with_fixed_draws(name="dela", **options):
    """A model whose gate and noise draws are LOGISTIC and NORMAL, with noise that matters."""
    model = models.create(name, LABELS, latent_dim=5, seed=1, **options)
    model.build((None, FEATURES))
    if hasattr(model, "gate"):
        model.gate_logits.bias.assign(np.zeros(5))
        model.gate.sample_relaxed = lambda logits: tf.sigmoid((logits + LOGISTIC) * 1.5)
    if hasattr(model, "perturbation"):
        model.log_variance.bias.assign(np.full(5, 4.0))
        model.perturbation.sample_noise = lambda log_variance: NORMAL * tf.exp(log_variance / 2)
    return model


def loss_and_gradients(model, loss):
    with tf.GradientTape() as tape:
        value = loss()
    return [value, *tape.gradient(value, model.trainable_weights)]


def reference(model, weights=1.0):
    def loss():
        return tf.reduce_mean(weights * literal.row_losses(model, X, Y, LOGISTIC, NORMAL))

    return loss_and_gradients(model, loss)


def errors(actual, expected):
    """The relative error of the loss, then of each gradient."""
    assert all(np.linalg.norm(part) > 0 for part in expected)
    pairs = zip(actual, expected, strict=True)
    return np.array([np.linalg.norm(a - e) / np.linalg.norm(e) for a, e in pairs])


@pytest.mark.parametrize("sampled_labels", [None, LABELS])
@pytest.mark.parametrize("weights", [None, tf.constant([0, 1, 2, 0.5, 3, 1])])
def test_the_exact_path_has_the_literal_loss_and_gradients(sampled_labels, weights):
    model = with_fixed_draws(beta=0.3, sampled_labels=sampled_labels)
    actual = loss_and_gradients(model, lambda: model.objective(X, Y, weights)[0])
    assert errors(actual, reference(model, 1.0 if weights is None else weights)).max() < 1e-4


def mean_errors(model, counts):
    """The errors of the sampled path's running mean after each number of steps."""
    step = tf.function(lambda: loss_and_gradients(model, lambda: model.objective(X, Y)[0]))
    expected, found = reference(model), []
    totals = [np.zeros(part.shape) for part in expected]
    for count in range(1, max(counts) + 1):
        for total, part in zip(totals, step(), strict=True):
            total += part.numpy()
        if count in counts:
            found.append(errors([total / count for total in totals], expected))
    return found


def test_the_sampled_path_converges_to_the_literal_one():
    few, many = mean_errors(with_fixed_draws(beta=1e-3, sampled_labels=2), (10, 1000))
    assert many[0] < 0.005
    assert many.max() < 0.06
    assert many.mean() < few.mean() / 4


def test_it_does_not_converge_without_importance_weights(monkeypatch):
    sample = sampling.systematic_sample

    def unweighted(q, offsets, draws):
        labels, importance = sample(q, offsets, draws)
        return labels, tf.ones_like(importance) * LABELS / draws

    monkeypatch.setattr(sampling, "systematic_sample", unweighted)
    (many,) = mean_errors(with_fixed_draws(beta=1e-3, sampled_labels=2), (1000,))
    assert many[0] > 0.005
    assert many.max() > 0.12


@pytest.mark.parametrize("labels", [2, 3, 16, 17, 374])
def test_systematic_sampling_inverts_the_running_sum(labels):
    random = np.random.default_rng(0)
    q = random.dirichlet(np.ones(labels), 50).astype("f")
    offsets = random.random((50, 1)).astype("f")
    drawn, importance = sampling.systematic_sample(tf.constant(q), offsets, 3)
    points = (offsets + np.arange(3)) / 3
    expected = (q.cumsum(axis=1)[:, None, :] <= points[:, :, None]).sum(axis=-1)
    np.testing.assert_array_equal(drawn, expected)
    np.testing.assert_allclose(importance, 1 / (3 * np.take_along_axis(q, expected, 1)), 1e-6)


def test_prediction_is_the_literal_one_and_deterministic():
    model = models.DELA(LABELS, dropout=0.5, input_dropout=0.5)
    first = model.predict(X, verbose=0)
    np.testing.assert_array_equal(first, model.predict(X, verbose=0))
    np.testing.assert_allclose(first, literal.predict(model, X), atol=1e-6)


@pytest.mark.parametrize("name", ["dela-sn", "dela-nn", "dela-fs"])
def test_each_ablation_has_its_literal_objective(name):
    model = with_fixed_draws(name, **({"sampled_labels": None} if name == "dela-fs" else {}))

    def loss():
        hidden, z = literal.encode(model, X)
        gates, penalty = tf.ones((LABELS, 5)), 0.0
        if name == "dela-fs":
            gates = literal.hard_gates(model, LOGISTIC, floor=0.0)
        if name == "dela-sn":
            log_variance = model.log_variance(hidden)
            kl = tf.reduce_sum(z**2 + tf.exp(log_variance) - 1 - log_variance, -1) / 2
            z, penalty = z + NORMAL * tf.exp(log_variance / 2), model.beta * kl
        logits = literal.decode(model, X, gates * z[:, None, :])
        entropy = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(Y, logits), -1)
        return tf.reduce_mean(entropy + penalty)

    actual = loss_and_gradients(model, lambda: model.objective(X, Y)[0])
    assert errors(actual, loss_and_gradients(model, loss)).max() < 1e-4


@pytest.mark.parametrize("sampled_labels", [None, 2])
def test_an_unknown_label_gives_its_head_no_gradient(sampled_labels):
    model = with_fixed_draws(sampled_labels=sampled_labels)
    y = tf.where(np.arange(LABELS) == 4, np.nan, Y)
    with tf.GradientTape() as tape:
        loss, _ = model.objective(X, y)
    gradient = abs(tape.gradient(loss, model.heads.kernel).numpy()).sum(axis=1)
    assert np.isfinite(loss)
    assert np.flatnonzero(gradient == 0).tolist() == [4]


def test_the_validation_loss_is_weighted_cross_entropy():
    weights = np.arange(1.0, LABELS + 1)
    model = models.DELA(LABELS, positive_weight=weights, seed=0)
    loss, scores = model.objective(X, Y, training=False)
    cells = keras.ops.binary_crossentropy(Y, scores).numpy() * np.where(Y == 1, weights, 1)
    assert float(loss) == pytest.approx(cells.sum(axis=1).mean(), rel=1e-5)
