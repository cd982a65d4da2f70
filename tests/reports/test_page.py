import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from dela_tf import Classifier
from dela_tf.cli.explain import explain
from dela_tf.data.conform import from_memory
from dela_tf.data.options import ReadOptions
from dela_tf.reports.page import write_report
from tests.samples import CUES, matrix_task, tickets, write_table_task

LABELS = ["<script>alert(1)</script>", r"$\frac{$", "a & b", "猫\x07", "{{ 7 * 7 }}", "never"]
COLUMN = '"><img src=x onerror=alert(2)>'


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    x, y = matrix_task(rows=400, features=4)
    y[:, -1] = 0
    table = pd.DataFrame(x, columns=[COLUMN, "$b$", "c", "d"])
    data = from_memory(table, pd.DataFrame(y, columns=LABELS), ReadOptions())
    with pytest.warns(UserWarning, match="never vary"):
        classifier = Classifier(epochs=3, random_state=0).fit(data)
    write_report(classifier, path := tmp_path_factory.mktemp("page") / "r.html", data, row=3)
    return path


def test_names_stay_text_in_the_page_and_in_its_plots(page):
    html = page.read_text("utf-8")
    assert (html.count("<script"), "<img src=x" in html) == (1, False)
    assert not re.search(r"(src|href)=\"(?!data:)", html)
    pictures = map(base64.b64decode, re.findall(r"base64,([^\"]+)", html))
    texts = {text for svg in pictures for text in ElementTree.fromstring(svg).itertext()}
    assert texts >= {*LABELS[:3], "猫\\x07"} and "&gt;&lt;img src=x onerror=alert(2)&gt;" in html


def test_it_opens_in_a_browser_and_sorts(page, tab):
    tab.goto(page.as_uri())

    def column(number):
        return tab.locator(f"#labels td:nth-child({number}):visible").all_text_contents()

    assert set(column(1)) == {name.replace("\x07", "\\x07") for name in LABELS}
    for falling in (False, True):
        tab.click("#labels button:text-is('AUC')")
        *figures, last = column(7)
        assert (figures, last) == (sorted(figures, key=float, reverse=falling), "n/a")
    tab.click("#labels button:text-is('support')")
    assert column(2) == sorted(column(2), key=int)
    tab.fill("#filter", "A & B")
    assert column(1) == ["a & b"]
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert tab.faults == []
    assert [url for url in tab.addresses if not url.startswith("data:")] == [page.as_uri()]


def test_the_command_needs_no_data_and_explains_a_row_of_some(dela, table_classifier, tmp_path):
    table_classifier.save(run := tmp_path / "run")
    command = ["explain", run, "--out", out := tmp_path / "report.html"]
    assert dela(*command).code == 0
    html = out.read_text("utf-8")
    assert f"{table_classifier.validation_metrics_['average_precision']:.4f}" in html
    assert all(part in html for part in ("city = Oslo", "latent features", "Calibration"))
    data = ["--data", write_table_task(tmp_path / "t.csv", 40, seed=2), "--label-list", "tags"]
    assert "only 40 rows" in dela(*command, *data, "--row", 41).err
    assert dela(*command, *data, "--row", 40).code == 0
    assert "row 40" in out.read_text("utf-8")


def test_a_solvers_model_with_one_label_and_no_validation_rows(tmp_path):
    x, y = matrix_task(rows=30, labels=1)
    classifier = Classifier("linear", validation_fraction=0).fit(x, y)
    write_report(classifier, path := tmp_path / "r.html")
    assert "held out no rows" in path.read_text("utf-8")
    write_report(classifier, path, from_memory(x, np.where(y, 1, np.nan), ReadOptions()))
    assert "(30 rows)" in path.read_text("utf-8")


@pytest.fixture(scope="module")
def ticket_page(messages, tmp_path_factory):
    rows, folder = tickets(400, 3, {**CUES, "refund": "money"}), tmp_path_factory.mktemp("tickets")
    rows.loc[0, "tags"] = "?"
    rows.to_csv(folder / "rows.csv", index=False)
    explain.__wrapped__(messages.run, folder / "r.html", {}, str(folder / "rows.csv"))
    return rows, folder / "r.html"


def test_every_mistake_of_a_chosen_tag_can_be_reached(messages, ticket_page, tab):
    rows, path = ticket_page
    applied = ["delay" in tags for tags in messages.classifier.predict_labels(rows)]
    wrong = np.flatnonzero((applied != rows["tags"].str.contains("delay")) & (rows["tags"] != "?"))
    tab.goto(path.as_uri())
    assert tab.locator("#mistakes > li:visible").count() == 16 < len(wrong)
    tab.select_option("#chosen", label=f"delay ({len(wrong)})")
    listed = tab.locator("#mistakes > li:visible .row").all_text_contents()
    assert sorted(listed) == sorted(rows["message"][wrong])
    assert "refund" in tab.text_content("#unknown")
    assert "not labelled" in tab.text_content("#prediction")


def test_the_report_fits_a_phone_and_follows_dark_mode(ticket_page, tab):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.emulate_media(color_scheme="dark")
    tab.goto(ticket_page[1].as_uri())
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(23, 25, 28)"
    assert tab.evaluate("[...document.querySelectorAll('.chart img')].every(i => i.width > 550)")


def test_a_model_from_names_says_what_it_is_and_a_search_puts_names_first(tab, tmp_path):
    cues = {"script": "java code", "card_lost_or_stolen": "gone", "java_beans": "b", "java": "j"}
    texts = pd.DataFrame({"text": [f"{word} java" for word in "code gone beans lost".split()] * 9})  # noqa: SIM905
    fitted = Classifier(encoder=False, text=["text"], label_descriptions=cues).fit(texts)
    write_report(fitted, path := tmp_path / "r.html")
    tab.goto(path.as_uri())
    assert "has seen no labelled row" in tab.text_content("body")
    for wanted, first in (("java", "java"), ("lost stolen", "card_lost_or_stolen")):
        tab.fill("#filter", wanted)
        assert tab.locator("#labels td:first-child:visible").first.text_content() == first
