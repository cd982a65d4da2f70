"""Runs each tutorial, and holds what it prints against the page."""

import doctest
import re
import shlex
import shutil
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.serving.test_server import served

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
FIGURE = re.compile(r"\b[01]\.\d{2,}")


def page(name):
    return (ROOT / f"docs/tutorials/{name}.md").read_text("utf-8")


def agrees(shown, printed):
    """`...` stands for any text, and a figure may differ by 0.04 on another machine."""
    shown, printed = (" ".join(text.split()) for text in (shown, printed))
    parts = (map(re.escape, FIGURE.split(part.strip())) for part in shown.split("..."))
    found = re.fullmatch(".*?".join(map(r"([01]\.\d+)".join, parts)), printed)
    pairs = zip(FIGURE.findall(shown), found.groups(), strict=True) if found else ()
    return bool(found) and all(abs(float(a) - float(b)) <= 0.04 for a, b in pairs)


def test_the_comparison_can_fail():
    assert agrees("f1  0.91\n...\nSaved", "f1 0.93\nmore\nSaved")
    assert not agrees("f1 0.91", "f1 0.80") and not agrees("1,billing", "1,login")


@pytest.fixture
def follow(tmp_path, monkeypatch, dela):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    servers = []

    def curl(shown, _, url, *body):
        url = url.replace("127.0.0.1:8501", servers[-1].address)
        for _ in range(60):  # A new version takes a moment to load.
            printed = (
                urllib.request.urlopen(url, body[1].encode() if body else None).read().decode()
            )
            if body or agrees(shown, printed):
                break
            time.sleep(1)
        return printed

    def run(name):
        blocks = "".join(re.findall(r"```console\n(.*?)```", page(name), re.S))
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$\n].*\n)*)", blocks, re.M):
            program, *words = shlex.split(command)
            if words[0] == "serve":
                servers.append(stack.enter_context(served(*words[1:-1])))
                continue
            if program == "dela":
                result = dela(*words)
                assert result.code == 0, result.err
                printed = result.out
            elif program == "head":
                printed = "\n".join(Path(words[2]).read_text().splitlines()[: int(words[1])])
            else:
                printed = curl(shown, *words)
            assert agrees(shown, printed), (command, printed)

    with ExitStack() as stack:
        yield run


@pytest.mark.downloads
def test_from_tag_names_to_a_served_model(follow, monkeypatch):
    from tests.encoders.test_real_encoders import fetched

    monkeypatch.delenv("DELA_TEXT_ENCODER")
    fetched("minilm")
    follow("from-tag-names")


def test_from_labelled_data_to_a_deployment(follow):
    follow("from-labelled-data")
    follow("tf-serving")


def test_dela_in_keras(tmp_path, monkeypatch):
    class Checker(doctest.OutputChecker):
        def check_output(self, want, got, optionflags):
            return agrees(want, got)

    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(page("keras"), {}, "keras.md", None, 0)
    failed, tried = doctest.DocTestRunner(Checker()).run(examples)
    assert tried > 20 and not failed
