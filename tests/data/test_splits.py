import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.model_selection import KFold

from dela_tf import InputError
from dela_tf.data import Labels, protocol_folds, stratified_split

Y = (np.random.default_rng(0).random((1000, 8)) < np.geomspace(0.01, 0.3, 8)).astype("f")


def test_parts_are_exact_and_keep_label_frequencies():
    parts = stratified_split(Y, (0.7, 0.2, 0.1), seed=0)
    assert [len(part) for part in parts] == [700, 200, 100]
    assert sorted(np.concatenate(parts)) == list(range(1000))
    for part in parts:
        assert abs(Y[part].sum(0) - Y.sum(0) * len(part) / 1000).max() <= 2


def test_the_seed_decides_the_split():
    first, again, other = (stratified_split(Y, (0.5, 0.5), seed)[0].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_the_protocol():
    folds = protocol_folds(200)
    _, validation = next(KFold(10, shuffle=True, random_state=0).split(np.arange(200)))
    assert sorted(np.concatenate([validation, *(fold.test for fold in folds)])) == list(range(200))
    for fold in folds:
        assert fold.validation.tolist() == validation.tolist()
        assert sorted(np.concatenate(fold)) == list(range(200))


@pytest.mark.parametrize("form", [np.ndarray.tolist, sp.coo_matrix, pd.DataFrame, Labels.of])
def test_every_form_of_labels_gives_the_same_split(form):
    expected, actual = (stratified_split(y, [0.5, 0.5], 0) for y in (Y[:40], form(Y[:40])))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("y", [[0, 1, 1, 0], [["a"], ["b", "c"]], Y * 2, None])
def test_what_is_no_indicator_matrix_is_refused(y):
    with pytest.raises(InputError, match="must be indicators"):
        stratified_split(y, [0.5, 0.5])
