"""Surveys, folders and lists of tags, in the forms that tools and people give them."""

import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from dela_tf import InputError, Stream, read

OPTIONS = ["Wages, hours and leave", "Canteen", "Parking", "Courses"]
CHOSEN = [[o for k, o in enumerate(OPTIONS) if (row + 1) >> k & 1] for row in range(15)] * 2
TEXTS = [f"Answer number {row} says what the writer thinks" for row in range(len(CHOSEN))]
QUESTION = "What should improve?"
ANIMALS = ["yak", "no", "emu"]
SEEN = [[0], [1], [2], [0, 2], [], [1, 1, 2]]


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def tags_of(data):
    return [sorted(np.array(data.label_names)[row == 1]) for row in data.y]


def inputs_of(data):
    return [name for name, kind in data.kinds.items() if kind not in ("identifier", "date")]


def boxes(yes, no):
    return [[yes(option) if option in own else no for option in OPTIONS] for own in CHOSEN]


def rows(*columns):
    return [[cell for part in parts for cell in part] for parts in zip(*columns, strict=True)]


IDS, WRITTEN = [[900 + 7 * k] for k in range(len(TEXTS))], [[text] for text in TEXTS]
IMPORT_IDS = [json.dumps({"ImportId": name}) for name in ("r", "p", "d", "QID9", "QID3")]
QUALTRICS = [
    [f"R_{k}x{k * 31}", 100, 40 + k, ", ".join(own), TEXTS[k]] for k, own in enumerate(CHOSEN)
]
QUALTRICS_TOP = (
    ["ResponseId", "Progress", "Duration (in seconds)", "Q9", "Why"],
    ["Response ID", "Progress", "Duration (in seconds)", QUESTION, "Why"],
)
SURVEYS = {
    **{
        f"Google Forms with {joint!r}": (
            table(
                ["Timestamp", QUESTION, "Why"],
                *(["2024/05/01 9:00", joint.join(own), TEXTS[k]] for k, own in enumerate(CHOSEN)),
            ),
            QUESTION,
        )
        for joint in (", ", ";")
    },
    "SurveyMonkey": (
        table(
            ["respondent_id", QUESTION, "", "", "", "Why", "collector_id"],
            ["", *OPTIONS, "Open-Ended Response", ""],
            *rows(IDS, boxes(str, ""), WRITTEN, [[5]] * len(IDS)),
        ),
        QUESTION,
    ),
    "two header rows without a tool's columns": (
        table(["Why", QUESTION, "", "", ""], ["", *OPTIONS], *rows(WRITTEN, boxes(str, ""))),
        QUESTION,
    ),
    "Qualtrics": (table(*QUALTRICS_TOP, IMPORT_IDS, *QUALTRICS), "Q9"),
    "Qualtrics by the question's text": (table(*QUALTRICS_TOP, IMPORT_IDS, *QUALTRICS), QUESTION),
    "Qualtrics without import ids": (table(*QUALTRICS_TOP, *QUALTRICS), "Q9"),
    "REDCap": (
        table(
            ["Record ID", *(f"Area (choice={option})" for option in OPTIONS), "Why", "Complete?"],
            *rows(IDS, boxes(lambda _: "Checked", "Unchecked"), WRITTEN, [["Complete"]] * len(IDS)),
        ),
        "Area",
    ),
    "Qualtrics with a column for each option": (
        table(
            [
                "ResponseId",
                "Progress",
                "Duration (in seconds)",
                "Why",
                *(f"Q9_{k}" for k in range(4)),
            ],
            ["Response ID", "Progress", "Duration (in seconds)", "Why", *OPTIONS],
            *rows([[*row[:3], row[4]] for row in QUALTRICS], boxes(str, "")),
        ),
        "Q9",
    ),
    "REDCap with the options' names": (
        table(["Why", *(f"Area (choice={o})" for o in OPTIONS)], *rows(WRITTEN, boxes(str, ""))),
        "Area",
    ),
    "REDCap, raw": (
        table(
            ["record_id", "Why", "staff_complete", *(f"area___{option}" for option in OPTIONS)],
            *rows(IDS, WRITTEN, [[2]] * len(IDS), boxes(lambda _: 1, 0)),
        ),
        "area",
    ),
    "a filler in any language": (
        table(["Why", "q1", "q2", "q3", "q4"], *rows(WRITTEN, boxes(str, "ei valittu"))),
        "q*",
    ),
}


