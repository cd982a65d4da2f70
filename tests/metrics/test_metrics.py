import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics as reference

from dela_tf import InputError, metrics
from dela_tf.metrics.comparison import compare
from dela_tf.metrics.decisions import Decision, tune_thresholds


@st.composite
def cases(draw, labels=(0.0, 1.0)):
    """Small cases, rich in ties and in empty or full rows."""
    shape = draw(st.tuples(st.integers(2, 8), st.integers(2, 6)))
    y = draw(arrays(float, shape, elements=st.sampled_from(labels), fill=st.nothing()))
    scores = draw(arrays(int, shape, elements=st.integers(0, 5), fill=st.nothing())) / 5
    assume(((y == 1).any(1) & (y == 0).any(1)).any() and ((y == 1).any(0) & (y == 0).any(0)).any())
    return y, scores


@given(cases())
def test_the_six_agree_with_scikit_learn(case):
    y, s = case
    some, mixed, varies = y.any(1), y.any(1) & ~y.all(1), y.any(0) & ~y.all(0)
    top_is_wrong = ((s == s.max(1, keepdims=True)) & (y == 0)).any(1)
    aucs = [reference.roc_auc_score(y[:, k], s[:, k]) for k in np.flatnonzero(varies)]
    assert metrics.evaluate(y, s) == pytest.approx(
        {
            "average_precision": reference.label_ranking_average_precision_score(y[some], s[some]),
            "coverage": (reference.coverage_error(y[some], s[some]) - 1) / y.shape[1],
            "ranking_loss": reference.label_ranking_loss(y[mixed], s[mixed]),
            "one_error": top_is_wrong[some].mean(),
            "macro_auc": np.mean(aucs),
            "hamming_loss": reference.hamming_loss(y, s > 0.5),
        }
    )


@given(cases())
def test_set_metrics_agree_with_scikit_learn(case):
    y, on = case[0].astype(int), (case[1] > 0.5).astype(int)
    ours, used = metrics.set_metrics(y, on), (y | on) == 1
    assert ours["subset_accuracy"] == pytest.approx(reference.accuracy_score(y, on))
    for name, average, rows in (
        ("micro", "micro", ...),
        ("macro", "macro", ...),
        ("row", "samples", used.any(1)),
    ):
        expected = reference.precision_recall_fscore_support(
            y[rows], on[rows], labels=np.flatnonzero(used.any(0)), average=average, zero_division=0
        )
        assert [ours[f"{name}_{m}"] for m in ("precision", "recall", "f1")] == pytest.approx(
            expected[:3]
        )


@given(cases(), st.integers(1, 7))
def test_ndcg_and_precision_at_k_rank_tied_negatives_first(case, k):
    y, s = (part[case[0].any(1)] for part in case)
    untied = s - 0.01 * y + 1e-4 * np.arange(y.shape[1])
    top = np.take_along_axis(y, np.argsort(-untied, axis=1)[:, :k], 1)
    assert metrics.ndcg_at_k(*case, k) == pytest.approx(reference.ndcg_score(y, untied, k=k))
    assert metrics.precision_at_k(*case, k) == pytest.approx(top.sum(1).mean() / k)


@given(cases(labels=(0.0, 1.0, np.nan)))
def test_unknown_cells_take_no_part(case):
    y, s = case
    result = metrics.evaluate_all(y, s)
    assert metrics.evaluate_all(y, np.where(np.isnan(y), 1 - s, s)) == pytest.approx(
        result, nan_ok=True
    )
    rows = [
        (t[~np.isnan(t)][None], u[~np.isnan(t)][None])
        for t, u in zip(y, s, strict=True)
        if (t == 1).any()
    ]
    for name in ("average_precision", "coverage", "one_error", "ranking_loss"):
        assert result[name] == pytest.approx(
            np.nanmean([metrics.compute(name, *row) for row in rows])
        )


