import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import dela_tf
from dela_tf import Classifier
from dela_tf.data import Dataset, protocol_folds
from dela_tf.data.matrices import numbered
from dela_tf.experiments import benchmark, cross_validate
from tests.samples import write_matrix_task


@pytest.fixture
def path(tmp_path):
    return write_matrix_task(tmp_path / "toy.npz", rows=200)


@pytest.fixture
def fits(monkeypatch):
    """Replaces training by a record of what was asked for."""
    calls = []

    def run_fold(classifier, data, fold, seen):
        calls.append(classifier)
        return dict.fromkeys((*dela_tf.metrics.PAPER_METRICS, *benchmark.TIMES), 0.1 * len(calls))

    monkeypatch.setattr(benchmark, "run_fold", run_fold)
    return calls


def test_test_labels_play_no_part_in_training_or_tuning(path):
    data, classifier = dela_tf.read(path), Classifier("dela-nn", epochs=2)
    y, test = data.y.copy(), protocol_folds(200)[0].test
    y[test] = 1 - y[test]
    true, flipped = (
        cross_validate(classifier, d, folds=1, tune_trials=1) for d in (data, replace(data, y=y))
    )
    assert true["tuned"] == flipped["tuned"] == {"learning_rate": 2e-3}
    assert true["mean"]["val_average_precision"] == flipped["mean"]["val_average_precision"]
    assert true["mean"]["macro_auc"] == pytest.approx(1 - flipped["mean"]["macro_auc"])


def test_finished_folds_are_reused_only_for_the_same_work(path, tmp_path, fits):
    data = dela_tf.read(path)
    cross_validate(Classifier(), data, folds=2, folder=tmp_path)
    result = cross_validate(Classifier(), data, folds=3, folder=tmp_path)
    assert [classifier.random_state for classifier in fits] == [0, 1, 2]
    assert (result["mean"]["coverage"], result["std"]["coverage"]) == pytest.approx((0.2, 0.1))
    cross_validate(Classifier(beta=1), data, folds=1, folder=tmp_path)
    cross_validate(Classifier(), replace(data, x=data.x + 1), folds=1, folder=tmp_path)
    assert len(fits) == 5


def test_the_command_compares_models_and_writes_every_format(path, tmp_path, fits, dela):
    arguments = [
        "benchmark",
        path,
        "--model",
        "dela",
        "--model",
        "dela-nn",
        "--folds",
        2,
        "--out",
        tmp_path,
    ]
    report = json.loads(dela(*arguments, "--json").out)
    assert [(r["dataset"], r["model"], len(r["folds"])) for r in report["results"]] == [
        ("toy", "dela", 2),
        ("toy", "dela-nn", 2),
    ]
    assert report == json.loads((tmp_path / "results.json").read_bytes())
    for text in (dela(*arguments).out, (tmp_path / "results.md").read_text("utf-8")):
        assert "0.1500 ± 0.0707" in text
        assert "Too few data sets" in text
    assert r"0.3500 $\pm$ 0.0707" in (tmp_path / "results.tex").read_text()
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 1 + 2 * 8


def test_the_beta_sweep_includes_zero_and_draws_its_plot(path, tmp_path, fits, dela):
    assert dela("benchmark", path, "--sweep-beta", "--folds", 1, "--out", tmp_path).code == 0
    assert [classifier.beta for classifier in fits] == [0, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10]
    assert (tmp_path / "sensitivity.png").read_bytes().startswith(b"\x89PNG")


def test_the_papers_figures_need_the_papers_data():
    data = Dataset(
        sp.csr_matrix((5000, 499)), None, numbered(374), numbered(499), name="Corel5k-sparse"
    )
    assert benchmark.figures(data, "dela")["average_precision"] == 0.3382
    assert benchmark.figures(data.take(np.arange(100)), "dela") is None
