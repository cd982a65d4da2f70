"""A row gets the same scores in any file, in `predict`, in the SavedModel and in LiteRT."""

import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from dela_tf import Classifier, InputError, read, serving
from dela_tf.data.tables.names import clean_name
from dela_tf.serving import checker
from dela_tf.serving.servable import cleaned
from dela_tf.support.errors import DataNotice, VerificationError
from export.clients import litert_client

pytestmark = pytest.mark.slow

ROWS = 80
WORDS = ["café", "naïve", "việt", "한국어", "plain", "note", "ᾆδω"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rows")


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "amount": random.choice([2030, 2.03, 1.5, 7, 1234.5, 0.125, np.nan], ROWS),
            "plan": random.choice(["free", "crème", "pro", ""], ROWS),
            "zip": random.choice(["02134", "00501", "10001"], ROWS),
            "level": random.choice(["0", "1", "true", "false"], ROWS),
            "note": [" ".join(random.choice(WORDS, 5)) for _ in range(ROWS)],
        }
    )


@pytest.fixture(scope="module")
def fitted(table, folder):
    tags = table["plan"].replace("", "none") + "|" + table["zip"] + "|" + table["level"]
    table.assign(tags=tags).to_csv(folder / "train.csv", index=False)
    data = read(folder / "train.csv", label_list="tags", category="level,zip,plan")
    return Classifier(epochs=4, random_state=0).fit(data)


@pytest.fixture(scope="module")
def whole(fitted, folder):
    return fitted.predict_proba(read(folder / "train.csv", like=fitted.schema_))


@pytest.fixture(scope="module")
def served(fitted, folder):
    return tf.saved_model.load(
        str(serving.export_saved_model(fitted, folder / "m[1]").rename(folder / "m"))
    )


@pytest.fixture(scope="module")
def lite(fitted, folder):
    return serving.export_tflite(fitted, folder)["path"]


CELL_HABITS = {
    "decomposed": lambda t: t.map(
        lambda c: unicodedata.normalize("NFD", c) if isinstance(c, str) else c
    ),
    "padded": lambda t: t.assign(
        plan="\xa0" + t["plan"] + "\u3000\u200b", note="\ufeff" + t["note"]
    ),
    "capitals": lambda t: t.assign(plan=t["plan"].str.title(), level=t["level"].str.upper()),
    "no zeros": lambda t: t.assign(zip=t["zip"].str.lstrip("0")),
}


def save(rows, form, path):
    if form == "parquet":
        rows.to_parquet(path)
    elif form == "xlsx":
        rows.to_excel(path, index=False)
    elif form == "jsonl":
        records = (
            {k: v for k, v in r.items() if v == v and v != ""} for r in rows.to_dict("records")
        )
        path.write_text("\n".join(map(json.dumps, records)))
    else:
        separator, decimal, thousands = form
        amount = next(name for name in rows if name.lower() == "amount")
        marks = str.maketrans({".": decimal, ",": thousands})
        numbers = [
            f"{x:,}".removesuffix(".0").translate(marks) if x == x else "" for x in rows[amount]
        ]
        rows.assign(**{amount: numbers}).to_csv(path, sep=separator)


@given(
    rows=st.lists(st.integers(0, ROWS - 1), min_size=1, max_size=6),
    conventions=st.sets(st.sampled_from(sorted(CELL_HABITS))),
    form=st.sampled_from(
        [
            "parquet",
            "xlsx",
            "jsonl",
            (",", ".", ""),
            ("\t", ".", ","),
            (";", ",", "."),
            (";", ".", ""),
        ]
    ),
    capitals=st.booleans(),
)
def test_any_rows_in_any_form(
    table, fitted, whole, served, lite, folder, rows, conventions, form, capitals
):
    some = table.iloc[rows]
    for habit in sorted(conventions):
        some = CELL_HABITS[habit](some)
    answer = served.signatures["serving_default"](
        **{
            n: tf.constant(c.tolist(), tf.float32 if n == "amount" else None)
            for n, c in some.items()
        }
    )
    np.testing.assert_allclose(answer["scores"], whole[rows], atol=1e-5)
    some = some.rename(columns=str.upper) if capitals else some
    from_client = litert_client.predict(lite, some.to_dict("records"))[0]
    np.testing.assert_allclose(from_client, whole[rows], atol=1e-5)
    save(some, form, path := folder / f"some.{form if isinstance(form, str) else 'csv'}")
    try:
        data = read(path, like=fitted.schema_, with_labels=False)
    except InputError as error:
        assert form[0] == ";" and "--decimal" in str(error)
    else:
        np.testing.assert_allclose(fitted.predict_proba(data), whole[rows], atol=1e-5)


