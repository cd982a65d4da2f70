"""Labels have meanings: from names alone to a few rows, long texts, reasons and both exports."""

import json

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import tensorflow as tf
from scipy.special import logsumexp

import dela_tf
from dela_tf import Classifier, serving
from dela_tf.cli import loading
from dela_tf.data import tokens
from dela_tf.data.formats.descriptions import read_options
from dela_tf.data.meanings import label_texts
from dela_tf.layers import LabelPooling
from dela_tf.layers.matching import TermMatch
from dela_tf.layers.tensors import sparse_tensor
from dela_tf.support.errors import InputError
from export.clients import litert_client
from tests.serving.test_saved_model import session_call

pytestmark = pytest.mark.usefixtures("tiny_defaults")
NAMES = ["alpha", "beta", "gamma", "delta"]


def messages(rows, seed=0, names=NAMES):
    """Each tag's name stands somewhere among filler words."""
    random = np.random.default_rng(seed)
    tags = [
        sorted(random.choice(names, random.integers(1, 3), replace=False).tolist())
        for _ in range(rows)
    ]
    fillers = (random.choice(["the", "of", "and", "ok", "x", "y", "z"], 8).tolist() for _ in tags)
    return [" ".join(random.permutation(a + b)) for a, b in zip(fillers, tags, strict=True)], tags


def partly_labelled(count, rows=150):
    texts, tags = messages(rows)
    return texts, tags[:count] + [None] * (rows - count)


@pytest.fixture(scope="module")
def few(text_preset):
    return Classifier(encoder=text_preset, random_state=0).fit(*partly_labelled(30))


def test_from_names_alone_to_corrected_suggestions_and_a_new_label(dela, write, tmp_path):
    pool, run, todo = tmp_path / "pool.csv", tmp_path / "run", tmp_path / "todo.csv"
    texts, tags = messages(200, names=[*NAMES, "echo"])
    pd.DataFrame({"text": texts}).to_csv(pool, index=False)
    first = dela(
        "train", pool, "--label-descriptions", write("tags.txt", "\n".join(NAMES)), "--out", run
    )
    assert (first.code, "Nothing was validated" in first.out) == (0, True)
    assert dela_tf.load(run).score(*messages(60, 1)) > 0.9
    assert dela("explain", run, "--out", tmp_path / "r.html").code == 0

    assert dela("suggest", run, pool, "--top", 30, "--out", todo).code == 0
    table = pd.read_csv(todo)
    table["labels"] = ["|".join(set(tags[row - 1]) - {"echo"}) or "[]" for row in table["row"]]
    table.to_csv(todo, index=False)
    second = dela("train", todo, "--from", run, "--out", tmp_path / "second")
    assert (second.code, "cross-validation, 30 rows" in second.out) == (0, True)
    assert dela("train", todo, "--label-list", "labels", "--out", tmp_path / "anew").code == 0
    assert dela("train", todo, pool, "--from", run, "--out", tmp_path / "both").code == 0
    assert dela_tf.load(tmp_path / "both").validation_rows_ == 30
    assert dela_tf.load(tmp_path / "anew").schema_.feature_names == ["text"]

    more = write("more.csv", "label,description\nE7,echo\n")
    third = dela(
        "train",
        pool,
        "--from",
        tmp_path / "second",
        "--label-descriptions",
        more,
        "--out",
        tmp_path / "third",
    )
    assert third.code == 0
    before, after = (dela_tf.load(tmp_path / name) for name in ("second", "third"))
    assert after.label_names_ == [*NAMES, "E7"]
    np.testing.assert_allclose(
        (scores := after.predict_proba(texts))[:, :4], before.predict_proba(texts), atol=1e-6
    )
    has_it = np.array(["echo" in row for row in tags])
    assert dela_tf.metrics.macro_auc(has_it[:, None], scores[:, 4:]) > 0.9


def test_few_rows_are_all_used_without_a_network_and_do_not_under_tag(few):
    assert few.model_.network is None
    assert few.trained_.record["rows"] == {"training": 30, "validation": 30, "folds": 5}
    texts, tags = messages(200, 1)
    assert few.predict(texts).sum() == pytest.approx(sum(map(len, tags)), rel=0.15)
    assert few.evaluate(texts, tags)["micro_f1"] > 0.9


def test_cross_validation_does_not_flatter_labels_that_are_noise(text_preset):
    texts, tags = messages(80)[0], messages(80, 5)[1]
    fitted = Classifier(encoder=text_preset, random_state=0).fit(texts, tags)
    assert fitted.validation_metrics_["macro_auc"] < 0.62


@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_handful_of_rows_does_no_harm(count):
    fitted = Classifier(label_descriptions=NAMES, random_state=0).fit(*partly_labelled(count))
    assert fitted.score(*messages(60, 1)) > 0.95


