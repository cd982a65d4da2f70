"""From a first model, through targets and an update, to a compared and exported second one."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dela_tf
from dela_tf import Classifier

pytestmark = pytest.mark.slow

TOPICS = ["card", "fee", "loan", "app", "cash"]


def messages(path, rows, seed, tags=TOPICS[:4]):
    """Each topic's word brings its tag nine times in ten; "maybe" words bring it half the time."""
    random, table = np.random.default_rng(seed), []
    for _ in range(rows):
        words, given = [f"w{n}" for n in random.integers(40, size=5)], []
        for topic in random.choice(TOPICS, 2, replace=False):
            sure = random.random() < 0.7
            words.append(topic if sure else f"maybe{TOPICS.index(topic)}")
            given += [topic] * (topic in tags and random.random() < (0.97 if sure else 0.5))
        table.append((" ".join(words), "|".join(given) or "[]"))
    pd.DataFrame(table, columns=["text", "tags"]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    old = dela_tf.read(messages(folder / "old.csv", 900, 0), label_list="tags")
    Classifier(epochs=8, options={"companions": ["linear"]}, random_state=0).fit(old).save(
        folder / "run"
    )
    for seed, name in enumerate(("fresh", "test"), 1):
        messages(folder / f"{name}.csv", 1000, seed)
    return folder


def test_two_targets_give_tags_to_apply_and_to_review(first, dela, tmp_path):
    run, targets = tmp_path / "run", ("--min-precision", 0.9, "--min-recall", 0.9)
    result = dela("calibrate", first / "run", first / "fresh.csv", "--out", run, *targets)
    assert "With 90% confidence" in result.err
    figures = json.loads(dela("evaluate", run, first / "test.csv", "--json").out)
    low, high = figures["intervals"]["micro_precision"]
    assert 0.88 < low < figures["micro_precision"] < high
    lines = dela("predict", run, first / "test.csv", "--format", "jsonl").out.splitlines()
    review = [json.loads(line)["review"] for line in lines]
    texts = pd.read_csv(first / "test.csv")[["text"]]
    assert any(review)
    assert review == dela_tf.load(run).predict_review(texts)

    assert dela("export", run, "--to", tmp_path / "base").code == 0
    served = tf.saved_model.load(str(tmp_path / "base/1"))
    answer = served.signatures["serving_default"](text=tf.constant(texts["text"]))
    names = np.array(dela_tf.load(run).label_names_)
    assert [set(names[row]) for row in answer["review"].numpy()] == list(map(set, review))
    assert dela("export", run, "--to", tmp_path / "m.tflite").code == 0
    assert "no longer hold" in dela("predict", run, first / "test.csv", "--top-k", 1).err


def test_training_for_a_target_keeps_rows_apart_for_it(first, dela, tmp_path):
    flags = ("--label-list", "tags", "--epochs", 6, "--min-precision", 0.8, "--json")
    result = json.loads(dela("train", first / "fresh.csv", "--out", tmp_path / "r", *flags).out)
    classifier = dela_tf.load(tmp_path / "r")
    rows = classifier.trained_.record["rows"]
    assert rows["training"] + rows["validation"] + result["guarantee"]["rows"] == 1000
    test = dela_tf.read(first / "test.csv", like=classifier.schema_)
    assert classifier.evaluate(test)["micro_precision"] >= 0.8


def test_thresholds_by_hand(first, dela, tmp_path, write):
    before = dela_tf.load(first / "run")
    fee, run = before.label_names_.index("fee"), tmp_path / "run"
    for given, expected in (
        ("0.25", [0.25] * 4),
        ("0.1,0.2,0.3,0.4", [0.1, 0.2, 0.3, 0.4]),
        ("fee=0.9", np.where(np.arange(4) == fee, 0.9, before.thresholds_)),
        (write("cuts.json", '{"fee": 1, "*": 0}'), np.arange(4) == fee),
    ):
        dela("calibrate", first / "run", "--out", run, "--overwrite", "--threshold", given)
        np.testing.assert_allclose(dela_tf.load(run).thresholds_, expected)
    all_on = dela("evaluate", first / "run", first / "test.csv", "--threshold", 0, "--json")
    assert json.loads(all_on.out)["micro_recall"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Say what to calibrate for"),
        (("--min-recall", "0.9"), "needs newly labelled rows"),
        (("old.csv", "--min-precision", "0.9"), "trained or validated on every row"),
        (("fresh.csv", "--min-precision", "90%"), "a number such as 0.9"),
        (("fresh.csv", "--min-precision", "fees=0.9"), "There is no label 'fees'"),
        (("--threshold", "0.1,0.2"), "4 numbers"),
    ],
)
def test_calibrate_refuses(first, dela, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(first)
    result = dela("calibrate", "run", *arguments, "--out", tmp_path / "run")
    assert (result.code, message in result.err) == (2, True), result.err
    assert not (tmp_path / "run").exists()


def test_an_update_learns_a_new_tag_and_keeps_the_columns(first, dela, tmp_path):
    new, test = (messages(tmp_path / f"{n}.csv", 400, n, TOPICS) for n in (3, 4))
    run, base = tmp_path / "run", tmp_path / "base"
    result = dela("train", first / "old.csv", new, "--from", first / "run", "--out", run)
    assert "could not have had the tags 'cash'" in result.err
    before, after = dela_tf.load(first / "run"), dela_tf.load(run)
    assert after.label_names_ == [*before.label_names_, "cash"]
    assert after.epochs == 8
    assert (
        after.history_["val_average_precision"][0]
        > before.history_["val_average_precision"][0] - 0.1
    )
    labels = json.loads(dela("evaluate", run, test, "--per-label", "--json").out)["per_label"]
    assert labels[-1]["f1"] > 0.7

    found = json.loads(dela("compare", first / "run", run, test, "--json").out)
    assert (found["labels"], found["only_in_b"]) == (4, ["cash"])
    assert found["interval"][0] < found["difference"] == pytest.approx(found["b"] - found["a"])
    assert found["difference"] > -0.02

    dela("export", first / "run", "--to", base)
    forward = dela("export", run, "--to", base)
    assert "New labels (1): 'cash'" in forward.out
    assert "may break" not in forward.err
    assert "Labels that are gone (1): 'cash'" in dela("export", first / "run", "--to", base).err


def test_compare_is_a_gate(first, dela, tmp_path):
    run, timid, test = first / "run", tmp_path / "timid", first / "test.csv"
    dela("calibrate", run, "--out", timid, "--threshold", "fee=1")
    gate = ("--metric", "micro_f1", "--fail-if")
    worse = dela("compare", run, timid, test, *gate, "worse")
    assert (worse.code, "B is worse than A" in worse.out, "fee" in worse.out) == (1, True, True)
    assert dela("compare", timid, run, test, *gate, "not-better").code == 0
    assert [
        dela("compare", run, run, test, *gate, way).code for way in ("worse", "not-better")
    ] == [0, 1]
    assert "flatters it" in dela("compare", run, timid, first / "old.csv").err


def test_suggestions_are_uncertain_new_and_different(first, dela, tmp_path):
    old, new = (pd.read_csv(first / name)["text"] for name in ("old.csv", "test.csv"))
    texts = pd.concat(
        [old, pd.Series(["=maybe0 maybe1 maybe2 maybe3"] * 50), new], ignore_index=True
    )
    texts.to_frame("text").to_csv(tmp_path / "pool.csv", index=False)
    table = pd.read_csv(
        io.StringIO(dela("suggest", first / "run", tmp_path / "pool.csv", "--top", 20).out)
    )
    assert len(table) == table["text"].nunique() == 20
    assert table["row"].min() > len(old)
    assert table["text"].str.lstrip("'").tolist() == texts[table["row"] - 1].tolist()
    assert table["text"].str.contains("maybe").all()
    assert not table["text"].str.startswith("=").any()
    streamed = dela(
        "suggest", first / "run", tmp_path / "pool.csv", "--top", 20, "--stream", "--json"
    )
    assert [row["row"] for row in json.loads(streamed.out)["rows"]] == table["row"].tolist()


def test_predict_warns_of_another_language_only(first, dela, write):
    spanish = write("es.csv", "text\n" + "".join(f"mi tarjeta no llega {n}\n" for n in range(40)))
    assert "far from the training data" in dela("predict", first / "run", spanish).err
    assert "far from" not in dela("predict", first / "run", first / "test.csv").err


def test_the_report_opens_with_plain_sentences(first, dela, tmp_path):
    dela("explain", first / "run", "--data", first / "test.csv", "--out", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    figures = json.loads(dela("evaluate", first / "run", first / "test.csv", "--json").out)
    assert f"applies, {figures['micro_precision']:.0%} are right" in page
    assert "{:.3f} to {:.3f}".format(*figures["intervals"]["micro_f1"]) in page
    fitted = dela_tf.load(first / "run")
    test = dela_tf.read(first / "test.csv", like=fitted.schema_)
    assert page.count("was wrongly applied") == (fitted.predict(test) > test.labels).sum() > 8
    assert "How much can be automated" in page
