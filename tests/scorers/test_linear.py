import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from dela_tf import Classifier, InputError
from dela_tf.models.scorers.linear import fit_regression
from tests.samples import matrix_task


def test_the_joint_fit_is_each_labels_regression_on_its_known_rows():
    x, y = matrix_task(rows=200, features=5, labels=3)
    y[::3, 1] = np.nan
    weights = fit_regression(x, y, 0.3, np.zeros((6, 3)))
    for own, column in zip(weights.T, y.T, strict=True):
        known = ~np.isnan(column)
        fitted = LogisticRegression(C=0.3, tol=1e-8).fit(x[known], column[known])
        np.testing.assert_allclose(own, [*fitted.coef_[0], *fitted.intercept_], atol=0.01)


def test_it_lifts_a_weak_network_and_learns_only_from_rows_that_were_held_out_for_it():
    (x, y), held = matrix_task(rows=200), matrix_task(rows=300, seed=1)

    def fit(direct, **arguments):
        return Classifier(epochs=1, options={"direct_path": direct}, random_state=0).fit(
            x, y, **arguments
        )

    given = fit(True, validation_data=held)
    assert given.score(*held) == pytest.approx(given.validation_metrics_["average_precision"])
    assert fit(True).score(*held) > fit(False).score(*held) + 0.1
    with pytest.raises(InputError, match="needs validation rows"):
        Classifier(epochs=1, options={"direct_path": True}, validation_fraction=0).fit(x, y)


def test_a_small_bag_with_few_telling_words_gets_a_sparse_regression():
    x = (np.random.default_rng(0).random((900, 300)) < 0.08).astype("f")
    y = np.maximum(x[:, :4], x[:, 4:8])
    classifier = Classifier(epochs=3, random_state=0).fit(x[:400], y[:400])
    assert (classifier.model_.scorers[1].heads.kernel.numpy() == 0).mean() > 0.8
    assert classifier.score(x[400:], y[400:]) > 0.99