def test_names_match_without_an_encoder_in_any_script():
    names = ["退款", "счёт", "λάθος", "çağrı"]
    texts, tags = messages(120, names=names)
    fitted = Classifier(label_descriptions=names, encoder=False, random_state=0).fit(
        texts, tags[:1] + [None] * 119
    )
    assert [part.name for part in fitted.trained_.encoder.parts] == ["terms"]
    assert fitted.score(*messages(60, 1, names)) > 0.95


def test_a_described_label_that_no_row_has_is_predicted_beside_a_network():
    fitted = Classifier(label_descriptions={"alpha": "", "p7": "echo"}, epochs=3, random_state=0)
    found = fitted.fit(*messages(400)).predict_labels(["the echo of ok", "the alpha of ok"])
    assert found == [["p7"], ["alpha"]]


def test_codes_mean_nothing():
    assert label_texts(["p123", "17", "A01B"], {}) == label_texts(["topic_1", "topic_2"], {}) == []
    assert label_texts(["card_lost", "newPin", "p1"], {}) == [["card lost", "new Pin", ""]]
    assert label_texts(["fee", "p1"], {"fee": "a charge", "p1": "late"}) == [
        ["fee", "late"],
        ["a charge", "late"],
    ]
    with pytest.raises(InputError, match="Every label is unknown"):
        Classifier(label_descriptions=["p1", "p2"]).fit(messages(30)[0])


def test_the_end_of_a_long_text_counts_in_both_exports(few, tmp_path):
    texts = ["the of ok " * 1666 + "gamma", "alpha", "", "ok " * 21 + "beta " + "x " * 22]
    scores = few.predict_proba(texts)
    assert few.model_.reads_tokens
    assert scores[[0, 1, 3]].argmax(axis=1).tolist() == [
        few.label_names_.index(n) for n in ("gamma", "alpha", "beta")
    ]
    version = serving.export_saved_model(few, tmp_path / "base")
    (answer,) = session_call(version, [("serving_default", {"text": texts})])
    np.testing.assert_allclose(answer["scores"], scores, atol=1e-4)
    path = serving.export_tflite(few, tmp_path)["path"]
    np.testing.assert_allclose(
        litert_client.predict(path, [{"text": t} for t in texts])[0], scores, atol=1e-4
    )


def test_predictions_leave_the_cache_alone_and_tokens_may_lie_on_disk(
    few, text_preset, tmp_path, monkeypatch
):
    monkeypatch.setenv("DELA_CACHE", str(tmp_path))
    expected = few.predict_proba(texts := messages(20, 3)[0])
    assert not list(tmp_path.rglob("*.sqlite"))
    monkeypatch.setattr(tokens, "_MOST_BYTES_IN_MEMORY", 100)
    again = Classifier(encoder=text_preset, random_state=0).fit(*partly_labelled(30))
    np.testing.assert_allclose(again.predict_proba(texts), expected, atol=1e-3)


def test_a_stream_pools_over_its_sample(text_preset, tmp_path):
    texts, tags = messages(400)
    pd.DataFrame({"text": texts, "tags": list(map("|".join, tags))}).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    options = {"companions": ["pooling"]}
    fitted = Classifier(encoder=text_preset, terms=False, epochs=1, options=options, random_state=0)
    assert fitted.fit(dela_tf.Stream(path, label_list="tags")).shares_["pooling companion"] > 0.5


@pytest.mark.parametrize("has_encoder", [True, False])
def test_why_names_the_words_behind_each_tag(few, has_encoder, dela, write, tmp_path):
    fitted = few if has_encoder else Classifier(encoder=False, random_state=0).fit(*messages(60))
    texts = ["ok the Gamma of x <b> alpha", "ok of " * 30 + "the beta"]
    found = fitted.predict_why(texts)
    assert {tag: words[0] for tag, words in found[0].items()} == {
        "gamma": "Gamma",
        "alpha": "alpha",
    }
    assert all(words[0] == "beta" for tag, words in found[1].items() if tag == "beta")
    fitted.save(run := tmp_path / "run")
    data = write("new.csv", "\n".join(["text", *texts]))
    lines = dela("predict", run, data, "--why", "--format", "jsonl").out.splitlines()
    assert [json.loads(line)["why"] for line in lines] == found
    assert "gamma: Gamma" in dela("predict", run, data, "--why").out
    assert dela("predict", run, data, "--why", "--out", tmp_path / "p.parquet").code == 0
    assert dela("explain", run, "--data", data, "--out", tmp_path / "r.html").code == 0
    page = (tmp_path / "r.html").read_text("utf-8")
    assert ("<mark>Gamma</mark>" in page, "x <b>" in page) == (True, False)


