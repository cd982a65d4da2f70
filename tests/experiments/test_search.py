import json
import os
import socket
import subprocess
import sys

import pytest

import dela_tf
from dela_tf import Classifier, InputError
from dela_tf.experiments import search, tune
from tests.samples import write_matrix_task


@pytest.fixture
def path(tmp_path):
    return write_matrix_task(tmp_path / "data.npz", rows=200)


def command(path, trials):
    arguments = ["tune", path, "--out", path.with_name("run"), "--trials", trials, "--epochs", 2]
    return [sys.executable, "-m", "dela_tf", *map(str, arguments), "--model", "dela-sn", "--json"]


def test_defaults_come_first_and_a_diverged_trial_is_passed_over(path, tmp_path, monkeypatch):
    honest, made = search.with_options, []

    def second_diverges(classifier, options):
        made.append(options)
        return honest(classifier, {**options, "learning_rate": 1e20} if len(made) == 2 else options)

    monkeypatch.setattr(search, "with_options", second_diverges)
    data, base = dela_tf.read(path), Classifier("dela-nn", epochs=2, random_state=0)
    result = tune(base, data, tmp_path / "s", trials=3, objective="ranking_loss")
    first, second, third = result.trials
    assert first.score == base.fit(data).validation_metrics_["ranking_loss"]
    assert second.score is None
    assert "diverged" in second.note
    assert result.classifier.validation_metrics_["ranking_loss"] == min(first.score, third.score)


def test_a_time_budget_and_refusals_to_resume(path, tmp_path):
    data, base, folder = dela_tf.read(path), Classifier("dela-nn", epochs=1), tmp_path / "s"
    assert len(tune(base, data, folder, trials=None, seconds=1e-3, refit=False).trials) == 1
    for changed, options, what in (
        (data.take(slice(150)), {}, "data"),
        (data, {"wide": True}, "space"),
        (data, {"objective": "micro_f1"}, "objective"),
    ):
        with pytest.raises(InputError, match=f"differs in its {what}"):
            tune(base, changed, folder, **options)
    assert (
        len(tune(base, data, folder, trials=1, wide=True, overwrite=True, refit=False).trials) == 1
    )


def test_a_killed_search_resumes_in_a_new_process(path):
    with subprocess.Popen(command(path, 4), stderr=subprocess.PIPE, text=True) as first:
        finished = next(line for line in first.stderr if line.startswith("trial 2"))
        first.kill()
    second = subprocess.run(command(path, 4), capture_output=True, text=True, check=True)
    report = json.loads(second.stdout)
    assert [trial["number"] for trial in report["trials"] if trial["score"]] == [1, 2, 3, 4]
    assert f"{report['trials'][1]['score']:.4f}" in finished
    assert "trial 2" not in second.stderr
    stored = dela_tf.load(report["run"]).validation_metrics_["average_precision"]
    assert stored == pytest.approx(max(trial["score"] for trial in report["trials"]))


def test_two_workers_share_a_search_on_loopback(path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    shared = {
        "KERASTUNER_ORACLE_IP": "127.0.0.1",
        "KERASTUNER_ORACLE_PORT": port,
        "no_grpc_proxy": "127.0.0.1",
    }
    processes = [
        subprocess.Popen(
            command(path, 6),
            env={**os.environ, **shared, "KERASTUNER_TUNER_ID": name},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for name in ("chief", "tuner0", "tuner1")
    ]
    try:
        (report, _), *workers = (process.communicate(timeout=300) for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert len([trial for trial in json.loads(report)["trials"] if trial["score"]]) == 6
    counts = [progress.count("\ntrial ") for _, progress in workers]
    assert sum(counts) == 6
    assert min(counts) > 0
