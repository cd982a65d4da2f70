import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf

import dela_tf
from dela_tf import Classifier, metrics, serving
from dela_tf.models.scorers import Rows, SparseLinearScorer, VoteScorer
from dela_tf.models.scorers.votes import count_votes


def test_a_feature_votes_for_its_commonest_labels_by_their_share():
    x = sp.csr_matrix([[1.0, 0], [1, 0], [2, 2]])
    y = sp.csr_matrix([[1.0, 0, 0], [0, 1, 1], [0, 1, 0]])
    votes = count_votes([(x[:1], y[:1]), (x[1:], y[1:])], 1).shares()
    np.testing.assert_allclose(votes.toarray(), [[0, 3 / (4 + 3), 0], [0, 2 / (2 + 3), 0]])


def test_votes_lift_rare_labels_and_reach_both_exports(tmp_path):
    random = np.random.default_rng(0)
    y = np.eye(200, dtype="f")[random.integers(200, size=1100)]
    x = sp.hstack([y, sp.random(1100, 800, 0.003, random_state=0)], "csr", "f")
    voting, plain = (
        Classifier(epochs=1, options={"shortlist": 16, **more}, random_state=0).fit(
            x[:1000], y[:1000]
        )
        for more in ({}, {"votes": None})
    )
    scores = voting.predict_proba(x[1000:])
    assert metrics.average_precision(y[1000:], scores) > plain.score(x[1000:], y[1000:]) + 0.2
    served = tf.saved_model.load(str(serving.export_saved_model(voting, tmp_path / "m")))
    answer = served.signatures["serving_default"](features=tf.constant(x[1000:].toarray()))
    np.testing.assert_allclose(answer["scores"], scores, atol=1e-5)
    for quantize in (None, "dynamic"):
        assert serving.export_tflite(voting, tmp_path, quantize=quantize)["mean_difference"] < 1e-3


def test_a_label_that_goes_with_many_features_gains_less_by_each():
    x = sp.csr_matrix(np.array([[1, 1, 1, 1], [1, 0, 0, 0]], "f"))
    counts = count_votes([(x, sp.csr_matrix(np.eye(2, dtype="f")))], 2)
    plain, balanced = counts.shares().toarray(), counts.balanced_shares().toarray()
    assert plain[0, 1] == plain[0, 0]
    assert balanced[0, 1] / balanced[0, 0] == pytest.approx(2**0.6)
    assert balanced.sum() == pytest.approx(plain.sum())


def test_the_sparse_linear_model_learns_that_copies_of_a_feature_say_the_same():
    # Label 0 has four features that come together, and label 1 has one. Where both show, 1 holds.
    kinds = np.array([[1, 1, 1, 1, 0], [0, 0, 0, 0, 1], [1, 1, 1, 1, 1]], "f")
    which = np.random.default_rng(0).choice(3, 2000, p=[0.45, 0.45, 0.1])
    rows = Rows(x=sp.csr_matrix(kinds[which]), y=np.eye(2, dtype="f")[np.minimum(which, 1)])
    best = []
    for kind in (VoteScorer, SparseLinearScorer):
        scorer = kind.for_rows(rows, votes=3)
        scorer.fit(rows, scorer.settings(rows)[0])
        best.append(scorer.logits(tf.constant(kinds)).numpy().argmax(axis=1).tolist())
    assert best == [[0, 1, 0], [0, 1, 1]]


def test_binary_votes_count_rows_whatever_the_values():
    rows = Rows(x=sp.csr_matrix([[9.0], [1], [1]]), y=np.eye(2, dtype="f")[[0, 1, 1]])
    scorer = VoteScorer.for_rows(rows, votes=2)
    assert any(setting.binary for setting in scorer.settings(rows))
    np.testing.assert_allclose(scorer.counts(rows, True).shares().toarray(), [[1 / 5, 2 / 5]])
    np.testing.assert_allclose(scorer.counts(rows, False).shares().toarray(), [[9 / 22, 2 / 22]])


def test_a_row_that_suggests_many_labels_gives_each_less(tmp_path):
    random = np.random.default_rng(0)
    y = np.eye(100, dtype="f")[random.integers(100, size=3000)]
    hints = np.maximum(y, random.random(y.shape) < random.choice([0, 0.08], (3000, 1)))
    x = sp.hstack([hints, sp.csr_matrix((3000, 1900))], "csr", "f")
    fitted = Classifier(epochs=1, options={"shortlist": 16}, random_state=0).fit(x, y)
    fitted.save(tmp_path / "run")
    asked = np.zeros((2, 2000), "f")
    asked[0, 0] = asked[1, :9] = 1
    scores = dela_tf.load(tmp_path / "run").predict_proba(asked)
    np.testing.assert_array_equal(scores, fitted.predict_proba(asked))
    assert scores[0, 0] > 0.5 > 3 * scores[1, 0]
    assert 0.5 < scores[1].sum() < 1.5
    assert serving.export_tflite(fitted, tmp_path)["mean_difference"] < 1e-6


def test_counts_in_chunks_are_the_strongest_of_the_whole_product():
    x, y = (sp.random(90, width, 0.2, "csr", "f", random_state=width) for width in (333, 12))
    counts = count_votes([(x[k : k + 30], y[k : k + 30]) for k in (0, 30, 60)], 3)
    whole = (x.T @ y).toarray()
    strongest = whole * (whole >= np.sort(whole)[:, [-3]])
    np.testing.assert_allclose(counts.together.toarray(), strongest, rtol=1e-5)
