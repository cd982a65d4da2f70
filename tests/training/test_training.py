import gc

import keras
import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf
from scipy.special import expit

from dela_tf import Classifier, InputError
from dela_tf.metrics.cells import Cells
from dela_tf.models.mixing import SCALE_BOUNDS, fit_weights, logits_of
from dela_tf.training import DivergedError, FusedAdam, Settings, WeightAverage
from dela_tf.training.options import TrainingOptions
from dela_tf.training.plan import plan_for
from dela_tf.training.task import Task
from tests.samples import matrix_task

X, Y = matrix_task(rows=256)


def test_fused_adam_is_adam_with_the_penalty_in_the_gradient():
    start = np.array([1.0, -2.0, 3.0], "f")
    ours, gate = keras.Variable(start), keras.Variable(start, name="gate_logits")
    theirs, fused, stock = (
        keras.Variable(start),
        FusedAdam(0.1, 0.5, 0.0),
        keras.optimizers.Adam(0.1),
    )
    for gradient in tf.constant(np.random.default_rng(0).normal(size=(5, 3)), tf.float32):
        fused.apply([gradient, gradient], [ours, gate])
        stock.apply([gradient + 0.5 * theirs], [theirs])
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)
    np.testing.assert_array_equal(gate.numpy(), start)


def test_the_rate_warms_up_and_halves():
    settings = Settings(learning_rate=3, warmup_epochs=2, halve_every=2)
    assert [settings.rate_at(epoch) for epoch in range(7)] == [1, 2, 3, 3, 1.5, 1.5, 0.75]


def test_training_ends_on_the_moving_average_and_is_not_disturbed_by_it():
    def train(*callbacks):
        model, path = keras.Sequential([keras.layers.Dense(6, kernel_initializer="zeros")]), []
        model.compile("sgd", "mse")
        model.build((None, 20))
        watch = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda batch, logs: path.append(model.get_weights()[0])
        )
        model.fit(X, Y, epochs=3, shuffle=False, callbacks=[*callbacks, watch], verbose=0)
        return model.get_weights()[0], path

    (_, plain), (final, path) = train(), train(WeightAverage(0.6, every=1))
    np.testing.assert_array_equal(path, plain)
    average = 0.0
    for step, weights in enumerate(path, start=1):
        momentum = min(0.6, (1 + step) / (10 + step))
        average = momentum * average + (1 - momentum) * weights
    np.testing.assert_allclose(final, average, atol=1e-6)


def test_the_best_epoch_is_kept_and_patience_ends_the_run():
    noise = np.random.default_rng(0).permutation(Y)
    fitted = Classifier(options={"patience": 2}, random_state=0).fit(X, noise)
    curve = fitted.history_["val_average_precision"]
    assert len(curve) == np.argmax(curve) + 3
    assert fitted.validation_metrics_["average_precision"] == pytest.approx(max(curve))


def test_divergence_is_reported_with_its_likely_cause():
    with pytest.raises(DivergedError, match="lower `learning_rate`"):
        Classifier(learning_rate=1e20, epochs=3).fit(X, Y)


def test_calibration_recovers_a_distortion():
    random = np.random.default_rng(0)
    logits = random.normal(-1, 2, (20000, 4))
    y = np.where(
        random.random(logits.shape) < 0.1, np.nan, random.random(logits.shape) < expit(logits)
    )
    cells = Cells.of(y, expit(2 * logits + 1))
    found = fit_weights(cells, [logits_of(cells.score)], SCALE_BOUNDS)
    assert (*found.factors, found.shift) == pytest.approx((0.5, -0.5), abs=0.03)


def test_a_recipe_ignores_storage_and_yields_to_overrides():
    dense, sparse = (
        plan_for(
            Task.of_features(x, Y, None),
            TrainingOptions(recipe="default", model="dela", overrides={"beta": 3}),
        )
        for x in (X, sp.csr_matrix(X))
    )
    assert dense == sparse
    assert dense.model_options["beta"] == 3
    assert (
        "beta"
        not in plan_for(
            Task.of_features(X, Y, None),
            TrainingOptions(recipe="paper", model="dela-nn", overrides={}),
        ).model_options
    )
    with pytest.raises(InputError, match="no option 'betta'"):
        plan_for(
            Task.of_features(X, Y, None),
            TrainingOptions(recipe="default", model="dela", overrides={"betta": 3}),
        )


def test_a_finished_fit_leaves_no_graph_behind():
    def graphs():
        keras.backend.clear_session()
        gc.collect()
        return sum(type(item).__name__ == "FuncGraph" for item in gc.get_objects())

    before = graphs()
    Classifier(epochs=1, random_state=0).fit(*matrix_task(rows=100))
    assert graphs() <= before
