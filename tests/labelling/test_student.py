"""Training on a teacher's rows, with and without rows from people, and `predict --ask`."""

import json

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import Classifier, DataNotice, InputError, labelling
from dela_tf.data import read_together
from tests.mock_teacher import failure, row_in
from tests.samples import tickets

pytestmark = pytest.mark.slow


def labelled(table, source):
    return table.rename(columns={"tags": "labels"}).assign(label_source=source)


def confused(table):
    """A poor teacher takes damage for delay, and delay for damage."""
    swapped = table["tags"].str.replace("damage", "?").str.replace("delay", "damage")
    return table.assign(tags=swapped.str.replace("?", "delay"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("taught"), tickets(290)
    labelled(rows, "model:good").to_csv(folder / "good.csv", index=False)
    labelled(confused(rows), "model:poor").to_csv(folder / "poor.csv", index=False)
    labelled(rows[:80], "person").drop(columns="label_source").to_csv(
        folder / "people.csv", index=False
    )
    labelled(tickets(400, seed=1), "").to_csv(folder / "test.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def poor_student(files):
    (fitted := Classifier(random_state=0).fit(dela_tf.read(files / "poor.csv"))).save(files / "run")
    return fitted


def test_sources_as_people_write_them(write):
    path = write("a.csv", "x,tags,by\n1,a,Human\n2,b,gpt-4o\n3,a,\n4,,\n5,[],model:m\n6,,model:m\n")
    with pytest.warns(DataNotice, match="'gpt-4o' are taken for models"):
        data = dela_tf.read(path, label_list="tags", label_source="by", blank_is_no=True)
    assert data.sources[[0, 1, 2, 4]].tolist() == ["person", "model:gpt-4o", "person", "model:m"]
    assert np.flatnonzero(data.sparse_labels.unlabelled).tolist() == [3, 5] and list(
        data.kinds
    ) == ["x"]
    whole = dela_tf.read(path, label_list="tags", label_source="model:m", ignore="by")
    assert whole.by_model.tolist() == [True, True, True, False, True, False]
    assert whole.schema.options.label_source is None
    with pytest.raises(InputError, match="no column 'who'"):
        dela_tf.read(path, label_list="tags", label_source="who")


def test_the_usual_columns_are_found_in_any_spelling(write):
    data = dela_tf.read(write("a.csv", "x,LABELS,Label Source\n1.5,a,model:m\n2.5,b,person\n"))
    assert (data.by_model.tolist(), data.feature_names) == ([True, False], ["x"])


def test_a_teachers_rows_give_agreement_and_no_promise(dela, files, poor_student, tmp_path):
    done = dela("train", files / "poor.csv", "--out", tmp_path / "run")
    assert "agreement with the teacher" in done.out and "validation" not in done.out
    assert "agreement with a model" in dela("evaluate", files / "run", files / "good.csv").out
    assert "agreement" not in dela("evaluate", files / "run", files / "test.csv").out
    dela("explain", files / "run", "--out", page := tmp_path / "r.html")
    assert "Agreement with the teacher" in page.read_text() and "are right" not in page.read_text()
    target = ("--min-precision", 0.6, "--out", tmp_path / "promised")
    for command in (
        ("train", files / "poor.csv"),
        ("calibrate", files / "run", files / "good.csv"),
    ):
        refused = dela(*command, *target)
        assert refused.code == 2 and "a person has labelled" in refused.err


def test_a_poor_teacher_cannot_drown_people_and_the_verdict_says_where_it_fails(
    dela, files, tmp_path
):
    done = dela("train", files / "poor.csv", files / "people.csv", "--out", run := tmp_path / "run")
    fitted = dela_tf.load(run)
    test = dela_tf.read(files / "test.csv", like=fitted.schema_)
    alone = Classifier(random_state=0).fit(dela_tf.read(files / "people.csv", label_list="labels"))
    assert fitted.score(test) > alone.score(test) - 0.01 > 0.85
    assert fitted.trained_.record["rows"] == {
        "training": 290,
        "by_model": 210,
        "validation": 80,
        "folds": 5,
    }
    f1 = {name: own["micro_f1"] for name, own in fitted.verdict_["figures"].items()}
    assert f1["teacher"]["interval"][1] < f1["both"]["value"] > f1["student"]["value"]
    assert {tag["label"] for tag in fitted.verdict_["weak_tags"]} == {"damage", "delay"}
    assert "people's rows alone" in done.out and "The teacher is weak on 'd" in done.out
    dela("explain", run, "--out", page := tmp_path / "r.html")
    assert 'id="verdict"' in page.read_text()


def test_people_correct_a_student_in_an_update(files, poor_student):
    new = labelled(tickets(80, seed=5), "person")
    updated = Classifier(random_state=0).fit(
        new[["message"]], new["labels"], start_from=poor_student
    )
    test = dela_tf.read(files / "test.csv", like=updated.schema_)
    assert updated.score(test) > poor_student.score(test) + 0.1
    assert "judged_by" not in updated.trained_.record
    with pytest.raises(InputError, match="'poor.csv' too"):
        Classifier().fit(dela_tf.read(files / "good.csv").take(slice(50)), start_from=updated)


def test_a_promise_rests_on_people_alone(files):
    data = read_together([files / "poor.csv", files / "test.csv"])
    fitted = Classifier(min_precision=0.8, random_state=0).fit(data)
    new = tickets(3000, seed=9)
    assert fitted.guarantee_["rows"] == 200
    assert fitted.evaluate(new, new["tags"])["micro_precision"] > 0.8


def test_examples_never_judge(files, write):
    table = labelled(tickets(60, seed=3), ["person:example"] * 25 + ["person"] * 35)
    data = read_together([files / "good.csv", write("p.csv", table.to_csv(index=False))])
    assert Classifier(random_state=0).fit(data).validation_rows_ == 35


def test_the_least_certain_rows_are_asked_marked_and_kept(
    dela, files, poor_student, teacher, tmp_path
):
    command = ("predict", files / "run", files / "test.csv", "--ask", 0.1, *teacher.flags, "--out")
    out = tmp_path / "a.csv"
    assert dela(*command, out).code == 0
    table, rows = pd.read_csv(out, keep_default_na=False), pd.read_csv(files / "test.csv")
    asked = table["asked"] == "answered"
    assert table["label_source"].tolist() == [
        "model:mock" if own else "model:dela" for own in asked
    ]
    assert set(map(row_in, teacher.requests)) == set(rows["message"][asked]) and asked.sum() == 40
    margins = abs(poor_student.predict_proba(rows) - poor_student.thresholds_).min(axis=1)
    assert margins[asked].mean() < margins[~asked].mean() / 1.5
    kept = dela_tf.read(tmp_path / "asked.csv")
    assert kept.by_model.all() and kept.table["message"].tolist() == rows["message"][asked].tolist()
    assert dela(*command, out).code == 0
    assert len(teacher.requests) == len(pd.read_csv(tmp_path / "asked.csv")) == 40


def test_the_models_own_answers_stand_if_the_teacher_is_down(
    dela, files, poor_student, teacher, tmp_path
):
    teacher.answer = lambda request: failure(503, "down")
    command = ("predict", files / "run", files / "test.csv", "--json")
    done = dela(*command, "--ask", 0.5, *teacher.flags, "--keep", tmp_path / "kept.csv")
    found, own = json.loads(done.out)["predictions"], json.loads(dela(*command).out)["predictions"]
    assert [row["labels"] for row in found] == [row["labels"] for row in own]
    assert sum(row["asked"] == "no answer" for row in found) == 200 and "own tags stand" in done.err
    assert len(teacher.requests) == 15 and not (tmp_path / "kept.csv").exists()


def test_asking_from_python(files, poor_student, teacher):
    rows = dela_tf.read(files / "test.csv").take(slice(20))
    tags, sources = labelling.ask(poor_student, rows, 1.0, labelling.Teacher(teacher.url, "mock"))
    assert set(sources) == {"model:mock"} and tags[0] == teacher.answer(teacher.requests[0])
