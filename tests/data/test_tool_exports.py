"""Files as trackers and labelling tools export them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import dela_tf
from dela_tf import InputError, Stream
from dela_tf.data.tables.columns import Column, is_used
from dela_tf.data.tables.dates import to_dates

NAMES = ["door", "lamp", "oven"]
TAGS = [[name for bit, name in enumerate(NAMES) if (row % 7 + 1) >> bit & 1] for row in range(28)]
TEXTS = [f"the {' and the '.join(tags)} broke on day {row}" for row, tags in enumerate(TAGS)]
PAIRS = list(zip(TEXTS, TAGS, strict=True))


def tags_of(data):
    return [
        [name for name, on in zip(data.label_names, row, strict=True) if on == 1]
        for row in data.labels
    ]


def inputs_of(data):
    return [name for name, kind in data.kinds.items() if is_used(kind)]


def lines(records):
    return "\n".join(map(json.dumps, records))


def spread(header):
    rows = (",".join([text, *(*tags, "", "")[:3]]) for text, tags in PAIRS)
    return "\n".join([f"text,{header}", *rows])


def objects(wrap):
    return [{"text": text, "labels": wrap(tags)} for text, tags in PAIRS]


def named(tags):
    return [{"id": 7, "name": tag, "color": "red"} for tag in tags]


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("repeated.csv", spread("Labels,Labels,Labels"), "labels"),
        ("numbered.csv", spread("Labels,Labels.1,Labels.2"), "Labels"),
        ("pattern.csv", spread("tag 1,tag 2,tag 3"), "tag*"),
        ("listed.csv", spread("a,b,c"), "a,b,c"),
        ("evident.jsonl", lines(objects(named)), "labels"),
        (
            "path.jsonl",
            lines(objects(lambda tags: [{"x": {"y": tag}} for tag in tags])),
            "labels.x.y",
        ),
        ("graphql.jsonl", lines(objects(lambda tags: {"nodes": named(tags)})), "labels"),
        ("printed.csv", pd.DataFrame(objects(named)).to_csv(index=False), "labels.name"),
        ("wrapped.json", json.dumps({"total": 28, "issues": objects(list)}, indent=1), "labels"),
        ("lone.jsonl", lines({"text": t, "responses": [tags]} for t, tags in PAIRS), "responses"),
    ],
    ids=lambda value: value if value.endswith(("csv", "json", "jsonl")) else "",
)
def test_tags_are_found_wherever_they_are(write, name, content, column):
    data = dela_tf.read(path := write(name, content), label_list=column)
    assert tags_of(data) == TAGS and inputs_of(data) == ["text"]
    assert tags_of(dela_tf.read(path, like=data.schema)) == TAGS
    assert len(dela_tf.read(path, like=data.schema, with_labels=False)) == 28
    if not name.endswith(".json"):
        assert tags_of(Stream(path, label_list=column).whole()) == TAGS


@pytest.mark.parametrize(
    ("name", "content", "column", "remedy"),
    [
        ("a.csv", spread("tag1,tag2,tag3"), "tag1", "--label-list 'tag\\*'"),
        ("a.csv", "x,x,tags\n1,2,a\n3,4,b", "tags", "More than one column"),
        (
            "a.jsonl",
            lines(objects(lambda t: [{"label": t[0], "score": 0.1}])),
            "labels",
            "after a dot",
        ),
        ("a.jsonl", lines(objects(named)), "labels.nam", "has the key 'nam'"),
        ("a.jsonl", lines(objects(lambda tags: [tags, NAMES[::-1]])), "labels", "nor of paths"),
        (
            "a.csv",
            "x,tags\n" + "".join(f"1,{' + '.join(t)}\n" for t in [NAMES[:2], NAMES[:1], NAMES[2:]]),
            "tags",
            "--tag-separator",
        ),
    ],
    ids=range(6),
)
def test_what_could_mean_two_things_is_asked(write, name, content, column, remedy):
    with pytest.raises(InputError, match=remedy):
        dela_tf.read(write(name, content), label_list=column)


def test_repeated_inputs_become_one(write):
    data = dela_tf.read(
        write("a.csv", "Comment,Comment,tags\nso late,too late,a\nbroke,,b"), label_list="tags"
    )
    assert data.x["Comment"].tolist() == ["so late | too late", "broke"]


def task(text, value, **more):
    result = [{"from_name": "topic", "value": value}]
    return {"id": text, "data": {"text": text}, "annotations": [{"result": result, **more}]}


def test_paths_in_a_taxonomy(write):
    paths = [[["home", tag] for tag in tags] for tags in TAGS]
    table = pd.DataFrame(
        {"text": TEXTS, "topic": [json.dumps([{"taxonomy": own}]) for own in paths]}
    )
    for name, content in (
        (
            "a.json",
            json.dumps([task(t, {"taxonomy": own}) for t, own in zip(TEXTS, paths, strict=True)]),
        ),
        ("a.csv", table.to_csv(index=False)),
        ("a.jsonl", table.assign(topic=paths).to_json(orient="records", lines=True)),
    ):
        found = tags_of(dela_tf.read(write(name, content), label_list="topic"))
        assert found == [[f"home/{tag}" for tag in tags] for tags in TAGS]


def test_skipped_and_rejected_rows_are_no_answers(write):
    extra = {"_input_hash": 5, "_timestamp": 9, "options": named(NAMES), "config": {"style": "x"}}
    prodigy = [{"text": t, "accept": tags, "answer": "accept", **extra} for t, tags in PAIRS]
    prodigy += [{**prodigy[0], "answer": answer} for answer in ("reject", "ignore")]
    studio = [task(text, {"choices": tags}) for text, tags in PAIRS]
    studio += [task("skipped it", {}, was_cancelled=True)]
    status = "topic.responses.status"
    argilla = [
        {
            "text": text,
            "status": "done",
            "topic.responses": [["x"], tags],
            status: ["discarded", "submitted"],
        }
        for text, tags in PAIRS
    ]
    argilla += [{**argilla[0], status: ["draft", "discarded"]}]
    for records, column in ((prodigy, "accept"), (studio, "topic"), (argilla, "topic.responses")):
        path = write("a.jsonl", lines(records))
        for data in (
            dela_tf.read(path, label_list=column, blank_is_no=True),
            Stream(path, label_list=column).whole(),
        ):
            assert tags_of(data) == TAGS and inputs_of(data) == ["text"]
        assert len(dela_tf.read(path, like=data.schema, with_labels=False)) == len(records)


def test_nested_class_numbers_take_their_names(tmp_path):
    numbers = [{"category": list(map(NAMES.index, tags)), "area": [1] * len(tags)} for tags in TAGS]
    features = {
        "objects": {
            "_type": "Sequence",
            "feature": {"category": {"_type": "ClassLabel", "names": NAMES}},
        }
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(
        pa.table({"text": TEXTS, "objects": numbers}, metadata=metadata), tmp_path / "a.parquet"
    )
    data = dela_tf.read(tmp_path / "a.parquet", label_list="objects.category")
    assert tags_of(data) == TAGS and inputs_of(data) == ["text"]


def test_keel_names_its_outputs(write):
    head = "@relation r\n@attribute a {0, 1}\n@attribute x integer[1,9]\n@attribute b {0, 1}\n"
    data = dela_tf.read(
        write("k.dat", f"{head}@inputs x\n@outputs a, b\n@data\n1, 4, 0\n0, <null>, 1\n")
    )
    assert tags_of(data) == [["a"], ["b"]]
    np.testing.assert_equal(data.x, [[4], [np.nan]])


@pytest.mark.parametrize("names", [("train-0-of-1", "test-0-of-1"), ("x/train/0", "x/dev/0")])
def test_splits_are_not_joined(tmp_path, names):
    for path in (tmp_path / f"{name}.csv" for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(spread("t,t,t"))
    with pytest.raises(InputError, match="several splits"):
        dela_tf.read(tmp_path, label_list="t")


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "pics").mkdir()
    for row in range(28):
        Image.new("RGB", (4, 4), (row, 0, 0)).save(folder / f"{row}.png")
    return folder


def shades(data):
    (column,) = inputs_of(data)
    return [int(picture.pixels()[0, 0, 0]) for picture in data.x[column]]


def test_a_pictures_boxes_are_its_tags(write, pictures):
    boxes = [(row, tag) for row, tags in enumerate(TAGS) for tag in [*tags, tags[0]]]
    rows = "".join(
        f"pics/{row}.png,4,4,{tag},{k % 5},1,{k % 7},3\n" for k, (row, tag) in enumerate(boxes)
    )
    coco = {
        "images": [{"id": 100 + row, "file_name": f"pics/{row}.png"} for row in range(28)],
        "annotations": [
            {"image_id": 100 + row, "category_id": NAMES.index(tag)} for row, tag in boxes
        ],
        "categories": [{"id": k, "name": name} for k, name in enumerate(NAMES)],
    }
    for path, options in (
        (
            write("a.csv", f"file,width,height,class,xmin,ymin,xmax,ymax\n{rows}"),
            {"label_list": "class"},
        ),
        (
            write("b.csv", f"file,w,h,class,X1,Y1,X2,Y2\n{rows}pics/2.png,,,door|lamp,,,,\n"),
            {"label_list": "class"},
        ),
        (write("a.json", json.dumps(coco)), {}),
        (write("b.json", json.dumps(coco, indent=2)), {}),
    ):
        data = dela_tf.read(path, **options)
        assert tags_of(data) == tags_of(dela_tf.read(path, like=data.schema)) == TAGS
        assert shades(data) == list(range(28))
    with pytest.raises(InputError, match="If those tell of a box"):
        dela_tf.read(write("a.csv", f"file,p,q,class,r,s,t,u\n{rows}"), label_list="class")


@pytest.mark.parametrize(
    "cell",
    [
        "{}.png",
        "{}",
        int,
        "/data/upload/3/0a1b2c3d-{}.png",
        "/data/local-files/?d=pics%2F{}.png",
        "C:\\x\\{}.png",
    ],
)
def test_pictures_are_found_and_their_root_is_remembered(write, pictures, cell):
    cells = [row if cell is int else cell.format(row) for row in range(28)]
    path = write(
        "a.jsonl", lines({"image_id": c, "tags": tags} for c, tags in zip(cells, TAGS, strict=True))
    )
    data = dela_tf.read(path, label_list="tags", image_root=pictures)
    assert shades(data) == shades(dela_tf.read(path, like=data.schema)) == list(range(28))
    assert str(pictures.parent) not in json.dumps(data.schema.to_dict())


def test_a_name_that_could_be_two_pictures_is_refused(write, pictures):
    Image.new("RGB", (4, 4)).save(pictures / "1.jpg")
    for cells, remedy in (
        ("1,a\n2,b", "add the extension"),
        ("/x/2.png,a\n/y/2.png,b", "would both be"),
    ):
        with pytest.raises(InputError, match=remedy):
            dela_tf.read(
                write("a.csv", f"p,tags\n{cells}"),
                label_list="tags",
                image="p",
                image_root=pictures,
            )


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("25/Jan/23 5:05 PM", "2023-01-25T17:05"),
        ("January 25, 2023 at 5:05 AM", "2023-01-25T05:05"),
        ("25. 01. 2023", "2023-01-25T00:00"),
        ("2023年1月25日", "2023-01-25T00:00"),
        ("2023年1月25日 17:05", "2023-01-25T17:05"),
        ("2023-01", "2023-01-01T00:00"),
        ("1674666300", "2023-01-25T17:05"),
        ("1674666300000", "2023-01-25T17:05"),
        ("44951.5", "2023-01-25T12:00"),
    ],
)
def test_dates_as_tools_write_them(text, moment):
    assert to_dates(Column(pd.Series([text], dtype=object))).tolist() == [f"{moment}:00"]


def test_a_tools_columns_are_known_under_a_retyped_header(write):
    rows = "".join(f"{text},{tags[0]},{k},1,2.5\n" for k, (text, tags) in enumerate(PAIRS))
    path = write("a.csv", f"Text,Topic,Annotation Id,ANNOTATOR,Lead Time\n{rows}")
    assert inputs_of(dela_tf.read(path, label_list="topic")) == ["Text"]
