import json

import numpy as np
import pytest
from scipy.special import expit

import dela_tf
from dela_tf import InputError, models
from dela_tf.training.ensemble import Budget, candidates, member_weights
from tests.samples import matrix_task, write_matrix_task


def scores_of_three(rows):
    """Two members that see the truth through independent noise, and one that sees nothing."""
    random = np.random.default_rng(0)
    truth = random.normal(0, 2, (rows, 5))
    y = (random.logistic(size=truth.shape) < truth).astype("f")
    views = [truth + random.normal(0, 1, truth.shape) for _ in range(2)]
    return y, 1 / (1 + np.exp(-np.stack([*views, random.normal(0, 2, truth.shape)])))


def test_many_rows_drop_a_useless_member_and_few_rows_decide_little():
    y, scores = scores_of_three(3000)
    factors, _ = member_weights(y, scores)
    np.testing.assert_allclose(factors / factors.sum(), [0.5, 0.5, 0], atol=0.05)
    assert factors[2] == 0
    assert member_weights(y[:2], scores[:, :2])[0].min() > 0.15


@pytest.mark.parametrize(
    ("rows", "label", "kernels"), [(3000, 0, True), (3001, 0, False), (9, np.nan, False)]
)
def test_plain_networks_stand_in_where_kernels_cannot_be_fitted(rows, label, kernels):
    x, y = np.zeros((rows, 2)), np.full((rows, 2), label)
    kinds = [candidate.model for candidate in candidates(x, y, Budget(60, 2, None))]
    assert sorted(kinds) == sorted(["dela", "linear", "kernel-ridge" if kernels else "bce"] * 2)


def test_the_command_prints_its_choice_and_the_run_is_that_mixture(dela, tmp_path):
    data = write_matrix_task(tmp_path / "d.npz", rows=300)
    arguments = ["--model", "auto", "--epochs", 2, "--set", "networks=2", "--json"]
    result = dela("train", data, "--out", tmp_path / "run", *arguments)
    assert json.loads(result.out)["validation"]["average_precision"] > 0.9
    model = dela_tf.load(tmp_path / "run").model_.network
    assert len(model.chosen) == 6
    kept = [entry for entry in model.chosen if entry["weight"]]
    assert all(f"{entry['title']}: {entry['weight']:.2f}" in result.err for entry in kept)
    x = matrix_task(rows=9)[0]
    parts = [
        e["weight"] * member.predicted_logits(x)
        for e, member in zip(kept, model.members, strict=True)
    ]
    np.testing.assert_allclose(model(x), expit(sum(parts) + model.shift), atol=1e-6)


def test_a_spent_budget_leaves_one_short_member(capsys):
    model = models.Auto(6, seconds=0.01, seed=0)
    with pytest.raises(InputError, match="call `fit` first"):
        model(matrix_task()[0])
    model.fit(*matrix_task())
    assert [entry["title"] for entry in model.chosen] == ["dela 1"]
    assert "no time for linear" in capsys.readouterr().out
    with pytest.raises(InputError, match="create a new one"):
        model.fit(*matrix_task())
