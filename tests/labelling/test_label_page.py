"""`dela label` in a real browser."""

import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import expect

import dela_tf
from tests.samples import CUES, MARKUP, table_task, tickets
from tests.tiny_encoders import write_picture_task

pytestmark = pytest.mark.slow
PATIENT = {"timeout": 240_000}


@contextmanager
def labelling(data, *flags, port=0):
    command = [sys.executable, "-m", "dela_tf", "label", data, "--out", data.with_name("out.csv")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--port", str(port), *flags], **pipes) as process:
        try:
            line = next(line for line in process.stderr if line.startswith(("Open", "Error")))
            process.url, process.port = re.search(r"http://[\d.]+:(\d+)/", line).group(0, 1)
            yield process
        finally:
            process.kill()


def press(tab, *keys):
    for key in keys:
        expect(tab.locator("body")).to_have_attribute("aria-busy", "false")
        tab.keyboard.press(key) if len(key) == 1 or key.istitle() else tab.keyboard.type(key)
    expect(tab.locator("body")).to_have_attribute("aria-busy", "false")


def saved(folder):
    return pd.read_csv(folder / "out.csv", keep_default_na=False)


def ticked(tab):
    return tab.eval_on_selector_all("#tags input:checked", "boxes => boxes.map(box => box.value)")


@pytest.fixture
def texts(tmp_path, write):
    rows = tickets(200)[["message"]] + f" {MARKUP}"
    rows.to_csv(tmp_path / "rows.csv", index=False)
    tags = write("tags.json", json.dumps({**CUES, MARKUP: "<b>shout</b>"}))
    return tmp_path / "rows.csv", "--label-descriptions", tags, "--no-encoder"


@pytest.fixture(params=["text", "table", "pictures"])
def any_rows(request, texts, tmp_path, picture_preset):
    """The arguments for rows of each kind. Each row shows markup, in a cell or in a file's name."""
    path, *tags, no_encoder = texts
    if request.param == "table":
        table = table_task(60)[0]
        table.assign(city=table["city"].fillna("") + MARKUP).to_csv(path, index=False)
    if request.param != "pictures":
        return path, *tags, no_encoder
    names = pd.read_csv(write_picture_task(tmp_path, rows=30))["photo"]
    marked = names.str.replace("/", f"/{MARKUP}")
    for old, new in zip(names, marked, strict=True):
        (tmp_path / old).rename(tmp_path / new)
    marked.to_csv(path, index=False)
    return path, *tags, "--encoder", picture_preset


def shown(tab):
    return tab.get_attribute("#row", "data-key")


def test_undo_and_markup_on_a_narrow_screen(any_rows, tab, tmp_path):
    tab.set_viewport_size({"width": 390, "height": 800})
    with labelling(*any_rows) as server:
        tab.goto(server.url)
        press(tab)
        first, row = shown(tab), tab.locator("#row")
        assert row.get_by_text(MARKUP).or_(row.get_by_alt_text(MARKUP)).count() == 1
        expect(tab.locator("#tags")).to_contain_text("<b>shout</b>")
        assert tab.locator("[onerror]").count() == 0
        press(tab, "/", "ONERROR", "Enter", "Enter")
        assert shown(tab) != first and saved(tmp_path)["labels"].tolist() == [MARKUP]
        press(tab, "u")
        assert (shown(tab), ticked(tab)) == (first, [MARKUP])
        assert not (tmp_path / "out.csv").exists()
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert tab.faults == []


def test_text_from_the_keyboard_to_a_run(texts, tab, tmp_path):
    before = texts[0].read_bytes()
    with labelling(*texts) as server:
        tab.goto(server.url)
        expect(tab.locator("#row")).to_contain_text(MARKUP)
        first = tab.text_content("#row")
        press(tab, "1", "/", "ONERROR", "Enter", "Enter")
        assert saved(tmp_path).values.tolist() == [[first, f"billing|{MARKUP}", "person:chosen"]]
        press(tab, "u")
        assert tab.text_content("#row") == first and not (tmp_path / "out.csv").exists()
        press(tab, "/", "billing", "Enter", "Enter", "s")
        assert saved(tmp_path)["labels"].tolist() == [MARKUP, ""]
        press(tab, "e", "alert img", "Escape")

        tab.wait_for_selector("#status[data-current=true]", **PATIENT)
        press(tab, "Enter")
        expect(tab.locator("#kind")).to_contain_text("The model suggests")
        press(tab, "Enter")
        expect(tab.locator("#kind")).to_contain_text("drawn at random")
        assert ticked(tab) == [] and tab.locator("#tags mark").count() == 0

        press(tab, "e", first)
        expect(tab.locator("#earlier li")).to_have_count(1)
        press(tab, "Enter")
        assert (tab.text_content("#row"), ticked(tab)) == (first, [MARKUP])
        press(tab, "1", "Enter")
        assert saved(tmp_path)["labels"][0] == "[]" and tab.locator("main img").count() == 0

        tab.click("#finish")
        expect(tab.locator("#commands")).to_contain_text("dela export", **PATIENT)
        assert server.wait(60) == 0 and "Next: dela export" in server.stdout.read()
    assert dela_tf.load(tmp_path / "out-run").label_names_ == [*CUES, MARKUP]
    assert tab.faults == [] and all(address.startswith(server.url) for address in tab.addresses)
    assert texts[0].read_bytes() == before


def test_a_kill_loses_nothing_and_the_page_says_so(any_rows, tab, tmp_path):
    with labelling(*any_rows) as server:
        tab.goto(server.url)
        press(tab, "1", "Enter", "2")
        second, chosen = shown(tab), ticked(tab)
        tab.reload()
        expect(tab.locator("#row")).to_have_attribute("data-key", second)
        press(tab, "2")
    press(tab, "Enter")
    expect(tab.locator("#problem")).to_contain_text("Nothing was saved")
    assert (shown(tab), ticked(tab), len(saved(tmp_path))) == (second, chosen, 1)
    with labelling(*any_rows, port=server.port):
        press(tab, "Enter")
        expect(tab.locator("#problem")).to_be_empty()
    assert saved(tmp_path)["labels"].tolist() == ["billing", "damage"]


def test_two_tabs_cannot_overwrite_each_other(any_rows, tab, tmp_path):
    with labelling(*any_rows) as server:
        other = tab.context.browser.new_page()
        for page in (tab, other):
            page.goto(server.url)
            press(page)
        assert shown(tab) != shown(other)
        press(tab, "/", "billing", "Enter", "Enter")
        for page in (tab, other):
            press(page, "e", "Enter")
        press(tab, "/", "login", "Enter", "Enter")
        press(other, "1", "Enter")
        expect(other.locator("#problem")).to_contain_text("changed elsewhere")
        assert saved(tmp_path)["labels"].tolist() == ["billing|login"] == ["|".join(ticked(other))]


def test_two_processes_and_other_sites(texts, tmp_path, dela):
    with labelling(*texts) as server:
        assert "Another process" in dela("label", *texts, "--out", tmp_path / "out.csv").err
        own = {"Content-Type": "application/json"}
        for headers in (
            {},
            {**own, "Origin": "http://example.org"},
            {**own, "Host": "example.org"},
        ):
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.urlopen(urllib.request.Request(f"{server.url}state", b"{}", headers))
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.urlopen(f"{server.url}rows.csv")
    assert "overwrite the input" in dela("label", *texts, "--out", texts[0]).err


def test_a_table_without_tags_on_a_narrow_screen(tab, tmp_path):
    table_task(60)[0].to_csv(path := tmp_path / "rows.csv", index=False)
    tab.set_viewport_size({"width": 390, "height": 800})
    with labelling(path, "--no-encoder") as server:
        tab.goto(server.url)
        press(tab, "/", "a new tag " * 9, "Enter", "Enter")
        expect(tab.locator("#row dt")).to_contain_text(["city", "note"])
        tab.get_by_label("Edit a new tag").click()
        tab.get_by_label("Name").fill("old")
        press(tab, "Enter")
        expect(tab.get_by_role("checkbox", name="old")).to_be_visible()
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert saved(tmp_path)["labels"].tolist() == ["old"] and saved(tmp_path).columns[0] == "id"


def test_pictures(tab, tmp_path, picture_preset, write):
    table = pd.read_csv(path := write_picture_task(tmp_path, rows=30))
    table[["photo"]].to_csv(path, index=False)
    tags = write("tags.txt", "red\ngreen\nblue\n")
    with labelling(path, "--label-descriptions", tags, "--encoder", picture_preset) as server:
        tab.goto(server.url)
        for _ in range(12):
            press(tab)
            name = tab.get_attribute("#row img", "alt")
            wanted = table.set_index("photo")["tags"][f"photos/{name}"].split("|")
            for tag in ("red", "green", "blue"):
                tab.get_by_role("checkbox", name=tag).set_checked(tag in wanted)
            press(tab, "Enter")
        tab.wait_for_selector("#status[data-current=true]:text('12 checked')", **PATIENT)
        press(tab, "s")
        expect(tab.locator("#kind")).to_contain_text("The model suggests")
        assert tab.evaluate("document.querySelector('#row img').naturalWidth") > 0
    data = dela_tf.read(tmp_path / "out.csv")
    assert (data.kinds, len(data), tab.faults) == ({"photo": "image"}, 13, [])
