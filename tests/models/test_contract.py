"""What holds for every model in the registry."""

import json
from typing import NamedTuple

import keras
import keras_tuner
import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf

from dela_tf import InputError, metrics, models, serving
from dela_tf.experiments import HyperModel
from dela_tf.losses import Targets
from dela_tf.metrics.diagnosis import frequency_baseline
from dela_tf.models import registry
from dela_tf.models.optimizers import FusedAdam
from export.clients import litert_client
from tests.samples import matrix_task

X, Y = matrix_task()
X_TEST, Y_TEST = matrix_task(rows=200, seed=1)
PARTLY_KNOWN = np.where(np.arange(Y.size).reshape(Y.shape) % 7, Y, np.nan)
# Small where a model is slow, and quick to learn where it needs many steps.
QUICK = {
    "auto": {"networks": 1, "epochs": 3},
    "kernel-ridge": {"frequencies": 512},
    "bp-mll": {"hidden_ratio": 8.0},
    "cnn-rnn": {"dropout": 0.0, "state_width": 64},
    "clif": {"depth": 1, "sampled_labels": 2},
    "paca": {"dropout": 0.0},
}


# The costly checks run on these, which between them use every kind of code that models share.
ONE_OF_EACH_FAMILY = ["dela", "bce", "c2ae", "clif", "pml-lc", "auto"]
in_full = pytest.mark.parametrize("trained", ONE_OF_EACH_FAMILY, indirect=True, scope="module")


class Trained(NamedTuple):
    name: str
    model: keras.Model
    scores: np.ndarray


def fit(name, seed, y=None, briefly=False):
    model = models.create(name, num_labels=6, seed=seed, **QUICK.get(name, {}))
    model.compile(FusedAdam(2e-3), run_eagerly=briefly)  # Two eager steps cost less than a trace.
    if y is None:
        y = PARTLY_KNOWN if model.masks_unknown_labels else Y
    epochs, size = (1, len(X) // 2) if briefly else (12, 64)
    model.fit(X, y, epochs=epochs, batch_size=size, verbose=0)
    return model


@pytest.fixture(scope="module", params=models.names())
def trained(request):
    model = fit(request.param, seed=0)
    return Trained(request.param, model, model(X_TEST).numpy())


def test_it_learns_to_rank_and_to_cut(trained):
    baseline = metrics.average_precision(Y_TEST, frequency_baseline(Y, 200)[0])
    assert metrics.average_precision(Y_TEST, trained.scores) > max(0.9, baseline + 0.25)
    assert metrics.hamming_loss(Y_TEST, trained.scores) < 0.8 * Y_TEST.mean()


def test_the_seed_decides_the_scores(trained):
    name, model, scores = trained
    if model.fits_by_solver or name == "dela":
        np.testing.assert_array_equal(fit(name, seed=0)(X_TEST), scores)
    if not model.fits_by_solver:
        np.testing.assert_array_equal(*(fit(name, 0, briefly=True)(X_TEST) for _ in range(2)))
        assert not np.allclose(*(models.create(name, 6, seed=seed)(X_TEST) for seed in (0, 1)))


def test_config_and_keras_file_round_trip(trained, tmp_path):
    model = trained.model
    config = json.dumps(model.get_config())
    rebuilt = type(model).from_config(json.loads(config))
    assert json.dumps(rebuilt.get_config()) == config
    assert not np.allclose(rebuilt(X_TEST), trained.scores)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(X_TEST), trained.scores)
    steps = int(model.optimizer.iterations)
    assert int(loaded.optimizer.iterations) == steps == (0 if model.fits_by_solver else 120)


def test_a_score_depends_neither_on_its_batch_nor_on_sparse_input(trained):
    row = tf.sparse.from_dense(X_TEST[7:8])
    np.testing.assert_allclose(trained.model(row), trained.scores[7:8], atol=1e-5)


def test_unknown_labels_are_masked_or_refused(trained):
    name, model, _ = trained
    if not model.masks_unknown_labels:
        with pytest.raises(InputError, match="cannot train on unknown labels"):
            fit(name, seed=0, y=PARTLY_KNOWN)
    elif not model.fits_by_solver:
        # No gradient may favour either answer for a label that is never known.
        y = np.where(np.arange(6) == 0, np.nan, Y[:32])

        def loss(values):
            twin = type(model).from_config(model.get_config())
            twin.build(X.shape)
            twin.set_weights(model.get_weights())
            targets = Targets(tf.constant(values, "float32"), Targets.from_labels(y).weights)
            return twin.training_loss(tf.constant(X[:32]), targets)[0].numpy()

        np.testing.assert_allclose(loss(np.nan_to_num(y)), loss(np.nan_to_num(y, nan=1)), 1e-5)
    else:
        # Read as negative, hiding most of a label's cells would sink its scores.
        y = np.where((np.arange(6) == 0) & (np.arange(len(Y)) % 4 > 0)[:, None], np.nan, Y)
        scores = fit(name, seed=0, y=y)(X_TEST).numpy()
        assert metrics.set_metrics(Y_TEST[:, :1], scores[:, :1])["micro_recall"] > 0.3


@in_full
def test_one_tuner_trial(trained, tmp_path):
    x, y, options = sp.csr_matrix(X[:100]), Y[:100], QUICK.get(trained.name, {})
    hypermodel = HyperModel(
        trained.name,
        x,
        y,
        options={k: options[k] for k in options.keys() - {"networks"}} | {"epochs": 1},
    )
    tuner = keras_tuner.RandomSearch(hypermodel, hypermodel.objective, 1, 1, directory=tmp_path)
    tuner.search(x, y, validation_data=(X_TEST, Y_TEST), verbose=0)
    best = metrics.average_precision(Y_TEST, tuner.get_best_models()[0](X_TEST))
    assert best == pytest.approx(tuner.oracle.get_best_trials()[0].score, abs=1e-3)


@in_full
def test_the_saved_model_agrees(trained, tmp_path):
    version = serving.export_saved_model(trained.model, tmp_path / "base")
    served = tf.saved_model.load(str(version))
    answer = served.signatures["serving_default"](features=tf.constant(X_TEST))
    np.testing.assert_allclose(answer["scores"], trained.scores, atol=1e-5, rtol=0)


def test_the_tflite_file_agrees(trained, tmp_path):
    lite = serving.export_tflite(trained.model, tmp_path)["path"]
    np.testing.assert_allclose(litert_client.predict(lite, X_TEST)[0], trained.scores, 0, 1e-5)


def test_it_describes_itself(trained):
    cls = registry.get(trained.name)
    assert all([cls.__doc__, cls.source, cls.use, cls.cost])
