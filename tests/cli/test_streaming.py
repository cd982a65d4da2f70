import json

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf.data import limits, stream
from dela_tf.data.matrices import DiskMatrix
from dela_tf.models.batches import Share, batch_rows
from dela_tf.support.errors import DataNotice
from tests.samples import matrix_task, write_table_task

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 8000)


@pytest.fixture
def sorted_csv(tmp_path):
    """Sorted by label, which defeats a shuffle buffer."""
    x, y = matrix_task(rows=900)
    table = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(y.astype(int)).add_prefix("y"))
    table.sort_values(["y0", "y1", "y2"]).to_csv(path := tmp_path / "sorted.csv", index=False)
    return path


def test_streamed_commands_agree_with_those_in_memory(dela, tmp_path):
    data, run = write_table_task(tmp_path / "t.csv", rows=700), tmp_path / "run"
    trained = dela(
        "train", data, "--label-list", "tags", "--stream", "--out", run, "--epochs", 15, "--json"
    )
    assert "Streaming" in trained.err
    assert json.loads(trained.out)["validation"]["average_precision"] > 0.95
    for command in (
        ["predict", run, data, "--top-k", 2],
        ["inspect", data, "--label-list", "tags"],
    ):
        assert dela(*command, "--stream").out == dela(*command).out != ""
    streamed, whole = (
        json.loads(dela("evaluate", run, data, "--json", flag).out)
        for flag in ("--stream", "--no-stream")
    )
    ends = [np.array(list(found.pop("intervals").values())) for found in (streamed, whole)]
    np.testing.assert_allclose(*ends, atol=1e-6)
    assert streamed == pytest.approx(whole, abs=1e-6)


def test_large_data_is_streamed_unasked_and_sorted_rows_do_no_harm(dela, sorted_csv, monkeypatch):
    monkeypatch.setattr(stream, "_LARGE_BYTES", 1000)
    run = sorted_csv.with_name("run")
    result = dela("train", sorted_csv, "--labels", "y*", "--out", run, "--epochs", 12, "--json")
    assert "Streaming" in result.err
    assert json.loads(result.out)["validation"]["average_precision"] > 0.93


@pytest.mark.parametrize("model", ["warp", "linear"])
def test_models_that_look_at_all_rows_take_a_stream(sorted_csv, model, tmp_path):
    table = pd.read_csv(sorted_csv)
    table[::5].to_csv(tmp_path / "held.csv", index=False)
    table.drop(index=table.index[::5]).to_csv(tmp_path / "rest.csv", index=False)
    stream, held = (dela_tf.Stream(tmp_path / f"{n}.csv", labels=["y*"]) for n in ("rest", "held"))
    classifier = dela_tf.Classifier(model, epochs=12, random_state=0)
    if model == "linear":
        with pytest.warns(DataNotice) as notices:
            classifier.fit(stream, validation_data=held)
        assert "cannot stream" in str(notices[0].message)
    else:
        classifier.fit(stream, validation_data=held)
    assert classifier.score(stream) > 0.9


def test_each_pass_over_a_disk_matrix_is_a_new_permutation():
    matrix = DiskMatrix(1)
    matrix.append(np.arange(1000, dtype="f")[:, None])
    batches = batch_rows((matrix,), 100, shuffle=True, seed=0)
    first, second = (np.concatenate([x[:, 0] for (x,) in batches]) for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(1000))
    assert abs(np.corrcoef([first, second, np.arange(1000)]) - np.eye(3)).max() < 0.1


def test_the_workers_shares_make_up_each_batch():
    rows = np.arange(22, dtype="f")[:, None]

    def taken(share):
        return [x[:, 0].numpy().tolist() for (x,) in batch_rows((rows,), 8, True, 0, share=share)]

    halves = zip(taken(Share(0, 1, 2)), taken(Share(1, 1, 2)), strict=True)
    assert [first + second for first, second in halves] == taken(None)
