"""The mathematics of the methods for candidate labels, against slow and literal forms."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf
from scipy.optimize import linprog

from dela_tf import Classifier, InputError, metrics, models
from dela_tf.layers.candidate_confidence import CandidateConfidence
from dela_tf.models.partial import particle, pml
from dela_tf.models.partial.pml_lrs import shrink_singular_values
from tests.samples import matrix_task

CANDIDATES = np.float32([[1, 0, 1, 1, 0], [0, 1, 0, 0, 0], [1, 1, 1, 1, 1], [0, 0, 0, 1, 1]])


def test_the_ranking_loss_is_the_sum_over_all_pairs():
    random = np.random.default_rng(0)
    scores = random.normal(size=(4, 5)).astype("f")
    trust = random.random((4, 5), "f") * CANDIDATES
    slots, real = pml.candidate_slots(CANDIDATES)
    costs = pml.ranking_costs(*map(tf.constant, (scores, CANDIDATES, slots, real)))
    literal = [
        sum(
            max(0, f[a] - f[b]) * max(0, 1 - s[a] + s[b])
            for a, b in itertools.permutations(range(5), 2)
        )
        / (y.sum() * 4)
        for f, s, y in zip(trust, scores, CANDIDATES, strict=True)
    ]
    loss = pml.ranking_loss(tf.constant(np.take_along_axis(trust, slots, 1)), *costs)
    np.testing.assert_allclose(loss, literal, 1e-5, 1e-7)


def test_the_confidence_steps_come_close_to_their_linear_programme():
    random = np.random.default_rng(0)
    costs, pairs = random.normal(size=(20, 3)), random.random((20, 3, 3)) / 2
    found = np.ones((20, 3))
    for _ in range(10):  # As many rounds as the solver makes.
        found = pml.refine(found, np.ones((20, 3)), costs, pairs)
    assert found.sum(axis=1).min() > 1 - 1e-9
    leads = (np.eye(3)[:, None] - np.eye(3)).reshape(9, 3)
    limits = np.block([[leads, -np.eye(9)], [-np.ones((1, 3)), np.zeros((1, 9))]])
    for f, cost, pair in zip(found, costs, pairs, strict=True):
        best = linprog([*cost, *pair.flat], limits, [0] * 9 + [-1], bounds=(0, 1)).fun
        assert cost @ f + pair.ravel() @ np.maximum(0, leads @ f) == pytest.approx(best, abs=0.02)


def test_projection_keeps_to_the_candidates_and_to_a_sum_of_one():
    values, real = np.array([[0.2, -0.1, 9], [1.5, 0.3, -1]]), np.array([[1, 1, 0], [1, 1, 1]])
    np.testing.assert_allclose(pml.project(values, real), [[0.65, 0.35, 0], [1, 0.3, 0]])


def test_the_refining_terms():
    x, y = np.array([[0.0], [2.0], [6.0]]), np.array([[1.0, 0], [1, 1], [0, 1]])
    np.testing.assert_allclose(models.create("pml-lc", 2).refiner(x, y)(y), -y[:, ::-1])
    distances = np.abs(x - [1, 4]) / 1.5
    np.testing.assert_allclose(models.create("pml-fp", 2).refiner(x, y)(y), distances)


def test_pml_lrs_finds_the_minimum_of_its_objective():
    x, y = (part.astype("d") for part in matrix_task(rows=40, features=4, labels=3))
    w, q = models.create("pml-lrs", 3, sparsity=0.3, weight_rank=0.5).decompose(x, y)

    def objective(w, q):
        ranks = 0.1 * np.linalg.norm(y - q, "nuc") + 0.5 * np.linalg.norm(w, "nuc")
        return np.square(x @ w - y + q).sum() / 2 + 0.3 * np.abs(q).sum() + ranks

    assert 0 < np.count_nonzero(q) < q.size
    for cell, change in itertools.product(range(w.size + q.size), (-0.01, 0.01)):
        moved = np.append(w, q) + change * (np.arange(w.size + q.size) == cell)
        other = objective(moved[: w.size].reshape(w.shape), moved[w.size :].reshape(q.shape))
        assert other > objective(w, q) - 1e-6
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    np.testing.assert_allclose(shrink_singular_values(x, 6), u * np.maximum(0, s - 6) @ vt, 0, 1e-9)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_candidate_that_no_neighbour_shares_is_not_credible(form):
    random = np.random.default_rng(0)
    truth = np.eye(3).repeat(20, axis=0)
    x, y = truth + 0.05 * random.random(truth.shape), truth.copy()
    y[[0, 25, 50], [1, 2, 0]] = 1
    np.testing.assert_array_equal(particle.credible_labels(form(x), y, 5, 0.95, 0.9), truth)


def test_particle_counts_weighted_votes_against_the_virtual_label():
    x, y = matrix_task(rows=120, labels=3)
    model = models.create("particle", 3, seed=0)
    model.fit(x, y, verbose=0)
    kernel, bias, accuracies = model.get_weights()
    votes = np.zeros((len(x), 4))
    for pair, (u, v) in enumerate(itertools.combinations(range(4), 2)):
        winners = np.where(x @ kernel[:, pair] + bias[pair] > 0, u, v)
        votes[np.arange(len(x)), winners] += accuracies[pair]
    np.testing.assert_allclose(model.logits(x), 4 / 3 * (votes[:, :3] - votes[:, 3:]), atol=1e-5)


def test_too_many_candidates_are_refused():
    with pytest.raises(InputError, match="101 candidates"):
        models.create("pml-lc", 101).fit(np.eye(3), np.ones((3, 101)))


def test_a_confidence_is_the_posterior_under_the_estimated_false_rate():
    random = np.random.default_rng(0)
    logits = random.normal(-5, 6, (400, 50)).astype("f")
    p = 1 / (1 + np.exp(-logits))
    candidates = (random.random(p.shape) < p + (1 - p) * 0.2).astype("f")
    layer = CandidateConfidence()
    for _ in range(60):
        layer(candidates, np.ones_like(p), logits, training=True)
    rate = float(layer.false_rate)
    assert rate == pytest.approx(0.2, abs=0.02)
    p = np.float32([0.1, 0.3, 0.6])
    worlds = np.array(list(itertools.product((0, 1), repeat=3))[1:])  # Some candidate is true.
    chances = np.where(worlds, p, (1 - p) * rate).prod(axis=1)
    logits = np.float32([[*np.log(p / (1 - p)), 5]])
    found = layer(np.float32([[1, 1, 1, 0]]), np.ones((1, 4), "f"), logits)
    np.testing.assert_allclose(found[0], [*(chances @ worlds / chances.sum()), 0], atol=1e-5)


def test_a_few_surprises_among_clean_labels_leave_every_confidence_at_one():
    frequencies = np.geomspace(0.001, 0.2, 40, dtype="f")
    labels = (np.random.default_rng(1).random((4000, 40)) < frequencies).astype("f")
    logits = np.tile(np.log(frequencies / (1 - frequencies)), (4000, 1))
    assert labels[:, :10].any()
    layer = CandidateConfidence()
    for _ in range(20):
        found = layer(labels, np.ones_like(labels), logits, training=True)
    np.testing.assert_array_equal(found, labels)


@pytest.mark.slow
def test_with_the_option_dela_returns_fewer_false_candidates():
    """Over eight seeds, it gains 0.05 to 0.21 in micro-F1 and 0.06 to 0.27 in precision."""
    (x, y), (x_test, y_test) = matrix_task(rows=1500), matrix_task(rows=400, seed=1)
    false = np.random.default_rng(0).random(y.shape) < 0.35
    noisy = np.maximum(y, false * y.any(axis=1, keepdims=True))
    plain, aware = (
        metrics.set_metrics(y_test, classifier.fit(x, noisy).predict(x_test))
        for classifier in (
            Classifier(epochs=15, options={"candidates": on}, random_state=0)
            for on in (False, True)
        )
    )
    assert aware["micro_f1"] > max(0.8, plain["micro_f1"] + 0.03)
    assert aware["micro_precision"] > plain["micro_precision"] + 0.04
