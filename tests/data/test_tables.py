import csv
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dela_tf import DataNotice, InputError, read
from dela_tf.data.tables.numbers import parse_number

CLEAN = (
    "id,price,code,town,tags\n"
    '007,1234.5,007,Café,"NA,b"\n'
    "008,0.25,010,NA,None\n"
    '009,,007,"None",007\n'
    '010,-3,010,"two\nlines",[]\n'
)
EUROPEAN = CLEAN.replace(",", ";").replace("NA;b", "NA,b").replace("0.25", "0,25")
COLUMNS = {
    "id": ["007", "008", "009", "010"],
    "price": [1234.5, 0.25, np.nan, -3],
    "code": ["007", "010", "007", "010"],
    "town": ["Café", "NA", "None", "two\nlines"],
}
TAGS = [["NA", "b"], ["None"], ["007"], []]


def assert_clean(data):
    np.testing.assert_equal(data.x.to_dict("list"), COLUMNS)
    assert list(data.kinds.values()) == ["identifier", "number", "category", "category"]
    assert [[data.label_names[k] for k in np.flatnonzero(row)] for row in data.y] == TAGS
    assert data.ids.tolist() == COLUMNS["id"]


SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "decimal commas": EUROPEAN.replace("1234.5", "1234,5"),
    "european thousands": EUROPEAN.replace("1234.5", "1.234,5"),
    "spaced thousands": EUROPEAN.replace("1234.5", "1\xa0234,5 €"),
    "thousands": CLEAN.replace("1234.5", '"$1,234.50"').replace("-3", "\u22123"),
    "stated separator": "sep=;\n" + EUROPEAN.replace("0,25", "0.25"),
    "tabs": EUROPEAN.replace(";", "\t").replace("0,25", "0.25"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,,,\n,,,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n008", "\n\n,,,,\n008") + "\n\n",
    "stray spaces": CLEAN.replace(",", " , ").replace("NA , b", " NA, b"),
    "empty column": CLEAN.replace("\n0", ",\n0")[:-1] + ",\n",
    "repeated header": CLEAN.replace("\n009", "\nid,price,code,town,tags\n009"),
    "totals": CLEAN + "Total,1231.75,,,\n",
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "capitals": CLEAN.replace("tags", "TAGS"),
    "n/a": CLEAN.replace("009,,", "009,N/A,"),
    "json lists": CLEAN.replace('"NA,b"', '"[""NA"", ""b""]"'),
    "python lists": CLEAN.replace('"NA,b"', "\"['NA', 'b']\""),
    "numpy lists": CLEAN.replace('"NA,b"', "['NA' 'b']"),
    "pipes": CLEAN.replace("NA,b", "NA|b"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it(write, way):
    assert_clean(read(write("a.csv", SAVED[way]), label_list="tags"))


def test_other_formats_give_the_same_data(tmp_path):
    table = pd.DataFrame({**COLUMNS, "tags": TAGS})
    table.to_parquet(tmp_path / "a.parquet")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table.to_json(tmp_path / "a.json", orient="records")
    table.assign(tags=list(map(json.dumps, TAGS))).to_excel(
        tmp_path / "a.xlsx", index=False, startrow=2, startcol=1
    )
    for path in tmp_path.iterdir():
        assert_clean(read(path, label_list="tags"))
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(InputError, match="not a whole|not valid JSON"):
            read(path, label_list="tags")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "0.2x"), "'price', line 3: '0.2x' is not a number"),
        (CLEAN.replace("0.25", "inf"), "'price', line 3: 'inf' is infinite"),
        (CLEAN.replace("0.25", "0,25"), "Line 3 has 6 cells"),
        (CLEAN.replace("0.25,", ""), "Line 3 has 4 cells"),
        (CLEAN.replace('lines"', "lines"), "line 5 has a stray or unclosed quote"),
        (CLEAN.replace("code", "town"), "More than one column"),
        (CLEAN.replace("tags", "tag"), "did you mean 'tag'"),
        (CLEAN.replace("None\n", "a;b\n"), "may be divided by ',', ';'.*--tag-separator"),
        ("x,tags\n1,a b\n2,a\n3,b\n", "may be divided by ' '"),
        ('x,tags\n"1,234",a\n5,b\n', "line 2: '1,234' may hold thousands or decimals"),
        ("x;tags\n1.234;a\n5;b\n", "may hold thousands or decimals"),
        ("x,tags\n1,\"['a', 'b\"\n", "not a plain list"),
        ("x,tags\nПривет,a\n".encode("cp1251"), "Line 2 is not valid UTF-8.*--encoding"),
        ("x,tags\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        read(write("a.csv", text), label_list="tags")


def test_options_settle_what_is_ambiguous(write):
    path = write("a.csv", 'x,tags\n"1,234",1 0\n5,1\n')
    data = read(path, label_list="tags", decimal=",", tag_separator=" ", label_names=["p", "q"])
    assert data.x["x"].tolist() == [1.234, 5]
    assert (data.y.tolist(), data.label_names) == ([[1, 1], [0, 1]], ["p", "q"])


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("+1", "-1"), ("Yes", "NO"), ("TRUE", "false"), ("1.0", "0.0")]
)
def test_indicators_and_unknown_labels(write, yes, no):
    path = write("a.csv", f"x,tag_a,tag_b\n1,{yes},{no}\n2,,?\n4,NaN,{yes}\n")
    with pytest.warns(DataNotice, match="3 label cells.*are unknown"):
        np.testing.assert_array_equal(
            read(path, labels="tag_*").y, [[1, 0], [np.nan] * 2, [np.nan, 1]]
        )
    y = read(path, label_count=-2, blank_is_no=True).y
    np.testing.assert_array_equal(y, [[1, 0], [0, np.nan], [np.nan, 1]])


