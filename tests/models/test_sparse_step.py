"""The step that scores a shortlist of labels and touches only the rows that it needs."""

import io
import json

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import tensorflow as tf
from sklearn.base import clone

import dela_tf
from dela_tf import Classifier, InputError, serving
from dela_tf.encoders import EncodingOptions
from dela_tf.layers.gates import RelaxedBernoulliGate
from dela_tf.layers.heads import Standardiser
from dela_tf.layers.tensors import sparse_tensor
from dela_tf.losses import summed_cross_entropy
from dela_tf.losses.sampling import draw_shortlist
from dela_tf.models import DELA
from dela_tf.reports.attribution import label_drivers
from dela_tf.training import SparseAdam, recipes
from dela_tf.training.options import TrainingOptions
from dela_tf.training.plan import plan_for
from dela_tf.training.split import Split
from dela_tf.training.task import Task
from export.clients import litert_client
from tools.benchmarks import workers
from tools.benchmarks.measure import dela_command

pytestmark = pytest.mark.slow

X = sp.random(6, 300, density=0.03, format="csr", dtype="f", random_state=0)
Y = np.zeros((6, 60), "f")
Y[np.arange(6), [0, 1, 2, 2, 3, 4]], Y[0, 5] = 1, np.nan


@pytest.fixture
def without_noise(monkeypatch):
    monkeypatch.setattr(
        RelaxedBernoulliGate, "sample_relaxed", lambda _, logits: tf.sigmoid(logits)
    )
    monkeypatch.setattr(keras.random, "normal", lambda shape, **_: tf.ones(shape))


def with_gradient(loss_of, owner):
    weights = [owner.heads.bias, owner.decoder.x_kernel, owner.gate_logits.kernel]
    with tf.GradientTape(persistent=True) as tape:
        loss = loss_of()
    return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, weights))]


def test_sparse_rows_in_any_order_give_the_loss_and_gradient_of_dense_ones(without_noise):
    model, x = DELA(60, sampled_labels=None, seed=0), sparse_tensor(X)
    model.build(X.shape)
    backwards = tf.SparseTensor(x.indices[::-1], x.values[::-1], X.shape)

    def of(rows):
        return with_gradient(lambda: model.objective(rows, tf.constant(Y))[0], model)

    dense = of(tf.constant(X.toarray()))
    for sparse in (of(backwards), tf.function(lambda: of(backwards), autograph=False)()):
        for ours, theirs in zip(sparse, dense, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)


def test_standardised_heads_keep_the_estimate_unbiased(without_noise):
    model = DELA(
        60,
        shortlist=120,
        sampled_labels=50,
        standardise=True,
        beta=0,
        latent_dim=4,
        head_width=16,
        seed=0,
    )
    model.build(X.shape)
    x, y = sparse_tensor(X), tf.constant(Y)
    # Called as a layer, it makes one decoder pass for each label.
    full = with_gradient(
        lambda: tf.reduce_mean(summed_cross_entropy(y, model(x, training=True))), model
    )
    draw = tf.function(
        lambda: with_gradient(lambda: tf.reduce_mean(model.sparse_row_losses(x, y)), model),
        autograph=False,
    )
    for part, wanted in zip(zip(*(draw() for _ in range(100)), strict=True), full, strict=True):
        noise = np.linalg.norm(np.std(part, axis=0)) / 100**0.5
        assert (
            np.linalg.norm(np.mean(part, axis=0) - wanted) < 3 * noise < np.linalg.norm(wanted) / 3
        )
    assert float(model.objective(x, y)[0]) == pytest.approx(float(full[0]), rel=0.02)
    with pytest.raises(InputError, match="standardise"):
        DELA(60, standardise=True)


