"""What holds for every model in the registry."""

import json

import keras
import numpy as np
import pytest

from dela_tf import metrics, models
from dela_tf.metrics.baseline import frequency_baseline
from tests.samples import matrix_task

X, Y = matrix_task()
X_TEST, Y_TEST = matrix_task(rows=200, seed=1)


def fit(name, seed):
    model = models.create(name, num_labels=6, seed=seed)
    model.compile(optimizer="adam")
    model.fit(X, np.where(np.arange(Y.size).reshape(Y.shape) % 7, Y, np.nan), epochs=8, verbose=0)
    return model


@pytest.fixture(scope="module", params=models.names())
def trained(request):
    return request.param, fit(request.param, seed=0)


def test_it_learns_with_some_labels_unknown(trained):
    baseline = metrics.average_precision(Y_TEST, frequency_baseline(Y, 200)[0])
    assert metrics.average_precision(Y_TEST, trained[1](X_TEST)) > max(0.9, baseline + 0.25)


def test_the_seed_decides_the_scores(trained):
    name, model = trained
    np.testing.assert_array_equal(fit(name, seed=0)(X_TEST), model(X_TEST))
    untrained = [models.create(name, 6, seed=seed)(X_TEST) for seed in (0, 1)]
    assert not np.allclose(*untrained)


def test_config_and_keras_file_round_trip(trained, tmp_path):
    model = trained[1]
    rebuilt = type(model).from_config(json.loads(json.dumps(model.get_config())))
    assert rebuilt.get_config() == model.get_config()
    assert not np.allclose(rebuilt(X_TEST), model(X_TEST))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(X_TEST), model(X_TEST))
    assert int(loaded.optimizer.iterations) == int(model.optimizer.iterations) > 0


def test_a_score_does_not_depend_on_its_batch(trained):
    model = trained[1]
    np.testing.assert_allclose(model(X_TEST[7:8]), model(X_TEST)[7:8], atol=1e-5)
