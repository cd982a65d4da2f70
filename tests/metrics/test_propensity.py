import json

import numpy as np
import pytest

from dela_tf import metrics
from tests.samples import write_table_task


def test_the_weights_are_the_papers():
    weights = metrics.inverse_propensities([1, 100], 1000)
    np.testing.assert_allclose(weights, [np.log(1000), 1.7703], atol=1e-3)


def test_a_case_worked_by_hand():
    y = [[1, 0, 1], [0, 1, np.nan], [0, 0, 0]]
    scores = [[0.9, 0.5, 0.1], [0.4, 0.4, 0.9], [0.1, 0.2, 0.3]]
    found, second = metrics.propensity_scored(y, scores, [1, 2, 4], ks=(1, 2, 5)), 1 / np.log2(3)
    assert found["ps_precision_at_1"] == pytest.approx(1 / (4 + 2))
    assert found["ps_precision_at_2"] == pytest.approx((1 + 2) / (5 + 2))
    assert found["ps_precision_at_5"] == 1
    best = (4 + second) / (1 + second) + 2
    assert found["ps_ndcg_at_2"] == pytest.approx((1 / (1 + second) + 2 * second) / best)


def test_evaluate_weighs_by_the_training_rows(dela, table_classifier, tmp_path):
    table_classifier.save(tmp_path / "run")
    write_table_task(path := tmp_path / "new.csv", seed=1)
    flags = ("evaluate", tmp_path / "run", path, "--label-list", "tags", "--json")
    found = json.loads(dela(*flags, "--propensity").out)
    assert 0.3 < found["ps_precision_at_1"] < 1
    assert "ps_precision_at_1" not in dela(*flags).out