@pytest.mark.parametrize("name", SURVEYS)
def test_a_survey_gives_its_options_and_only_the_answers_as_inputs(write, name):
    content, column = SURVEYS[name]
    data = read(path := write("survey.csv", content), label_list=column)
    assert tags_of(data) == list(map(sorted, CHOSEN))
    assert inputs_of(data) == ["Why"] and data.table["Why"].tolist() == TEXTS
    assert tags_of(read(path, like=data.schema)) == tags_of(data)
    assert read(path, like=data.schema, with_labels=False).table["Why"].tolist() == TEXTS
    assert tags_of(Stream(path, label_list=column).whole()) == tags_of(data)


def test_a_preview_of_a_survey_is_no_answer(write):
    content = table(
        *([*row, "Status"] for row in QUALTRICS_TOP),
        ["R_0", 100, 2, OPTIONS[1], "test", "Survey Preview"],
        *([*row, "IP Address"] for row in QUALTRICS),
    )
    assert tags_of(read(write("a.csv", content), label_list="Q9")) == list(map(sorted, CHOSEN))


def test_listed_names_keep_their_commas_in_any_case(write):
    lines = [[text, ",".join(own).lower()] for text, own in zip(TEXTS, CHOSEN, strict=True)]
    path, listed = write("a.csv", table(["text", "tags"], *lines)), [o.lower() for o in OPTIONS]
    with pytest.raises(InputError, match="always come together.*--label-descriptions"):
        read(path, label_list="tags")
    assert sorted(read(path, label_list="tags", label_descriptions=listed).label_names) == sorted(
        listed
    )


@pytest.mark.parametrize("mark", ["X", "\u2713", "Selected", "oui", None])
def test_marks_mean_yes(write, mark):
    content = table(["Why", *OPTIONS], *rows(WRITTEN, boxes(lambda option: mark or option, "")))
    data = read(write("a.csv", content), label_count=-4, blank_is_no=True)
    assert tags_of(data) == list(map(sorted, CHOSEN))


def test_a_tag_that_nobody_was_asked_about_is_unknown(write):
    cats = [{"a": 1.0, "b": 0.0}, {"a": False}, {"b": True, "c": 0}]
    spacy = [{"text": text, "cats": own} for text, own in zip(TEXTS, cats, strict=False)]
    prodigy = [
        {"text": TEXTS[k], "label": tag, "_input_hash": k, "answer": "accept" if yes else "reject"}
        for tag in "cba"
        for k, own in enumerate(cats)
        if (yes := own.get(tag)) is not None
    ]
    for records, column in ((spacy, "cats"), (prodigy, "label")):
        data = read(write("a.jsonl", "\n".join(map(json.dumps, records))), label_list=column)
        y, nan = data.y[np.argsort(data.table["text"])], np.nan
        np.testing.assert_array_equal(y, [[1, 0, nan], [0, nan, nan], [nan, 1, 0]])


def test_what_a_labelling_tool_adds_is_no_input(write):
    def task(text, tags):
        controls = {"mood": ["calm"], "area": tags}
        result = [{"from_name": k, "value": {"choices": v}} for k, v in controls.items()]
        return {"data": {"text": text}, "annotations": [{"result": result}]}

    pairs = list(zip(TEXTS, CHOSEN, strict=True))
    offered = [{"text": text, "offered": OPTIONS, "area": own} for text, own in pairs]
    for records in ([task(*pair) for pair in pairs], offered):
        data = read(write("a.json", json.dumps(records)), label_list="area")
        assert [n for n, kind in data.kinds.items() if kind in ("text", "category", "list")] == [
            "text"
        ]


def test_a_copy_for_each_annotator_is_joined(write, tmp_path):
    (tmp_path / "export").mkdir()
    for person in range(2):
        records = (
            {"id": k, "text": TEXTS[k], "label": own * (k % 2 == person), "Comments": []}
            for k, own in enumerate(CHOSEN)
        )
        write(f"export/person{person}.jsonl", "\n".join(map(json.dumps, records)))
    assert tags_of(read(tmp_path / "export", label_list="label")) == list(map(sorted, CHOSEN))


