from types import SimpleNamespace

import pytest

from tests import mock_teacher
from tests.samples import CUES, tickets


def by_cues(request):
    words = mock_teacher.row_in(request).split()
    return [tag for tag, cue in CUES.items() if cue in words]


@pytest.fixture
def teacher():
    with mock_teacher.serving(by_cues) as server:
        yield server


@pytest.fixture
def job(tmp_path, teacher):
    """Sixty messages without tags, the tags' descriptions, and the command that labels them."""
    table = tickets(60)[["message"]]
    table.insert(0, "id", [f"{row:03}" for row in range(60)])
    table.to_csv(data := tmp_path / "messages.csv", index=False)
    tags, out = tmp_path / "tags.csv", tmp_path / "taught.csv"
    tags.write_text("label,description\n" + "".join(f"{t},says {c}\n" for t, c in CUES.items()))
    command = ("teach", data, "--label-descriptions", tags, *teacher.flags, "--out", out)
    return SimpleNamespace(table=table, data=data, tags=tags, out=out, command=command)
