import json
import shutil
from pathlib import Path

import pytest

from tests import mock_teacher

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


@pytest.fixture
def teacher(monkeypatch):
    cues = {"billing": "invoice", "damage": "broken", "delivery": "parcel", "login": "password"}

    def answer(request):
        return [tag for tag, cue in cues.items() if cue in mock_teacher.row_in(request)]

    with mock_teacher.serving(answer) as server:
        monkeypatch.setenv("TEACHER_ENDPOINT", server.url)
        monkeypatch.setenv("TEACHER_MODEL", "mock")
        yield


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_it_runs_from_top_to_bottom(path, tmp_path, monkeypatch, tiny_defaults, teacher):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    cells = [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]
    assert any(line.startswith("assert ") for cell in cells for line in cell["source"])
    assert not any(cell["outputs"] for cell in cells)
    names = {}
    for cell in cells:
        exec(compile("".join(cell["source"]), f"{path.name}, {cell['id']}", "exec"), names)
