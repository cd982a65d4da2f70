"""Commands never replace what a user did not ask them to."""

import subprocess
import sys

import pytest

from dela_tf import InputError
from dela_tf.run.folder import locked

HOLD = """
import pathlib, sys
from dela_tf.run.folder import locked
with locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def data(write):
    return write("a.csv", "x,tags\n" + "".join(f"{i % 7}.5,{'ab'[i % 2]}\n" for i in range(240)))


def test_a_run_has_one_writer_and_a_killed_one_holds_nothing(
    dela, data, matrix_classifier, tmp_path
):
    run, pipes = tmp_path / "run", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, run], **pipes) as other:
        other.stdout.readline()
        for command in ("train", "tune"):
            result = dela(command, data, "--label-list", "tags", "--out", run, "--overwrite")
            assert result.code == 2 and "Another process is writing" in result.err
        with pytest.raises(InputError, match="Another process"):
            matrix_classifier.save(run)
        other.kill()
    with locked(run):
        matrix_classifier.save(run)
    assert sorted(path.name[0] for path in run.iterdir()) == ["c", "e", "m", "r", "t", "v"]


def test_a_failed_training_leaves_no_folder(dela, data, tmp_path):
    assert dela("train", data, "--label-list", "none", "--out", tmp_path / "run").code == 2
    assert not (tmp_path / "run").exists()


def test_tune_replaces_only_its_own_run(dela, data, tmp_path):
    run = tmp_path / "run"
    common = (data, "--label-list", "tags", "--out", run, "--epochs", 1)
    (run / "search").mkdir(parents=True)
    assert dela("train", *common).code == 0
    assert "already holds a RUN" in dela("tune", *common, "--trials", 1).err
    assert dela("tune", *common, "--trials", 1, "--overwrite").code == 0
    assert dela("tune", *common, "--trials", 1).code == 0
    assert dela("train", *common, "--overwrite", "--model", "linear").code == 0
    assert "already holds a RUN" in dela("tune", *common, "--trials", 1).err


def test_a_tilde_does_not_hide_the_input(dela, data, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for source, out in (("~/a.csv", data), (data, "~/a.csv")):
        assert "would overwrite" in dela("predict", tmp_path, source, "--out", out).err
