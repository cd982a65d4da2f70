"""Replicas, workers and kills, which need processes of their own."""

import json
import subprocess
import sys

import pytest

from dela_tf import InputError
from dela_tf.training import strategy_from_environment
from tests.samples import write_matrix_task
from tools.benchmarks import kills, workers

pytestmark = pytest.mark.slow


@pytest.fixture
def data(tmp_path):
    return str(write_matrix_task(tmp_path / "rows.npz", rows=500))


def test_one_and_two_replicas_make_the_same_update():
    command = [sys.executable, "-m", "tests.training.replica_updates"]
    gaps = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert max(gaps["replicas"], gaps["clipped"]) < 1e-3
    assert min(gaps["doubled_kl"], gaps["doubled_l2"]) > 1e-2


def test_two_workers_end_with_the_same_good_model(data):
    command = [sys.executable, "-m", "tools.benchmarks.workers", data, "0", "10"]
    first, second = (json.loads(printed) for printed, _ in workers.outputs([command] * 2))
    assert first == second
    assert first["average_precision"] > 0.9


def test_a_worker_exits_when_the_other_dies_and_both_resume(data, tmp_path):
    outcome = workers.lose_a_worker(data, tmp_path, victim=1, epochs=10)
    assert (outcome["exit_code"], "--resume" in outcome["message"]) == (1, True)
    assert outcome["both_resumed"]
    assert outcome["only_the_chief_wrote"]
    assert outcome["average_precision"] > 0.9


def test_killed_runs_resume_to_the_same_scores(data, tmp_path):
    for outcome in kills.survive(data, ["writing a checkpoint", "saving the RUN"], 3, tmp_path):
        assert outcome["killed"]
        assert outcome["largest_score_difference"] == outcome["leftovers_after_resuming"] == 0


@pytest.mark.parametrize("config", ["{", "[]", '{"cluster": {"worker": []}, "task": {"index": 0}}'])
def test_a_wrong_tf_config_is_explained(config, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(InputError, match="TF_CONFIG must list"):
        strategy_from_environment()
