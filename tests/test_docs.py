"""Fenced code in the manual is run. Indented commands, which take too long, are parsed."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import typer

from dela_tf.cli.main import app
from dela_tf.training import recipes
from tools.docs import models_page, reference_page, results_page

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(text):
    lines = re.findall(r"^ *(?:\w+=\S+ +)*dela (.*?)&?$", text.replace("\\\n", ""), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def test_fenced_code_runs(tmp_path, monkeypatch, dela, tiny_defaults):
    """In one folder, since later pages use the RUN that the README makes."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    default = recipes.RECIPES["default"]
    short = replace(default, options=lambda *given: {**default.options(*given), "epochs": 3})
    monkeypatch.setitem(recipes.RECIPES, "default", short)
    done = []
    for page in PAGES:
        names = {}
        for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.S):
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
                continue
            assert len(commands(code)) == len(code.splitlines()), "only dela commands can be run"
            for arguments in commands(code):
                if arguments in done:
                    continue
                done.append(arguments)
                result = dela(*arguments)
                assert result.code == 0, (page.name, arguments, result.err)
    made = {"tagged.csv", "report.html", "audit.csv", "tickets.tflite", "orders.tflite", "logs"}
    assert made <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("docs/tutorials/*.md"))], ids=lambda page: page.name
)
def test_commands_parse_and_links_lead_somewhere(page):
    text, known = page.read_text("utf-8"), typer.main.get_command(app).commands
    indented = re.findall(r"^    .*\n", text, re.M)
    for name, *arguments in commands("".join(indented)):
        known[name].make_context(name, arguments)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings]


@pytest.mark.parametrize("path", results_page.PAGES, ids=lambda path: path.name)
def test_the_figures_are_those_that_the_result_files_hold(path):
    page = path.read_text("utf-8")
    assert results_page.refreshed(page) == page
    assert results_page.refreshed(page.replace("0.3", "0.9")) != page.replace("0.3", "0.9")


def test_the_generated_pages_show_what_the_code_says():
    page = models_page.PAGE.read_text("utf-8")
    assert models_page.refreshed(page) == page
    assert reference_page.page() == reference_page.PAGE.read_text("utf-8")
