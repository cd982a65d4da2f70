import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from dela_tf import InputError
from dela_tf.metrics.cells import Cells
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.guarantees import Targets, guaranteed, lower_bound
from tests.simulated import covered_shares, group_promises

NAMES = list("abcd")
USUAL = Decision(np.full(4, 0.5, "f"))


def draw(rows, seed, shift=(-1, -1, -2, -2)):
    random = np.random.default_rng(seed)
    scores = expit(random.normal(shift, 3, (rows, 4))).astype("f")
    return (random.random(scores.shape) < scores).astype("f"), scores


NEW_Y, NEW_SCORES = draw(100_000, 999)


def test_for_independent_tags_the_bound_is_clopper_and_pearsons():
    exact = binomtest(90, 100, alternative="greater").proportion_ci(0.95).low
    right = np.arange(100) < 90
    assert lower_bound(right, np.arange(100), np.ones(100), 0.05) == pytest.approx(exact)
    copies = np.tile(np.arange(100), 5)
    of_copies = lower_bound(right[copies], copies, np.ones(500), 0.05)
    assert exact - 0.002 < of_copies < exact  # Their variance has fewer degrees of freedom.


def test_both_targets_hold_as_often_as_promised_and_are_not_idle():
    met, recalls = [], []
    for seed in range(60):
        cells = Cells.of(*draw(500, seed))
        decision, _ = guaranteed(USUAL, cells, NAMES, Targets(0.9, 0.9, 0.9))
        applied, review = decision.apply(NEW_SCORES), decision.to_review(NEW_SCORES)
        assert not (applied & review).any()
        met.append(
            NEW_Y[applied].sum() >= 0.9 * applied.sum()
            and (applied | review)[NEW_Y == 1].mean() >= 0.9
        )
        recalls.append(applied[NEW_Y == 1].mean())
    assert np.mean(met) >= 0.85
    hits = NEW_Y.ravel()[np.argsort(-NEW_SCORES.ravel())].cumsum()
    best_possible = hits[hits >= 0.9 * np.arange(1, len(hits) + 1)].max() / hits[-1]
    assert np.mean(recalls) > 0.7 * best_possible


def test_a_label_with_too_few_rows_says_so_and_is_never_applied():
    cells = Cells.of(*draw(3000, 0, shift=(0, 0, 0, -11)))
    decision, shortfalls = guaranteed(USUAL, cells, NAMES, Targets({"*": 0.9, "b": 0.97}))
    assert [each[:4] for each in shortfalls] == [
        ("precision", ["d"], cells.by_label()[3].truth.sum(), 29)
    ]
    applied = decision.apply(NEW_SCORES)
    assert not applied[:, 3].any()
    assert decision.thresholds[1] > decision.thresholds[0]


@pytest.mark.parametrize("targets", [{"min_precision": 90}, {"min_recall": 1}, {"confidence": 0}])
def test_impossible_targets_are_refused(targets):
    with pytest.raises(InputError, match=next(iter(targets))):
        Targets(**targets)


def broken_share(outcomes, target):
    """The share of (labels, applied) pairs whose precision misses the target."""
    return np.mean([y[applied].sum() < target * applied.sum() for y, applied in outcomes])


def test_a_child_never_breaks_its_parents_promise():
    tree, outcomes = Decision(np.full(4, 0.1, "f"), parents=[-1, 0, 1, -1]), []
    for seed in range(100):
        y, scores = draw(2000, seed)
        cells = Cells.of(y, tree.coherent(scores))
        decision, _ = guaranteed(tree, cells, NAMES, Targets({"a": 0.9}), fixed=[2])
        outcomes.append((NEW_Y[:9000, 0], decision.apply(tree.coherent(NEW_SCORES[:9000]))[:, 0]))
    assert broken_share(outcomes, 0.9) <= 0.1 and np.mean([a.any() for _, a in outcomes]) > 0.9
    hopeless, shortfalls = guaranteed(tree, cells, NAMES, Targets({"a": 0.9999}))
    assert shortfalls and not hopeless.apply(tree.coherent(NEW_SCORES))[:, 0].any()


def test_a_new_tag_that_most_rows_leave_unknown_counts_in_full():
    def with_a_poor_tag(y, scores):
        return np.hstack([y[:, :3], y[::-1, :1]]), np.hstack([scores[:, :3], scores[:, :1]])

    (new_y, new_scores), outcomes = with_a_poor_tag(NEW_Y, NEW_SCORES), []
    for seed in range(100):
        y, scores = with_a_poor_tag(*draw(1000, seed))
        y[:850, 3] = np.nan
        decision, _ = guaranteed(USUAL, Cells.of(y, scores), NAMES, Targets(0.65))
        outcomes.append((new_y, decision.apply(new_scores)))
    assert broken_share(outcomes, 0.65) <= 0.1 and np.mean([a.any() for _, a in outcomes]) > 0.5


@pytest.mark.parametrize("groups", [1, 2, 3, 6, 20, 60])
def test_few_groups_promise_no_more_than_they_can(groups):
    def grouped(count, size, seed):
        random = np.random.default_rng(seed)
        logits = random.normal(-1, 3, (count * size, 4))
        effect = np.repeat(random.normal(0, 2, count), size)[:, None]
        y = random.random(logits.shape) < expit(logits + effect)
        return y.astype("f"), expit(logits).astype("f")

    (new_y, new_scores), outcomes = grouped(5000, 4, 999), []
    for seed in range(100):
        cells = Cells.of(*grouped(groups, 600 // groups, seed))
        cells = cells._replace(row=cells.row // (600 // groups))
        outcomes.append((new_y, guaranteed(USUAL, cells, NAMES, Targets(0.8))[0].apply(new_scores)))
    assert broken_share(outcomes, 0.8) <= 0.1
    assert any(applied.any() for _, applied in outcomes) == (groups >= 20)


@pytest.mark.parametrize(("right", "passes"), [(28, False), (29, True), (3000, True)])
def test_a_perfect_model_with_tied_scores_passes_from_29_right_tags(right, passes):
    y = np.repeat([[1.0], [0.0]], [right, 500], axis=0)
    scores = (0.01 + 0.98 * y + np.random.default_rng(0).normal(0, 1e-8, y.shape)).astype("f")
    one = Decision(np.full(1, 0.5, "f"))
    decision, _ = guaranteed(one, Cells.of(y, scores), ["a"], Targets(0.9))
    for rounding in (-1e-6, 1e-6):
        assert (decision.apply(scores + rounding) == (y == 1) * passes).all()


def test_a_promise_allows_for_large_groups_that_the_sample_lacks(monkeypatch):
    found = group_promises(name := "600 groups, one in 300 large and hard", 60)
    assert found["broken"] <= Targets().risk and found["promised"] > 0.2
    monkeypatch.setattr("dela_tf.metrics.guarantees._UNEVEN", np.inf)
    assert group_promises(name, 60)["broken"] > 0.1


def test_intervals_of_macro_averages_hold_under_a_long_tail():
    found = covered_shares("60 long-tailed labels, 300 rows", 20)
    assert min(found[f"macro_{name}"] for name in ("precision", "recall", "f1")) >= 0.9
    assert found["width"] < 0.5
