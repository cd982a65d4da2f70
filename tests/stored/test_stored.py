"""RUNs and searches as each release wrote them. Weights were rounded, to keep archives small."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dela_tf
from dela_tf.experiments.tuning import search
from dela_tf.reports import write_report


def released(kind):
    return sorted(path.stem[-1] for path in Path(__file__).parent.glob(f"{kind}-format-*.zip"))


@pytest.mark.parametrize("version", released("run"))
def test_a_run_of_every_format_opens_whole(version, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"run-format-{version}.zip"), tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    classifier = dela_tf.load(tmp_path / "run")
    np.testing.assert_allclose(
        classifier.predict_proba(expected["rows"]), expected["scores"], 0, 1e-5
    )
    assert classifier.predict_labels(expected["rows"]) == expected["labels"]
    write_report(classifier, tmp_path / "report.html")
    assert "Calibration" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("version", released("search"))
def test_a_search_of_every_format_resumes(version, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"search-format-{version}.zip"), tmp_path)
    classifier, ran = dela_tf.Classifier(epochs=1, random_state=0), []
    data, folder = dela_tf.read(tmp_path / "rows.npz"), tmp_path / "search"
    result = search.tune(classifier, data, folder, trials=3, refit=False, on_trial=ran.append)
    assert [trial.number for trial in ran] == [3]
    assert [trial.number for trial in result.trials if trial.score] == [1, 2, 3]
