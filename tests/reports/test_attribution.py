import numpy as np
import pytest

from dela_tf import Classifier
from dela_tf.data.conform import from_memory
from dela_tf.data.options import ReadOptions
from dela_tf.metrics.diagnosis import calibration, confusions
from dela_tf.reports.attribution import label_drivers, row_drivers
from tests.samples import table_task
from tools.benchmarks.known_drivers import recovered


@pytest.mark.slow
def test_the_top_five_are_the_five_features_that_a_label_depends_on():
    assert min(recovered(seed=0, rows=1500).values()) >= 0.8


@pytest.mark.parametrize("with_data", [True, False])
def test_drivers_are_named_as_the_user_knows_them(table_classifier, with_data):
    data = from_memory(*table_task(seed=1), ReadOptions()) if with_data else None
    first = {label: drivers[0] for label, drivers in label_drivers(table_classifier, data).items()}
    assert (first["old"].name, first["=north"].name) == ("Age (years)", "city = Oslo")
    assert first["greek"].name == "note: “alpha”"
    assert all(driver.effect > 0 for driver in first.values())


def test_a_rows_effects_are_a_linear_models_terms():
    x = np.random.default_rng(0).normal(size=(200, 4)).astype("f")
    data = from_memory(
        x, (x[:, [0, 1]] - x[:, [3, 2]] + x[:, :2] ** 3 > 0).astype("f"), ReadOptions()
    )
    classifier = Classifier("linear", scaling="none", options={"c": 0.05}, random_state=0).fit(data)
    terms = (
        classifier.model_.factors.numpy()[0, 0]
        * classifier.model_.network.heads.kernel.numpy()[0]
        * (x[7] - np.median(x, axis=0))
    )
    found = dict(row_drivers(classifier, data, 7)["0"])
    assert found == pytest.approx({f"feature {i}": t for i, t in enumerate(terms)}, abs=1e-3)


def test_calibration_and_confusions_leave_unknown_labels_out():
    y = np.array([[1, 0, 0], [1, 0, np.nan], [0, 1, 0]])
    scores = np.array([[0.05, 0.95, 0.05], [0.05, 1.0, 0.95], [0.05, 0.9, 0.05]])
    assert calibration(y, scores) == [
        {"cells": 5, "score": pytest.approx(0.05), "share": 0.4},
        {"cells": 3, "score": pytest.approx(0.95), "share": 1 / 3},
    ]
    assert confusions(y, scores > 0.5, "abc") == [{"missed": "a", "given": "b", "rows": 2}]


def test_a_rows_drivers_from_a_data_frame(table_classifier):
    table = table_task(40)[0].assign(city=["Oslo", *["NA"] * 39])
    assert row_drivers(table_classifier, table, 0)["=north"][0].name.startswith("city")
