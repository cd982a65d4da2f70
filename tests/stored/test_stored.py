"""RUNs as each release wrote them. Their weights were rounded first, to keep the archives small."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dela_tf
from dela_tf import run_folder
from dela_tf.reports import write_report


@pytest.mark.parametrize("version", range(1, run_folder.FORMAT_VERSION + 1))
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