def test_free_text_of_the_category_type_is_text(tmp_path):
    frame = pd.DataFrame({"note": pd.Categorical(TEXTS), "tags": CHOSEN})
    frame.to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", label_list="tags").kinds == {"note": "text"}


@pytest.mark.parametrize("joint", [",", ";", ", "])
def test_fasttext_labels_may_be_joined(write, joint):
    data = read(write("a.txt", f"__label__a{joint}__label__b one two\n__label__b three four\n"))
    assert tags_of(data) == [["a", "b"], ["b"]] and data.table["text"][0] == "one two"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8")
    else:
        Image.new("RGB", (8, 8), (content * 30, 0, 0)).save(path)


def voc_file(seen):
    part = "<part><name>head</name></part>"
    objects = "".join(f"<object>{part}<name> {ANIMALS[k]} </name></object>" for k in seen)
    deleted = "<object><name>slip</name><deleted>1</deleted></object>"
    return f"<annotation>{objects}{deleted}</annotation>"


def yolo_file(seen):
    return "".join(f"{k} 0.5 .5 1e-1 0.2\n" for k in seen)


def line_file(seen):
    return ", ".join(ANIMALS[k] for k in seen)


BY_NUMBER = {"set.yml": "names:\n  2: emu\n  0: yak\n  1: no\n"}
PICTURE_SETS = {
    "VOC": (
        "",
        "JPEGImages/{}.jpg",
        "Annotations/{}.xml",
        voc_file,
        {"SegmentationClass/p0.png": 1},
    ),
    "VOC's pictures": ("JPEGImages", "JPEGImages/{}.jpg", "Annotations/{}.xml", voc_file, {}),
    "VOC beside": ("", "{}.PNG", "{}.xml", voc_file, {}),
    "YOLO": (
        "",
        "images/{}.png",
        "labels/{}.txt",
        yolo_file,
        {"data.yaml": "names: [yak, no, emu]"},
    ),
    "a split of YOLO": (
        "images/val",
        "images/val/{}.png",
        "labels/val/{}.txt",
        yolo_file,
        BY_NUMBER,
    ),
    "Darknet": ("", "obj/{}.jpg", "obj/{}.txt", yolo_file, {"obj.names": "yak\nno\nemu\n"}),
    "labels.txt": ("", "images/{}.png", "labels/{}.txt", yolo_file, {"labels.txt": "yak\nno\nemu"}),
    "tag files": ("", "{}.png", "{}.txt", line_file, {"README.md": "Animals"}),
}


@pytest.mark.parametrize("name", PICTURE_SETS)
def test_a_pictures_tags_come_from_its_own_file(tmp_path, name):
    start, picture, annotation, content, others = PICTURE_SETS[name]
    for k, seen in enumerate(SEEN):
        put(tmp_path / picture.format(f"p{k}"), k)
        put(tmp_path / annotation.format(f"p{k}"), content(seen))
    for other, own in others.items():
        put(tmp_path / other, own)
    data = read(tmp_path / start)
    assert tags_of(data) == [sorted({ANIMALS[k] for k in seen}) for seen in SEEN]
    assert not np.isnan(data.y).any()
    assert tags_of(read(tmp_path / start, like=data.schema)) == tags_of(data)


def test_folders_of_thumbnails_and_of_unlabelled_pictures_are_no_tags(tmp_path):
    for k, name in enumerate(["cat/a", "cat/@eaDir/a.png/small", "dog/a", "Unlabeled/a"]):
        put(tmp_path / f"{name}.png", k)
    data = read(tmp_path)
    assert data.label_names == ["cat", "dog"] and len(data) == 3
    assert data.ids[data.sparse_labels.unlabelled].tolist() == ["Unlabeled/a.png"]


def test_the_splits_of_a_picture_set_are_not_joined(tmp_path):
    for split in ("train", "valid"):
        put(tmp_path / split / "images/a.png", 1)
        put(tmp_path / split / "labels/a.txt", yolo_file([0]))
    with pytest.raises(InputError, match="several splits"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["metadata.csv", "truth.csv"])
