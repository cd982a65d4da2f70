import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from dela_tf import InputError
from dela_tf.metrics.cells import Cells
from dela_tf.metrics.decisions import Decision
from dela_tf.metrics.guarantees import Targets, guaranteed, lower_bound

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
    assert lower_bound(right[copies], copies, np.ones(500), 0.05) == pytest.approx(exact)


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
    decision, unpromised = guaranteed(USUAL, cells, NAMES, Targets({"*": 0.9, "b": 0.97}))
    assert unpromised == {"precision": ["d"], "recall": []}
    applied = decision.apply(NEW_SCORES)
    assert not applied[:, 3].any()
    assert decision.thresholds[1] > decision.thresholds[0]


@pytest.mark.parametrize("targets", [{"min_precision": 90}, {"min_recall": 1}, {"confidence": 0}])
def test_impossible_targets_are_refused(targets):
    with pytest.raises(InputError, match=next(iter(targets))):
        Targets(**targets)
