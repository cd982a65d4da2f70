import keras
import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf

from dela_tf import InputError, metrics, models
from dela_tf.data.digits import digit_pictures
from dela_tf.layers.tensors import sparse_tensor
from dela_tf.models import DELA, AveragePrecision
from tests.samples import matrix_task

X, Y = matrix_task(rows=96)
WIDE = sp.random(96, 400, density=0.005, format="csr", dtype="f", random_state=0)


def compiled(**options):
    model = DELA(num_labels=6, seed=0)
    model.compile(**{"optimizer": keras.optimizers.SGD(0.01), **options})
    return model


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.slow
def test_arrays_sparse_matrices_and_datasets_train_alike(jit):
    slices = tf.data.Dataset.from_tensor_slices
    forms = [
        (WIDE.toarray(), Y),
        (WIDE, sp.csr_matrix(Y)),
        (slices((sparse_tensor(WIDE), Y)).batch(32),),
    ]
    outcomes = []
    for data in forms:
        model = compiled(jit_compile=jit)
        model.fit(*data, shuffle=False, verbose=0)
        outcomes.append((model.predict(data[0], verbose=0), model.evaluate(*data, verbose=0)))
    for scores, loss in outcomes[1:]:
        np.testing.assert_allclose(scores, outcomes[0][0], atol=1e-4)
        assert loss == pytest.approx(outcomes[0][1], rel=1e-4)
    assert not np.allclose(outcomes[0][0], compiled()(WIDE.toarray()), atol=1e-3)


def test_validation_metrics_and_callbacks():
    model = compiled(
        optimizer="adam", metrics=["average_precision", "accuracy", keras.metrics.AUC()]
    )
    stop = keras.callbacks.EarlyStopping("val_average_precision", min_delta=1, patience=1)
    held = (sp.csr_matrix(X[:40]), Y[:40])
    logs = model.fit(X, Y, epochs=9, validation_data=held, callbacks=[stop], verbose=0).history
    scores = model.predict(X[:40], verbose=0)
    assert len(logs["loss"]) == 2
    assert logs["val_average_precision"][-1] == pytest.approx(
        metrics.average_precision(Y[:40], scores)
    )
    assert logs["val_accuracy"][-1] == pytest.approx(1 - metrics.hamming_loss(Y[:40], scores))
    lines = []
    model.summary(print_fn=lambda text, **_: lines.append(text))
    assert "gate_logits" in lines[0]
    assert "unbuilt" not in lines[0]


@pytest.mark.parametrize("x", [WIDE, WIDE.toarray()])
def test_validation_split(x):
    model = compiled()
    logs = model.fit(x, Y, validation_split=0.25, verbose=0).history
    assert logs["val_loss"][0] == pytest.approx(model.evaluate(WIDE[72:], Y[72:], verbose=0))


def test_rows_of_weight_zero_teach_nothing():
    weights, scores = (np.arange(96) % 2).astype("f"), []
    for y in (Y, np.where(weights[:, None] == 0, 1 - Y, Y)):
        model = compiled()
        model.fit(X, y, sample_weight=weights, verbose=0)
        scores.append(model(X))
    np.testing.assert_allclose(*scores, atol=1e-6)


def test_binary_crossentropy_is_the_same_objective():
    choices = (None, "binary_crossentropy", keras.losses.BinaryCrossentropy())
    assert len({float(compiled(loss=loss).train_on_batch(X, Y)) for loss in choices}) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "mse"},
        {"loss": keras.losses.BinaryCrossentropy(from_logits=True)},
        {"loss": keras.losses.BinaryCrossentropy(label_smoothing=0.1)},
        {"loss_weights": [2.0]},
    ],
)
def test_any_other_loss_is_refused(options):
    with pytest.raises(InputError, match="own objective"):
        compiled(**options)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (Y, {"class_weight": {0: 1, 1: 2}}, "positive_weight"),
        (2 * Y - 1, {}, "recode"),
        (Y[:, :5], {}, r"\(rows, 6\)"),
        (np.where(Y == 1, np.nan, Y), {}, "would misread unknown"),
    ],
)
def test_what_would_be_misread_is_refused(y, options, message):
    with pytest.raises(InputError, match=message):
        compiled(metrics=[keras.metrics.Precision()]).fit(X, y, verbose=0, **options)


