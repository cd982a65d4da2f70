import json
import re

import numpy as np
import pandas as pd
import pytest

import dela_tf
from dela_tf.data.tables.pictures import Picture
from dela_tf.labelling.checking.lessons import Job, _suggestions
from dela_tf.lite.signatures import DEFAULT
from dela_tf.reasons.explainer import Explainer
from dela_tf.reasons.markup import reasons_html
from dela_tf.reports import write_report
from dela_tf.server import trying
from dela_tf.server.models import open_model


def marks(html):
    return list(dict.fromkeys(re.findall(r"<mark>(.*?)</mark>", html)))


def test_a_row_gets_the_same_reasons_in_all_four_places(messages, dela, write, tmp_path):
    text = "The Invoice is late, and my invoice is with you"
    path = write("row.csv", f'message,tags\n"{text}",?\n')
    expected = {"billing": ["Invoice"], "delay": ["late"]}
    for model in (messages.run, messages.lite):
        assert (
            json.loads(dela("predict", model, path, "--why", "--format", "jsonl").out)["why"]
            == expected
        )
    served = open_model(messages.lite, 1)
    row = dict.fromkeys(served.signatures[DEFAULT].inputs, np.array([text.encode()], object))
    on_the_server = {
        each["label"]: each["why"] for each in trying.tags(served, row) if each["applied"]
    }
    assert {tag: marks(why)[:1] for tag, why in on_the_server.items()} == expected
    data = dela_tf.read(path, like=messages.classifier.schema_)
    (suggested,) = _suggestions(messages.classifier.trained_, Job(data, data, None)).values()
    assert {each.tag: each.why for each in suggested if each.ticked} == on_the_server
    write_report(messages.classifier, tmp_path / "r.html", data)
    assert all(why in (tmp_path / "r.html").read_text("utf-8") for why in on_the_server.values())


def test_a_number_and_a_category_are_named_and_no_filler_is(table_classifier):
    row = {"Age (years)": 70, "city": "Oslo", "member": "no", "note": "My note is alpha"}
    (found,) = table_classifier.predict_why(pd.DataFrame([row]))
    assert found == {"old": ["Age (years)=70"], "=north": ["city=Oslo"], "greek": ["alpha"]}


def test_a_long_text_costs_about_one_prediction_and_gives_short_passages():
    words, read = [f"w{k}" for k in range(3000)], []
    words[1700] = "Cue"

    def score(table):
        read.extend(word for text in table["text"] for word in text.split())
        return np.array([[0.9 if "Cue" in text.split() else 0.1] for text in table["text"]])

    explainer, row = Explainer(score, 1, {"text": "text"}, {"text": ""}), {"text": " ".join(words)}
    ((found,),) = explainer.reasons(pd.DataFrame([row]), [[0]])
    assert found.words == {"text": ["Cue"]} and len(read) < 1.1 * len(words)
    assert marks(html := reasons_html(found, row)) == ["Cue"] and len(html) < 250


@pytest.mark.parametrize(
    ("bright", "where"), [(np.s_[48:, :16], "bottom left"), (np.s_[:], "all over")]
)
def test_an_export_finds_the_part_of_a_picture_or_says_all_over(bright, where):
    def score(table):
        return np.array([[0.1 + 0.8 * (p.pixels().max(axis=2) > 200).any()] for p in table["p"]])

    (pixels := np.zeros((64, 64, 3), np.uint8))[bright] = 255
    pixels[47:49], pixels[:, 15:17] = pixels[0, -1], pixels[0, -1]
    explainer, row = (
        Explainer(score, 1, {"p": "image"}, {"p": Picture(None)}),
        {"p": Picture(pixels)},
    )
    ((found,),) = explainer.reasons(pd.DataFrame([row]), [[0]])
    assert found.names(row) == [f"p={where}"]
    assert ("all over the picture" in reasons_html(found, row)) == (where == "all over")
