"""RUNs, exports, checkpoints and searches of tables, as each release's `cases.json` lists them."""

import json
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import experiments, serving
from export.clients import litert_client
from tests.stored.cases import Training
from tests.stored.conftest import RELEASES


def cases(kind):
    found = []
    for path in RELEASES:
        with tarfile.open(path) as archive:
            if "./cases.json" in archive.getnames():
                listed = json.load(archive.extractfile("./cases.json"))[kind]
                found += [
                    pytest.param(path, name, Training(**fields), id=f"{path.name[8:15]}-{name}")
                    for name, fields in listed.items()
                ]
    return pytest.mark.parametrize(("release", "name", "case"), found, indirect=["release"])


@pytest.fixture
def expected(release, monkeypatch):
    monkeypatch.chdir(release)
    return np.load("expected.npz")


@cases("runs")
def test_a_run_keeps_its_scores_and_labels(expected, name, case, tmp_path):
    dela_tf.load(name).save(tmp_path / "again")
    for classifier in map(dela_tf.load, (name, tmp_path / "again")):
        rows = case.rows(classifier)
        np.testing.assert_allclose(classifier.predict_proba(rows), expected[name], 0, 1e-5)
        np.testing.assert_array_equal(classifier.predict(rows), expected[f"{name}-predicted"])
        assert bool(classifier.guarantee_) == ("min_precision" in case.params)


@cases("runs")
def test_its_exports_verify_and_the_client_reads_them(release, expected, name, case):
    for export in (f"{name}-x", f"{name}.tflite"):
        assert serving.verify(release / export)["largest_difference"] < 1e-5
    if "encoder" not in case.params:  # The client's tokenizer and resizing have their own tests.
        rows = pd.read_csv(case.file)[:8].to_dict("records")
        scores, _ = litert_client.predict(release / f"{name}.tflite", rows)
        np.testing.assert_allclose(scores, expected[name], 0, 1e-5)


@cases("checkpoints")
def test_a_checkpoint_resumes(expected, name, case):
    folder, fine_tunes = f"checkpoints/{name}", case.params.get("fine_tune")
    if not fine_tunes:
        losses = case.resumed(folder, epochs=3).history_["loss"]
        np.testing.assert_allclose(losses, expected[f"{folder}-losses"], 1e-4)
    classifier = case.resumed(folder, epochs=2)
    # Solvers run after the last epoch, and stop at slightly different points on each machine.
    scores = classifier.predict_proba(case.rows(classifier))
    np.testing.assert_allclose(scores, expected[folder], 0, 2e-3)


@cases("searches")
def test_a_search_resumes(expected, name, case, tmp_path):
    folder, ran = shutil.copytree(name, tmp_path / "search"), []
    found = experiments.tune(
        case.classifier(), case.data(), folder, trials=3, refit=False, on_trial=ran.append
    )
    assert [trial.number for trial in ran] == [3]
    np.testing.assert_allclose([trial.score for trial in found.trials[:2]], expected[name])