def test_bad_labels_in_a_dataset_are_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="recode"):
        compiled().fit(tf.data.Dataset.from_tensors((X, 2 * Y - 1)), verbose=0)


def test_the_keras_metric_agrees_with_ties_and_unknown_labels():
    random = np.random.default_rng(0)
    y, scores = random.choice([0, 0, 1, np.nan], (80, 5)), random.integers(0, 4, (80, 5)) / 4
    assert float(AveragePrecision()(y, scores)) == pytest.approx(
        metrics.average_precision(y, scores)
    )


@pytest.mark.slow
def test_a_cnn_backbone_trains_and_saves(tmp_path):
    train, test = digit_pictures(1500, 200)
    keras.utils.set_random_seed(0)
    backbone = keras.Sequential(
        [keras.layers.Conv2D(32, 8, strides=8, activation="relu"), keras.layers.MaxPool2D(2)]
    )
    model = DELA(10, backbone=backbone, seed=0)
    model.compile(keras.optimizers.Adam(3e-3))
    model.fit(train.x.reshape(-1, 16, 16, 1), train.y, epochs=6, verbose=0)
    images = test.x.reshape(-1, 16, 16, 1)
    assert metrics.average_precision(test.y, model(images)) > 0.7
    model.save(tmp_path / "cnn.keras")
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "cnn.keras")(images), model(images)
    )


def test_a_backbones_regulariser_joins_the_loss():
    dense = keras.layers.Dense(
        4, kernel_initializer="ones", kernel_regularizer=keras.regularizers.L2(1)
    )
    plain = keras.layers.Dense(4, kernel_initializer="ones")
    losses = [
        DELA(6, backbone=b, seed=0).objective(X, Y, training=False)[0] for b in (dense, plain)
    ]
    assert float(losses[0] - losses[1]) == pytest.approx(80, abs=1e-3)


def test_unknown_names_are_refused():
    with pytest.raises(InputError, match="'dela-nn'"):
        models.create("delta", 3)
    with pytest.raises(InputError, match="no option 'beta'"):
        models.create("dela-nn", 3, beta=1)


def test_f1_counts_every_label_of_a_row():
    model = compiled(metrics=["f1_score"])
    logs = model.evaluate(X, Y, return_dict=True, verbose=0)
    assert logs["f1_score"] == pytest.approx(metrics.set_metrics(Y, model(X))["micro_f1"], abs=1e-5)
    with pytest.raises(InputError, match="top label alone"):
        compiled(metrics=[keras.metrics.F1Score("macro")])


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
def test_adam_by_name_is_the_quick_one_with_the_same_arithmetic(dtype):
    x, y = matrix_task(rows=64)
    trained = []
    for optimizer in ("adam", keras.optimizers.Adam()):
        model = models.create("bce", y.shape[1], seed=0, dtype=dtype)
        model.compile(optimizer)
        model.fit(x, y, epochs=2, shuffle=False, verbose=0)
        trained.append(model)
    adams = [getattr(m.optimizer, "inner_optimizer", m.optimizer) for m in trained]
    assert [type(adam).__name__ for adam in adams] == ["FusedAdam", "Adam"]
    np.testing.assert_allclose(*(m(x) for m in trained), atol=1e-5 if dtype == "float32" else 2e-3)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_new_models_step_is_traced_once(form, monkeypatch):
    model, traces = models.create("bce", Y.shape[1]), []
    step = model.train_step
    monkeypatch.setattr(model, "train_step", lambda data: traces.append(data) or step(data))
    model.compile()
    model.fit(form(X[:50]), Y[:50], epochs=2, verbose=0)
    assert (len(traces), int(model.optimizer.iterations)) == (1, 4)
