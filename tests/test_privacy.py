"""No address, phone number, card number or link's path is stored or printed by default."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dela_tf
from dela_tf import Classifier
from dela_tf.data.tables.privacy import PLACEHOLDERS, is_private, masked, rewritten
from dela_tf.encoders import EncodingOptions, InputEncoder, base
from export.clients import litert_client
from tests.samples import tickets

SECRETS = [b"erson0", b"4111111", b"7946", b"a9f3k2", b"s3cr3tz", b"only-once"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mail Ann.Lee+x@mail.example.co.uk.", "mail xxemail ."),
        ("józef@poczta.pl, b%40x.org", "xxemail , xxemail"),
        ("call (555) 123-4567 or 555.123.4567", "call xxnumber or xxnumber"),
        ("+49 (0)30 1234567 now, 06 12 34 56 78", "xxnumber now, xxnumber"),
        ("card 4111 1111 1111 1111, 4111-1111-1111-1111", "card xxcard , xxcard"),
        ("IBAN GB82 WEST 1234 5698 7654 32 and DE89370400440532013000", "IBAN xxcard and xxcard"),
        ("account no12345678", "account no xxnumber"),
        ("see https://ann:pw@a.example.com/u/7?k=1 now", "see https://a.example.com xxlink now"),
        ("www.example.org/orders/77 and x.io?token=abc", "www.example.org xxlink and x.io xxlink"),
        ("1,234,567 or 3.14 in 2024, and/or @ann", "1,234,567 or 3.14 in 2024, and/or @ann"),
        ("(415) 555.2671, 415 - 555 - 2671, +49 30 / 123456", "xxnumber , xxnumber , xxnumber"),
        (
            "４１５-５５５-２６７１ or ९८७६५ ४३२१० or ٠١٠ ١٢٣٤ ٥٦٧٨",
            "xxnumber or xxnumber or xxnumber",
        ),
        ("4111 - 1111 - 1111 - 1111 or 5555  5555  5555  4444", "xxcard or xxcard"),
        ("3782\u2009822463\u200910005 12/27", "xxcard"),
        ("gb82 west 1234 5698 7654 32 was used", "xxcard was used"),
        ("用户@例子.广告 or δοκιμή@παράδειγμα.δοκιμή", "xxemail or xxemail"),
        ("shop.store/reset/a9f3k2x and 10.0.0.7/a?t=k", "shop.store xxlink and 10.0.0.7 xxlink"),
        ("ssn 078-05-1120", "ssn xxnumber"),
    ],
)
def test_placeholders(text, words):
    assert masked(text).split() == words.split()


@pytest.mark.parametrize(
    "text",
    [
        "0x80070005 and 0xC000021A",
        "CVE-2024-3094, CVE-2021-44228, KB5034441, ORA-12154, INV-2024-000123",
        "Vue.js/Nuxt,Python,Go and Node.js/Express and ASP.NET/C#",
        "FY24 plan 2025",
        "error -2147024891 in build 10.0.19045.3803 on 2024-03-01",
        "sizes 10 12 14 16 18, from 1986 1987",
    ],
)
def test_codes_and_product_names_stay(text):
    assert masked(text) == rewritten(text, PLACEHOLDERS) == text


def test_a_model_stores_codes_but_no_spelling_of_a_private_number():
    table = tickets(200)
    table["message"] += np.resize([" CVE-2024-3094 0x80070005", " 415 - 555 - 2671"], 200)
    table["patch"] = np.resize(["KB5034441", "KB5034123"], 200)
    table["automobile_price"] = 12_000_000 + np.arange(200) // 2 * 1013
    task = Classifier().prepare(table.drop(columns="tags"), table["tags"])
    stored = json.dumps([part.spec for part in task.encoder.parts])
    assert all(f'"{kept}"' in stored for kept in ("3094", "0x80070005", "KB5034441"))
    assert '"2671"' not in stored and task.schema.kinds["automobile_price"] == "number"


PIECES = [
    "a",
    "Zé",
    "@",
    ".com",
    "/",
    "?k=",
    "https://",
    " ",
    "\xa0",
    "\n",
    "123",
    "4567",
    "+",
    "(",
    ")",
    "-",
    ".",
    "DE12",
    "猫",
    "٣",
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_python_and_the_graph_replace_the_same_spans(text):
    in_graph = base.rewritten(base.utf8([text]), PLACEHOLDERS).numpy()[0].decode()
    assert in_graph == rewritten(text, PLACEHOLDERS)


def test_bands_and_years_are_not_private():
    assert not any(map(is_private, ["10000-49999", "2019-2020", "2024-03-01", "plus"]))


def contents(path):
    """The bytes of a file, and of everything that is packed within it."""
    yield path.read_bytes()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())


def test_nothing_private_is_stored_or_printed(tmp_path, dela):
    table = tickets(300, contacts=True)
    table["phone"] = 2079460000 + np.arange(300) // 2 * 7
    table["source"] = ["only-once", *["Person001x@example.org"] * 9, *["web", "app"] * 145]
    table.to_csv(data := tmp_path / "t.csv", index=False)
    run, out = tmp_path / "out" / "run", tmp_path / "out"
    printed = [
        dela("train", data, "--label-list", "tags", "--epochs", 2, "--out", run),
        dela("export", run, "--to", out / "served"),
        dela("export", run, "--to", out / "m.tflite"),
        dela("explain", run, "--out", out / "report.html"),
        dela("evaluate", run, data),
        dela("predict", run, data),
        dela("inspect", data, "--label-list", "tags"),
    ]
    assert [each.code for each in printed] == [0] * 7 and "private data" in printed[0].err
    files = [path for path in out.rglob("*") if path.is_file()]
    assert {"checkpoint.npz", "saved_model.pb", "checks.npz"} <= {path.name for path in files}
    for path in files:
        for content in contents(path):
            assert not [s for s in (*SECRETS, bytes(tmp_path)) if s in content], path
    text = "".join(each.out + each.err for each in printed).replace(str(tmp_path), "")
    assert not [secret for secret in SECRETS[:-1] if secret.decode() in text]

    classifier, rows = dela_tf.load(run), table[:20].to_dict("records")
    assert "xxemail" in classifier.trained_.encoder.parts[-1].spec["vocabulary"]
    scores, _ = litert_client.predict(out / "m.tflite", rows)
    np.testing.assert_allclose(scores, classifier.predict_proba(rows), atol=1e-5)


def test_a_named_kind_brings_a_private_column_back_but_not_into_requests():
    table = tickets(300, contacts=True)
    task = Classifier(category=["email"]).prepare(table[["email"]], table["tags"])
    (known,) = task.encoder.parts[0].spec["vocabularies"]
    counts = task.tables[0]["email"].value_counts()
    assert set(known) == set(counts.index[counts > 1])
    assert not any(b"@" in value for value in task.encoder.sample(50)["email"])


def test_an_update_drops_what_an_earlier_vocabulary_held_of_them():
    table, kinds = tickets(300, contacts=True), {"message": "text", "email": "category"}
    then = EncodingOptions(placeholders=(), fewest_rows=1)
    earlier = InputEncoder.fit_encode(table, kinds, then)[0]
    specs = [
        json.dumps([part.spec for part in encoder.parts]).encode()
        for encoder in (earlier, earlier.extended(table, EncodingOptions())[0])
    ]
    assert [sum(secret in spec for secret in SECRETS) for spec in specs] == [5, 0]


def test_a_run_holds_no_path_of_the_machine(tmp_path, picture_preset):
    from tests.tiny_encoders import write_picture_task

    table = pd.read_csv(write_picture_task(tmp_path / "data", rows=20))
    classifier = Classifier(
        epochs=1, image_root=tmp_path / "data", encoder=picture_preset, random_state=0
    )
    classifier.fit(table[["photo"]], table["tags"], checkpoint=tmp_path / "run" / "c.npz")
    classifier.save(tmp_path / "run")
    for path in (tmp_path / "run").iterdir():
        assert not any(bytes(tmp_path.parent) in content for content in contents(path)), path
