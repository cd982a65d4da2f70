"""A new scorer needs one file. This is that file, for labels that follow a feature's size."""

import json

import numpy as np
import pytest
import tensorflow as tf

import dela_tf
from dela_tf import Classifier, InputError, models, reports, serving
from dela_tf.layers.tensors import densify
from dela_tf.models import scorers
from dela_tf.models.scorers.base import SCORERS
from export.clients import litert_client
from tests.samples import tickets


class SizeScorer(scorers.Scorer):
    """A least-squares fit on the features' absolute values."""

    def build_weights(self):
        self.kernel = self.add_weight((self.num_features, self.num_labels), "zeros")

    def fit(self, rows, setting):
        sizes, y = abs(rows.x), np.asarray(rows.y)
        self.kernel.assign(np.linalg.lstsq(sizes - sizes.mean(0), 8 * y)[0])

    def logits(self, features):
        return tf.matmul(tf.abs(densify(features)), self.kernel)


class NoiseScorer(SizeScorer):
    def fit(self, rows, setting):
        self.kernel.assign(np.roll(np.eye(*self.kernel.shape), 3, axis=0) * -0.01)


@pytest.fixture
def registered():
    scorers.register("size")(SizeScorer)
    scorers.register("noise")(NoiseScorer)
    yield
    del SCORERS["size"], SCORERS["noise"]


def sizes(rows, seed):
    x = np.random.default_rng(seed).standard_normal((rows, 6)).astype("f")
    return dela_tf.Dataset(x, (abs(x[:, :3]) > 0.8).astype("f"), list("abc"), list("uvwxyz"))


def test_it_is_trained_blended_saved_explained_and_exported(registered, tmp_path):
    training, test = sizes(800, 0), sizes(300, 1)
    Classifier("linear", random_state=0).fit(training).save(tmp_path / "run")
    fitted = dela_tf.load(tmp_path / "run")
    assert list(fitted.shares_) == ["linear", "size companion"]
    assert fitted.shares_["size companion"] > 0.8
    alone = Classifier("linear", options={"companions": None}, random_state=0).fit(training)
    assert fitted.evaluate(test)["macro_auc"] > 0.97 > 0.7 > alone.evaluate(test)["macro_auc"]
    assert reports.label_drivers(fitted, test)["b"][0].name == "v"
    scores = fitted.predict_proba(test)
    served = tf.saved_model.load(str(serving.export_saved_model(fitted, tmp_path / "m")))
    answer = served.signatures["serving_default"](features=tf.constant(test.x))
    np.testing.assert_allclose(answer["scores"], scores, atol=1e-5)
    lite = serving.export_tflite(fitted, tmp_path)["path"]
    np.testing.assert_allclose(litert_client.predict(lite, test.x)[0], scores, atol=1e-5)


def test_it_is_updated_and_survives_a_renamed_tag(registered, monkeypatch):
    first, test = Classifier("bce", epochs=1, random_state=0).fit(sizes(800, 0)), sizes(300, 1)
    before, fit, seen = first.predict_proba(test), SizeScorer.fit, []
    monkeypatch.setattr(SizeScorer, "fit", lambda *a: seen.append(len(a[1].y)) or fit(*a))
    fitted = Classifier("bce", epochs=1, random_state=0).fit(sizes(100, 2), start_from=first)
    assert fitted.shares_ == pytest.approx(first.shares_, abs=0.01)
    assert fitted.shares_["size companion"] > 0.75 and fitted.evaluate(test)["macro_auc"] > 0.97
    assert 0 < max(seen) <= 100 and (fitted.predict_proba(test) != before).any()
    # A fit on so few rows is worse, and is not taken. One on as many rows as before is.
    more = Classifier("bce", epochs=1, random_state=0).fit(sizes(800, 3), start_from=first)
    old, few, many = (each.model_.scorers[-1].kernel.numpy() for each in (first, fitted, more))
    assert (old == few).all() and (old != many).all()
    np.testing.assert_array_equal(first.predict_proba(test), before)
    renamed = Classifier("bce", label_map={"b": "big"}).fit(sizes(800, 0), start_from=fitted)
    assert renamed.label_names_ == ["a", "big", "c"]
    np.testing.assert_array_equal(renamed.predict_proba(test.x), fitted.predict_proba(test.x))


def test_every_model_gets_the_same_companions_and_none_under_the_papers_recipe():
    table = tickets(400)
    task = Classifier(random_state=0).prepare(table[["message"]], table["tags"])
    plain = [name for name in models.names() if not models.get(name).reads_candidates]
    (offered,) = {tuple(Classifier(name).plan(task).companions) for name in plain}
    assert "linear" in offered
    assert not any(Classifier(name, recipe="paper").plan(task).companions for name in plain)
    with pytest.raises(InputError, match="companions"):
        Classifier(options={"companions": ["nothing"]}).plan(task)


def test_the_command_prints_each_share(dela, tmp_path):
    tickets(400).to_csv(path := tmp_path / "t.csv", index=False)
    command = ("train", path, "--label-list", "tags", "--model", "warp", "--epochs", 1, "--out")
    assert "The blend: warp " in dela(*command, tmp_path / "a").out
    alone = dela(*command, tmp_path / "b", "--set", "companions=none", "--json")
    assert json.loads(alone.out)["shares"] == {"warp": 1.0}