def test_a_table_among_the_pictures_is_read_or_asked_about(tmp_path, name):
    files = [f"{('day', 'night')[k % 2]}/{k}.png" for k in range(len(SEEN))]
    for k, file in enumerate(files):
        put(tmp_path / file, k)
    put(
        tmp_path / name,
        table(
            ["seen", "file_name"],
            *((line_file(s) or "[]", f) for s, f in zip(SEEN, files, strict=True)),
        ),
    )
    assert sorted(read(tmp_path, label_list="seen").label_names) == sorted(ANIMALS)
    with pytest.raises(InputError, match=f"{name}' would not be read.*--label-list"):
        read(tmp_path)
    assert read(tmp_path, accept="unread-files").label_names == ["day", "night"]


def in_folders(k, text, tags, suffix=".md"):
    return {f"{tag}/{k}{suffix}": text for tag in tags}


DOCUMENT_SETS = {
    "folders": in_folders,
    "no extension": lambda *given: in_folders(*given, suffix=""),
    "key": lambda k, text, tags: {f"docs/{k}.md": text, f"docs/{k}.key": "\n".join(tags)},
    "Annif": lambda k, text, tags: {
        f"docs/{k}.md": text,
        f"docs/{k}.tsv": "\n".join(f"<urn:x:{len(tag)}>\t{tag}" for tag in tags),
    },
    "a folder of tags": lambda k, text, tags: {
        f"letters/{k}.txt": text,
        f"Tags/{k}.txt": "\n".join(tags),
    },
    "front matter": lambda k, text, tags: {
        f"{k}.md": f"---\ntitle: Dear all,\ntags: {json.dumps(tags)}\n---\n{text[11:]}"
    },
}
LETTERS = {
    f"Dear all,\n\n{text}.\nYours": own for text, own in zip(TEXTS[:8], CHOSEN, strict=False)
}


def assert_holds_the_letters(folder, **options):
    data = read(folder, **options)
    found = dict(zip(data.table["text"], tags_of(data), strict=True))
    assert found == {text: sorted(tags) for text, tags in LETTERS.items()}
    assert inputs_of(data) == ["text"]
    assert tags_of(read(folder, like=data.schema)) == tags_of(data)
    new = read(folder, like=data.schema, with_labels=False)
    assert set(new.table["text"]) == set(LETTERS) and (folder / new.ids[0]).is_file()


@pytest.mark.parametrize("form", DOCUMENT_SETS)
def test_each_document_is_a_row(tmp_path, form):
    for k, letter in enumerate(LETTERS.items()):
        for name, content in DOCUMENT_SETS[form](k, *letter).items():
            put(tmp_path / name, content)
    assert_holds_the_letters(tmp_path)


@pytest.mark.parametrize("name", ["in/n{}.txt", ".\\in\\n{}.txt", "n{}.txt", "n{}"])
@pytest.mark.parametrize("row_for_each_tag", [False, True])
def test_a_table_may_list_the_documents(tmp_path, name, row_for_each_tag):
    listed = []
    for k, (text, tags) in enumerate(LETTERS.items()):
        put(tmp_path / f"in/n{k}.txt", text)
        cells = tags if row_for_each_tag else ["|".join(tags)]
        listed += [{"area": cell, "doc": name.format(k)} for cell in cells]
    pd.DataFrame(listed[::-1]).to_csv(tmp_path / "index.csv", index=False)
    assert_holds_the_letters(tmp_path, label_list="area", tag_separator="|")
    (tmp_path / "in/n3.txt").unlink()
    with pytest.raises(InputError, match="n3.*no such document"):
        read(tmp_path, label_list="area")


def test_an_empty_page_among_the_documents_is_a_row(tmp_path):
    for name, text in {"a/1.md": TEXTS[0], "a/2.md": "", "b/3.md": TEXTS[1]}.items():
        put(tmp_path / name, text)
    assert read(tmp_path).table["text"].tolist() == [TEXTS[0], "", TEXTS[1]]


def test_text_files_that_hold_tables_stay_shards(write, tmp_path):
    for part in range(2):
        write(
            f"{part}.txt", "text\ttags\n" + "".join(f"{text}\ta|b\n{text}?\tc\n" for text in TEXTS)
        )
    assert len(read(tmp_path, label_list="tags")) == 4 * len(TEXTS)


