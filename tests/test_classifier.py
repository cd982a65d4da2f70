import pickle

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import average_precision_score, get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import dela_tf
from dela_tf import Classifier, DataNotice, InputError
from tests.samples import matrix_task, table_task

X, Y = matrix_task()
TABLE, TAGS = table_task(rows=100, seed=1)


def test_it_learns_a_matrix_and_repeats_itself(matrix_classifier):
    x, y = matrix_task(rows=200, seed=1)
    assert matrix_classifier.score(x, y) > 0.93
    again = clone(matrix_classifier).fit(sp.csr_matrix(X), sp.csr_matrix(Y))
    np.testing.assert_array_equal(again.predict_proba(x), matrix_classifier.predict_proba(x))
    assert again.predict(sp.coo_matrix(x)).shape == (200, 6)
    assert again.predict(x[:0]).shape == (0, 6)


def test_it_learns_a_table_with_label_lists(table_classifier):
    assert table_classifier.label_names_ == ["=north", "greek", "old", "猫"]
    assert table_classifier.evaluate(TABLE, TAGS)["macro_auc"] > 0.95
    row = {"Age (years)": 70, "city": "Oslo", "member": "maybe", "note": "the alpha of 猫が好き"}
    assert sorted(table_classifier.predict_labels([row])[0]) == table_classifier.label_names_
    assert all(table_classifier.predict_labels(TABLE))


def test_columns_are_matched_by_name(table_classifier):
    shuffled = TABLE[["note", "member", "city", "Age (years)"]].assign(extra=1)
    np.testing.assert_array_equal(
        table_classifier.predict_proba(shuffled), table_classifier.predict_proba(TABLE)
    )
    with pytest.raises(InputError, match="needs the columns 'city'"):
        table_classifier.predict(TABLE.drop(columns="city"))


def test_encoders_see_only_the_training_rows():
    held = TABLE.assign(city="Atlantis", note="secret words here too"), TAGS
    encoder = Classifier().prepare(TABLE, TAGS, validation_data=held).encoder
    spec = [part.spec for part in encoder.parts]
    assert "Oslo" in str(spec)
    assert "Atlantis" not in str(spec)
    assert "secret" not in str(spec)


def test_saving_and_pickling_keep_everything(table_classifier, tmp_path):
    table_classifier.save(tmp_path / "run")
    for copy in (dela_tf.load(tmp_path / "run"), pickle.loads(pickle.dumps(table_classifier))):
        np.testing.assert_array_equal(
            copy.predict_proba(TABLE), table_classifier.predict_proba(TABLE)
        )
        assert copy.predict_labels(TABLE) == table_classifier.predict_labels(TABLE)
        assert copy.get_params() == table_classifier.get_params()
        assert copy.schema_ == table_classifier.schema_


@pytest.mark.slow
def test_pipelines_and_model_selection():
    pipeline = make_pipeline(MaxAbsScaler(), Classifier("dela-nn", epochs=4, random_state=0))
    grid = {"classifier__options__learning_rate": [1e-7, 2e-3]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(sp.csr_matrix(X), Y)
    assert search.best_params_ == {"classifier__options__learning_rate": 2e-3}
    scores = cross_val_score(pipeline, X, Y, cv=2, scoring="roc_auc", error_score="raise")
    assert scores.min() > 0.85


def test_a_single_label_trains_past_its_first_epoch():
    fitted = Classifier("dela-nn", epochs=8, random_state=0).fit(X, Y[:, :1])
    assert fitted.history_["best_epoch"][-1] > 1
    assert fitted.evaluate(X, Y[:, :1])["macro_auc"] > 0.95


def test_ten_rows_with_constant_labels_and_empty_rows():
    y = pd.DataFrame({"never": 0, "always": 1, "some": [0, 1] * 5, "unknown": np.nan})
    with pytest.warns(DataNotice) as notices:
        fitted = Classifier("dela-nn", epochs=25, random_state=0).fit(X[:10], y)
    assert "'never', 'always', 'unknown' never vary" in str(notices[0].message)
    assert "too few" in str(notices[1].message)
    np.testing.assert_array_equal(fitted.predict(X[:10])[:, :3], y.iloc[:, :3])


def test_positive_weights_raise_scores_and_top_k_fixes_the_count():
    def fit(weight):
        return Classifier("dela-nn", epochs=3, positive_weight=weight, top_k=2, random_state=0).fit(
            X, Y
        )

    plain, weighted = fit(1), fit([20, 1, 1, 1, 1, 1])
    assert weighted.predict_proba(X)[:, 0].mean() > plain.predict_proba(X)[:, 0].mean() + 0.1
    assert (plain.predict(X).sum(axis=1) == 2).all()


def test_a_list_of_texts_and_images_on_a_backbone(tmp_path):
    texts = Classifier("dela-nn", epochs=1).fit(TABLE["note"].tolist(), TAGS)
    assert texts.predict(["alpha", ""]).shape == (2, 4)
    backbone = keras.Sequential([keras.Input((4, 5, 1)), keras.layers.Conv2D(3, 2)])
    before, images = backbone.get_weights()[0], X.reshape(-1, 4, 5, 1)
    fitted = Classifier("dela-nn", epochs=1, options={"backbone": backbone}).fit(images, Y)
    fitted.save(tmp_path)
    np.testing.assert_array_equal(dela_tf.load(tmp_path).predict(images), fitted.predict(images))
    np.testing.assert_array_equal(backbone.get_weights()[0], before)


@pytest.mark.parametrize(
    ("options", "x", "y", "message"),
    [
        ({}, np.where(X > 3, np.inf, X), Y, "infinite"),
        ({}, X, Y[:5], "600 rows of features but 5"),
        ({}, X, Y * np.nan, "Every label is unknown"),
        ({}, X, Y * 0, "No row has any label"),
        ({}, X, np.where(Y == 1, 1, np.nan), "--blank-is-no"),
        ({}, X, Y * 2, "not binary"),
        ({}, TABLE[["id"]], TAGS, "No column among 'id'"),
        ({}, sp.csr_matrix((600, 300_000)), Y, "--max-features"),
        ({"threshold": 2}, X, Y, "`threshold` must be"),
        ({"recipe": "best"}, X, Y, "'default', 'paper'"),
        ({"epochs": 0}, X, Y, "`epochs` must be"),
    ],
)
def test_bad_input_is_refused(options, x, y, message):
    with pytest.raises(InputError, match=message):
        Classifier(**options).fit(x, y)


def test_prediction_checks_its_input(matrix_classifier):
    with pytest.raises(NotFittedError):
        Classifier().predict(X)
    with pytest.raises(InputError, match="needs 20 features, but the data has 19"):
        matrix_classifier.predict(X[:, 1:])


@pytest.mark.parametrize("y", [Y[:, :2], pd.DataFrame(Y[:, :2], columns=["a", "b"]), Y[:, :1]])
def test_scikit_learns_scorers_take_one_or_two_labels(y):
    fitted = make_pipeline(MaxAbsScaler(), Classifier("linear", random_state=0)).fit(X, y)
    for name, metric in (
        ("roc_auc", roc_auc_score),
        ("average_precision", average_precision_score),
    ):
        assert get_scorer(name)(fitted, X, y) == metric(y, fitted.predict_proba(X)) > 0.9
