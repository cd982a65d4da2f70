import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import dump_svmlight_file

from dela_tf import DataNotice, InputError, read


def test_rows_may_lack_labels_or_features(write):
    data = read(write("a.txt", "0, 2 1:0.5 3:2 # note\n 2:1\n2\n? 1:1\n"))
    assert data.x.toarray().tolist() == [[0.5, 0, 2], [0, 1, 0], [0, 0, 0], [1, 0, 0]]
    np.testing.assert_array_equal(data.y, [[1, 1], [0, 0], [0, 1], [np.nan, np.nan]])
    assert data.label_names == ["0", "2"]


def test_base_width_and_labels_come_from_training(write):
    schema = read(write("train.svm", "0 0:1 3:1\n1 1:1\n")).schema
    assert read(write("b.svm", "1 1:5\n"), like=schema).x.toarray().tolist() == [[0, 5, 0, 0]]
    with pytest.warns(DataNotice) as notices:
        data = read(write("c.svm", "1,7 1:5 9:1\n"), like=schema)
    assert (data.x.shape, data.y.tolist(), len(notices)) == ((1, 4), [[0, 1]], 2)
    with pytest.raises(InputError, match="Line 1: feature 0 lies below the first index"):
        read(write("d.svm", "0 0:1\n"), like=read(write("e.svm", "0 1:1\n")).schema)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1:1\n1 2:x\n", "Line 2: '2:x'"),
        ("0 1:1\n1 2:1 2:3\n", "Line 2 gives a feature twice"),
        ("0 1:1\n1 2 2:1\n", "Line 2: '1 2' is not one label"),
        ("0 1:inf\n", "infinite"),
        ("3 4 2\n0 1:1\n", "promises 3 rows"),
        ("1 4 2\n0 4:1\n", "Line 2: feature 4 lies past"),
        ("1 4 2\n2 1:1\n", "Line 2: the label '2'"),
        ("1 1000000000 2\n0 1:1\n", "1,000,000,000 features, past the limit"),
        ("1 2 1000000000\n0 1:1\n", "labels, past the limit"),
        ("0 1000000000:1\n", "features, past the limit"),
    ],
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        read(write("a.txt", text))


@given(
    arrays("f", (5, 4), elements=st.floats(-1e6, 1e6, width=32) | st.just(0)),
    arrays(int, (5, 3), elements=st.integers(0, 1)),
)
def test_round_trip_with_a_header(tmp_path_factory, x, y):
    path = tmp_path_factory.getbasetemp() / "round.txt"
    with path.open("wb") as file:
        file.write(b"5 4 3\n")
        dump_svmlight_file(x, sp.csr_matrix(y), file, multilabel=True, zero_based=True)
    data = read(path)
    np.testing.assert_array_equal(data.x.toarray(), x)
    np.testing.assert_array_equal(data.y, y)
