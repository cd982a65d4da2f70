"""The checks that every data set passes through, whichever reader made it."""

import numpy as np
import pytest

from dela_tf import InputError, Stream, read
from dela_tf.data.layouts import LAYOUTS
from tests.data.test_layouts import SEEN, SURVEYS, TEXTS, put, table, voc_file

TAGS = ["a", "b", "a|c"] * 10


def tagged(tags, **more):
    return table(["text", "tags", *more], *zip(TEXTS, tags, *more.values(), strict=True))


LIST = {"label_list": "tags"}
MISREADS = {
    "common-label": (tagged([f"{tag}|(none)" for tag in TAGS]), LIST, "on 30 of the 30"),
    "unique-labels": (tagged([f"r{k}" for k in range(30)]), LIST, "a tag of its own"),
    "option-columns": (
        tagged(["yes", "no"] * 15, late=["no", "yes", "yes"] * 10),
        LIST,
        "With --labels tags --labels late in place of --label-list, it has 30 rows",
    ),
    "joined-labels": (tagged(['["a"]', '["b"]', '["a;b"]'] * 10), LIST, "made of other tags. If"),
    "joined-labels, by a word": (
        tagged(["a", "b", "c, a and b", "c", "a and b"] * 6),
        LIST,
        "'a and b' are made",
    ),
    "stray-marks": (
        tagged(["a;#b", "b;#a", "a", "b", "c"] * 6),
        LIST,
        "With --tag-separator ';#', it has",
    ),
    **{
        f"remarks, {form(0)}": (tagged(list(map(form, range(30)))), LIST, "share their name")
        for form in (
            lambda k: f"a ({50 + k}%)|b: 0.{k}",
            lambda k: f"a={('yes', 'no')[k % 2]};b={('yes', 'no')[k % 3 > 0]}",
            lambda k: f"[{'x '[k % 2]}] a|[{'x '[k % 3 > 0]}] b",
            lambda k: f"1. {'ab'[k % 2]}|2. {'ba'[k % 2]}" if k % 3 else "1. c",
            lambda k: f"{'ab'[k % 2]} 0.1 {k} 20 20|c 1 2 3 {k}",
            lambda k: f"{'not_' * (k % 2)}a|{'not_' * (k % 3 > 0)}b",
        )
    },
    "tags-as-inputs": (
        tagged(["a", "b", "c"] * 10, second=["b", "", "a"] * 5 + ["", "c", ""] * 5),
        LIST,
        "'second' hold the names of tags",
    ),
    "empty-rows": (
        table(["text", "tags"], *([text * (tag == "a"), tag] for text in TEXTS for tag in "ab")),
        LIST,
        "30 rows have one tag, and no input",
    ),
    **{
        f"first-row, {tag}": (tagged([tag, *TAGS[1:]]), LIST, "second header row")
        for tag in ("list[str]", "Which topics apply?")
    },
    "cut-names": (tagged(["a;7", "b;9", "a;7;b;9"] * 10), LIST, "the tags' ids"),
    "one-tag-a-row": (
        table(["text", "tags"], *([text, tag] for text in TEXTS for tag in "ab")),
        LIST,
        "deny each other",
    ),
    "unused-flag": (tagged(TAGS), {**LIST, "hierarchy": "/"}, "--hierarchy had no effect"),
    "header": (
        table(*([f"{t}."] for t in TEXTS)),
        {"label_descriptions": ["a"]},
        "With --no-header",
    ),
    "repeated-rows": (
        tagged(TAGS) + tagged(["[]"] * 30).partition("\n")[2],
        LIST,
        "both with tags and without",
    ),
}


@pytest.mark.parametrize("case", MISREADS)
def test_a_symptom_stops_reading_until_it_is_accepted(write, case):
    (content, options, cause), check = MISREADS[case], case.partition(",")[0]
    with pytest.raises(InputError, match=f"{cause}.*--accept {check}"):
        read(path := write("a.csv", content), **options)
    with pytest.raises(InputError, match=f"--accept {check}"):
        Stream(path, **options).whole()
    accepted = read(path, accept=check, **options)
    assert len(read(path, like=accepted.schema)) == len(accepted)
    assert not accepted.schema.options.accept


