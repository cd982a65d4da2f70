"""Dates, lists, vectors and a hierarchy, from the file to both exports."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dela_tf
from dela_tf import Classifier, InputError, serving
from dela_tf.data.hierarchy import parent_positions

pytestmark = pytest.mark.slow

KINDS = {"date": "created", "category_list": "products", "vector": "emb"}


def orders(rows, seed):
    random = np.random.default_rng(seed)
    created = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(9000, size=rows), "h")
    products = [
        random.choice(["tea", "jam", "oil", "rye"], 2, replace=False).tolist() for _ in created
    ]
    emb = random.normal(size=(rows, 3)).round(3)
    rules = {
        "when/weekend": created.dayofweek > 4,
        "what/tea": ["tea" in p for p in products],
        "what/far": emb[:, 1] > 0,
    }
    tags = [[name for name, holds in rules.items() if holds[row]] for row in range(rows)]
    return pd.DataFrame(
        {"created": created, "products": products, "emb": emb.tolist(), "tags": tags}
    )


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    orders(900, 0).to_parquet(folder / "a.parquet")
    data = dela_tf.read(folder / "a.parquet", label_list="tags", hierarchy="/", **KINDS)
    Classifier(epochs=12, random_state=0).fit(data).save(folder / "run")
    return dela_tf.load(folder / "run")


def as_text(table, date_format="%Y-%m-%dT%H:%M:%S"):
    return pd.DataFrame(
        {
            "created": table["created"].dt.strftime(date_format),
            "products": table["products"].map("|".join),
            "emb": table["emb"].map(json.dumps),
        }
    )


def test_each_kind_is_learnt(classifier):
    new = orders(300, 1)
    assert classifier.evaluate(new.drop(columns="tags"), new["tags"].tolist())["macro_auc"] > 0.97


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"]
)
def test_a_csv_means_what_parquet_does(classifier, tmp_path, spelling):
    new = orders(60, 1)
    as_text(new, spelling).to_csv(tmp_path / "b.csv", index=False)
    read = dela_tf.read(tmp_path / "b.csv", like=classifier.schema_, with_labels=False)
    np.testing.assert_allclose(
        classifier.predict_proba(read), classifier.predict_proba(new), atol=1e-6
    )


def test_ambiguous_dates_are_asked_about(write):
    path = write("a.csv", "day,tags\n03/04/2024,a|b\n05/06/2024,b\n")
    with pytest.raises(InputError, match="--date-order"):
        dela_tf.read(path, label_list="tags", date="day")
    first = [
        dela_tf.read(path, label_list="tags", date="day", date_order=order).table["day"][0]
        for order in ("dmy", "mdy")
    ]
    assert [pd.Timestamp(day).month for day in first] == [4, 3]


def test_both_exports_agree_and_give_no_child_without_its_parent(classifier, tmp_path):
    new, names = orders(200, 2), classifier.label_names_
    parents = np.array(parent_positions(names, "/"))
    children = np.flatnonzero(parents >= 0)
    # Thresholds that would give children and no parents.
    eager = dela_tf.load(save(classifier, tmp_path)).calibrate(
        threshold=np.where(parents >= 0, 0.3, 1)
    )
    served = tf.saved_model.load(str(serving.export_saved_model(eager, tmp_path / "base")))
    texts = {name: tf.constant(as_text(new)[name]) for name in ("created", "products")}
    answer = served.signatures["serving_default"](**texts, emb=tf.constant(new["emb"].tolist()))
    np.testing.assert_allclose(answer["scores"], eager.predict_proba(new), atol=1e-4)
    for predicted in (answer["predicted"].numpy(), eager.predict(new)):
        assert predicted[:, children].any()
        assert (predicted[:, children] <= predicted[:, parents[children]]).all()
    assert serving.export_tflite(eager, tmp_path / "m.tflite")["largest_difference"] < 1e-4


def save(classifier, folder):
    classifier.save(folder / "run")
    return folder / "run"
