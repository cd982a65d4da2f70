"""An export must keep the inputs and outputs that a release's export had."""

import json

import pytest

import dela_tf
from dela_tf import serving
from tools.release import pin_release


@pytest.fixture(scope="module")
def released(release):
    return json.loads((release / "interface.json").read_bytes())


@pytest.mark.parametrize("run", ["matrix", "table"])
def test_serving_signatures(release, released, run, tmp_path):
    version = serving.export_saved_model(dela_tf.load(release / run), tmp_path)
    now = pin_release.signatures(version)
    for name, signature in released["signatures"][run].items():
        assert now[name]["inputs"] == signature["inputs"]
        assert now[name]["outputs"].items() >= signature["outputs"].items()
    before, after = (
        json.loads((folder / "assets.extra" / "metadata.json").read_bytes())
        for folder in (release / f"{run}-x" / "1", version)
    )
    assert after.keys() >= before.keys()
    assert after["inputs"] == before["inputs"]
