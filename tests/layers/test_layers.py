import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

from dela_tf import InputError, layers
from dela_tf.layers.noise import gated_kl
from tests.samples import matrix_task


def test_gates_are_hard_forwards_and_relaxed_backwards():
    logits = tf.Variable(np.random.default_rng(0).normal(size=(30, 8)).astype("f"))
    with tf.GradientTape() as tape:
        gates = layers.RelaxedBernoulliGate(0.5, floor=0.25, seed=3)(logits, training=True)
    relaxed = layers.RelaxedBernoulliGate(0.5, seed=3).sample_relaxed(logits).numpy()
    np.testing.assert_array_equal(gates, np.where(relaxed > 0.5, 1, 0.25))
    np.testing.assert_allclose(tape.gradient(gates, logits), relaxed * (1 - relaxed) / 0.5, 1e-4)


def test_the_closed_form_gradient_is_the_slope_of_the_draw():
    def draw(logits):
        return layers.RelaxedBernoulliGate(seed=3).sample_relaxed(logits)

    logits = tf.Variable(np.linspace(-2, 2, 9, dtype="f"))
    with tf.GradientTape() as tape:
        relaxed = draw(logits)
    slope = (draw(logits + 0.01) - draw(logits - 0.01)) / 0.02
    np.testing.assert_allclose(tape.gradient(relaxed, logits), slope, atol=1e-4)


def test_a_gate_opens_with_the_probability_of_its_logit():
    gate = layers.RelaxedBernoulliGate(floor=0, seed=0)
    logits = tf.tile([[-2.0, 0.0, 1.0]], (20000, 1))
    first, second = gate(logits, training=True), gate(logits, training=True)
    np.testing.assert_allclose(np.mean(first, axis=0), tf.sigmoid(logits[0]), atol=0.01)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(gate(logits)[:2], [[0, 0, 1]] * 2)


def test_extreme_logits_have_finite_gradients():
    logits = tf.Variable([-100.0, 100.0])
    with tf.GradientTape() as tape:
        gates = layers.RelaxedBernoulliGate(seed=0)(logits, training=True)
    assert gates.numpy().tolist() == [0.5, 1.0]
    assert np.isfinite(tape.gradient(gates, logits)).all()


def test_all_labels_share_one_noise_draw():
    z, log_variance = tf.ones((5000, 2)), tf.fill((5000, 2), np.log(4.0).astype("f"))
    inputs = [z, log_variance, tf.constant([[1.0, 1.0], [0.5, 1.0], [0.0, 0.5]])]
    layer = layers.StochasticPerturbation(seed=0)
    noise = layer(inputs, training=True).numpy() - 1
    np.testing.assert_allclose(noise, inputs[2].numpy() * noise[:, :1], atol=1e-5)
    assert noise[:, 0].std() == pytest.approx(2, abs=0.05)
    np.testing.assert_array_equal(layer(inputs), np.ones((5000, 3, 2)))


@pytest.mark.parametrize("gate_shape", [(7, 4), (5, 7, 4)])
def test_kl_agrees_with_tensorflow_probability(gate_shape):
    random = np.random.default_rng(0)
    z, log_variance = random.normal(size=(2, 5, 4)).astype("f")
    gates = random.choice([0.5, 1.0], gate_shape).astype("f")
    normal = tfp.distributions.Normal
    views = normal(z[:, None], gates * np.exp(log_variance / 2)[:, None])
    expected = tfp.distributions.kl_divergence(views, normal(0.0, 1.0)).numpy().sum(-1).mean(-1)
    np.testing.assert_allclose(gated_kl(z, log_variance, gates), expected, rtol=1e-5)
    layer = layers.KLRegularizer(beta=0.3)
    np.testing.assert_array_equal(layer([z, log_variance, gates]), z)
    assert float(layer.losses[0]) == pytest.approx(0.3 * expected.mean(), rel=1e-5)


def test_the_layers_train_and_save_in_a_functional_model(tmp_path):
    x, y = matrix_task()
    inputs = keras.Input((20,))
    z, log_variance = keras.layers.Dense(8)(inputs), keras.layers.Dense(8)(inputs)
    table = layers.LabelGateLogits(6, seed=0)
    gates = layers.RelaxedBernoulliGate(seed=0)(table(z))
    z = layers.KLRegularizer(0.01)([z, log_variance, gates])
    views = layers.StochasticPerturbation(seed=0)([z, log_variance, gates])
    model = keras.Model(inputs, keras.ops.sigmoid(layers.LabelHeads(6)(views)))
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    before = table.table.numpy()
    losses = model.fit(x, y, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < 0.6 * losses[0]
    assert not np.array_equal(before, table.table.numpy())
    model.save(tmp_path / "own.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "own.keras")(x), model(x))


@pytest.mark.parametrize("options", [{"temperature": 0}, {"floor": 1}])
def test_bad_arguments_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        layers.RelaxedBernoulliGate(**options)


def test_draws_and_gradients_are_those_of_the_gates_distribution():
    logits = tf.Variable(np.random.default_rng(0).normal(0, 3, (40, 5)).astype("f"))
    gate, seed = layers.RelaxedBernoulliGate(0.4, seed=7), keras.random.SeedGenerator(7).next()
    with tf.GradientTape(persistent=True) as tape:
        distribution = gate.distribution(logits)
        ours, theirs = gate.sample_relaxed(logits), distribution.sample(seed=tf.cast(seed, "int32"))
    assert isinstance(distribution, tfp.distributions.RelaxedBernoulli)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    np.testing.assert_allclose(
        tape.gradient(ours, logits), tape.gradient(theirs, logits), atol=1e-5
    )
