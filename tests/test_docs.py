import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8"), re.S
    )
    exec("\n".join(blocks), names := {})
    assert (names["version"] / "saved_model.pb").is_file()
    assert names["report"]["largest_difference"] < 0.1


def test_the_results_page_shows_what_the_result_files_hold():
    from tools import results_page

    page = results_page.PAGE.read_text("utf-8")
    assert results_page.refreshed(page) == page
    assert results_page.refreshed(page.replace("0.3", "0.9")) != page.replace("0.3", "0.9")


def test_the_models_page_shows_what_the_classes_say():
    from tools import models_page

    page = models_page.PAGE.read_text("utf-8")
    assert models_page.refreshed(page) == page
