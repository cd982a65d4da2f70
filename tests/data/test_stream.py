import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

from dela_tf import InputError, Stream, read
from dela_tf.data import limits, stream
from dela_tf.data.dataset import join
from dela_tf.data.matrices import DiskMatrix
from dela_tf.data.stream import Reservoir
from dela_tf.data.tables.columns import RawTable
from tests.samples import matrix_task, write_table_task


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 2000)


def assert_same(streamed, whole):
    assert streamed.label_names == whole.label_names
    assert streamed.kinds == whole.kinds
    np.testing.assert_array_equal(streamed.labels, whole.labels)
    if isinstance(whole.x, pd.DataFrame):
        used = whole.feature_names
        pd.testing.assert_frame_equal(streamed.x[used].reset_index(drop=True), whole.x[used])
    else:
        np.testing.assert_array_equal(streamed.x.toarray(), whole.x.toarray())


@pytest.mark.parametrize("form", ["csv", "csv.gz", "jsonl", "parquet"])
def test_shards_read_like_one_table(tmp_path, form):
    source = write_table_task(tmp_path / "all.csv", rows=330)
    table = pd.read_csv(source, dtype=str, keep_default_na=False)
    (folder := tmp_path / "shards").mkdir()
    (folder / "_SUCCESS").touch()
    for number in range(11):  # part-10 comes after part-9.
        part, path = table[number * 30 : number * 30 + 30], folder / f"part-{number}.{form}"
        if form == "jsonl":
            part.to_json(path, orient="records", lines=True)
        else:
            (part.to_parquet if form == "parquet" else part.to_csv)(path, index=False)
    streamed = join(list(Stream(folder, label_list="tags").chunks()))
    assert_same(streamed, read(source, label_list="tags"))


def test_quoted_line_breaks_may_span_blocks(write):
    rows = [
        f'{row},"one two {row}\n""three""\n{"four " * row}",{"ab"[row % 2]}' for row in range(90)
    ]
    path = write("notes.csv", "\n".join(["n,note,tags", *rows]))
    chunks = list(Stream(path, label_list="tags").chunks())
    assert len(chunks) > 3
    assert_same(join(chunks), read(path, label_list="tags"))


def test_libsvm_takes_its_width_and_labels_from_every_row(tmp_path):
    x, y = matrix_task(rows=200)
    x[:-1, -1] = y[:-1, -1] = 0
    y[-1, -1] = 1
    with gzip.open(path := tmp_path / "rows.svm.gz", "wb") as file:
        dump_svmlight_file(sp.csr_matrix(x), y, file, multilabel=True)
    chunks = list(Stream(path).chunks())
    assert len(chunks) > 3
    assert_same(join(chunks), read(path))


def test_tfrecord(tmp_path):
    import tensorflow as tf

    x, _ = matrix_task(rows=40, features=3)
    with tf.io.TFRecordWriter(str(path := tmp_path / "rows.tfrecord")) as writer:
        for row, values in enumerate(x):
            example = tf.train.Example()
            example.features.feature["v"].float_list.value.extend(values)
            example.features.feature["tags"].bytes_list.value.extend([b"a", b"b"][: row % 3])
            writer.write(example.SerializeToString())
    data = read(path, label_list="tags")
    np.testing.assert_allclose(data.x[["v_0", "v_1", "v_2"]], x, rtol=1e-6)
    assert data.labels[:3].tolist() == [[0, 0], [1, 0], [1, 1]]
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match="rows.tfrecord"):
        read(path, label_list="tags")


def test_a_fault_outside_the_sample_names_its_file_and_line(write, monkeypatch):
    monkeypatch.setattr(stream, "SAMPLE_ROWS", 50)
    rows = [f"{row / 7:.3f},{'ab'[row % 2]}" for row in range(2000)]
    rows[1500] = "broken,a"
    path = write("late.csv", "\n".join(["size,tags", *rows]))
    with pytest.raises(InputError, match=r"late\.csv.*1502"):
        list(Stream(path, label_list="tags").chunks())


def test_a_rare_tag_outside_the_sample_is_a_label(write, monkeypatch):
    monkeypatch.setattr(stream, "SAMPLE_ROWS", 20)
    rows = [f"{row / 7:.3f},{'rare' if row == 777 else 'ab'[row % 2]}" for row in range(2000)]
    path = write("rare.csv", "\n".join(["size,tags", *rows]))
    assert Stream(path, label_list="tags").schema.label_names == ["a", "b", "rare"]


def test_too_many_rows_are_refused_in_the_first_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STREAMED_ROWS", 100)
    with pytest.raises(InputError, match="limit of 100 rows"):
        Stream(write_table_task(tmp_path / "t.csv"), label_list="tags").schema  # noqa: B018


def test_the_reservoir_favours_no_part_of_the_data():
    reservoir = Reservoir(2000)
    for start in range(0, 20_000, 500):
        reservoir.add(RawTable(pd.DataFrame({"row": range(start, start + 500)})), "")
    table, positions = reservoir.sample()
    assert table.cells["row"].tolist() == positions.tolist()
    assert len(set(positions)) == 2000
    assert np.abs(np.bincount(positions // 5000) - 500).max() < 70


def test_a_disk_matrix_returns_any_rows_and_leaves_no_file(tmp_path):
    values = sp.random(60, 9, 0.3, dtype="f", random_state=0).toarray()
    values[3, 2], values[4, 2], values[5] = np.nan, 1, 0
    matrix = DiskMatrix(9, tmp_path)
    matrix.append(values[:25])
    matrix.append(sp.csr_matrix(values[25:]))
    order = np.random.default_rng(0).permutation(60)
    np.testing.assert_array_equal(matrix[order].toarray(), values[order])
    assert (matrix.ones[2], matrix.unknown[2]) == (1, 1)
    assert not list(tmp_path.iterdir())
