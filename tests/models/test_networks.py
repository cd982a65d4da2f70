"""The zoo's networks, each against a slow and literal form in NumPy."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, log_softmax, logsumexp, softmax
from scipy.stats import norm

from dela_tf import models
from dela_tf.layers import heads
from dela_tf.layers.heads import InstanceThreshold
from dela_tf.layers.tensors import probit_logit
from dela_tf.losses import Targets
from dela_tf.models.batches import batch_rows
from dela_tf.models.statistics import label_graph
from tests.samples import matrix_task

X, Y = matrix_task(rows=10, features=5, labels=4, seed=2)


def built(name, x=X, y=Y, **options):
    model = models.create(name, y.shape[1], seed=0, **options)
    model.build(x.shape)
    model.adapt(y)
    return model


def losses(model, x=X, y=Y):
    return model.training_loss(tf.constant(x), Targets.from_labels(y))[0]


def dense(layer, x):
    return x @ layer.kernel.numpy().astype(float) + (layer.bias.numpy() if layer.use_bias else 0)


def leaky(x, slope):
    return np.where(x > 0, x, slope * x)


def network(stack, x):
    for layer in stack.dense:
        x = leaky(dense(layer, x), stack.slope)
    return x if stack.last is None else dense(stack.last, x)


def entropy(y, logits):
    return (np.logaddexp(0, logits) - y * logits).sum(axis=-1)


def pairs(y, s, sharpness):
    gaps = s[y == 1][:, None] - s[y == 0]
    return np.exp(-sharpness * gaps).mean() if gaps.size else 0.0


def kl(a, b):
    (mean_a, log_a), (mean_b, log_b) = np.split(a, 2, axis=1), np.split(b, 2, axis=1)
    spread = (np.exp(log_a) + (mean_a - mean_b) ** 2) / np.exp(log_b)
    return (log_b - log_a - 1 + spread).sum(axis=1) / 2


def sample(outputs, noise):
    mean, log_variance = np.split(outputs, 2, axis=1)
    return mean + np.exp(log_variance / 2) * noise


@pytest.fixture
def draws(monkeypatch):
    """Every normal draw that the model makes."""
    made, normal = [], keras.random.normal

    def record(*args, **kwargs):
        made.append(normal(*args, **kwargs).numpy())
        return made[-1]

    monkeypatch.setattr(keras.random, "normal", record)
    return made


def test_bce():
    model = built("bce", dropout=0)
    logits = network(model.trunk, X) @ model.last.kernel.numpy().T
    np.testing.assert_allclose(losses(model), entropy(Y, logits), rtol=1e-5)


def test_bp_mll_and_its_cut():
    model = built("bp-mll")
    s = np.tanh(dense(model.last, np.tanh(dense(model.hidden, X))))
    np.testing.assert_allclose(losses(model), [*map(pairs, Y, s, [1] * 10)], rtol=1e-4)
    np.testing.assert_allclose(model(X), (s + 1) / 2, atol=1e-5)
    model.conclude(X, Y)
    np.testing.assert_array_equal(model(X) > 0.5, s > model.threshold(s).numpy())
    assert ((model(X).numpy() > 0.5) != (s > 0)).any()


def test_the_instance_threshold_regresses_the_midpoints():
    x, y = matrix_task(rows=300, features=4, labels=4)
    wanted = [
        s.max() + 0.1
        if not t.any()
        else s.min() - 0.1
        if t.all()
        else (s[t].min() + s[~t].max()) / 2
        for s, t in zip(x, y == 1, strict=True)
    ]
    design = np.column_stack([x, np.ones(len(x))])
    (layer := InstanceThreshold()).build(x.shape)
    layer.fit(x, y)
    np.testing.assert_allclose(
        layer(x)[:, 0], design @ np.linalg.lstsq(design, wanted)[0], atol=2e-3
    )


def test_warp_takes_the_top_k_or_a_learnt_cut():
    model = built("warp", y=np.tile([1, 1, np.nan, 0], (10, 1)))
    ranks = np.argsort(np.argsort(-model.outputs(X)))
    np.testing.assert_array_equal(model(X) > 0.5, ranks < 2)
    model = built("warp", cut="learnt")
    model.conclude(X, Y)
    scores = model.outputs(X)
    np.testing.assert_array_equal(model(X) > 0.5, scores > model.threshold(scores))
    assert model.threshold.kernel.numpy().any()


@pytest.mark.parametrize("unknown", [False, True])
def test_c2ae(unknown):
    y = np.where(unknown & (np.arange(40).reshape(10, 4) % 3 == 0), np.nan, Y)
    model, given = built("c2ae", y=y, alpha=0.7), y
    if unknown:
        given = sum(
            sign * (y == side) / np.maximum(1, (y == side).sum(axis=1, keepdims=True))
            for sign, side in ((1, 1), (-1, 0))
        )
    zx = expit(network(model.feature_encoder, X)) - 0.5
    ze = expit(network(model.label_encoder, given)) - 0.5
    gaps = sum(np.square(z.T @ z - np.eye(3)).sum() for z in (zx, ze))
    ranking = sum(map(pairs, y, expit(network(model.decoder, ze)), [5] * 10))
    expected = np.square(zx - ze).sum() + gaps / 2 + 0.7 * ranking
    assert losses(model, y=y).numpy().sum() == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(model(X), expit(network(model.decoder, zx)), atol=1e-5)


def test_a_short_last_batch_can_be_filled():
    batches = [
        batch[0].numpy() for batch in batch_rows((np.arange(10),), 4, True, 0, fill_last=True)
    ]
    assert [len(batch) for batch in batches] == [4, 4, 4]
    assert set(np.concatenate(batches)) == set(range(10))


def test_mpvae(draws):
    model = built("mpvae", dropout=0, samples=7, latent_dim=3)
    draws.clear()
    actual, (shared, noise) = losses(model), draws
    from_x, from_y = network(model.feature_encoder, X), network(model.label_encoder, np.c_[X, Y])
    noise, expected = (noise @ model.factor.numpy().T).reshape(7, 10, 4), 1.1 * kl(from_y, from_x)
    for latent, head in ((from_x, model.feature_head), (from_y, model.label_head)):
        means = dense(head, network(model.decoder, np.c_[X, sample(latent, shared)]))
        p = (1 - 1e-6) * norm.cdf(means + noise) + 0.5e-6
        likelihood = logsumexp(np.log(np.where(Y == 1, p, 1 - p)).sum(axis=-1), axis=0, b=1 / 7)
        ranking = np.mean([[*map(pairs, Y, drawn, [5] * 10)] for drawn in p], axis=0) / 5
        expected += 10 * ranking - 0.5 * likelihood
    np.testing.assert_allclose(actual, expected, rtol=1e-3)
    means = dense(model.feature_head, network(model.decoder, np.c_[X, from_x[:, :3]]))
    marginal = norm.cdf(means / np.sqrt(model.label_covariance().diagonal()))
    np.testing.assert_allclose(model(X), marginal, atol=1e-6)


def test_the_probit_logit_holds_in_the_tails():
    x = np.linspace(-12, 12, 97)
    expected = norm.logcdf(x) - norm.logsf(x)
    np.testing.assert_allclose(probit_logit(tf.constant(x, "float32")), expected, 1e-5, 1e-6)


def test_clif():
    model = built("clif", embedding_dim=6, graph_weight=2.0)
    graph, nodes = label_graph(Y), model.nodes.numpy()
    for layer in model.graph_layers:
        layer.epsilon.assign(0.25)
        hidden = 1.25 * nodes + graph @ nodes
        for linear in layer.dense:
            hidden = dense(linear, hidden)
            hidden = leaky((hidden - hidden.mean(0)) / np.sqrt(hidden.var(0) + 1e-5), 0.1)
        nodes = hidden + nodes if nodes.shape == hidden.shape else hidden
    h, gates = network(model.encoder, X), expit(dense(model.to_gates, nodes))
    logits = np.column_stack(
        [
            leaky(dense(model.mixer, h * g), 0.1) @ v
            for g, v in zip(gates, model.heads.kernel.numpy(), strict=True)
        ]
    )
    unit = nodes / np.linalg.norm(nodes, axis=1, keepdims=True)
    gap = np.square(unit @ unit.T - graph - np.eye(4)).mean()
    np.testing.assert_allclose(losses(model), entropy(Y, logits) / 4 + 2 * gap, rtol=1e-4)
    np.testing.assert_allclose(model(X), expit(logits), atol=1e-5)


@pytest.mark.parametrize(("name", "options"), [("clif", {}), ("paca", {"sampled_labels": None})])
def test_chunks_of_labels_change_no_gradient(name, options, monkeypatch):
    def gradients():
        model = built(name, **options)
        with tf.GradientTape() as tape:
            loss = losses(model)
        return tape.gradient(loss, model.trainable_weights)

    whole = gradients()
    monkeypatch.setattr(heads, "_FLOATS_PER_ROW", 1536)
    for one, other in zip(whole, gradients(), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-4 * abs(one.numpy()).max() + 1e-6)


def flow_transform(flow, z, label):
    """One row through one label's flow, a coordinate at a time."""
    w = {weight.name: weight.numpy().astype(float) for weight in flow.weights}
    degrees, size, outputs = np.arange(256) % (len(z) - 1) + 1, flow.per_coordinate, []
    hidden = np.array([z[:d] @ w["in_kernel"][:d, i] for i, d in enumerate(degrees)])
    hidden += w["embedding"][label]
    hidden = np.where(hidden > 0, hidden, np.expm1(hidden))
    for j, value in enumerate(z):
        own = ((hidden * (degrees <= j)) @ w["out_kernel"] + w["out_bias"])[j * size :][:size]
        a, b, share = np.split(w["mixer"] @ own + w["mixer_bias"][:, 0], 3)
        u = softmax(share) @ expit(np.logaddexp(0, a) * value + b)
        outputs.append(np.log(u / (1 - u)))
    return np.logaddexp(0, w["scale"][label]) * outputs + w["shift"][label]


