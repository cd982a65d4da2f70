"""Groups, times, weights, hierarchies, and files that are read together."""

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import Classifier, DataNotice, InputError
from dela_tf.data import Labels, read_together
from dela_tf.data.conform import conform_labels
from dela_tf.data.splits import benchmark_folds, split_rows


@pytest.fixture
def orders(tmp_path):
    random = np.random.default_rng(0)
    customer = random.integers(60, size=600)
    pd.DataFrame(
        {
            "customer_id": [f"C{n:03d}" for n in customer],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(600), "D"),
            "amount": random.normal(size=600).round(8),
            "tags": np.where(customer % 2, "a", "b|c"),
        }
    ).to_csv(tmp_path / "orders.csv", index=False)
    return tmp_path / "orders.csv"


def test_no_group_lies_on_both_sides(orders):
    data, customers = (
        dela_tf.read(orders, label_list="tags", group="customer_id"),
        pd.read_csv(orders)["customer_id"],
    )
    for parts in (split_rows(data, (0.8, 0.2), 0), *benchmark_folds(data)):
        assert sum(customers[rows].nunique() for rows in parts) == 60
        assert sorted(np.concatenate(parts)) == list(range(600))


def test_held_out_rows_are_the_latest(orders):
    data, days = (
        dela_tf.read(orders, label_list="tags", split_by_time="day"),
        pd.read_csv(orders)["day"],
    )
    for parts in (split_rows(data, (0.9, 0.1), 0), *benchmark_folds(data)):
        assert days[parts[0]].max() < days[parts[1]].min() <= days[parts[-1]].min()


@pytest.mark.parametrize("opener", [dela_tf.read, dela_tf.Stream])
def test_a_key_on_both_sides_gets_a_notice_and_a_group_ends_it(orders, opener, recwarn):
    with pytest.warns(DataNotice, match="add --group customer_id"):
        Classifier(random_state=0).prepare(opener(orders, label_list="tags"))
    recwarn.clear()
    task = Classifier(random_state=0).prepare(
        opener(orders, label_list="tags", group="customer_id")
    )
    assert not [w for w in recwarn if "--group" in str(w.message)]
    assert 30 < len(task.validation[1]) < 90


def test_weights_decide_between_rows_that_disagree():
    x = np.tile(np.random.default_rng(0).normal(size=(300, 2)), (2, 1))
    honest = np.arange(600) < 300
    y = (x > 0) == honest[:, None]
    for trusted in (honest, ~honest):
        classifier = Classifier(epochs=10, validation_fraction=0, random_state=0)
        classifier.fit(x, y, sample_weight=np.where(trusted, 1, 0.02))
        assert (classifier.predict(x[trusted]) == y[trusted]).mean() > 0.9
    with pytest.raises(InputError, match="weight"):
        classifier.fit(x, y, sample_weight=-np.ones(600))
    with pytest.raises(InputError, match="takes no row weights"):
        Classifier("linear").fit(x, y, sample_weight=np.ones(600))


def test_a_tag_implies_its_parents(write):
    data = dela_tf.read(
        write("t.csv", "n,tags\n1,a/b/c|d\n2,a\n3,d/e\n"), label_list="tags", hierarchy="/"
    )
    given = [set(np.array(data.label_names)[row == 1]) for row in data.labels]
    assert given == [{"a", "a/b", "a/b/c", "d"}, {"a"}, {"d", "d/e"}]


def test_a_later_tag_is_unknown_in_an_earlier_file(write):
    files = [write("old.csv", "n,tags\n1,b|z\n2,z\n"), write("new.csv", "n,tags\n3,a|b\n4,b\n")]
    data = read_together(files, label_list="tags")
    assert data.label_names == ["b", "z", "a"]
    np.testing.assert_array_equal(
        data.labels, [[1, 1, np.nan], [0, 1, np.nan], [1, 0, 1], [1, 0, 0]]
    )
    assert read_together(files, label_list="tags", new_tags_absent=True).labels[:, 2].tolist() == [
        0,
        0,
        1,
        0,
    ]


@pytest.mark.parametrize("names", [["0", "2", "1"], ["2", "0"]])
def test_tags_that_are_numbers_are_matched_by_name(names):
    y = conform_labels(Labels.of(np.eye(3, dtype="f"), ["0", "1", "2"]), names)
    assert y.toarray().argmax(axis=0).tolist() == list(map(int, names))
