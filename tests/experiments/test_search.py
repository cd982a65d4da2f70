import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import dela_tf
from dela_tf import Classifier, InputError
from dela_tf.experiments import tune
from dela_tf.experiments.tuning import trials, workers
from dela_tf.experiments.tuning.confirmation import confirm
from dela_tf.experiments.tuning.hypermodel import search_space
from dela_tf.experiments.tuning.trials import FAILURE, DefaultsFirstOracle
from dela_tf.models import registry
from dela_tf.training import recipes
from dela_tf.training.options import TrainingOptions
from dela_tf.training.plan import plan_for
from dela_tf.training.task import Task
from tests.samples import matrix_task, write_matrix_task

pytestmark = pytest.mark.slow


@pytest.fixture
def path(tmp_path):
    return write_matrix_task(tmp_path / "data.npz", rows=200)


def command(path, trials):
    arguments = ["tune", path, "--out", path.with_name("run"), "--trials", trials, "--epochs", 2]
    return [sys.executable, "-m", "dela_tf", *map(str, arguments), "--model", "dela-sn", "--json"]


def test_defaults_come_first_and_a_diverged_trial_is_passed_over(path, tmp_path, monkeypatch):
    honest, made = trials.with_options, []

    def second_diverges(classifier, options):
        made.append(options)
        return honest(classifier, {**options, "learning_rate": 1e20} if len(made) == 2 else options)

    monkeypatch.setattr(trials, "with_options", second_diverges)
    data, base = dela_tf.read(path), Classifier("dela-nn", epochs=2, random_state=0)
    result = tune(base, data, tmp_path / "s", trials=3, objective="ranking_loss")
    first, second, third = result.trials
    assert first.score == base.fit(data).validation_metrics_["ranking_loss"]
    assert second.score is None
    assert "diverged" in second.note
    assert result.best == (third if any(c.confirmed for c in result.confirmations) else first)
    assert result.classifier.validation_metrics_["ranking_loss"] == result.best.score


def test_a_poor_start_is_replaced_and_weak_trials_stop_early(tmp_path):
    data = dela_tf.read(write_matrix_task(tmp_path / "data.npz", rows=400))
    base, poor = Classifier("bce", epochs=6, random_state=0), {"learning_rate": 1e-7}
    result = tune(base, data, tmp_path / "s", trials=6, start=poor, refit=False)
    assert result.trials[0].options["learning_rate"] == 1e-7
    assert any(trial.pruned and "stopped after epoch" in trial.note for trial in result.trials)
    leader = result.confirmations[0]
    assert (leader.trial, leader.confirmed, leader.splits) == (result.best.number, True, 2)
    assert 0 < leader.interval[0] < leader.gain
    assert "is kept in place of the defaults" in result.verdict
    again = tune(
        base, data, tmp_path / "s", trials=6, start=poor, refit=False, on_confirmation=pytest.fail
    )
    assert again.confirmations == result.confirmations


def test_a_rival_that_is_no_better_is_not_confirmed(path):
    base = Classifier("linear")
    rivals = {2: trials.with_options(base, {"c": 1e-6}), 3: base}
    level, worse = confirm(base, rivals, dela_tf.read(path), "ranking_loss", 0)
    assert (level.trial, level.gain, level.confirmed) == (3, 0, False)
    assert (worse.gain < 0, worse.splits, worse.confirmed) == (True, 1, False)


@pytest.mark.parametrize("recipe", recipes.RECIPES)
def test_every_recipes_values_have_a_place_in_the_wide_space(recipe):
    x, y = matrix_task(rows=50)
    for model in registry.names():
        values = plan_for(
            Task.of_features(x, y, None), TrainingOptions(recipe=recipe, model=model, overrides={})
        ).values()
        try:
            space = search_space(model, True, values)
        except InputError:  # The model has nothing to search.
            assert model == "auto"
            continue
        for parameter in space.space:
            assert 0 <= parameter.value_to_prob(parameter.default) <= 1, (model, parameter.name)


def test_a_worker_gives_up_on_a_silent_chief(path, dela, monkeypatch):
    monkeypatch.setattr(workers, "CHIEF_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = {"IP": "127.0.0.1", "PORT": str(silent.getsockname()[1])}
        for name, value in address.items():
            monkeypatch.setenv(f"KERASTUNER_ORACLE_{name}", value)
        monkeypatch.setenv("KERASTUNER_TUNER_ID", "tuner0")
        monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
        result = dela("tune", path, "--out", path.with_name("run"))
    assert (result.code, "No chief answered" in result.err) == (2, True)


def test_the_chief_learns_why_a_workers_trial_failed(tmp_path):
    ended, space = [], search_space("linear", False, {"c": 1.0, "penalty": "l2"})
    oracle = DefaultsFirstOracle(
        tmp_path / "t.json", None, ended.append, objective="val_loss", hyperparameters=space
    )
    trial = type(sent := oracle.create_trial("tuner0")).from_proto(sent.to_proto())
    trial.status = "FAILED"
    trial.hyperparameters.Fixed(FAILURE, "Error: it diverged")
    oracle.end_trial(type(trial).from_proto(trial.to_proto()))
    assert ended[0].message == "Error: it diverged"
    assert FAILURE not in oracle.get_space().values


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
    assert stored == pytest.approx(report["best"]["score"])
    assert Path(report["picture"]).read_bytes().startswith(b"\x89PNG")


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