def flow_log_density(flow, z, label):
    """By the change of variables, with a numerical Jacobian."""
    moved = [
        [flow_transform(flow, z + s * e, label) for e in np.eye(len(z))] for s in (1e-5, -1e-5)
    ]
    jacobian = np.subtract(*moved) / 2e-5
    assert not np.tril(jacobian, -1).any()
    return norm.logpdf(flow_transform(flow, z, label)).sum() + np.linalg.slogdet(jacobian)[1]


@pytest.mark.parametrize("binary", [False, True])
def test_paca(binary, draws):
    x, y = (X[:3] > 0).astype("f") if binary else expit(X[:3]), Y[:3]
    model, random = built("paca", latent_dim=3, dropout=0), np.random.default_rng(0)
    for weight in (weight for flow in model.flows for weight in flow.weights):
        weight.assign_add(0.1 * random.standard_normal(weight.shape).astype("f"))
    draws.clear()
    actual, (noise,) = losses(model, x, y), draws
    from_x, from_y = network(model.feature_encoder, x), network(model.label_encoder, y)
    z = network(model.instance_map, np.c_[x, sample(from_x, noise[0])])
    on, off = (
        np.array([[flow_log_density(f, row, k) for k in range(4)] for row in z])
        for f in model.flows
    )
    rebuilt = network(model.feature_decoder, z)
    expected = entropy(x, rebuilt) if binary else np.square(expit(rebuilt) - x).sum(axis=1)
    rebuilt_labels = entropy(y, network(model.label_decoder, sample(from_y, noise[1])))
    expected += 0.1 * (kl(from_x, from_y) + rebuilt_labels) + 10 * entropy(y, on - off)
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "options"), [("clif", {}), ("paca", {"dropout": 0, "latent_dim": 4})]
)
def test_the_sampled_loss_is_unbiased(name, options, monkeypatch):
    monkeypatch.setattr(keras.random, "normal", lambda shape, **_: tf.zeros(shape))
    x, y = np.repeat(X[:2], 1500, axis=0), np.repeat(Y[:2], 1500, axis=0)
    exact = losses(built(name, sampled_labels=None, **options), X[:2], Y[:2])
    sampled = losses(built(name, sampled_labels=2, **options), x, y).numpy()
    assert sampled.reshape(2, -1).std(axis=1).min() > 0.01
    np.testing.assert_allclose(sampled.reshape(2, -1).mean(axis=1), exact, rtol=0.02)


