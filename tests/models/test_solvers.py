"""The models that a solver fits, each against a slow and literal form."""

import numpy as np
import pytest
import scipy.sparse as sp
import tensorflow as tf
from scipy.spatial.distance import cdist, cosine
from scipy.special import expit, logit
from sklearn.kernel_ridge import KernelRidge

from dela_tf import Classifier, InputError, models
from dela_tf.models.statistics import label_graph
from dela_tf.support.errors import DataNotice
from tests.samples import matrix_task

X, Y = matrix_task(rows=150, features=8, labels=4)
SOLVED = [name for name in models.names() if models.create(name, 4).fits_by_solver]


def solved(name, x=X, y=Y, **options):
    model = models.create(name, y.shape[1], seed=0, **options)
    model.build(x.shape)
    model.adapt(y)
    model.solve(x, y)
    return model


def regression(model, x=X):
    return logit(model(x).numpy().astype(float)) / 4 + 0.5


def test_linear_is_at_the_optimum_of_its_weighted_objective():
    model = solved("linear", c=0.7, positive_weight=3)
    error = (model(X).numpy() - Y) * (1 + 2 * Y)
    np.testing.assert_allclose(0.7 * error.T @ X, -model.heads.kernel.numpy(), atol=0.03)
    assert (solved("linear", penalty="l1", c=0.05).heads.kernel.numpy() == 0).any()


def test_llsf_follows_the_authors_iteration():
    alpha, beta, gamma = 0.5, 2.0, 0.1
    x = X / np.linalg.norm(X, axis=1, keepdims=True).astype(float)
    r = np.array([[cosine(a, b) for a in Y.T] for b in Y.T])
    g, h = x.T @ x, x.T @ Y
    step = 1 / np.sqrt(2 * (np.linalg.norm(g, 2) ** 2 + np.linalg.norm(alpha * r, 2) ** 2))
    w = old = np.linalg.solve(g + gamma * np.eye(8), h)
    t, old_t, monitor = 1, 1, [np.inf]
    for _ in range(100):
        v = w + (old_t - 1) / t * (w - old)
        moved = v - step * (g @ v - h + alpha * v @ r)
        old, w = w, np.sign(moved) * np.maximum(abs(moved) - beta * step, 0)
        old_t, t = t, (1 + np.sqrt(1 + 4 * t * t)) / 2
        penalty = alpha * np.trace(r @ w.T @ w) + beta * np.count_nonzero(w)
        monitor.append(np.square(x @ w - Y).sum() + penalty)
        if abs(monitor[-1] - monitor[-2]) <= 1e-4:
            break
    for form in (X, sp.csr_matrix(X)):
        model = solved("llsf", form, alpha=alpha, beta=beta, gamma=gamma)
        np.testing.assert_allclose(regression(model), x @ w, atol=1e-5)
        np.testing.assert_array_equal(model.heads.kernel.numpy().T == 0, w == 0)
    assert (w == 0).any()


def test_lift_scores_each_label_by_its_own_centres():
    y = np.column_stack([Y, np.zeros(len(Y)), np.arange(len(Y)) == 3]).astype("f")
    model = solved("lift", y=y, ratio=0.2, c=0.5)
    heads, scores = model.prototypes, model(X).numpy()
    assert model.clusters == (*np.ceil(0.2 * Y.sum(axis=0) - 1e-6), 0, 1)
    assert scores[:, 4].max() < 0.01
    for label in (0, 1, 2, 3, 5):
        own = np.flatnonzero(heads.owners[:-1] == label)
        centres, kernel = heads.centres.numpy()[own], heads.kernel.numpy()[own]
        for side, part in zip((1, 0), np.split(centres, 2), strict=True):
            rows = X[y[:, label] == side]
            nearest = cdist(rows, part).argmin(axis=1)
            means = [rows[nearest == j].mean(axis=0) for j in range(len(part))]
            np.testing.assert_allclose(part, means, atol=1e-4)
        distances = np.maximum(cdist(X, centres), np.sqrt(heads.floor.numpy()))
        centred, spread = distances - distances.mean(axis=0), distances.std(axis=0)
        expected = expit(centred @ kernel + heads.bias.numpy()[label])
        np.testing.assert_allclose(scores[:, label], expected, atol=1e-5)
        pull = 0.5 * (expected - y[:, label]) @ (centred / spread)
        np.testing.assert_allclose(pull, -kernel * spread, atol=0.02)


