from dataclasses import replace

import numpy as np
import pytest

from dela_tf import InputError, read
from dela_tf.data import Labels
from dela_tf.data.row_keys import data_digest

NAN = np.nan
DENSE = np.float32([[1, 0, NAN], [0, 0, 0], [0, 1, 1]])


def test_dense_labels_survive_the_sparse_form():
    labels = Labels.of(DENSE, "abc")
    np.testing.assert_array_equal(labels.toarray(), DENSE)
    np.testing.assert_array_equal(labels[[2, 0]].select([2, 0]), [[1, 0], [NAN, 1]])
    np.testing.assert_array_equal(labels.counts(), [[1, 1, 1], [3, 3, 2]])
    assert (labels.cells.nnz, labels.positives.nnz, labels.unknown_count) == (4, 3, 1)
    with pytest.raises(InputError, match="rows, labels"):
        Labels.of(DENSE[0])


def test_an_unlabelled_row_stores_nothing_and_names_are_appended():
    labels = Labels.from_tags([["b", "other", "b"], None, []], ["a", "b"])
    assert (labels.cells.nnz, labels.unknown_count) == (1, 2)
    wider = labels.appended(["c"]).appended(["d"], unknown=True)
    assert wider.names == ["a", "b", "c", "d"]
    np.testing.assert_array_equal(wider, [[0, 1, 0, NAN], [NAN] * 4, [0, 0, 0, NAN]])
    np.testing.assert_array_equal(wider.counts(), [[0, 1, 0, 0], [2, 2, 2, 0]])


def test_a_data_set_stays_sparse_until_y_is_read(write):
    data = read(write("a.csv", "x,tags\n1,a|b\n2,\n3,b\n"), label_list="tags")
    sparse_digest = data_digest(data)
    assert isinstance(data.take([0, 2]).replace(name="part").stored_labels, Labels)
    data.y[2, 0] = 0  # As with any array, a change to it stays.
    assert data_digest(data) == sparse_digest
    data.y[2, 0] = 1
    assert data.sparse_labels.counts()[0].tolist() == [2, 2]
    assert replace(data, y=np.zeros((3, 2))).labels.sum() == 0