def test_an_empty_tag_cell_is_unknown_unless_blank_is_no(write):
    path = write("a.csv", "x,tags\n1,a\n2,\n")
    np.testing.assert_array_equal(read(path, label_list="tags").y, [[1], [np.nan]])
    assert read(path, label_list="tags", blank_is_no=True).y.tolist() == [[1], [0]]


def test_a_file_without_a_header(write):
    path = write("a.tsv", '"so" it goes\t0\t1\n"an open quote\t1\t0\nand a closing one"\t1\t1\n')
    data = read(path, header=False, labels="2,3")
    assert data.x["1"].tolist() == ['"so" it goes', '"an open quote', 'and a closing one"']
    with pytest.raises(InputError, match="--no-header"):
        read(write("b.csv", "0.5,1,0\n0.7,0,1\n"), label_count=-2)


def test_columns_without_a_header_never_shift(write):
    schema = read(write("a.tsv", "a\tone\t1\nb\ttwo\t2\n"), header=False, label_list="1").schema
    for text in ("x, y\t5\n", "\tx, y\t5\n"):
        data = read(write("b.tsv", text), like=schema, with_labels=False)
        assert data.x.to_dict("list") == {"2": ["x, y"], "3": [5]}
    with pytest.raises(InputError, match="It has 1 columns and no header"):
        read(write("c.tsv", "x,5\n"), like=schema, with_labels=False)


def test_half_an_emoji_does_not_stop_a_file(write):
    data = read(write("a.jsonl", '{"t": "cut \\ud83d", "y": 1}'), labels="y")
    assert data.x["t"].tolist() == ["cut ?"]


def test_new_data_is_read_as_the_training_data_was(write):
    schema = read(write("a.csv", CLEAN), label_list="tags").schema
    data = read(
        write("b.csv", "Town;extra;code;price\n12;x;7;2,5\n"), like=schema, with_labels=False
    )
    assert data.x.to_dict("list") == {"price": [2.5], "code": ["7"], "town": ["12"]}
    with pytest.warns(DataNotice, match="never saw: 'new'"):
        assert read(write("c.csv", CLEAN.replace("NA,b", "NA,new")), like=schema).y[0].sum() == 1
    with pytest.raises(InputError, match="needs the columns 'price'"):
        read(write("d.csv", "town,code\na,b\n"), like=schema, with_labels=False)


def test_values_that_look_alike_are_pointed_out(write):
    with pytest.warns(DataNotice) as notices:
        data = read(write("a.csv", "c,tags\nOslo,red\nOSLO,Red\nOslo,red\n"), label_list="tags")
    assert data.label_names == ["red"]
    assert [str(n.message).split(" count")[0] for n in notices] == [
        "'Red'",
        "'Oslo', 'OSLO'",
    ]


def test_column_kinds(write):
    rows = np.arange(40)
    table = pd.DataFrame(
        {
            "n": rows,
            "count": rows * 7 % 41,
            "hash": [f"{row * 7919:x}z" for row in rows],
            "when": [f"2024-01-{row % 28 + 1:02d}" for row in rows],
            "review": [f"this is review number {row}" for row in rows],
            "nothing": "",
            "y": rows % 2,
        }
    )
    with pytest.warns(DataNotice) as notices:
        data = read(write("a.csv", table.to_csv(index=False)), labels="y")
    assert list(data.kinds.values()) == [
        "identifier",
        "number",
        "identifier",
        "date",
        "text",
        "empty",
    ]
    assert "Left out 'n', 'hash'" in str(notices[0].message)


def test_workbooks_are_not_guessed_at(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for sheet, value in ((book.active, 1), (book.create_sheet("other"), "=1+1")):
        sheet.append(["x", "y"])
        sheet.append([value, True])
    book.save(path)
    assert read(path, labels="y", sheet="Sheet").y.tolist() == [[1]]
    with pytest.raises(InputError, match="'Sheet', 'other'; choose one with --sheet"):
        read(path, labels="y")
    with pytest.raises(InputError, match="Row 2 holds a formula"):
        read(path, labels="y", sheet="other")


def test_unpacking_stops_at_the_limit(write, monkeypatch):
    monkeypatch.setenv("DELA_MAX_BYTES", "1000000")
    packed = gzip.compress(b"1,0\n" * 3_000_000)
    # Cut short, so that only a reader which stops early reports the limit.
    with pytest.raises(InputError, match="past the limit of 1,000,000 bytes"):
        read(write("a.csv.gz", packed[:-100]), label_count=1)


CELLS = st.text(st.sampled_from("ab ,;|\t\"'\né中"), min_size=1, max_size=8).map(lambda t: f"x{t}x")


@given(
    st.lists(st.tuples(st.floats(-1e30, 1e30), CELLS, st.booleans()), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_round_trip(tmp_path_factory, rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("n", "c", "y"), *rows])
    path = tmp_path_factory.getbasetemp() / "round.csv"
    path.write_bytes(text.getvalue().encode())
    data = read(path, labels="y", number="n", category="c", decimal=".")
    assert list(zip(data.x["n"], data.x["c"], data.y[:, 0] == 1, strict=True)) == rows


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_round_trip(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(text, marks[1]) == cents / 100


def test_a_minus_after_the_decimals_makes_a_negative_number():
    assert (parse_number("1,200.50-", "."), parse_number("1,50-", ",")) == (-1200.5, -1.5)
    assert parse_number("18-", ".") is None