def test_the_litert_client_takes_categories_of_any_type(table, fitted, lite):
    rows = [{**table.iloc[0], "level": level, "zip": 501.0} for level in (0, False, 1, True)]
    expected = fitted.predict_proba([{**row, "level": str(row["level"])} for row in rows])
    assert len(np.unique(expected, axis=0)) == 4
    np.testing.assert_allclose(litert_client.predict(lite, rows)[0], expected, atol=1e-5)


def test_the_graph_composes_every_character_that_nfd_takes_apart():
    whole = [c for c in map(chr, range(0xC0, 0xD7A4)) if unicodedata.is_normalized("NFC", c)]
    texts = [
        unicodedata.normalize("NFD", c) for c in whole if not unicodedata.is_normalized("NFD", c)
    ]
    texts += ["e", "\u0301", "", " a\u200b", "\xa0"]
    assert [text.decode() for text in cleaned(texts).numpy()] == list(map(clean_name, texts))


def test_unseen_values_are_counted_and_distinct_spellings_stay_apart():
    table = pd.DataFrame({"grade": ["A", "A", "a"] * 20, "plan": ["free", "free", "pro"] * 20})
    fitted = Classifier(epochs=1, random_state=0).fit(table, [["x"], ["x"], ["y"]] * 20)
    new = pd.DataFrame({"grade": ["A", "a", "a", "a"], "plan": ["FREE", "PRO", "gold", "gold"]})
    assert (fitted.trained_.encoder.transform(new) > 0).tolist() == [[0, 0], [1, 1], [1, 0], [1, 0]]
    with pytest.warns(DataNotice, match=r"'plan', 2 cells.*'gold'"):
        fitted.predict_proba(new)


def example(**features):
    record = tf.train.Example()
    for key, values in features.items():
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        getattr(record.features.feature[key], kind).value.extend(values)
    return record.SerializeToString()


def test_examples_reads_the_records_of_training(tmp_path):
    random = np.random.default_rng(0)
    records = [
        example(
            emb=random.normal(size=3).tolist(),
            shop=[row % 3],
            tags=[b"a", b"b"][: 1 + row % 2],
            **(
                {"user/age": [20 + row % 7], "größe": ["é".encode() * (row % 3)]} if row % 5 else {}
            ),
        )
        for row in range(60)
    ]
    with tf.io.TFRecordWriter(str(path := tmp_path / "t.tfrecord")) as writer:
        for record in records:
            writer.write(record)
    fitted = Classifier(epochs=2, random_state=0).fit(
        data := read(path, label_list="tags", category="shop", accept="common-label")
    )
    export = tf.saved_model.load(str(serving.export_saved_model(fitted, tmp_path / "m")))
    answer = export.signatures["examples"]
    np.testing.assert_allclose(
        answer(examples=records)["scores"], fitted.predict_proba(data), atol=1e-5
    )
    assert answer(examples=[b""])["scores"].shape == (1, 2)
    for bad, reason in [
        (example(emb=[1.0, 2.0]), "wrong number"),
        (example(emb_0=[b"1"]), "holds bytes"),
        (example(shop=[1.5]), "fractions"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=reason):
            answer(examples=[records[0], bad])


def test_the_check_fails_an_export_that_answers_malformed_requests(
    matrix_classifier, tmp_path, monkeypatch
):
    faults = []
    original = checker.malformed

    def noted(*arguments):
        found = list(original(*arguments))
        faults.extend(fault for fault, _ in found)
        return found

    monkeypatch.setattr(checker, "malformed", noted)
    serving.export_saved_model(matrix_classifier, tmp_path)
    assert {"rows of one value in features", "an index out of range in indices"} <= set(faults)
    assert {"an extra axis in examples", "rows that are too wide in features"} <= set(faults)
    monkeypatch.setattr("dela_tf.serving.signatures.with_checked_shapes", lambda inputs, _: inputs)
    with pytest.raises(VerificationError, match="answers a request with"):
        serving.export_saved_model(matrix_classifier, tmp_path)


def test_tflite_after_columns_of_zeros(tmp_path):
    table = pd.DataFrame({"x": [0.0] * 30, "y": [0.0] * 30, "z": [0.5, 1.5] * 15})
    fitted = Classifier(epochs=1, random_state=0).fit(table, [["a"], ["b"]] * 15)
    scores, _ = litert_client.predict(
        serving.export_tflite(fitted, tmp_path)["path"], [{"x": 0, "y": 0, "z": 0.5}]
    )
    np.testing.assert_allclose(scores, fitted.predict_proba(table[:1]), atol=1e-5)
