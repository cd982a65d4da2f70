import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from dela_tf import InputError, read
from tests.samples import matrix_task

X, Y = matrix_task(rows=8, features=5, labels=3)


def save(path, arrays):
    if path.suffix == ".mat":
        scipy.io.savemat(path, arrays)
    else:
        np.savez(path, **arrays)
    return path


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("a.npz", {"X": X, "Y": Y.astype(bool)}),
        ("a.npz", {"x_train": X[:5], "y_train": Y[:5], "x_test": X[5:], "y_test": Y[5:]}),
        ("a.mat", {"data": X, "target": 2 * Y.T - 1}),
        ("a.mat", {"data": X.T, "target": Y.T}),
        ("a.mat", {"X": sp.csc_matrix(X[:6]), "Y": sp.csc_matrix(Y[:6]), "Xt": X[6:], "Yt": Y[6:]}),
        (
            "a.mat",
            {
                "train_data": X[:6],
                "train_target": Y[:6].T,
                "test_data": X[6:],
                "test_target": Y[6:].T,
            },
        ),
    ],
)
def test_layouts(tmp_path, name, arrays):
    data = read(save(tmp_path / name, arrays))
    np.testing.assert_array_equal(sp.csr_matrix(data.x).toarray(), X)
    np.testing.assert_array_equal(data.y, Y)


def test_version_7_3_has_reversed_axes_and_sparse_groups(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        matrix, group = sp.csc_matrix(X), file.create_group("data")
        group.attrs["MATLAB_sparse"] = np.uint64(8)
        group["data"], group["ir"], group["jc"] = matrix.data, matrix.indices, matrix.indptr
        file["target"] = Y.T
    data = read(tmp_path / "a.mat", label_names=["a", "b", "c"])
    np.testing.assert_array_equal(data.x.toarray(), X)
    np.testing.assert_array_equal(data.y, Y)
    assert data.label_names == ["a", "b", "c"]


def test_a_square_label_matrix_is_never_guessed(tmp_path):
    y = np.triu(np.ones((8, 8)))
    path = save(tmp_path / "a.mat", {"data": X, "target": y})
    with pytest.raises(InputError, match="square.*--orientation"):
        read(path)
    np.testing.assert_array_equal(read(path, orientation="labels-by-rows").y, y.T)


@pytest.mark.parametrize(
    ("name", "arrays", "message"),
    [
        ("a.npz", {"A": X}, r"A \(array\)"),
        ("a.npz", {"X": X, "Y": Y[:4]}, "different numbers of rows"),
        ("a.npz", {"X": X, "Y": Y + 2}, "not binary"),
        ("a.npz", {"X": X.astype(object), "Y": Y}, "pickled"),
        ("a.npz", {"X": X * np.inf, "Y": Y}, "Row 1, feature 1 is infinite"),
        ("a.mat", {"X": X, "Y": np.resize([1, 0, -1], (8, 3))}, "both 0 and -1"),
    ],
)
def test_a_fault_is_named(tmp_path, name, arrays, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path / name, arrays))


@pytest.mark.parametrize("name", ["a.npz", "a.mat"])
def test_damaged_and_oversized_files(tmp_path, monkeypatch, name):
    path = save(tmp_path / name, {"X": X, "Y": Y})
    with monkeypatch.context() as patch, pytest.raises(InputError, match="past the limit"):
        patch.setenv("DELA_MAX_BYTES", "100")
        read(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="not a whole|must be plain"):
        read(path)
