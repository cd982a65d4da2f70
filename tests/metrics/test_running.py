from functools import partial

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from dela_tf import DataNotice
from dela_tf.metrics import RunningMetrics, diagnosis
from dela_tf.metrics.decisions import Decision

AT_HALF = Decision(np.full(3, 0.5, np.float32))


def scored_rows():
    """Labels of which a tenth are unknown, and scores that are mostly right."""
    random = np.random.default_rng(0)
    y = (random.random((600, 3)) < 0.3).astype("f")
    scores = expit(2 * y - 3 + random.normal(size=y.shape)).astype("f")
    y[random.random(y.shape) < 0.1] = np.nan
    return y, scores


def in_chunks(y, scores):
    return zip(np.array_split(y, 7), np.array_split(scores, 7), strict=True)


@pytest.mark.parametrize(
    ("exact_cells", "bins", "error"), [(1800, None, 1e-9), (1799, 4096, 2e-4), (0, 4096, 2e-4)]
)
def test_auc_is_exact_up_to_the_limit_and_close_past_it(exact_cells, bins, error):
    (y, scores), running = scored_rows(), RunningMetrics(AT_HALF, exact_cells=exact_cells)
    for chunk in in_chunks(y, scores):
        running.update(*chunk)
    known = ~np.isnan(y)
    exact = [roc_auc_score(y[known[:, i], i], scores[known[:, i], i]) for i in range(3)]
    assert running.auc_bins == bins
    assert running.result()["macro_auc"] == pytest.approx(np.mean(exact), abs=error)


def test_a_diagnosis_says_once_that_its_auc_is_binned_and_only_then(monkeypatch, recwarn):
    def notices():
        diagnosis.diagnose(in_chunks(*scored_rows()), AT_HALF, list("abc"), np.full(3, 0.3))
        return [str(notice.message) for notice in recwarn if notice.category is DataNotice]

    assert notices() == []
    monkeypatch.setattr(diagnosis, "RunningMetrics", partial(RunningMetrics, exact_cells=1000))
    assert notices() == ["macro_auc is approximate: each label's scores were counted in 4096 bins."]
