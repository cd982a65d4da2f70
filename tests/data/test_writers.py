import csv
import io

import numpy as np
import pandas as pd

from dela_tf.data.writers import Predictions, write_predictions

SCORES = np.array([[0.9, 0.6], [0.1, 0.2]], "f")


def test_no_cell_can_become_a_formula():
    predictions = Predictions("@id", ["=1+1", "-5"], [["+a", "b"], []], ["+a", "b"], SCORES)
    predictions.to_stream(text := io.StringIO(), "csv")
    assert list(csv.reader(text.getvalue().splitlines())) == [
        ["'@id", "labels", "score_+a", "score_b"],
        ["'=1+1", "'+a|b", "0.9", "0.6"],
        ["-5", "", "0.1", "0.2"],
    ]


def test_names_that_hold_a_separator_are_written_as_a_list():
    Predictions("id", ["a"], [["x|y"]], ["x|y"]).to_stream(text := io.StringIO(), "csv")
    assert list(csv.reader(text.getvalue().splitlines()))[1] == ["a", '["x|y"]']


def test_typed_formats_keep_text_as_it_is(tmp_path):
    predictions = Predictions("id", ["=1", "007"], [["+a", "b"], []], ["+a", "b"], SCORES)
    write_predictions(tmp_path / "a.parquet", [predictions])
    write_predictions(tmp_path / "a.jsonl", [predictions])
    lines = pd.read_json(tmp_path / "a.jsonl", lines=True, dtype=False)
    for table in (pd.read_parquet(tmp_path / "a.parquet"), lines):
        assert table["id"].tolist() == ["=1", "007"]
        assert list(map(list, table["labels"])) == [["+a", "b"], []]
    assert list(lines["scores"][0]) == ["+a", "b"]