def test_cca_regresses_on_the_leading_canonical_directions():
    x, y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    problem = np.linalg.solve(x.T @ x, x.T @ y) @ np.linalg.solve(y.T @ y, y.T @ x)
    values, vectors = np.linalg.eig(problem)
    projected = x @ vectors[:, np.argsort(-values.real)[:2]].real
    expected = projected @ np.linalg.lstsq(projected, y)[0] + Y.mean(axis=0)
    model = solved("cca", sp.csr_matrix(X), latent_ratio=0.5, ridge=1e-9)
    np.testing.assert_allclose(regression(model), expected, atol=1e-3)


def test_kernel_ridge_approaches_the_exact_kernel(monkeypatch):
    monkeypatch.setattr("dela_tf.models.baselines.kernel_ridge._PENALTIES", [0.3])
    model = solved("kernel-ridge", sharpness=1.5, frequencies=20_000)
    squared = cdist(X, X, "sqeuclidean")
    centring = np.eye(len(X)) - 1 / len(X)
    kernel = centring @ np.exp(-1.5 * squared / squared.mean()) @ centring
    exact = KernelRidge(alpha=0.3, kernel="precomputed").fit(kernel, centring @ Y).predict(kernel)
    np.testing.assert_allclose(regression(model), exact + Y.mean(axis=0), atol=0.03)


def test_the_label_graph():
    y = np.array([[1, 1, 0], [1, 0, 0], [1, np.nan, 0], [1, 1, 0]])
    np.testing.assert_allclose(label_graph(y), [[0, 0.75, 0], [0.75, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("name", SOLVED)
def test_what_a_solver_cannot_take_is_refused(name):
    model = models.create(name, 4)
    for message, arguments in (
        ("all rows at once", {"x": tf.data.Dataset.from_tensors((X, Y))}),
        ("sample_weight", {"x": X, "y": Y, "sample_weight": np.ones(len(Y))}),
        ("between 0 and 1", {"x": X, "y": Y * 0.9}),
        ("NaN or infinity", {"x": X * np.nan, "y": Y}),
        ("rows long", {"x": X, "y": Y[1:]}),
    ):
        with pytest.raises(InputError, match=message):
            model.fit(**arguments)
    with pytest.raises(InputError, match="backbone"):
        type(model)(4, backbone=tf.keras.layers.Flatten())
    with pytest.raises(InputError, match="batch by batch"):
        model.train_on_batch(X, Y)


def test_fit_needs_no_compile_and_serves_callbacks():
    history = models.Linear(4).fit(X, Y, epochs=5, validation_split=0.2, verbose=0).history
    assert len(history["val_loss"]) == 1
    assert history["loss"][0] < 1


def test_settings_that_a_solver_ignores_get_a_notice():
    with pytest.warns(DataNotice, match="ignores 'epochs'"):
        Classifier("linear", epochs=3, random_state=0).fit(X, Y)


def test_sizes_past_a_limit_are_refused_at_once():
    with pytest.raises(InputError, match="limit of 5,000"):
        models.create("clif", 5_001)
    with pytest.raises(InputError, match="limit of 10,000"):
        models.CCA(4).fit(sp.csr_matrix((len(Y), 10_001)), Y)
    with pytest.raises(InputError, match="lower `ratio`"):
        models.LIFT(4, ratio=1).fit(sp.csr_matrix((len(Y), 10**7)), Y)


def test_cca_chooses_a_ridge_that_suits_few_wide_rows():
    x, y = matrix_task(rows=700, features=150, labels=8)
    chosen, fixed = (
        Classifier("cca", options=options, random_state=0)
        .fit(x[:170], y[:170])
        .score(x[170:], y[170:])
        for options in ({}, {"ridge": 1e-4})
    )
    assert chosen > fixed + 0.05
