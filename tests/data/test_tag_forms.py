"""Tags as people and labelling tools write them."""

import csv
import itertools
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dela_tf import InputError, read
from dela_tf.data import Stream
from dela_tf.support.errors import DataNotice

NAMES = ["heat", "leak", "lock", "noise"]
ROWS = [list(tags) for size in (1, 2, 3) for tags in itertools.combinations(NAMES, size)]
TEXTS = [f"the report of flat number {row} came in" for row in range(len(ROWS))]


def tags_of(data):
    return [[data.label_names[i] for i in np.flatnonzero(row)] for row in data.y]


@pytest.fixture
def table(tmp_path):
    def write(cells, name="t.csv", **more):
        texts = more.pop("text", (TEXTS * 2)[: len(cells)])
        pd.DataFrame({**more, "text": texts, "tags": cells}).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


def vector(tags):
    return [int(name in tags) for name in NAMES]


@pytest.mark.parametrize(
    "spell",
    [
        *(mark.join for mark in ("#", "\uff0c", "\u3001", "\u060c ", "\uff1b", " | ")),
        lambda tags: "\uff0c\u3001"[len(tags) % 2].join(tags),
        lambda tags: "".join(f"<{tag}>" for tag in tags),
        lambda tags: "".join(f"[{tag}]" for tag in tags),
        lambda tags: f"|{'|'.join(tags)}|",
        lambda tags: f"[{'; '.join(tags)}]",
        lambda tags: "c(" + json.dumps(tags)[1:-1] + ")",
        lambda tags: ", ".join(map(repr, tags)),
        lambda tags: "{" + ",".join([f'"{tags[0]}"', *tags[1:]]) + "}",
        lambda tags: json.dumps({"choices": tags}) if tags[1:] else tags[0],
    ],
)
def test_usual_ways_to_join_tags(table, spell):
    path = table([spell(tags) for tags in ROWS])
    data = read(path, label_list="tags")
    assert tags_of(data) == ROWS
    assert tags_of(Stream(path, label_list="tags").whole()) == ROWS
    for row, tags in enumerate(ROWS):
        assert tags_of(read(table([spell(tags)], f"{row}.csv"), like=data.schema)) == [tags]


@pytest.mark.parametrize("mark", [" ", "/", " & ", "+", " - ", "::", "\u00b7", "\\", "~", " > "])
def test_other_joiners_are_asked_about_and_the_advice_is_right(table, mark):
    path = table([mark.join(tags) for tags in ROWS])
    with pytest.raises(InputError, match="--tag-separator") as asked:
        read(path, label_list="tags")
    advised = next(form for form in (mark.strip(), mark) if repr(form) in str(asked.value))
    assert tags_of(read(path, label_list="tags", tag_separator=advised)) == ROWS


@pytest.mark.parametrize("mark", ["_", "-"])
def test_joiners_that_names_hold_too_get_a_notice(table, mark):
    with pytest.warns(DataNotice, match="share their pieces"):
        read(table([mark.join(tags) for tags in ROWS if tags[1:]]), label_list="tags")


@pytest.mark.parametrize("mark", ["_", "-", " and "])
def test_tags_that_are_other_tags_joined_are_asked_about(table, mark):
    with pytest.raises(InputError, match=f"--tag-separator '?{mark}'?, it has {len(ROWS)} rows"):
        read(table([mark.join(tags) for tags in ROWS]), label_list="tags")


def test_a_failed_formula_is_no_tag(table):
    data = read(table(["heat", "#N/A", "leak|heat", "#REF!"]), label_list="tags")
    assert data.label_names == ["heat", "leak"]
    assert data.sparse_labels.unlabelled.tolist() == [False, True, False, True]


def test_what_is_no_separator(table):
    cells = ["Other (food, drink)", "Sport, Other (food, drink)", "(a), (b)", "sad :(, glad :)"]
    assert tags_of(read(table(cells), label_list="tags")) == [
        ["Other (food, drink)"],
        ["Other (food, drink)", "Sport"],
        ["(a)", "(b)"],
        ["glad :)", "sad :("],
    ]
    for whole in (["c#", "f#", "c"], ["<unk>", "a"], ["010", "011", "100"]):
        assert read(table(whole), label_list="tags").label_names == sorted(whole)


def test_a_later_file_may_join_known_tags_in_another_way(table):
    schema = read(table(["|".join(tags) for tags in ROWS]), label_list="tags").schema
    later = table(["heat, leak", "lock;noise", "heat|lock"], "later.csv")
    assert tags_of(read(later, like=schema)) == [NAMES[:2], NAMES[2:], NAMES[::2]]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda v: str(np.array(v, float)),
        lambda v: " ".join(map(str, v)),
        lambda v: "".join(map(str, v)),
        lambda v: str([bool(value) for value in v]),
    ],
)
def test_a_vector_in_a_cell(table, spell):
    data = read(table([spell(vector(t)) for t in ROWS]), label_list="tags", label_names=NAMES)
    assert tags_of(data) == ROWS
    assert tags_of(read(table([spell([0, 1, 0, 1])]), like=data.schema)) == [NAMES[1::2]]


