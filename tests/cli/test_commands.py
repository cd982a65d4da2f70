import io
import json
import re
import subprocess
import sys

import pandas as pd
import pytest

import dela_tf
from tests.samples import table_task, write_matrix_task, write_table_task


def run_process(*arguments, cwd=None):
    command = [sys.executable, "-X", "importtime", "-m", "dela_tf", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=True)
    lines = done.stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines if line.startswith("import time")}
    return done.stdout, [line for line in lines if not line.startswith("import time")], imported


def test_from_a_csv_to_named_labels(tmp_path, dela):
    train, run = write_table_task(tmp_path / "train.csv"), tmp_path / "run"
    test = write_table_task(tmp_path / "test.csv", rows=50, seed=1)
    shown = dela("inspect", train, "--label-list", "tags").out
    assert re.search(r"id +identifier \(left out\)", shown)
    assert re.search(r"note +text", shown)

    arguments = ["train", train, "--label-list", "tags", "--out", run, "--epochs", 12]
    trained = dela(*arguments, "--valid", test, "--set", "dropout=0.2", "--set", "beta=1e-3")
    assert (trained.code, "epoch 1/12" in trained.err, "Left out 'id'" in trained.err) == (
        0,
        True,
        True,
    )
    loaded = dela_tf.load(run)
    assert (loaded.model_.network.dropout, loaded.model_.network.beta) == (0.2, 1e-3)
    assert "--overwrite" in dela(*arguments).err

    report = json.loads(dela("evaluate", run, test, "--json", "--per-label").out)
    assert report["average_precision"] == pytest.approx(
        loaded.validation_metrics_["average_precision"]
    )
    assert report["average_precision"] > 0.95
    assert [row["label"] for row in report["per_label"]] == loaded.label_names_
    assert "macro_f1" in dela("evaluate", run, test, "--per-label").out

    table = table_task(rows=50, seed=1)[0].iloc[::-1, ::-1]
    table.to_csv(new := tmp_path / "new.csv", index=False, sep=";", decimal=",")
    printed = pd.read_csv(io.StringIO(dela("predict", run, new, "--scores").out), dtype={"id": str})
    assert printed["id"].tolist() == table["id"].tolist()
    assert printed.iloc[:, 2:].to_numpy() == pytest.approx(loaded.predict_proba(table), abs=1e-6)
    dela("predict", run, new, "--top-k", 2, "--out", tmp_path / "out.parquet")
    assert set(pd.read_parquet(tmp_path / "out.parquet")["labels"].map(len)) == {2}
    assert "overwrite the input" in dela("predict", run, new, "--out", new).err

    exported = dela("export", run, "--to", tmp_path / "tags").out
    assert "docker run" in exported
    assert "/v1/models/tags:predict" in exported


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect nowhere.arff", "nowhere.arff does not exist"),
        ("train bad.arff --out new", "Line 6: there are 1 values for 2"),
        ("evaluate run narrow.npz", "needs 20 features, but the data has 5"),
        ("predict run narrow.npz", "needs 20 features, but the data has 5"),
        ("predict run narrow.npz --out a.xls", "Cannot tell a format"),
        ("evaluate nowhere narrow.npz", "is not a RUN"),
        ("train narrow.npz --out bad.arff/run", "Cannot write"),
        ("train narrow.npz --out new --set beta", "KEY=VALUE"),
        ("train narrow.npz --out new --set beta=lots", "`beta` must be a number"),
        ("train narrow.npz --out new --model best", "'dela-fs'"),
        ("tune narrow.npz --out new --objective luck", "no metric 'luck'"),
        ("tune narrow.npz --out new --time 5", "a number and a unit"),
        ("export run --to base --quantize dynamic", "--format tflite"),
    ],
)
def test_a_fault_is_one_line_and_exit_2(
    tmp_path, monkeypatch, write, dela, matrix_classifier, arguments, message
):
    monkeypatch.chdir(tmp_path)
    matrix_classifier.save("run")
    write_matrix_task("narrow.npz", features=5)
    write("bad.arff", "@relation 'r: -C 1'\n@attribute y {0,1}\n@attribute x real\n@data\n1,2\n1\n")
    result = dela(*arguments.split())
    assert (result.code, result.out) == (2, "")
    assert re.fullmatch(f"Error: .*{message}.*", result.err.splitlines()[-1])
    assert not (tmp_path / "new").exists()


def test_help_and_inspect_do_not_import_tensorflow(tmp_path):
    path = write_matrix_task(tmp_path / "a.npz")
    out, _, imported = run_process("--help")
    assert "benchmark" in out
    assert "typer" in imported
    assert not imported & {"tensorflow", "keras", "pandas"}
    out, _, imported = run_process("--verbose", "inspect", path, "--json")
    assert (
        json.loads(out).items()
        >= {"rows": 600, "features": 20, "labels": 6, "unknown_labels": 0}.items()
    )
    assert "pandas" in imported
    assert not imported & {"tensorflow", "keras"}


@pytest.mark.slow
def test_the_demo_beats_its_baseline_quietly(tmp_path):
    out, progress, _ = run_process("demo", "--epochs", 4, cwd=tmp_path)
    ours, baseline = map(float, re.search(r"average_precision +(\S+) +(\S+)", out).groups())
    assert ours > baseline + 0.3
    assert "the export predicts" in out
    assert [line for line in progress if not line.startswith(("Which", "epoch", "Exporting"))] == []
    assert list(tmp_path.iterdir()) == []


def test_models_are_listed(dela):
    assert [
        entry["name"] for entry in json.loads(dela("models", "--json").out)["models"]
    ] == dela_tf.models.names()
    assert "ICML" in dela("models").out
    assert "sampled_labels=2" in dela("models", "dela").out
    assert "Departure: Logistic regression" in dela("models", "lift").out
