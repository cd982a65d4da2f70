import os
import subprocess

import keras
import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf

import dela_tf
from dela_tf import models
from dela_tf.layers.noise import gated_kl
from tests.samples import matrix_task, write_matrix_task
from tools.benchmarks.measure import dela_command

pytestmark = pytest.mark.slow

X, Y = matrix_task(rows=500)
BY_GRADIENT = [name for name in models.names() if not models.get(name).fits_by_solver]


@pytest.mark.parametrize("name", BY_GRADIENT)
def test_the_loss_and_its_gradients_stay_float32(name):
    model = models.create(name, 6, seed=0, dtype="mixed_bfloat16")
    model.build((None, 20))
    model.adapt(Y)
    with tf.GradientTape() as tape:
        loss, scores = model.objective(tf.constant(X[:4]), tf.constant(Y[:4]))
    gradients = tape.gradient(loss, model.trainable_weights)
    assert {part.dtype for part in (loss, scores, model(X[:2]), *gradients)} == {tf.float32}
    assert all(np.isfinite(tf.convert_to_tensor(gradient)).all() for gradient in gradients)
    assert "bfloat16" in {layer.compute_dtype for layer in model.layers}


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_training_learns_and_ends_in_float32(precision, tmp_path):
    # In a process of its own, since oneDNN emulates bfloat16 very slowly on some processors.
    data, flags = write_matrix_task(tmp_path / "rows.npz", rows=500), ("--epochs", 8, "--set")
    command = dela_command("train", data, "--out", tmp_path, *flags, f"precision={precision}")
    subprocess.run(command, env={**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0"}, check=True)
    classifier = dela_tf.load(tmp_path)
    assert classifier.validation_metrics_["average_precision"] > 0.9
    assert {layer.compute_dtype for layer in classifier.model_.network.layers} == {"float32"}


def test_keras_global_policy_is_honoured_and_saved(tmp_path):
    x = sp.random(64, 500, 0.005, "csr", "f", random_state=0)
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = models.DELA(6, seed=0)
        model.compile()
        assert np.isfinite(model.fit(x, Y[:64], verbose=0).history["loss"]).all()
    finally:
        keras.mixed_precision.set_global_policy("float32")
    model.save(path := tmp_path / "mixed.keras")
    loaded = keras.saving.load_model(path)
    assert loaded.heads.compute_dtype == "float16"
    np.testing.assert_array_equal(loaded(x.toarray()), model(x.toarray()))


def test_the_kl_does_not_overflow_in_half_precision():
    z, log_variance = tf.fill((2, 50), np.float16(200)), tf.zeros((2, 50), tf.float16)
    kl = gated_kl(z, log_variance, tf.ones((3, 50), tf.float16))
    np.testing.assert_allclose(kl, 50 * 200**2 / 2)
