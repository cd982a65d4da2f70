import numpy as np
import pytest
from scipy.special import expit

from dela_tf import metrics
from dela_tf.metrics.comparison import PairedRows, compare_scores
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.intervals import Bootstrap

RANDOM = np.random.default_rng(1000)
LOGITS = RANDOM.normal(-1, 2, (600, 5))
Y = (RANDOM.random(LOGITS.shape) < expit(LOGITS)).astype("f")


def compare(a, b, metric="average_precision", copies=1, grouped=False):
    rows = np.tile(np.arange(len(Y)), copies)
    scores = [expit(part[rows]) for part in (a, b)]
    chunk = PairedRows(Y[rows], scores, [s > 0.5 for s in scores], rows if grouped else None)
    return compare_scores([chunk], list("abcde"), metric)


def noisy(seed, spread=0.5):
    return LOGITS + np.random.default_rng(seed).normal(0, spread, LOGITS.shape)


def test_the_bootstrap_is_centred_on_the_metrics_themselves():
    scores, bootstrap = expit(LOGITS).astype("f"), Bootstrap()
    for rows in np.array_split(np.arange(len(Y)), 3):
        bootstrap.update(Y[rows], scores[rows], scores[rows] > 0.5)
    expected = metrics.judge(Y, scores, Decision(np.full(5, 0.5, "f")))
    samples, intervals = bootstrap.samples()[0], bootstrap.intervals()
    assert expected.keys() - samples.keys() == {"macro_auc"}
    for name, values in samples.items():
        assert values[0] == pytest.approx(expected[name], abs=1e-6), name
        assert intervals[name][0] < expected[name] < intervals[name][1], name


@pytest.mark.parametrize("metric", ["average_precision", "macro_auc", "ranking_loss"])
def test_noise_is_a_tie_and_a_real_loss_is_seen(metric):
    verdicts = [compare(noisy(2 * n), noisy(2 * n + 1), metric).verdict for n in range(20)]
    assert verdicts.count("tie") >= 17
    found = compare(LOGITS, noisy(0, 2), metric)
    assert found.a == pytest.approx(metrics.compute(metric, Y, expit(LOGITS)))
    assert found.verdict == "worse"
    assert compare(noisy(0, 2), LOGITS, metric).verdict == "better"
    assert compare(LOGITS, LOGITS, metric).verdict == "tie"


@pytest.mark.parametrize("metric", ["micro_f1", "macro_auc"])
def test_copies_within_a_group_do_not_narrow_the_interval(metric):
    plain, copied, grouped = (
        np.ptp(compare(LOGITS, noisy(0), metric, *case).interval) for case in ((), (3,), (3, True))
    )
    assert grouped == pytest.approx(plain, rel=0.01)
    assert copied < 0.7 * plain


def test_the_label_that_got_worse_is_named():
    spoilt = np.where(np.arange(5) == 2, noisy(0, 6), LOGITS)
    assert [entry["label"] for entry in compare(LOGITS, spoilt).worse_labels] == ["c"]


def test_no_interval_has_zero_width():
    y = np.eye(5, dtype="f")
    (bootstrap := Bootstrap()).update(y, y, y == 1)
    intervals = bootstrap.intervals()
    assert intervals["average_precision"] == pytest.approx([0.025 ** (1 / 5), 1])
    assert all(low < high for low, high in intervals.values())
    same = compare_scores([PairedRows(y, [y, y], [y == 1] * 2)], list("abcde"), "micro_f1")
    assert same.interval[0] < 0 < same.interval[1]