@pytest.mark.parametrize(
    "tags",
    [
        ["c", "c#", "c++|c", ".net|c#", "sql"] * 6,
        [f"Article {k}|{'ab'[k % 2]}" for k in range(30)],
        [f"E{k}.{k % 3}|{'ab'[k % 2]}" for k in range(30)],
        ["rare", *TAGS[1:]],
        [f"GO:{7000 + k % 9}|HP:{1200 + k % 7}" for k in range(30)],
        ["-1", "1", "+1|2", "-2", "2"] * 6,
    ],
)
def test_tags_with_marks_and_numbers_of_their_own_raise_no_question(write, tags):
    names = read(write("a.csv", tagged(tags)), **LIST).label_names
    assert set(names) == {tag for own in tags for tag in own.split("|")}


@pytest.mark.parametrize("named", ["second", "SECOND", "sec*"])
def test_a_column_whose_kind_is_stated_raises_no_question(write, named):
    data = read(write("a.csv", MISREADS["tags-as-inputs"][0]), category=named, **LIST)
    assert data.kinds["second"] == "category"


def test_an_input_may_share_its_values_with_the_tags(write):
    plans = ["free", "team", "team", "free", "team"] * 6
    data = read(write("a.csv", tagged(["free|a", "team", "a"] * 10, plan=plans)), **LIST)
    assert data.kinds["plan"] == "category"


def test_a_file_beside_each_picture_is_asked_about_though_tags_are_described(tmp_path):
    for k in range(3):
        put(tmp_path / f"{k}.png", k)
        put(tmp_path / f"{k}.json", '{"shapes": [{"label": "cat"}]}')
    with pytest.raises(InputError, match="'0.json'.* would not be read"):
        read(tmp_path, label_descriptions=["cat", "dog"])
    assert len(read(tmp_path, label_descriptions=["cat", "dog"], accept="unread-files")) == 3


def test_folders_that_join_their_tags_are_asked_about(tmp_path):
    for k, place in enumerate(["cat", "dog", "cat+dog"]):
        put(tmp_path / place / "a.png", k)
    with pytest.raises(InputError, match=r"With --tag-separator \+, it has 3 rows"):
        read(tmp_path)
    assert read(tmp_path, tag_separator="+").y.sum() == 4
    with pytest.raises(InputError, match="--label-list had no effect"):
        read(tmp_path, tag_separator="+", label_list="kinds")


@pytest.fixture
def no_layouts():
    kept = LAYOUTS.copy()
    LAYOUTS.clear()
    yield
    LAYOUTS.extend(kept)


def test_without_a_tools_layout_the_checks_still_stop_its_files(no_layouts, write, tmp_path):
    content, column = SURVEYS["SurveyMonkey"]
    with pytest.raises(InputError, match="second header row"):
        read(write("a.csv", content), label_list=column, blank_is_no=True)
    for k, seen in enumerate(SEEN):
        put(tmp_path / f"set/JPEGImages/{k}.png", k)
        put(tmp_path / f"set/Annotations/{k}.xml", voc_file(seen))
    with pytest.raises(InputError, match="would not be read"):
        read(tmp_path / "set")
    with pytest.raises(InputError, match="a tool's folders"):
        read(tmp_path / "set", accept="unread-files")


@pytest.mark.parametrize(
    "units", [["", "", "kg", "\u00b0C"], ["(text)", "-", "[kg]", ""], ["", "", "-", ""]]
)
def test_a_row_of_units_is_skipped(write, units):
    lines = tagged(TAGS, mass=np.arange(30) / 4, heat=np.arange(30) % 7).splitlines(True)
    clean = read(write("a.csv", "".join(lines)), **LIST)
    data = read(write("b.csv", "".join([lines[0], table(units), *lines[1:]])), **LIST)
    assert data.table.equals(clean.table) and (data.y == clean.y).all()


def test_a_first_row_with_a_wrong_number_is_no_row_of_units(write):
    with pytest.raises(InputError, match="line 2"):
        read(write("a.csv", tagged(TAGS, mass=["heavy", *np.arange(29) / 4])), **LIST)


def test_tags_that_differ_in_case_take_their_commonest_spelling(write):
    path = write("a.csv", tagged(["Late|b", "Late", "LATE.", "\uff4cate|b", "b"] * 6))
    data = read(path, **LIST)
    assert data.label_names == ["Late", "b"] and data.y.sum(axis=0).tolist() == [24, 18]
    assert (Stream(path, **LIST).whole().y == data.y).all()
    assert (read(path, like=data.schema).y == data.y).all()
    apart = read(path, accept="case", **LIST)
    assert len(apart.label_names) == 4 and (read(path, like=apart.schema).y == apart.y).all()


def test_a_question_in_a_header_is_no_row(write):
    content = table(["plan", "Please tell us what you think of us."], *(["free", t] for t in TEXTS))
    assert len(read(write("a.csv", content), label_descriptions=["a"])) == len(TEXTS)
