"""The zoo's networks on a CNN, on the demo's pictures."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from dela_tf import metrics, models
from dela_tf.data.digits import PICTURE_SHAPE, digit_pictures
from dela_tf.metrics.baseline import frequency_baseline
from dela_tf.modeling.optimizer import FusedAdam
from dela_tf.models import registry

TRAIN, TEST = digit_pictures(1280, 200)
OPTIONS = {
    "cca": {"deep": True},
    "clif": {"depth": 1, "sampled_labels": 2},
    "paca": {"latent_dim": 8},
    "mpvae": {"samples": 5},
    "cnn-rnn": {"state_width": 64},
}
SCHEDULES = {"c2ae": (5e-4, 30), "paca": (3e-3, 8)}  # C2AE's sigmoids saturate easily.
NETWORKS = [n for n in models.names() if "backbone" in registry.options(n) and "dela" not in n]


@pytest.mark.parametrize("name", NETWORKS)
def test_it_trains_a_cnn_from_a_dataset_and_saves(name, tmp_path):
    keras.utils.set_random_seed(0)
    convolution = keras.layers.Conv2D(32, 8, strides=8, activation="relu")
    backbone = keras.Sequential([convolution, keras.layers.MaxPool2D(2)])
    model = models.create(name, 10, backbone=backbone, seed=0, **OPTIONS.get(name, {}))
    pictures, unseen = (part.x.reshape(-1, *PICTURE_SHAPE, 1) for part in (TRAIN, TEST))
    model.build(pictures.shape)
    before = convolution.kernel.numpy()
    rate, epochs = SCHEDULES.get(name, (3e-3, 5))
    model.compile(FusedAdam(rate))
    batches = tf.data.Dataset.from_tensor_slices((pictures, TRAIN.y)).batch(64)
    model.fit(batches, epochs=epochs, verbose=0)
    assert abs(convolution.kernel.numpy() - before).max() > 0.01
    baseline = metrics.average_precision(TEST.y, frequency_baseline(TRAIN.y, 200)[0])
    scores = model(unseen)
    assert metrics.average_precision(TEST.y, scores) > baseline + 0.15
    model.save(tmp_path / "cnn.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "cnn.keras")(unseen), scores)
