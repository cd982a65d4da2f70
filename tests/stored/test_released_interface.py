"""Every name, argument, flag and serving signature of a release must still be there."""

import inspect
import json
import pkgutil

import pytest

import dela_tf
from dela_tf import serving
from tools import pin_release

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(scope="module")
def released(release):
    return json.loads((release / "interface.json").read_bytes())


def accepts(function, parameters):
    """Whether calls that fitted `parameters` fit `function`, by position and by name."""
    signature = inspect.signature(function)
    positional = [name for name, kind in parameters if kind in POSITIONAL]
    keywords = {name: None for name, kind in parameters if kind == "KEYWORD_ONLY"}
    try:
        signature.bind(*positional, **keywords)
    except TypeError:
        return False
    now = {p.kind.name for p in signature.parameters.values()}
    open_ends = {kind for _, kind in parameters if kind.startswith("VAR")}
    return list(signature.parameters)[: len(positional)] == positional and open_ends <= now


def test_names_and_their_arguments(released):
    broken = []
    for path, parameters in released["names"].items():
        member = pkgutil.resolve_name(path)
        if parameters is not None and not accepts(member, parameters):
            broken.append(path)
    assert len(released["names"]) > 500
    assert broken == []


def test_a_renamed_moved_or_newly_required_argument_is_noticed():
    parameters = [["a", "POSITIONAL_OR_KEYWORD"], ["b", "KEYWORD_ONLY"]]
    assert accepts(lambda a, c=0, *, b: None, parameters)
    for changed in (lambda x, *, b: 0, lambda a, *, c=0: 0, lambda a, c, *, b: 0):
        assert not accepts(changed, parameters)


def test_commands_flags_and_model_options(released):
    now = pin_release.interface()
    for name, command in released["commands"].items():
        assert now["commands"][name]["arguments"] == command["arguments"]
        assert now["commands"][name]["flags"].items() >= command["flags"].items()
    for name, options in released["model_options"].items():
        assert set(now["model_options"][name]) >= set(options)


@pytest.mark.parametrize("run", ["matrix", "table"])
def test_serving_signatures(release, released, run, tmp_path, exports_checked_here):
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