def test_a_standardiser_predicts_by_the_moments_of_its_batches_weighted_by_their_rows():
    rows, layer = np.random.default_rng(0).normal(5, 2, (1001, 3)).astype("f"), Standardiser()
    layer.build(rows.shape)
    layer.fitted_to(rows[:1000])
    layer.fitted_to(rows[1000:])
    np.testing.assert_allclose(np.mean(layer(rows), axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(np.std(layer(rows), axis=0), 0.3, rtol=0.01)


def test_the_mean_loss_and_gradient_are_the_full_ones(without_noise):
    options = {"beta": 0.5, "positive_weight": 3.0, "latent_dim": 4, "seed": 0}
    exact, model = DELA(60, sampled_labels=None, **options), DELA(60, shortlist=8, **options)
    for each in (exact, model):
        each.build(X.shape)

    def estimate(weighted):
        listed = draw_shortlist(tf.constant(Y), 60, 8, model.label_seeds, model.positive_weight)
        if not weighted:
            targets = listed.targets._replace(weights=listed.targets.weights / listed.weights)
            listed = listed._replace(targets=targets)
        return tf.reduce_mean(model.shortlist_losses(sparse_tensor(X), listed)[0])

    full = with_gradient(
        lambda: exact.objective(tf.constant(X.toarray()), tf.constant(Y))[0], exact
    )
    errors = {}
    for weighted in (True, False):
        draw = tf.function(lambda w=weighted: with_gradient(lambda: estimate(w), model))
        means = [np.mean(part, axis=0) for part in zip(*(draw() for _ in range(1200)), strict=True)]
        pairs = zip(means, full, strict=True)
        errors[weighted] = [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]
    assert errors[True][0] < 0.01 and max(errors[True]) < 0.12
    assert min(errors[False][:3]) > 0.5


@pytest.mark.parametrize("dtype", ["float32", "mixed_bfloat16"])
def test_a_step_changes_only_the_rows_that_it_reads_and_a_saved_model_goes_on(tmp_path, dtype):
    model = DELA(60, shortlist=4, seed=0, dtype=dtype)
    model.build(X.shape)
    model.compile(SparseAdam(l2=0.1, tables=model.sparse_tables), metrics=["average_precision"])
    before = [table.numpy() for table in model.sparse_tables]
    history = model.fit(X, sp.csr_matrix(Y), sample_weight=np.ones(6), verbose=0).history
    changed = [
        set(np.flatnonzero((table.numpy() != old).reshape(len(old), -1).any(axis=1)))
        for table, old in zip(model.sparse_tables, before, strict=True)
    ]
    assert changed[0] == changed[1] == set(X.indices)
    assert changed[2] >= set(range(6)) and max(map(len, changed[2:])) <= 6 + 4
    assert 0 < history["average_precision"][0] <= 1
    assert max(np.prod(v.shape) for v in model.optimizer.variables if v.shape[:1] == (300,)) == 300
    model.save(tmp_path / "m.keras")
    again = keras.saving.load_model(tmp_path / "m.keras")
    for ours, theirs in zip(model.optimizer.variables, again.optimizer.variables, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert np.isfinite(again.fit(X.toarray(), Y, verbose=0).history["loss"]).all()


def test_options_that_need_every_label_are_refused_and_keep_the_recipe_from_it():
    with pytest.raises(InputError, match="shortlist"):
        DELA(60, shortlist=4, candidates=True)
    x, y = sp.random(50, 5000, density=0.001, format="csr"), np.eye(50, 1001, dtype="f")

    def shortlist(y, **overrides):
        return plan_for(
            Task.of_features(x, y, None),
            TrainingOptions(recipe="default", model="dela", overrides=overrides),
        ).values()["shortlist"]

    assert shortlist(y) == 512
    assert not any(
        [shortlist(y[:, :1000]), shortlist(y, candidates=True), shortlist(y, shortlist=None)]
    )


@pytest.fixture(scope="module")
def inflected():
    """Stems behind prefixes, so that neither a word nor its first letters name the label."""
    random = np.random.default_rng(0)

    def letters(count):
        return "".join(random.choice(list("aeiouäkstlmnprv"), count))

    stems, labels = [letters(7) for _ in range(12)], random.integers(12, size=700)
    texts = [f"{letters(4)}{stems[k]}{letters(3)} on {letters(5)} se" for k in labels]
    table = pd.DataFrame({"note": texts, "size": random.random(700)})
    return table, np.eye(12, dtype="f")[labels]


def fit(table, y, epochs=5, **arguments):
    classifier = Classifier(epochs=epochs, options={"shortlist": 4}, random_state=0)
    return classifier.fit(table[:600], y[:600], **arguments)


def test_inflected_text_from_a_resumed_fit_to_both_exports(inflected, tmp_path):
    table, y = inflected
    scores = fit(table, y).predict_proba(table[600:])
    assert dela_tf.metrics.average_precision(y[600:], scores) > 0.95
    fit(table, y, epochs=2, checkpoint=tmp_path / "c.npz")
    fit(table, y, checkpoint=tmp_path / "c.npz", resume=True).save(tmp_path / "run")
    fitted = dela_tf.load(tmp_path / "run")
    np.testing.assert_allclose(fitted.predict_proba(table[600:]), scores, atol=1e-6)
    export = tf.saved_model.load(str(serving.export_saved_model(fitted, tmp_path / "m")))
    new = {"note": table["note"][600:].tolist(), "size": table["size"][600:].to_numpy("f")}
    np.testing.assert_allclose(
        export.signatures["serving_default"](**new)["scores"], scores, atol=1e-5
    )
    lite = serving.export_tflite(fitted, tmp_path)["path"]
    from_client = litert_client.predict(lite, table[600:].to_dict("records"))[0]
    np.testing.assert_allclose(from_client, scores, atol=1e-5)
    drivers = label_drivers(fitted, None, top=1)
    assert all("…" in best.name for (best,) in drivers.values())


@pytest.mark.parametrize("limit", ["MOST_LABELS_IN_FULL", "LARGE_ROWS"])
def test_work_from_before_quick_steps_goes_on_as_it_began(tmp_path, monkeypatch, limit):
    x = sp.random(80, 900, density=0.005, format="csr", random_state=0)
    y, path = np.eye(80, 20, dtype="f"), tmp_path / "c.npz"
    monkeypatch.setattr(recipes, limit, 10)
    of_then = {"shortlist": None, "sampled_labels": 2, "independent_rows": True}
    earlier = Classifier(epochs=1, random_state=0).under(of_then).fit(x, y, checkpoint=path)
    arrays = dict(np.load(io.BytesIO(path.read_bytes())))
    about = json.loads(arrays["about"].tobytes())
    later = {"shortlist", "companions", *EncodingOptions.RULES, *Split.RULES}
    about |= {
        "format_version": 1,
        "identity": {k: v for k, v in about["identity"].items() if k not in later},
    }
    np.savez(path, **{**arrays, "about": np.frombuffer(json.dumps(about).encode(), np.uint8)})
    new = Classifier(epochs=1, random_state=0)
    task = new.prepare(x, y)
    assert new.plan(task).values()["sampled_labels"] == 1
    for plan in (
        new.plan(new.prepare(x, y, earlier=earlier.trained_)),
        clone(new.under(of_then)).plan(task),
    ):
        assert (plan.values()["head_width"], plan.values()["shortlist"]) == (512, None)
    resumed = new.fit(x, y, checkpoint=path, resume=True)
    assert (resumed.model_.network.sampled_labels, resumed.model_.network.shortlist) == (2, None)


def test_two_workers_take_sparse_steps_together(inflected, tmp_path):
    table, y = inflected
    table.assign(tags=[f"t{k}" for k in y.argmax(1)]).to_csv(
        data := tmp_path / "t.csv", index=False
    )
    flags = ["--label-list", "tags", "--distribute", "--epochs", 5, "--set", "shortlist=4"]
    workers.outputs(
        [dela_command("train", data, "--out", tmp_path / f"{i}", *flags) for i in (0, 1)]
    )
    assert dela_tf.load(tmp_path / "0").validation_metrics_["average_precision"] > 0.95
