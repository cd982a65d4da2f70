"""Which rows train, validate and calibrate."""

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import Classifier, DataNotice, InputError
from dela_tf.data.conform import from_memory
from dela_tf.data.options import ReadOptions
from dela_tf.data.row_keys import independent_units
from dela_tf.training.split import Split
from tests.samples import tickets


def rows_of(table, **options):
    return from_memory(table.drop(columns="tags"), table["tags"], ReadOptions(**options))


def divided(data, split, given=None):
    training, held = split.hold_out(data) if given is None else map(split.side, (data, given))
    return training.rows, *split.conclude(training.remembered, held, given is not None)


def messages(part):
    return set(part.table["message"].str.lower())


def categories(rows, seed, values=(4, 3, 5)):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({f"c{k}": random.integers(n, size=rows) for k, n in enumerate(values)})
    return table.map("v{}".format).assign(tags=random.choice(["a", "b", "a|b"], rows))


@pytest.mark.parametrize("copies", [2, 6])
def test_repeated_rows_stay_on_one_side(copies):
    table = tickets(400)
    shouted = table.assign(message=table["message"].str.upper())
    data = rows_of(pd.concat([table] * (copies - 1) + [shouted]))
    *parts, _ = divided(data, Split(0.1, calibrates=True))
    assert [len(part) // copies for part in parts] == [300, 40, 60]
    assert sum(len(messages(part)) for part in parts) == 400


def test_repeated_rows_of_a_matrix_stay_on_one_side():
    x = np.tile(np.random.default_rng(0).random((100, 5), "f"), (3, 1))
    data = dela_tf.Dataset(x, (x[:, :2] > 0.5).astype("f"), ["a", "b"], list("vwxyz"))
    training, validation, *_ = divided(data, Split(0.2))
    assert len(validation) == 60 and not np.isin(validation.x[:, 0], training.x[:, 0]).any()


@pytest.mark.parametrize("values", [(4, 3, 5), (300,), (10, 10, 10)])
def test_rows_that_are_equal_by_nature_are_split_and_told_from_new_ones(values):
    data = rows_of(categories(2000, 0, values))
    assert independent_units(data).max() == 1999
    _, validation, _, known = divided(data, Split(0.1))
    assert len(validation) == 200
    assert known.among(data).all()
    assert not known.among(rows_of(categories(500, 1, values))).any()


def test_a_table_of_many_categories_that_was_pasted_twice_has_copies():
    table = categories(500, 0, [6] * 7)
    assert independent_units(rows_of(pd.concat([table, table]))).max() < 500


def test_the_benchmarks_protocol_takes_rows_as_they_are():
    data = rows_of(pd.concat([tickets(100)] * 2))
    given = data.take(slice(30))
    assert len(divided(data, Split(independent_rows=True), given)[1]) == 30
    with pytest.raises(InputError, match="also trained on"):
        divided(data, Split(), given)


@pytest.mark.parametrize("first_had_valid", [False, True])
@pytest.mark.parametrize("role", [{}, {"group": "customer"}, {"split_by_time": "day"}])
def test_what_earlier_models_trained_on_never_validates_or_calibrates(role, first_had_valid):
    table = tickets(1400).assign(day=np.random.default_rng(0).permutation(1400) + 0.5)
    table["customer"] = [f"c{row // 4 % 300}" for row in range(1400)]
    data = rows_of(table, ignore=["day", "customer"], **role)
    given = rows_of(tickets(50, seed=9)) if first_had_valid else None
    known, trained, groups = None, set(), set()
    for seed, rows in enumerate([800, 1100, 1400]):
        split = Split(0.1, seed, calibrates=seed > 0, known=known)
        training, *held, known = divided(data.take(slice(rows)), split, None if seed else given)
        trained |= messages(training)
        groups |= set(training.groups if "group" in role else ())
        for part in held if seed else ():
            assert len(part) > 10 and not messages(part) & trained
            assert part.groups is None or not set(part.groups) & groups
        assert len(training) > 0.6 * rows


def test_a_target_is_refused_where_every_row_was_trained_on():
    data = rows_of(tickets(300))
    known = divided(data, Split())[-1]
    with pytest.raises(InputError, match="no model here has trained"):
        divided(data, Split(0.1, calibrates=True, known=known))


@pytest.mark.parametrize("role", [{}, {"group": "customer"}])
def test_a_stream_keeps_copies_together_and_remembers_its_rows(tmp_path, role):
    table = tickets(300).assign(customer=[f"c{row // 3}" for row in range(300)])
    pd.concat([table, table]).to_csv(path := tmp_path / "t.csv", index=False)
    reading = {"label_list": "tags", "ignore": "customer", **role}
    task = Classifier(min_precision=0.6, random_state=0).prepare(dela_tf.Stream(path, **reading))
    held = len(task.calibration) + len(task.validation[1])
    assert 130 < held < 170 and held + len(task.y) == 600
    assert not task.provenance.known_rows.among(task.calibration).any()
    assert task.provenance.known_rows.among(dela_tf.read(path, **reading)).sum() == 600 - len(
        task.calibration
    )


def test_evaluate_compare_and_calibrate_know_the_training_rows(tmp_path, dela):
    table = tickets(200)
    pd.concat([table, table]).to_csv(twice := tmp_path / "twice.csv", index=False)
    pd.concat([table[:30], tickets(70, 1)]).to_csv(mixed := tmp_path / "mixed.csv", index=False)
    run = tmp_path / "run"
    trained = dela("train", twice, "--label-list", "tags", "--model", "linear", "--out", run)
    assert "validation, 40 rows" in trained.out and "on 40 rows" in trained.err
    for stream in ("--stream", "--no-stream"):
        found = dela("evaluate", run, mixed, "--json", stream)
        assert '"trained_rows": 30' in found.out and "on 30 of these 100 rows" in found.err
    assert "B was trained or validated on 30 of" in dela("compare", run, run, mixed).err
    refused = dela("calibrate", run, twice, "--min-precision", 0.9, "--out", tmp_path / "new")
    assert refused.code == 2 and "every row" in refused.err


def test_too_few_validation_rows_are_not_quoted(tmp_path, dela):
    tickets(90).to_csv(path := tmp_path / "t.csv", index=False)
    done = dela("train", path, "--label-list", "tags", "--model", "linear", "--out", tmp_path / "r")
    assert "9 rows are too few" in done.out and "average_precision" not in done.out + done.err
    classifier = dela_tf.load(tmp_path / "r")
    assert np.isnan(classifier.validation_metrics_["average_precision"])
    dela_tf.reports.write_report(classifier, page := tmp_path / "r.html")
    assert "9 rows are too few" in page.read_text() and 'id="metrics"' not in page.read_text()


def test_one_label_per_row_is_recognised_and_can_be_overruled(tmp_path):
    table = tickets(600)
    table = table[~table["tags"].str.contains(r"[|\[]")]
    with pytest.warns(DataNotice, match="exactly one label"):
        fitted = Classifier("linear", random_state=0).fit(table[["message"]], table["tags"])
    assert (fitted.predict(tickets(50, 1)).sum(axis=1) == 1).all()
    dela_tf.serving.export_tflite(fitted, tmp_path / "m.tflite")
    assert '"top_k": 1' in (tmp_path / "m.tflite.json").read_text()
    for classifier, rows in ((Classifier(threshold=0.5), table), (Classifier(), table[:40])):
        task = classifier.prepare(rows[["message"]], rows["tags"])
        assert classifier.plan(task).rule.top_k is None
