"""The code of each release's Python manual must still run."""

import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(HERE.glob("python-*.txt")), ids=lambda path: path.stem)
def test_it_runs(path, tmp_path, monkeypatch):
    shutil.copytree(HERE.parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec(compile(path.read_text("utf-8"), path.name, "exec"), {})
    assert (tmp_path / "orders.tflite").exists()
