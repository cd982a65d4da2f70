import io
import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from dela_tf import Classifier, DataNotice, Dataset, InputError, lite
from dela_tf.encoders.base import as_tensors
from dela_tf.layers.tensors import densify
from tests.samples import WORDS

pytestmark = pytest.mark.slow

ODD = [
    "ΟΔΟΣ",
    "İ",
    "ß",
    "e\u0301",
    "’",
    "''",
    "\u200d",
    "\u07fd",
    "\xa0",
    "\x00",
    "\x85",
    "😂",
    "猫",
    "ก",
    "ﬁ",
    "[CLS]",
    "a@b.org",
    "0" * 14,
    "x" * 120,
]
texts = st.lists(
    st.sampled_from([*WORDS, *ODD, " ", " ", " "]) | st.characters(max_codepoint=0x1F6FF),
    max_size=40,
).map("".join)
numbers = st.floats(-1e4, 1e4, width=32)
pictures = st.builds(
    lambda seed, *shape: np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8),
    st.integers(0, 9),
    st.integers(1, 50),
    st.integers(1, 50),
    st.sampled_from([1, 3, 4]),
)
rows = st.fixed_dictionaries(
    {
        "Age (years)": st.none() | numbers | st.just("4.5"),
        "city": st.sampled_from(["Oslo", " oslo", "NA", "Sa\u0303o Paulo", None, 7, True]) | texts,
        "note": st.none() | texts,
        "code": texts,
        "day": st.none() | st.datetimes(pd.Timestamp("1900"), pd.Timestamp("2100")),
        "items": st.lists(st.sampled_from(["A", "b c", "é", "d,e"]) | texts, max_size=3) | texts,
        "place": st.none() | st.lists(numbers, min_size=3, max_size=3),
        "photo": st.none() | pictures,
    }
)
quickly = settings(phases=[Phase.generate])  # Shrinking such rows takes minutes.


@pytest.fixture(scope="module")
def tagger(every_kind):
    return lite.load(every_kind.lite)


@quickly
@given(st.lists(rows, min_size=1, max_size=4))
def test_lite_matches_the_classifier_on_any_rows(every_kind, tagger, some):
    expected = every_kind.classifier.predict_proba(some)
    np.testing.assert_allclose(tagger.predict_proba(some), expected, 0, 1e-5)


@quickly
@given(st.lists(rows, min_size=1, max_size=4))
def test_each_encoders_graph_matches_its_numpy_half(every_kind, some):
    x = every_kind.classifier._inputs(some)
    for part in every_kind.classifier.trained_.encoder.parts:
        if part.name in ("terms", "categories", "dates", "lists"):
            inputs, block = as_tensors(part.inputs(x)), part.encode(x)
            block = block if isinstance(block, np.ndarray) else block.toarray()
            np.testing.assert_allclose(densify(part.graph(inputs)), block, 0, 1e-6)


def test_threads_pickles_and_batches_change_nothing(every_kind, tagger):
    table, expected = every_kind.table, every_kind.classifier.predict_proba(every_kind.table)
    copy = pickle.loads(pickle.dumps(tagger))
    with ThreadPoolExecutor(6) as pool:
        parts = pool.map(copy.predict_proba, [table[k : k + 3] for k in range(0, 120, 3)])
    np.testing.assert_allclose(np.concatenate(list(parts)), expected, 0, 1e-5)
    assert tagger.predict_labels(table) == every_kind.classifier.predict_labels(table)
    assert tagger.predict_proba(table[:0]).shape == (0, len(tagger.label_names_))


def test_a_run_and_its_file_find_the_same_rows_far(every_kind, tagger):
    table = every_kind.table[:40].copy()
    table.loc[:4, "Age (years)"], table.loc[5:9, "note"] = 900, "nothing known here"
    data = every_kind.classifier.trained_.schema, every_kind.classifier._inputs(table)
    rows = Dataset(data[1], None, [], data[0].feature_names, data[0].kinds)
    ((*_, far),) = every_kind.classifier.trained_.tagged(rows, marks_far=True)
    assert far[:10].all() and not far[10:].all()
    np.testing.assert_array_equal(tagger.judged(table, marks_far=True)[1], far)


def test_texts_and_records_take_the_short_way_to_the_same_scores(messages):
    tagger, texts = lite.load(messages.lite), ["  LATE invoice\ufeff", "", "e\u0301 broken"]
    expected = messages.classifier.predict_proba(texts)
    for form in (
        texts,
        [{"message": t} for t in texts],
        [{"MESSAGE": t} for t in texts],
        {"message": texts},
    ):
        np.testing.assert_allclose(tagger.predict_proba(form), expected, 0, 1e-5)
    with pytest.raises(InputError, match="needs the columns 'message'"):
        tagger.predict_proba([{"text": "late"}])


def test_files_that_do_not_belong_together_are_refused(messages, every_kind, tmp_path):
    shutil.copy(messages.lite, path := tmp_path / "m.tflite")
    with pytest.raises(InputError, match="keep it beside"):
        lite.load(path)
    shutil.copy(f"{every_kind.lite}.json", f"{path}.json")
    with pytest.raises(InputError, match="copy both again"):
        lite.load(path)


@pytest.mark.parametrize("name", ["run", "lite"])
def test_predict_takes_text_and_standard_input(messages, dela, monkeypatch, name):
    def labels(*flags, given=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        done = dela("predict", getattr(messages, name), *flags, "--json")
        return [row["labels"] for row in json.loads(done.out)["predictions"]]

    expected = messages.classifier.predict_labels(texts := ["late late", "invoice, invoice"])
    assert [row[0] for row in expected] == ["delay", "billing"]
    assert labels("--text", texts[0], "--text", texts[1]) == expected
    assert labels("--text", "-", given="\r\n".join(texts) + "\r\n") == expected
    assert labels("-", given=pd.DataFrame({"message": texts}).to_csv(index=False)) == expected
    assert labels(given="\n".join(json.dumps({"message": text}) for text in texts)) == expected


@pytest.mark.parametrize("name", ["run", "lite"])
def test_far_rows_get_a_column_and_a_share(messages, dela, tmp_path, name):
    rows = messages.rows.copy()
    rows.loc[:44, "message"] = "wo ist mein Paket"
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    done = dela(
        "predict", getattr(messages, name), data, "--far", "--out", tmp_path / "o.csv", "--json"
    )
    assert json.loads(done.out)["far_share"] == 0.5
    assert pd.read_csv(tmp_path / "o.csv")["far"].tolist() == [True] * 45 + [False] * 45


def test_a_cross_validated_run_knows_its_usual_rows(messages):
    few = Classifier(random_state=0).fit(messages.rows["message"].tolist(), messages.rows["tags"])
    assert few.model_.network is None
    with pytest.warns(DataNotice, match="far from the training data"):
        few.predict(["wo ist mein Paket"] * 30)


def test_evaluate_gives_the_runs_figures(messages, dela):
    found = [
        json.loads(dela("evaluate", model, messages.file, "--propensity", "--json").out)
        for model in (messages.run, messages.lite)
    ]
    for name in ("average_precision", "micro_f1", "ps_precision_at_1"):
        assert found[1][name] == pytest.approx(found[0][name])


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_no_heavy_library_is_imported(messages, command):
    absent = ["tensorflow", "keras", "sklearn", *["scipy"] * (command == "predict")]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import dela_tf.__main__"
    arguments = [sys.executable, "-c", program, command, messages.lite, messages.file]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0 and len(done.stdout.splitlines()) > 20, done.stderr
