"""The README's steps for each kind of column, and the manual's labelling loop."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import dela_tf
from dela_tf import lite
from tests import mock_teacher
from tests.samples import CUES, tickets
from tests.serving.test_server import PREDICT, ask, served
from tests.tiny_encoders import write_picture_task

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path, monkeypatch, tiny_defaults):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(CUES.items(), columns=["label", "description"]).to_csv("tags.csv", index=False)
    return tmp_path


def succeeds(dela, *arguments):
    done = dela(*arguments)
    assert done.code == 0, done.err
    return done


def truth(table, names):
    return np.array([[name in tags.split("|") for name in names] for tags in table["tags"]])


@pytest.mark.parametrize("columns", [["message"], ["message", "days", "plan"]], ids=len)
def test_from_descriptions_through_a_teacher_to_a_server(dela, folder, columns):
    rows = tickets(260).assign(days=np.arange(260) % 9 * 1.5, plan=np.resize(["free", "plus"], 260))
    rows[:200][columns].to_csv("messages.csv", index=False)
    described = ("--label-descriptions", "tags.csv")

    def answer(request):
        return [tag for tag, cue in CUES.items() if cue in mock_teacher.row_in(request)]

    with mock_teacher.serving(answer) as teacher:
        flags = ("--endpoint", teacher.url, "--teacher", "m", "--out", "taught.csv")
        succeeds(dela, "teach", "messages.csv", *described, *flags)
    succeeds(dela, "train", "taught.csv", *described, "--out", "run")
    succeeds(dela, "export", "run", "--to", "tags.tflite", "--quantize", "dynamic")
    with served("tags.tflite") as server:
        reply = ask(server, PREDICT, {"inputs": rows[200:][columns].to_dict("list")})[1]
    scores = np.array(reply["outputs"]["scores"])
    np.testing.assert_allclose(scores, dela_tf.load("run").predict_proba(rows[200:]), atol=0.05)
    assert roc_auc_score(truth(rows[200:], CUES), scores) > 0.8


def test_from_descriptions_alone_to_int8(dela, folder):
    (rows := tickets(120))[["message"]].to_csv("messages.csv", index=False)
    succeeds(dela, "train", "messages.csv", "--label-descriptions", "tags.csv", "--out", "run")
    succeeds(dela, "export", "run", "--to", "a.tflite", "--quantize", "int8")
    flags = ("--label-list", "tags", "--label-descriptions", "tags.csv", "--no-encoder")
    rows.to_csv("labelled.csv", index=False)
    succeeds(dela, "train", "labelled.csv", *flags, "--out", "terms")
    flags = ("--quantize", "int8", "--data", "labelled.csv")
    succeeds(dela, "export", "terms", "--to", "b.tflite", *flags)
    for run, file in (("run", "a.tflite"), ("terms", "b.tflite")):
        models, y = (dela_tf.load(run), lite.load(file)), truth(rows, CUES)
        whole, rounded = (roc_auc_score(y, model.predict_proba(rows)) for model in models)
        assert rounded > whole - 0.02 > 0.65


def test_pictures(dela, folder):
    table = pd.read_csv(path := write_picture_task(folder, rows=30))
    succeeds(dela, "train", path, "--label-list", "tags", "--out", "run")
    for quantize in ("dynamic", "int8"):
        file = f"{quantize}.tflite"
        succeeds(dela, "export", "run", "--to", file, "--quantize", quantize, "--data", path)
        model = lite.load(file)
        scores = model.predict_proba(table[["photo"]])
        assert roc_auc_score(truth(table, model.label_names_), scores) > 0.95


def test_three_rounds_of_labelling(dela, folder, monkeypatch):
    rows = tickets(400).drop_duplicates("message")
    rows[["message"]].to_csv("messages.csv", index=False)
    tickets(500, seed=1).rename(columns={"tags": "labels"}).to_csv("test.csv", index=False)
    flags = ("--label-descriptions", "tags.csv", "--no-encoder")
    succeeds(dela, "train", "messages.csv", *flags, "--out", "run0")
    asked = set()
    for turn in range(3):
        suggest = ("suggest", f"run{turn}", "messages.csv", "--top", 30, "--out", "to_label.csv")
        if turn:
            assert "--overwrite" in dela(*suggest).err
            shutil.move("to_label.csv", f"round{turn}.csv")
        succeeds(dela, *suggest)
        table = pd.read_csv("to_label.csv")
        table["labels"] = table["message"].map(rows.set_index("message")["tags"])
        table.to_csv("to_label.csv", index=False)
        asked |= set(table["message"])
        flags = ("--from", f"run{turn}", "--out", f"run{turn + 1}")
        succeeds(dela, "train", "to_label.csv", "messages.csv", *flags)
    figures = [
        json.loads(succeeds(dela, "evaluate", run, "test.csv", "--json").out)
        for run in ("run0", "run3")
    ]
    assert len(asked) == 90
    assert figures[1]["average_precision"] > max(0.9, figures[0]["average_precision"] - 0.01)