def test_constant_scores_never_look_good():
    result = metrics.evaluate([[1, 0, 0, 0], [0, 1, 0, 0]], np.zeros((2, 4)))
    assert list(result.values()) == [0.25, 0.5, 0.25, 1.0, 0.75, 1.0]


def test_chunks_add_up(monkeypatch):
    random = np.random.default_rng(0)
    y, s = random.integers(0, 2, (50, 9)), random.random((50, 9))
    whole = metrics.evaluate_all(y, s)
    monkeypatch.setattr("dela_tf.metrics.ranking._CELLS_PER_CHUNK", 100)
    assert metrics.evaluate_all(y, s) == pytest.approx(whole)


@pytest.mark.parametrize(
    ("y", "s", "message"),
    [
        ([[1, -1]], [[1, 0]], "recode"),
        ([[1, 0]], [[np.nan, 0]], "finite"),
        ([[1, 0]], [[1]], "both"),
    ],
)
def test_bad_input_is_refused(y, s, message):
    with pytest.raises(InputError, match=message):
        metrics.evaluate(y, s)


def test_the_per_label_table():
    rows = metrics.per_label([[1, 0], [1, 0], [0, 0]], [[0.9, 0.8], [0.2, 0], [0.3, 0]], names="ab")
    expected = {"label": "a", "support": 2, "precision": 1, "recall": 0.5, "f1": 2 / 3, "auc": 0.5}
    assert rows[0] == pytest.approx(expected)
    assert np.isnan(rows[1]["auc"])


@given(cases())
def test_the_tuned_threshold_has_the_best_micro_f1(case):
    y, s = case
    best = max(metrics.set_metrics(y, s >= cut)["micro_f1"] for cut in np.unique(s))
    assert metrics.set_metrics(y, s > tune_thresholds(y, s))["micro_f1"] == pytest.approx(best)


def test_rare_labels_shrink_to_the_common_threshold():
    y = np.zeros((1000, 4))
    y[:500, 0], y[:190, 1], y[0, 2] = 1, 1, 1
    s = np.column_stack([0.7 + 0.2 * y[:, 0], 0.1 + 0.2 * y[:, 1], 0.1 + 0.2 * y[:, 2], y[:, 3]])
    expected = [0.8, 0.8 - 0.6 * 190 / 200, 0.8 - 0.6 / 11, 0.8]
    np.testing.assert_allclose(tune_thresholds(y, s, per_label=True), expected, atol=1e-6)


def test_decision_rules():
    scores, half = np.array([[0.6, 0.9, 0.5], [0.1, 0.2, 0.2]]), np.full(3, 0.5)
    assert Decision(half).names(scores, "abc") == [["b", "a"], []]
    assert Decision(half, at_least_one=True).names(scores, "abc") == [["b", "a"], ["b"]]
    assert Decision(half, top_k=2).names(scores, "abc") == [["b", "a"], ["b", "c"]]


def test_wilcoxon_knows_directions_and_its_limits():
    low, high = np.arange(8) / 10, np.arange(8) / 9 + 0.01
    assert compare("average_precision", high, low)["verdict"] == "better"
    assert compare("one_error", high, low) == {
        "wins": 0,
        "ties": 0,
        "losses": 8,
        "p": 2 / 256,
        "verdict": "worse",
    }
    assert compare("average_precision", high[:5], low[:5])["verdict"] == "too few data sets"
    assert compare("average_precision", low, low)["verdict"] == "no difference shown"


@pytest.mark.parametrize("width", [3, 49, 50, 777])
def test_the_top_labels_are_those_of_a_full_stable_sort(width):
    scores = np.random.default_rng(0).random((40, width)).round(2).astype("f")
    scores[0] = 0.5
    expected = np.zeros(scores.shape, bool)
    np.put_along_axis(expected, np.argsort(-scores, axis=1, kind="stable")[:, :5], True, axis=1)
    np.testing.assert_array_equal(Decision(np.zeros(width, "f"), top_k=5).apply(scores), expected)
