"""Models of the zoo inside another Keras model, and on blocks."""

import keras
import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf

from dela_tf import InputError, layers, losses, metrics, models
from tests.samples import matrix_task

X, Y = matrix_task(rows=256)
NESTING = ["bce", "dela", "dela-fs", "dela-nn", "dela-sn"]
BY_GRADIENT = [name for name in models.names() if not models.create(name, 6).fits_by_solver]


def nested(inner):
    inputs = keras.Input((20,))
    return keras.Model(inputs, inner(inputs))


def loss_and_gradients(inner, loss):
    """The draws are the same at every call."""
    states = [v for v in inner.variables if "seed_generator" in v.path]
    before = [state.numpy() for state in states]
    with tf.GradientTape() as tape:
        value = loss()
    for state, earlier in zip(states, before, strict=True):
        state.assign(earlier)
    return [value, *tape.gradient(value, inner.trainable_weights)]


def outer_loss(outer):
    scores = outer(X, training=True)
    return tf.reduce_mean(losses.summed_cross_entropy(Y, scores)) + sum(outer.losses)


def assert_same(actual, expected):
    for a, e in zip(actual, expected, strict=True):
        assert np.linalg.norm(a - e) <= 1e-4 * np.linalg.norm(e) > 0


def test_the_gates_move_and_the_kl_is_among_the_losses(tmp_path):
    keras.utils.set_random_seed(0)
    inputs, inner = keras.Input((20,)), models.DELA(6, beta=0.01, seed=0)
    outer = keras.Model(inputs, inner(keras.layers.Dense(32, activation="relu")(inputs)))
    outer.compile(keras.optimizers.Adam(3e-3), "binary_crossentropy")
    before = inner.gate_probabilities()
    outer.fit(X, Y, epochs=8, verbose=0)
    assert abs(inner.gate_probabilities() - before).max() > 0.01
    assert metrics.average_precision(Y, outer(X)) > 0.9
    assert outer.losses == []
    assert not np.array_equal(outer(X, training=True), outer(X, training=True))
    assert len(outer.losses) == 1 and outer.losses[0] > 0
    outer.save(tmp_path / "outer.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "outer.keras")(X), outer(X))


@pytest.mark.parametrize("name", NESTING)
def test_nested_the_loss_and_gradients_are_those_of_the_exact_objective(name):
    wanted = {"beta": 0.3, "sampled_labels": None, "dropout": 0.2, "input_dropout": 0.1}
    options = {key: wanted[key] for key in wanted.keys() & models.get(name).options()}
    outer = nested(inner := models.create(name, 6, seed=0, **options))
    expected = loss_and_gradients(inner, lambda: inner.objective(tf.constant(X), tf.constant(Y))[0])
    assert_same(loss_and_gradients(inner, lambda: outer_loss(outer)), expected)


def test_so_are_those_of_a_model_composed_from_the_public_layers():
    dela = models.DELA(6, beta=0.3, sampled_labels=None, seed=0)
    dela.build(X.shape)
    x = keras.Input((20,))
    hidden = dela.encoder(x)
    z, log_variance = dela.latent(hidden), dela.log_variance(hidden)
    gate = layers.RelaxedBernoulliGate(seed=dela.gate.seed)
    gates = gate(dela.gate_logits(z))
    z = layers.KLRegularizer(0.3)([z, log_variance, gates])
    views = layers.StochasticPerturbation(dela.perturbation.seed)([z, log_variance, gates])
    own = keras.Model(x, keras.ops.sigmoid(dela.heads(dela.decoder([x, views]))))
    expected = loss_and_gradients(dela, lambda: dela.objective(tf.constant(X), tf.constant(Y))[0])
    assert_same(loss_and_gradients(dela, lambda: outer_loss(own)), expected)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in BY_GRADIENT if name not in NESTING),
        ("cca", {"deep": True}),
        ("dela", {"candidates": True}),
        ("dela", {"positive_weight": 2}),
    ],
)
def test_an_objective_that_needs_the_labels_refuses_unless_frozen(name, options):
    outer = nested(inner := models.create(name, 6, seed=0, **options))
    with pytest.raises(InputError, match="cannot train inside another model"):
        outer(X[:4], training=True)
    inner.trainable = False
    np.testing.assert_array_equal(outer(X[:4], training=True), inner(X[:4]))


@pytest.mark.parametrize("name", ["dela", "bp-mll"])
def test_blocks_keep_their_dtypes_and_a_front_end_is_trained(name, tmp_path):
    keras.utils.set_random_seed(0)
    ids = np.arange(256, dtype=np.int32)[:, None] % 8
    y = np.column_stack([Y[:, :4], ids % 2, ids < 3]).astype("f")
    blocks = {"dense": X[:, :10], "ids": ids, "sparse": sp.csr_matrix(X[:, 10:])}
    model = models.create(name, 6, front_ends={"ids": keras.layers.Embedding(8, 40)}, seed=0)
    model.compile(keras.optimizers.Adam(0.01))
    model.fit(blocks, y, epochs=15, validation_split=0.1, verbose=0)
    scores = model.predict(blocks, verbose=0)
    assert model.num_features == 60
    assert metrics.label_auc(y, scores)[4:].min() > 0.95
    model.save(tmp_path / "blocks.keras")
    loaded = keras.saving.load_model(tmp_path / "blocks.keras")
    np.testing.assert_allclose(loaded.predict(blocks, verbose=0), scores, atol=1e-6)


def test_sparse_blocks_are_the_matrix_that_they_make_up():
    x = sp.random(256, 900, density=0.004, format="csr", dtype="f", random_state=0)
    scores = []
    for given in (x, {"a": x[:, :500], "b": x[:, 500:]}):
        model = models.DELA(6, seed=0)
        model.compile(keras.optimizers.SGD(0.01))
        model.fit(given, Y, verbose=0)
        scores.append(model.predict(given, verbose=0))
    np.testing.assert_allclose(*scores, atol=1e-5)
