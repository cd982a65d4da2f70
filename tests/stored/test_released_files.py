"""Files that a release wrote must give the scores that they gave then."""

import io
import pickle
import shutil
import zipfile

import h5py
import keras
import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import serving
from export.clients import litert_client


def assert_scores(release, name, scores):
    expected = np.load(release / "expected.npz")[name]
    np.testing.assert_allclose(scores, expected, 0, 1e-6, err_msg=name)


def matrix(release):
    rows = np.load(release / "rows.npz")
    return rows["X"], rows["Y"]


def table(release):
    return pd.read_json(release / "table.jsonl", lines=True, dtype=False)


def assert_same_weights(path, resaved):
    """Saving again must put every weight where the release had it, used in prediction or not."""

    def weights(file):
        found = {}
        with h5py.File(io.BytesIO(zipfile.ZipFile(file).read("model.weights.h5"))) as store:
            store.visititems(lambda name, node: found.update({name: node}))
            return {k: v[()] for k, v in found.items() if isinstance(v, h5py.Dataset)}

    stored, again = weights(path), weights(resaved)
    for name in stored.keys() - {"vars/makeup"}:  # That one is the text of auto's config.
        np.testing.assert_array_equal(again[name], stored[name], name)


def test_a_keras_file_of_every_model(release, tmp_path):
    paths = sorted(release.glob("*.keras"))
    assert len(paths) > 20
    for path in paths:
        model = keras.saving.load_model(path)
        assert_scores(release, path.name, model(matrix(release)[0][:8]))
        model.save(tmp_path / "again.keras")
        assert_same_weights(path, tmp_path / "again.keras")


def test_two_swapped_weights_are_noticed(release, tmp_path):
    model = keras.saving.load_model(path := release / "dela.keras")
    latent, log_variance = model.latent.get_weights(), model.log_variance.get_weights()
    model.latent.set_weights(log_variance)
    model.log_variance.set_weights(latent)
    with pytest.raises(AssertionError):
        assert_scores(release, path.name, model(matrix(release)[0][:8]))
    model.save(tmp_path / "again.keras")
    with pytest.raises(AssertionError):
        assert_same_weights(path, tmp_path / "again.keras")


@pytest.mark.parametrize("name", ["matrix", "table", "auto"])
def test_a_run_opens_and_saves_again(release, name, tmp_path):
    rows = table(release) if name == "table" else matrix(release)[0][:8]
    classifier = dela_tf.load(release / name)
    assert_scores(release, name, classifier.predict_proba(rows))
    classifier.save(copy := shutil.copytree(release / name, tmp_path / "run"))
    assert_scores(release, name, dela_tf.load(copy).predict_proba(rows))


def test_a_pickled_classifier(release):
    classifier = pickle.loads((release / "table.pickle").read_bytes())
    assert_scores(release, "table", classifier.predict_proba(table(release)))


def test_a_checkpoint_resumes(release, tmp_path):
    x, y = matrix(release)

    def resumed(epochs):
        path = shutil.copy(release / "checkpoint.npz", tmp_path)
        classifier = dela_tf.Classifier(epochs=epochs, random_state=0)
        return classifier.fit(x, y, checkpoint=path, resume=True)

    assert_scores(release, "checkpoint", resumed(2).predict_proba(x[:8]))
    losses = np.load(release / "expected.npz")["checkpoint-losses"]
    np.testing.assert_allclose(resumed(3).history_["loss"], losses, 1e-5)


def test_exports_still_verify_and_the_client_reads_them(release):
    for name in ("table-x", "table.tflite"):
        assert serving.verify(release / name)["largest_difference"] < 1e-5
    scores, _ = litert_client.predict(release / "table.tflite", table(release).to_dict("records"))
    np.testing.assert_allclose(scores, np.load(release / "expected.npz")["table"], 0, 1e-5)
