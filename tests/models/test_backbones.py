"""The zoo's networks on a CNN, on the demo's pictures."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from dela_tf import metrics, models
from dela_tf.data.digits import PICTURE_SHAPE, digit_pictures
from dela_tf.metrics.diagnosis import frequency_baseline
from dela_tf.models import registry
from dela_tf.models.optimizers import FusedAdam

pytestmark = pytest.mark.slow

TRAIN, TEST = digit_pictures(1280, 200)
OPTIONS = {
    "cca": {"deep": True},
    "clif": {"depth": 1, "sampled_labels": 2},
    "mpvae": {"samples": 5},
    "cnn-rnn": {"state_width": 64},
}
NETWORKS = ["bce", "cnn-rnn", "cca", "mpvae", "clif"]  # One for each way to use a backbone.


@pytest.mark.parametrize("name", NETWORKS)
def test_it_trains_a_cnn_from_a_dataset_and_saves(name, tmp_path):
    keras.utils.set_random_seed(0)
    convolution = keras.layers.Conv2D(32, 8, strides=8, activation="relu")
    backbone = keras.Sequential([convolution, keras.layers.MaxPool2D(2)])
    model = models.create(name, 10, backbone=backbone, seed=0, **OPTIONS.get(name, {}))
    pictures, unseen = (part.x.reshape(-1, *PICTURE_SHAPE, 1) for part in (TRAIN, TEST))
    model.build(pictures.shape)
    before = convolution.kernel.numpy()
    model.compile(FusedAdam(3e-3))
    batches = tf.data.Dataset.from_tensor_slices((pictures, TRAIN.y)).batch(64)
    model.fit(batches, epochs=5, verbose=0)
    assert abs(convolution.kernel.numpy() - before).max() > 0.01
    baseline = metrics.average_precision(TEST.y, frequency_baseline(TRAIN.y, 200)[0])
    scores = model(unseen)
    assert metrics.average_precision(TEST.y, scores) > baseline + 0.15
    model.save(tmp_path / "cnn.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "cnn.keras")(unseen), scores)


@pytest.mark.parametrize("name", [n for n in models.names() if "backbone" in registry.options(n)])
def test_every_networks_gradient_reaches_its_backbone(name):
    backbone = keras.layers.Dense(8)
    model = models.create(name, 10, backbone=backbone, seed=0, **OPTIONS.get(name, {}))
    model.build(TRAIN.x.shape)
    model.adapt(TRAIN.y)
    with tf.GradientTape() as tape:
        loss, _ = model.objective(tf.constant(TRAIN.x[:32]), tf.constant(TRAIN.y[:32]))
    assert abs(tape.gradient(loss, backbone.kernel).numpy()).max() > 0