def test_why_needs_text(matrix_classifier):
    with pytest.raises(InputError, match="reads no text"):
        matrix_classifier.predict_why(np.zeros((1, matrix_classifier.n_features_in_)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "label,description\nfee,a charge for something\npin,\n"),
        ("a.csv", "\ufeffTag;Meaning\r\nfee;a charge for something\r\npin;\r\n"),
        ("a.csv", "Description,Label,Remarks,\na charge\u00a0for something,fee,new,\n,pin,,\n"),
        ("a.tsv", "fee\ta charge for something\npin\t\n"),
        ("a.txt", "fee\ta charge for something\n\npin\n"),
        ("a.json", '{"fee": "a charge for something", "pin": null}'),
    ],
)
def test_descriptions_as_people_save_them(write, name, content):
    options = read_options({"label_descriptions": write(name, content)})
    assert options.descriptions == {"fee": "a charge for something", "pin": ""}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("fee,charge\npin,code\n", "may be a heading or a label"),
        ("label,description\nfee,a\nfee,b\n", "two descriptions"),
        ("", "name no label"),
        ("tag,label,description\ncost,fee,a\n", "keep two"),
    ],
)
def test_unclear_descriptions_are_refused(write, content, problem):
    with pytest.raises(InputError, match=problem):
        read_options({"label_descriptions": write("a.csv", content)})


def test_descriptions_find_their_labels_and_column(write):
    path = write("a.csv", "text,topic\nmy card is gone,Card_Lost\nwhat a fee,fee\n")
    data = dela_tf.read(path, label_descriptions={"card lost": "gone", "fee": "", "pin": ""})
    assert (data.feature_names, data.label_names) == (["text"], ["Card_Lost", "fee", "pin"])
    assert data.labels.tolist() == [[1, 0, 0], [0, 1, 0]]
    with pytest.raises(InputError, match="None of the described labels"):
        dela_tf.read(path, label_list="topic", label_descriptions=["other"])
    with pytest.raises(InputError, match="None of the described labels"):
        _ = dela_tf.Stream(path, label_list="topic", label_descriptions=["other"]).schema


def test_term_match_is_a_sparse_product_for_dense_and_sparse_rows():
    names, x = (sp.random(n, w, 0.3, "csr", "f", random_state=n) for n, w in ((5, 20), (7, 23)))
    match, lengths = TermMatch.of(names, 3, 23), np.maximum(sp.linalg.norm(names, axis=1), 1e-9)
    unit = names.toarray() / lengths[:, None]
    for rows in (tf.constant(x.toarray()), sparse_tensor(x)):
        cosines, shares = match.call(rows)
        np.testing.assert_allclose(cosines, x[:, 3:] @ unit.T, atol=1e-5)
        np.testing.assert_allclose(shares, (x[:, 3:] > 0) @ (unit**2).T, atol=1e-5)


def test_the_layer_pools_the_real_tokens_and_is_saved(tmp_path):
    ids = keras.Input((None,), dtype="int32")
    table, pooling = keras.layers.Embedding(9, 4, mask_zero=True), LabelPooling(3)
    keras.Model(ids, pooling(table(ids))).save(tmp_path / "m.keras")
    found = keras.saving.load_model(tmp_path / "m.keras")(np.array([[5, 2, 0, 0]]))
    products = table.get_weights()[0][[5, 2]] @ pooling.queries.numpy().T
    np.testing.assert_allclose(found[0], logsumexp(products, axis=0), atol=1e-5)


def test_many_labels_are_matched_by_name_in_a_stream_and_in_both_exports(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghijklmnop"), 7)) for _ in range(1201)]
    seen = [*range(1200), *random.integers(1200, size=600)]
    table = pd.DataFrame(
        {"text": [f"on the {words[k]}" for k in seen], "tags": [f"p{k}" for k in seen]}
    )
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    reading = {
        "label_list": "tags",
        "text": "text",
        "label_descriptions": {f"p{k}": word for k, word in enumerate(words)},
    }
    fitted = Classifier(epochs=1, random_state=0).fit(dela_tf.Stream(path, **reading))
    assert fitted.shares_["counted names companion"] > 0
    texts = [f"all of {words[k]}" for k in (1200, 5, 700)]  # The first is in no row.
    assert fitted.predict_labels(texts) == [["p1200"], ["p5"], ["p700"]]
    (answer,) = session_call(
        serving.export_saved_model(fitted, tmp_path / "base"),
        [("serving_default", {"text": texts})],
    )
    lite = litert_client.predict(
        serving.export_tflite(fitted, tmp_path)["path"], [{"text": t} for t in texts]
    )[0]
    np.testing.assert_allclose(
        [answer["scores"], lite], [fitted.predict_proba(texts)] * 2, atol=1e-4
    )

    monkeypatch.setattr("dela_tf.data.stream.SAMPLE_ROWS", 1000)
    monkeypatch.setattr("dela_tf.data.limits.MAX_LABEL_CELLS", 2_000_000)
    monkeypatch.setattr(loading, "load_data", None)  # It would read the file whole.
    assert isinstance(loading.open_data(str(path), {"label_list": "tags"}, None), dela_tf.Stream)


def test_few_rows_of_codes_train_however_large_the_linear_scorer(monkeypatch):
    monkeypatch.setattr("dela_tf.models.scorers.linear._MOST_WEIGHTS", 10)
    texts, tags = messages(40)
    codes = [[f"p{NAMES.index(tag)}" for tag in row] for row in tags]
    assert Classifier(encoder=False, random_state=0).fit(texts, codes).shares_ == {"linear": 1.0}
