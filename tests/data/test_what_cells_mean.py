"""Blank label cells, copies of the labels, and groups and times in several spellings."""

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf import DataNotice, InputError
from dela_tf.data.conform import from_memory
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.columns import is_used
from tests.samples import CUES, tickets
from tests.tiny_encoders import write_picture_task


@pytest.fixture(params=["whole", "streamed"])
def read(request, tmp_path):
    def read_table(table, name="t.csv", **options):
        path = tmp_path / name
        if name.endswith("csv"):
            table.to_csv(path, index=False)
        else:
            table.to_json(path, orient="records", lines=True)
        if request.param == "whole":
            return dela_tf.read(path, **options)
        return dela_tf.Stream(path, **options).whole()

    return read_table


def inputs(data):
    return [name for name, kind in data.kinds.items() if is_used(kind)]


def test_many_blank_tag_cells_are_asked_about(read):
    table = tickets(100).replace({"tags": {"[]": ""}})
    blank = (table["tags"] == "").sum()
    with pytest.raises(InputError, match=f"{blank} rows are blank.*--blank-is-no.*-is-unknown"):
        read(table, label_list="tags")
    assert not read(table, label_list="tags", blank_is_no=True).sparse_labels.unlabelled.any()
    data = read(table, label_list="tags", blank_is_unknown=True)
    assert data.sparse_labels.unlabelled.sum() == blank
    assert not read(table, like=data.schema, blank_is_no=True).sparse_labels.unlabelled.any()


def test_blanks_are_unknown_where_they_are_few_or_no_is_spelt_otherwise(read):
    table = tickets(100)
    table.loc[:19, "tags"] = ""
    assert read(table, label_list="tags").sparse_labels.unlabelled.sum() == 20
    few = table[15:].query("tags != '[]'")
    assert read(few, label_list="tags").sparse_labels.unlabelled.sum() == 5


def test_an_indicator_column_of_ones_and_blanks_is_asked_about(read):
    table = pd.DataFrame({"x": np.arange(40) / 3, "a": [0, 1] * 20, "b": ["1", ""] * 20})
    with pytest.raises(InputError, match="blank in 'b'"):
        read(table, labels="a,b")


def test_blanks_in_memory():
    x, options = np.eye(20), ReadOptions()
    with pytest.raises(InputError, match="blank"):
        from_memory(x, pd.Series(["a|b", np.nan] * 10), options)
    assert from_memory(x, [["a"], None] * 10, options).sparse_labels.unlabelled.sum() == 10


def test_copies_of_the_labels_are_left_out_unless_their_kind_is_named(read):
    table = tickets(120)
    on = {tag: table["tags"].str.contains(tag) for tag in CUES}
    vectors = np.array(list(on.values()), int).T
    copies = {
        "is_late": on["delay"].astype(int),
        "flag": on["login"].map({True: "yes", False: "no"}),
        "vector": list(map(str, vectors)),
        "numbers": [" ".join(map(str, np.flatnonzero(row))) for row in vectors],
        "names": table["tags"].str.replace("|", ", ").str.title(),
        "first": table["tags"].str.split("|").str[0],
    }
    table = table.assign(team=np.where(on["billing"], "accounts", "support"), **copies)
    with pytest.warns(DataNotice, match="'is_late'.*copies of the labels"):
        assert inputs(read(table, label_list="tags")) == ["message", "team"]
    assert "is_late" in inputs(read(table, label_list="tags", number="is_late"))
    by_columns = read(table[["message", "tags"]].assign(**on), labels=list(CUES))
    assert inputs(by_columns) == ["message"]


def test_paths_of_existing_pictures_are_an_input_beside_other_columns(tmp_path):
    path = write_picture_task(tmp_path, rows=30)
    pd.read_csv(path).assign(price=np.arange(30) / 7).to_csv(path, index=False)
    assert dela_tf.read(path, label_list="tags").kinds == {"photo": "image", "price": "number"}


def test_a_group_is_one_in_any_spelling_and_a_missing_one_is_none(read):
    names = ["Ann@x.org", "ann@x.org", "7", "7.0", "Zoë", "Zoe\u0308", "N/A", "N/A", "", "bob"]
    table = pd.DataFrame({"who": names, "x": np.arange(10) / 3, "tags": ["a", "b"] * 5})
    groups = read(table, label_list="tags", group="who").groups
    assert pd.factorize(groups)[0].tolist() == [0, 0, 1, 1, 2, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "times",
    [
        ["12.2019", "10.2020", "01.2023"],
        [12.2019, 10.202, 1.2023],
        ["25122022", "03012023", "14022023"],
        [25122022, 3012023, 14022023],
        [20221225, 20230103, 20230214],
        [0.5, 7, 1e9],
    ],
)
def test_times_are_ordered_as_dates_where_they_are_dates(read, times):
    table = pd.DataFrame({"when": times, "x": [0.1, 0.5, 0.2], "tags": ["a", "b", "a"]})
    assert (np.diff(read(table, label_list="tags", split_by_time="when").times) > 0).all()


def test_a_url_is_not_taken_for_a_folder(tmp_path, dela, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tickets(50).to_csv("t.csv", index=False)
    for data, out, said in (
        ("t.csv", "s3://bucket/run", "is a URL"),
        ("memory://none/t.csv", "run", "memory://none/t.csv does not exist"),
    ):
        refused = dela("train", data, "--label-list", "tags", "--out", out)
        assert refused.code == 2 and said in refused.err
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_caret_divides_cells_like_any_delimiter(write):
    path = write("t.csv", 'note^tags\n"say ""hi"" now please" ^a\n"two" ^b\n')
    data = dela_tf.read(path, label_list="tags", delimiter="^", text="note")
    assert data.table["note"].tolist() == ['say "hi" now please', "two"]


def test_a_vector_with_decimal_commas_is_refused(write):
    with pytest.raises(InputError, match="not a vector"):
        dela_tf.read(write("t.tsv", "v\ttags\n0,1 0,2\ta\n"), label_list="tags", vector="v")