def path_log_probabilities(model, x, path):
    """Of every token at each step of a path that ends with END, (steps, labels + 1)."""
    kernel, recurrent, bias = model.cell.get_weights()
    table, h, c, steps = model.embedding.numpy(), np.zeros(512), np.zeros(512), []
    for previous in (5, *path):
        i, f, g, o = np.split(table[previous] @ kernel + h @ recurrent + bias, 4)
        c = expit(f) * c + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
        joint = np.maximum(dense(model.from_state, h) + dense(model.from_features, x), 0)
        steps.append(log_softmax(table[:5] @ joint))
    return np.array(steps)


def path_score(model, x, path):
    return path_log_probabilities(model, x, path)[range(len(path) + 1), [*path, 4]].sum()


def test_cnn_rnn_trains_on_the_labels_by_frequency():
    model = built("cnn-rnn", dropout=0)
    order = np.argsort(-Y.sum(axis=0), kind="stable")
    expected = [-path_score(model, x, order[y[order] == 1]) for x, y in zip(X, Y, strict=True)]
    np.testing.assert_allclose(losses(model), expected, rtol=1e-4)


@pytest.mark.parametrize("fewest", [0, 1])
def test_a_wide_beam_finds_the_likeliest_path(fewest):
    model = built("cnn-rnn", beam_width=20, min_labels=fewest, max_labels=2)
    model.embedding.assign(model.embedding * 8)
    model.from_state.kernel.assign(model.from_state.kernel * 10)
    paths = [p for length in range(fewest, 3) for p in itertools.permutations(range(4), length)]
    found = set()
    for x, scores in zip(X, model(X), strict=True):
        found.add(best := max(paths, key=lambda path: path_score(model, x, path)))
        peak = np.exp(path_log_probabilities(model, x, best)).max(axis=0)[:4]
        np.testing.assert_allclose(scores, (np.isin(range(4), best) + peak) / 2, atol=1e-4)
    assert len({len(path) for path in found}) > 1
