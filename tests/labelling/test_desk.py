"""The labelling job without its page and its model."""

import time
from contextlib import closing
from multiprocessing import active_children

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import Classifier, InputError
from dela_tf.data import read_together
from dela_tf.data.row_keys import content_keys
from dela_tf.labelling.checking.choosing import most_useful
from dela_tf.labelling.checking.desk import ConflictError, Desk
from dela_tf.labelling.checking.lessons import Pupil
from dela_tf.labelling.checking.tutor import Tutor
from tests.samples import CUES, tickets


@pytest.fixture
def rows(tmp_path):
    table = tickets(400).drop_duplicates("message")
    table[["message"]].to_csv(tmp_path / "rows.csv", index=False)
    return table


@pytest.fixture
def opened(tmp_path):
    def desk(name="rows.csv"):
        data = dela_tf.read(tmp_path / name, label_descriptions=CUES, keep_cells=True)
        return Desk(data, tmp_path / "out.csv", 0.25)

    return desk


def work(desk, rows, count):
    """Give the true tags, and return the cards."""
    cards, truth = [], rows.set_index("message")["tags"]
    for _ in range(count):
        cards.append(card := desk.next_card("tab"))
        tags = truth[card["html"].split("<bdi>")[1].split("</bdi>")[0]]
        desk.decide(int(card["key"]), card["revision"], [t for t in tags.split("|") if t != "[]"])
    return cards


def test_only_random_rows_judge_and_they_come_without_the_teachers_tags(rows, opened, tmp_path):
    taught = rows.rename(columns={"tags": "labels"}).assign(label_source="model:m")
    taught.to_csv(tmp_path / "taught.csv", index=False)
    cards = work(desk := opened("taught.csv"), rows, 100)
    assert [card["kind"] for card in cards] == (["chosen"] * 3 + ["random"]) * 25
    assert {(c["kind"], c["by"]) for c in cards} == {("chosen", "teacher"), ("random", "")}
    assert not any(card["suggestions"] for card in cards[3::4])
    assignment = desk.assignment()
    desk.take_in(assignment, lesson := Pupil().learn(assignment.job))
    assert (lesson.progress["rows"], lesson.progress["random"]) == (100, 25)
    assert desk.next_card("new")["by"] == "model" and opened().state()["curve"] == [lesson.progress]
    fitted = Classifier(random_state=0).fit(dela_tf.read(tmp_path / "out.csv"))
    assert fitted.trained_.record["rows"] == {"training": 100, "validation": 25, "folds": 5}


def test_the_model_still_suggests_after_a_first_row_without_tags(rows, opened):
    work(desk := opened(), rows.assign(tags="[]"), 1)
    job = desk.assignment().job
    assert len(job.people) == 1 and not job.people.y.any()
    assert len(Pupil().learn(job).suggestions) > 100


def test_chosen_rows_carry_no_promise(messages, rows, opened, tmp_path):
    work(opened(), rows, 3)
    chosen = dela_tf.read(tmp_path / "out.csv", like=messages.classifier.schema_)
    with pytest.raises(InputError, match="drawn at random"):
        messages.classifier.calibrate(chosen, min_precision=0.5)


def test_edits_in_a_spreadsheet_are_kept(rows, opened, tmp_path):
    first = work(desk := opened(), rows, 6)
    table = pd.read_csv(out := tmp_path / "out.csv").assign(remark="mine")
    table.loc[0, "labels"], table.loc[1, "message"] = "login|brand new", "a row of my own, typed in"
    table[::-1].to_csv(out, index=False, sep=";", encoding="utf-8-sig")
    with pytest.raises(ConflictError):
        desk.decide(int(first[0]["key"]), first[0]["revision"], [])
    work(desk := opened(), rows, 2)
    kept = pd.read_csv(out, keep_default_na=False)
    assert kept["remark"].tolist() == ["mine"] * 6 + [""] * 2 and len(set(kept["message"])) == 8
    assert set(kept["labels"][5].split("|")) == {"login", "brand new"}
    assert (
        "brand new" in [tag for tag, *_ in desk.tags()] and len(desk.assignment().job.people) == 8
    )


def test_formulas_stay_text_and_come_back_as_they_were(write, opened, tmp_path):
    texts = [
        "=SUM(A1) is on the invoice today",
        "- a list of late things",
        "'=it was quoted before",
    ]
    write("odd.csv", pd.DataFrame({"message": texts}).to_csv(index=False))
    desk = opened("odd.csv")
    desk.edit_tag(None, "@home", "")
    while card := desk.next_card("tab"):
        desk.decide(int(card["key"]), "", ["@home"])
    assert all(
        line[0] == "'" and ",'@home," in line
        for line in (tmp_path / "out.csv").read_text().splitlines()[1:]
    )
    assert sorted((data := dela_tf.read(tmp_path / "out.csv")).table["message"]) == sorted(texts)
    assert data.label_names == ["@home"] and opened("odd.csv").next_card("tab") is None
    both = read_together([tmp_path / "out.csv"] * 2)
    assert len(set(content_keys(both))) == 3


def test_a_rename_reaches_every_row_and_outlasts_the_run(rows, opened, tmp_path):
    work(desk := opened(), rows, 12)
    for old, name in (("delay", "slow"), ("slow", "slow, or lost")):
        desk.edit_tag(old, name, "late")
    with pytest.raises(InputError, match="was called"):
        desk.edit_tag(None, "Delay", "")
    assert [tag for tag, *_ in opened().tags()] == ["billing", "damage", "slow, or lost", "login"]
    assert "slow, or lost" in dela_tf.read(tmp_path / "out.csv").label_names


def test_a_file_that_is_not_ours_is_refused_and_kept(rows, opened, write):
    path = write("out.csv", content := "message,labels\nsome words of mine here,a\n")
    with pytest.raises(InputError, match="was not written by"):
        opened()
    assert path.read_text() == content


def test_rare_tags_and_disagreements_are_chosen_first():
    scores, disputed = np.array([[0.6, 0], [0.6, 0], [0.05, 0.6], [0, 0]]), np.zeros((4, 2), bool)
    disputed[1, 0] = True
    assert most_useful(scores, disputed, np.array([30, 1]), 3) == [2, 1, 0]


def test_labelling_goes_on_when_the_models_process_dies(rows, opened):
    with closing(tutor := Tutor(desk := opened(), False)):
        for round_ in (1, 2):  # The next decision starts a new process.
            while not (children := [p for p in active_children() if "Spawn" in p.name]):
                time.sleep(0.01)
            children[0].kill()
            while "has stopped" not in tutor.status:
                time.sleep(0.01)
            tutor.status = ""
            work(desk, rows, 1)
            assert desk.state()["decided"] == round_


def test_chosen_rows_do_not_set_the_number_of_tags(write):
    rich = tickets(90, seed=1, share=0.8).assign(label_source="person:chosen")
    table = pd.concat([rich, tickets(30, seed=2).assign(label_source="person:random")])
    pool = tickets(300, seed=3).assign(tags="")
    path = write(
        "a.csv", pd.concat([table, pool]).rename(columns={"tags": "labels"}).to_csv(index=False)
    )
    assert Classifier(random_state=0).fit(dela_tf.read(path)).predict(pool).sum(axis=1).mean() < 1.4