def test_a_pair_is_a_vector_or_two_numbers_as_it_was_in_training(table):
    vectors = read(table(["[0, 1]", "[1, 1]", "[0, 0]"]), label_list="tags")
    numbers = read(table(["[0, 1]", "[1]", "[]"]), label_list="tags")
    assert read(table(["[0, 1]"]), like=vectors.schema).y.tolist() == [[0, 1]]
    assert read(table(["[0, 1]"]), like=numbers.schema).y.tolist() == [[1, 1]]
    with pytest.raises(InputError, match="a name for each place"):
        read(table(["[0, 1, 1]"]), label_list="tags", label_names=NAMES)


def test_shares_of_votes(write):
    path = write("votes.csv", "x,a,b\n1,0.5,0.49\n2,1.0,\n3,0,0.7\n")
    with pytest.raises(InputError, match="--label-cutoff"):
        read(path, labels="a,b")
    np.testing.assert_equal(
        read(path, labels="a,b", label_cutoff=0.5).y, [[1, 0], [1, np.nan], [0, 1]]
    )


def test_hugging_face_class_numbers(tmp_path):
    def write(name, order):
        lists = [[order.index(tag) for tag in tags] for tags in ROWS]
        feature = {"feature": {"names": order, "_type": "ClassLabel"}, "_type": "List"}
        metadata = {"huggingface": json.dumps({"info": {"features": {"tags": feature}}})}
        pq.write_table(pa.table({"text": TEXTS, "tags": lists}, metadata=metadata), tmp_path / name)
        return tmp_path / name

    data = read(write("a.parquet", NAMES), label_list="tags")
    assert (
        tags_of(data) == tags_of(Stream(tmp_path / "a.parquet", label_list="tags").whole()) == ROWS
    )
    assert tags_of(read(write("b.parquet", NAMES[::-1]), like=data.schema)) == ROWS


@pytest.mark.parametrize("cells", [[0, -1, 1], [[0], [-1], [1]]])
def test_a_hugging_face_class_of_minus_one_is_unknown(cells, tmp_path):
    feature = {"names": ["a", "b"], "_type": "ClassLabel"}
    feature = {"feature": feature, "_type": "List"} if isinstance(cells[0], list) else feature
    metadata = {"huggingface": json.dumps({"info": {"features": {"tags": feature}}})}
    table = pa.table({"x": [0.5, 1.5, 2.5], "tags": cells}, metadata=metadata)
    pq.write_table(table, path := tmp_path / "a.parquet")
    np.testing.assert_equal(read(path, label_list="tags").labels, [[1, 0], [np.nan] * 2, [0, 1]])


def test_fasttext_lines(write):
    lines = [
        " ".join(f"__label__{tag}" for tag in t) + f" {x}\n"
        for t, x in zip(ROWS, TEXTS, strict=True)
    ]
    path = write("flats.train", "".join(lines))
    for data in (read(path), Stream(path).whole()):
        assert (tags_of(data), data.x["text"].tolist()) == (ROWS, TEXTS)
        new = read(write("new.txt", "one, two\nthree\n"), like=data.schema, with_labels=False)
        assert new.x["text"].tolist() == ["one, two", "three"]


def test_the_exports_of_label_studio_and_doccano(write, tmp_path):
    pairs = list(enumerate(zip(TEXTS, ROWS, strict=True)))
    small = [
        {"id": i, "text": text, "tags": {"choices": t} if t[1:] else t[0]}
        | {"annotator": 1, "annotation_id": 100 + i, "lead_time": i / 7}
        for i, (text, t) in pairs
    ]
    full = [
        {"id": i, "data": {"text": text}, "meta": {}}
        | {"annotations": [{"result": [{"from_name": "tags", "value": {"choices": t}}]}]}
        for i, (text, t) in pairs
    ]
    doccano = [{"id": i, "text": text, "tags": t, "Comments": []} for i, (text, t) in pairs]
    for records in (small, full, doccano):
        data = read(write("export.json", json.dumps(records)), label_list="tags")
        assert (tags_of(data), data.kinds) == (ROWS, {"id": "identifier", "text": "text"})
    with (tmp_path / "export.csv").open("w", newline="") as file:
        (writer := csv.DictWriter(file, small[0])).writeheader()
        writer.writerows(small)
    assert tags_of(read(tmp_path / "export.csv", label_list="tags")) == ROWS


def test_one_row_for_each_item_and_tag(table):
    items, tags = zip(*((i, tag) for i, row in enumerate(ROWS) for tag in row), strict=True)
    path = table(list(tags), ticket=[f"T{i}" for i in items], text=[TEXTS[i] for i in items])
    data = read(path, label_list="tags", id_column="TICKET")
    assert (tags_of(data), data.x["text"].tolist()) == (ROWS, TEXTS)
    assert tags_of(read(path, like=data.schema)) == ROWS
    assert len(read(path, like=data.schema, with_labels=False)) == len(tags)
    with pytest.raises(InputError, match=f"deny each other.*With --id ticket, it has {len(ROWS)} "):
        read(path, label_list="tags")
    with pytest.raises(InputError, match="--no-stream"):
        list(Stream(path, like=data.schema).chunks())
