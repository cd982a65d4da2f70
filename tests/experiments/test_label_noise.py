import csv
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.io

from dela_tf import Classifier, InputError, read
from dela_tf.data import Dataset
from dela_tf.experiments import LabelNoise, audit, cross_validate
from tests.samples import matrix_task, write_table_task

X, Y = matrix_task(rows=300)
DATA = Dataset(X, Y, list("abcdef"), [f"x{n}" for n in range(20)])


def test_false_candidates_keep_the_true_labels_and_follow_the_seed():
    noisy = LabelNoise(0.5).apply(DATA).labels
    assert (noisy >= Y).all()
    np.testing.assert_array_equal(noisy.sum(1), np.minimum(6, np.ceil(1.5 * Y.sum(1))))
    np.testing.assert_array_equal(noisy, LabelNoise(0.5).apply(DATA).labels)
    assert (noisy != LabelNoise(0.5, seed=1).apply(DATA).labels).any()


def test_the_same_cells_are_hidden_whichever_way_they_are_read():
    masked, negative = (LabelNoise(0, 0.5, way).apply(DATA).labels for way in (False, True))
    assert np.isnan(masked).mean() == 0.5
    np.testing.assert_array_equal(negative, np.nan_to_num(masked))
    assert not np.isnan(Y).any()


def test_a_benchmark_learns_from_a_files_candidates_and_is_judged_by_the_truth(tmp_path):
    opposite = {"data": X, "target": Y.T, "partial_labels": 1 - Y.T}
    scipy.io.savemat(path := tmp_path / "partial.mat", opposite)
    noisy, clean = (
        cross_validate(Classifier("linear"), read(path), folds=1, noise=noise, folder=tmp_path)
        for noise in (None, LabelNoise(given_candidates=False))
    )
    assert noisy["dataset"] == "partial (its own candidates)"
    assert noisy["mean"]["macro_auc"] < 0.1 < 0.9 < noisy["mean"]["val_average_precision"]
    assert clean["mean"]["macro_auc"] > 0.9


def test_candidates_alone_are_the_labels_and_a_wrong_shape_is_refused(tmp_path):
    scipy.io.savemat(path := tmp_path / "partial.mat", {"data": X, "partial_labels": Y.T})
    np.testing.assert_array_equal(read(path).labels, Y)
    scipy.io.savemat(path, {"data": X, "target": Y, "partial_labels": Y[:, 1:]})
    with pytest.raises(InputError, match="save them alike"):
        read(path)


def test_the_audit_finds_planted_faults_of_both_kinds():
    y = Y.copy()
    wrong, missing = np.flatnonzero(Y[:, 0] == 0)[:10], np.flatnonzero(Y[:, 1] == 1)[:10]
    y[wrong, 0], y[missing, 1], y[-5:] = 1, 0, np.nan
    table = audit(Classifier("linear", random_state=0), replace(DATA, y=y), folds=3, top=10)
    found = set(zip(table["issue"], table["row"] - 1, table["label"], strict=True))
    assert len(found & {("wrong", row, "a") for row in wrong}) >= 6
    assert len(found & {("missing", row, "b") for row in missing}) >= 6
    assert table["row"].max() <= len(y) - 5


def test_the_audit_command_writes_a_table_to_work_through(dela, tmp_path):
    path, out = write_table_task(tmp_path / "t.csv"), tmp_path / "audit.csv"
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    row = table.index[table["tags"] == "[]"][0]
    table.loc[row, "tags"] = "=north"
    table.to_csv(path, index=False)
    command = ["audit", path, "--label-list", "tags", "--model", "linear", "--folds", 2, "--top", 3]
    assert "overwrite the input" in dela(*command, "--out", path).err
    first = json.loads(dela(*command, "--out", out, "--json").out)["wrong"][0]
    assert (first["id"], first["label"]) == (table["id"][row], "=north")
    assert first["text"] == table["note"][row]
    saved = list(csv.DictReader(out.read_text(encoding="utf-8").splitlines()))
    assert (len(saved), saved[0]["label"]) == (6, "'=north")


def test_the_audit_keeps_apart_labels_whose_names_hold_a_bar(dela, tmp_path):
    names = ["a|b", "a", "b", "c", "d", "e"]
    tags = [[name for name, on in zip(names, row, strict=True) if on] for row in Y]
    path, out = tmp_path / "t.csv", tmp_path / "audit.csv"
    pd.concat([pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y, columns=names)], axis=1).to_csv(
        path, index=False
    )
    flags = ["--labels", ",".join(names), "--model", "linear", "--folds", 2, "--out", out]
    assert dela("audit", path, *flags).code == 0
    saved = pd.read_csv(out)
    assert [json.loads(cell) for cell in saved["given"]] == [tags[row - 1] for row in saved["row"]]
