"""No row is lost, no cell depends on its neighbours, and a writer's additions are not data."""

import gzip
import json
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dela_tf import InputError, read
from dela_tf.data import Schema, Stream, limits, stream
from dela_tf.support.errors import DataNotice


@pytest.fixture
def later(write):
    """Read the second text for prediction, through the stored schema of the first."""

    def read_later(training, text, name="later.csv", **options):
        schema = read(write("train.csv", training), label_list="tags", **options).schema
        stored = Schema.from_dict(json.loads(json.dumps(schema.to_dict())))
        return read(write(name, text), like=stored, with_labels=False)

    return read_later


WORDS = "text,tags\nred words here,a\nblue words there,b\n"
PLANS = "ticket,plan,size,tags\nK1,free,1,a\nK2,pro,2,b\nK3,free,3,b\n"


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('text\nred\n""\nblue\n""\n', ["red", "", "blue", ""]),
        ("Text\nred\ntext\nText\n", ["red", "text", "Text"]),
    ],
)
def test_a_lone_cell_is_a_row(later, text, cells):
    assert later(WORDS, text).x["text"].tolist() == cells


def test_empty_cells_are_a_row_and_empty_lines_are_none(later):
    with pytest.warns(DataNotice, match="empty lines"):
        data = later(PLANS, "plan,size\nfree,1\n,\n\npro,2\n", id_column="ticket")
    assert data.x["plan"].tolist() == ["free", "", "pro"]
    with pytest.warns(DataNotice, match="from line 3 to the end"):
        assert len(later(PLANS, "plan,size\nfree,1\n,\n,\n", id_column="ticket")) == 1


def test_quotes_that_swallow_rows_are_named(write):
    with pytest.warns(DataNotice, match="lines 2 to 4"):
        read(write("t.csv", 'm,tags\n"hello,a\nsecond,b\nthe 5",a\n'), label_list="tags")


def test_names_match_in_any_case(later, write, tmp_path):
    assert later(PLANS, "TICKET,PLAN,SIZE\nK9,pro,1\n", id_column="Ticket").ids.tolist() == ["K9"]
    records = '{"plan": "pro"}\n{"PLAN": "free", "size": 2}\n'
    assert later(PLANS, records, "l.jsonl", id_column="ticket").x["plan"].tolist() == [
        "pro",
        "free",
    ]
    (tmp_path / "shards").mkdir()
    write("shards/1.csv", "size,tags\n1,a\n")
    write("shards/2.csv", "SIZE,Tags\n2,b\n")
    assert read(tmp_path / "shards", label_list="tags").x.to_dict("list") == {"size": [1, 2]}


def test_a_lone_record_may_lack_a_key_as_it_may_among_others(later):
    with pytest.warns(DataNotice, match="lack 'size'"):
        assert later(PLANS, '{"plan": "pro"}', "l.jsonl", id_column="ticket").x["size"].isna().all()
    with pytest.raises(InputError, match="needs the columns"):
        later(PLANS, '{"other": 1}', "l.jsonl")


def test_the_decimal_mark_of_training_settles_what_a_file_leaves_open(later):
    german, english = "x\ttags\n1,5\ta\n2.001\tb\n", "x\ttags\n1.5\ta\n2,001\tb\n"
    assert later(german, "x\n2.030\n", "l.tsv").x["x"][0] == 2030
    assert later(german, "x\n2.030\n3,5\n", "l.tsv").x["x"][0] == 2030
    assert later(english, "x\n2,030\n", "l.tsv").x["x"][0] == 2030
    assert later(german, "x\n2.5\n", "l.tsv").x["x"][0] == 2.5
    for training, text in [
        (german, "x\ty\n2.030\t\n2.5\t\n"),
        (english, "x\ty\n2.030\t\n3,5\t\n"),
        (english, "x;y\n2,030;\n"),
        ("x,tags\n1,a\n5,b\n", "x\ty\n2.030\t\n3,5\t\n"),
    ]:
        with pytest.raises(InputError, match="--decimal"):
            later(training, text, "l.tsv")


def test_a_folder_has_one_decimal_mark(write, tmp_path):
    write("1.tsv", "x\ttags\n2.500\ta\n3,5\tb\n")
    write("2.tsv", "x\ttags\n2.500\ta\n")
    assert read(tmp_path, label_list="tags").x["x"].tolist() == [2500, 3.5, 2500]


def test_merged_cells_and_escapes_in_a_workbook(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in (
        ["Report"],
        ["colour", "note", "tags"],
        ["red", "a_x000D_\nb", "a"],
        [None, "c", "b"],
    ):
        sheet.append(row)
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("A3:A4")
    sheet["XFD3"].number_format = "0.00"
    book.save(tmp_path / "t.xlsx")
    data = read(tmp_path / "t.xlsx", label_list="tags")
    assert data.x.to_dict("list") == {"colour": ["red", "red"], "note": ["a\nb", "c"]}


def test_an_index_is_no_feature_and_structs_have_any_depth(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "tags": list("aba")}, index=[7, 7, 2])
    frame.to_csv(tmp_path / "t.csv")
    assert list(read(tmp_path / "t.csv", label_list="tags").kinds.values()) == [
        "identifier",
        "number",
    ]
    frame.assign(x=[{"a": {"b": {"c": x}}} for x in frame["x"]]).to_parquet(tmp_path / "t.parquet")
    kinds = read(tmp_path / "t.parquet", label_list="tags").kinds
    assert kinds == {"x.a.b.c": "number", "index": "identifier"}


def test_a_packed_companion(write):
    arff = "@relation r\n@attribute x numeric\n@attribute a {0,1}\n@data\n1,0\n2,1\n"
    write("s.xml.gz", gzip.compress(b'<labels><label name="a"/></labels>'))
    assert read(write("s.arff.gz", gzip.compress(arff.encode()))).label_names == ["a"]


def test_standard_input_is_refused_by_name(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    for path in ("-", tmp_path / "pipe.csv"):
        with pytest.raises(InputError, match="standard input"):
            read(path, label_list="tags")


def test_a_number_too_large_for_a_float(write):
    records = f'{{"x": {"9" * 400}, "tags": ["a"]}}\n{{"x": 1, "tags": ["b"]}}'
    with pytest.raises(InputError, match=r"line 1.*too large"):
        read(write("t.jsonl", records), label_list="tags")


def test_varying_keys_are_refused_for_training_and_passed_over_in_prediction(write, later):
    rows = [{"plan": "pro", "size": 1, f"key{row}": 1, "tags": ["a"]} for row in range(2500)]
    text = "\n".join(map(json.dumps, rows))
    with pytest.raises(InputError, match="2,503 different keys"):
        read(write("t.jsonl", text), label_list="tags")
    assert len(later(PLANS, text, "l.jsonl", id_column="ticket")) == 2500


def test_size_is_that_of_the_unpacked_rows(write, monkeypatch):
    short_rows = write("a.csv.gz", gzip.compress(b"x,tags\n" + b"1,a\n" * 4_000_000))
    noise = write("b.csv.gz", gzip.compress(np.random.default_rng(0).bytes(2_000_000)))
    assert stream.rows_if_small(short_rows) is None and stream.rows_if_small(noise) < 10_000
    monkeypatch.setattr(limits, "MAX_STREAMED_ROWS", 3_000_000)
    monkeypatch.setattr(Stream, "_pieces", None)  # It is refused before any row is parsed.
    with pytest.raises(InputError, match="3,000,000 rows"):
        _ = Stream(short_rows, label_list="tags").overview