LATE, LOST = "It came too late", "It never came at all"
DESCRIBED = {"late": LATE, "lost": LOST}
PATHS = ["Post > late", "Post > lost"]
TAG_LISTS = {
    "numbers.csv": (
        table(["Meaning", "Code", "Topic"], [LATE, 1, "late"], [LOST, 2, "lost"]),
        DESCRIBED,
    ),
    "themes.csv": (
        table(
            ["Codebook 2", "", "", ""],
            ["Theme", "Sub-theme", "Definition", "Example"],
            ["Post", "late", LATE, "slow"],
            ["Post", "lost", LOST, "gone"],
        ),
        DESCRIBED,
    ),
    "levels.csv": (
        table(["Tier 1", "Tier 2"], ["Post", "late"], ["", "lost"]),
        dict.fromkeys(PATHS, ""),
    ),
    "bullets.md": (f"# Tags\n\n- late: {LATE}\n- lost: {LOST}\n", DESCRIBED),
    "numbered.txt": ("# Version 3\n7 - Post > late\n8 - Post > lost\n", dict.fromkeys(PATHS, "")),
    "indented.txt": ("Post\n\tlate\n\tlost\n", dict.fromkeys(["Post", *PATHS], "")),
    "hashtags.txt": ("#late\n #lost\n", {"#late": "", "#lost": ""}),
    "uris.tsv": ("<urn:1>\tlate\tA1\n<urn:2>\tlost\tA2\n", {"<urn:1>": "late", "<urn:2>": "lost"}),
    "codes.csv": (
        table(["Code", "Label", "Definition"], ["P1", "late", LATE], ["P2", "lost", LOST]),
        DESCRIBED,
    ),
    "table.md": (f"Tag | Meaning\n--|--\n`late` | {LATE}\nlost | *{LOST}*\n", DESCRIBED),
    "sections.md": (f"# Post\n\n## late\n\n{LATE}\n\n## **lost**\n{LOST}\n", DESCRIBED),
    "groups.md": (
        "## Post\nlate\nlost\n## Money\nfee\n",
        dict.fromkeys(["late", "lost", "fee"], ""),
    ),
    "bold.md": (f"* **late:** {LATE}\n* **lost**: {LOST}\n", DESCRIBED),
    "equals.txt": (f"Tags:\n1, late = {LATE}\n2, lost = {LOST}\n", DESCRIBED),
    "outline.txt": ("Post:\n  - late\n  - lost\n", dict.fromkeys(["Post", *PATHS], "")),
    "one line.txt": ("late, lost\n", dict.fromkeys(DESCRIBED, "")),
    "a table.txt": (table(["label", "description"], *DESCRIBED.items()), DESCRIBED),
    "plain.yaml": (f"late: {LATE}\nlost: >\n  {LOST}\n", DESCRIBED),
    "classes.yml": ("nc: 2\nnames: [late, no]\n", {"late": "", "no": ""}),
    "wrapped.json": (json.dumps({"version": 2, "labels": DESCRIBED}), DESCRIBED),
    "objects.json": (
        json.dumps([{"name": k, "description": v} for k, v in DESCRIBED.items()]),
        DESCRIBED,
    ),
}


@pytest.mark.parametrize("name", TAG_LISTS)
def test_lists_of_tags_as_people_keep_them(write, name):
    content, expected = TAG_LISTS[name]
    data = read(
        write("rows.csv", table(["text"], *WRITTEN)), label_descriptions=write(name, content)
    )
    assert data.options.descriptions == expected and data.label_names == list(expected)


def test_yaml_that_stands_for_a_huge_value_is_refused(write):
    lines = [f"- &a{k} [{f'*a{k - 1}, ' * 9 if k else 'x'}]" for k in range(12)]
    with pytest.raises(InputError, match="aliases"):
        read(write("a.csv", "text\nhello"), label_descriptions=write("a.yaml", "\n".join(lines)))


def test_the_tags_may_be_another_sheet_of_the_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "study.xlsx"
    sheets = {
        "Frame": [["label", "description"], *DESCRIBED.items()],
        "Replies": [["text"], *WRITTEN],
    }
    for count, (title, lines) in enumerate([*sheets.items(), ("Log", [["Sent in May"]])], 1):
        list(map(book.create_sheet(title).append, lines))
        book.save(path)
        if count == 2:
            assert read(path, sheet="Replies", label_descriptions=path).label_names == [
                "late",
                "lost",
            ]
    with pytest.raises(InputError, match="study.xlsx#"):
        read(path, sheet="Replies", label_descriptions=path)
    assert (
        read(path, sheet="Replies", label_descriptions=f"{path}#Frame").options.descriptions
        == DESCRIBED
    )
