import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import dela_tf
from dela_tf import Classifier, InputError, Stream
from dela_tf.data import ReadOptions
from dela_tf.training.relabelling import relabelled_run
from tests.samples import matrix_task, tickets

pytestmark = pytest.mark.slow

MERGED = {"damage": "problem", "delay": "problem", "billing": ""}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    tickets(600).to_csv(folder / "t.csv", index=False)
    data = dela_tf.read(folder / "t.csv", label_list="tags")
    Classifier(epochs=8, random_state=0).fit(data).save(folder / "run")
    return folder


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("x,tags\n1,a|c\n2,b\n3,d\n4,?\n", {"label_list": "tags"}),
        ("x,a,b,c,d\n1,1,?,1,0\n2,0,1,0,0\n3,0,0,0,1\n4,?,0,?,0\n", {"labels": "a,b,c,d"}),
        ("x,tags\n1,0|2\n2,1\n3,3\n4,?\n", {"label_list": "tags", "label_names": list("abcd")}),
    ],
)
def test_labels_are_renamed_merged_and_dropped_as_they_are_read(write, content, options):
    path, options = (
        write("a.csv", content),
        {**options, "label_map": write("m.csv", "old,new\na,m\nb,m\nc,z\nd,\n")},
    )
    data = dela_tf.read(path, **options)
    for found in (data, dela_tf.read(path, like=data.schema), Stream(path, **options).whole()):
        assert found.label_names == ["m", "z"] and found.feature_names == ["x"]
        np.testing.assert_equal(found.labels, [[1, 1], [1, 0], [0, 0], [np.nan] * 2])


def test_children_follow_their_parent_and_chains_are_refused(write):
    path = write("a.csv", "x,tags\n1,a/b\n2,c/d\n")
    data = dela_tf.read(path, label_list="tags", hierarchy="/", label_map={"a": "z", "c": ""})
    assert data.label_names == ["z", "z/b"]
    with pytest.raises(InputError, match="both a new and an old name"):
        dela_tf.read(path, label_list="tags", label_map={"a": "b", "b": "c"})


@pytest.mark.parametrize("with_data", [False, True])
def test_a_rename_changes_no_score(first, dela, write, tmp_path, with_data):
    flags = ("--from", first / "run", "--label-map", write("m.csv", "delay,slow\n"))
    assert (
        dela("train", *[first / "t.csv"] * with_data, *flags, "--out", tmp_path / "new").code == 0
    )
    old, new, rows = (
        dela_tf.load(first / "run"),
        dela_tf.load(tmp_path / "new"),
        tickets(50, seed=1),
    )
    assert new.label_names_ == ["billing", "damage", "slow", "login"]
    np.testing.assert_array_equal(new.predict_proba(rows), old.predict_proba(rows))
    np.testing.assert_array_equal(new.thresholds_, old.thresholds_)
    assert new.score(rows, rows["tags"]) == old.score(rows, rows["tags"])
    assert "delay" not in json.dumps(new.trained_.record)


def test_an_update_starts_each_label_from_its_own_weights(first):
    run = dela_tf.load(first / "run").trained_
    x = np.eye(run.encoder.width, dtype="f")[:9]
    start = relabelled_run(run, ReadOptions(label_map={"billing": "", "delay": "slow"}))
    np.testing.assert_allclose(start.model.network(x), run.model.network(x)[:, 1:], atol=1e-6)


def test_no_retired_name_outlives_a_merge_and_a_drop(first, dela, write, tmp_path):
    new, base = tmp_path / "new", tmp_path / "out" / "base"
    flags = (
        "--from",
        first / "run",
        "--label-map",
        write("m.json", json.dumps(MERGED)),
        "--out",
        new,
    )
    assert "give its labelled rows" in dela("train", *flags).err
    assert dela("train", first / "t.csv", *flags).code == 0
    dela("export", first / "run", "--to", base)
    said = dela("export", new, "--to", base).out
    assert "gone (1): 'billing'" in said and "'damage -> problem', 'delay -> problem'" in said
    assert "moved to another score column (2)" in said
    dela("export", new, "--to", base.parent / "m.tflite")
    dela("explain", new, "--data", first / "t.csv", "--out", base.parent / "report.html")
    dela("predict", new, first / "t.csv", "--scores", "--out", base.parent / "p.csv")
    assert list(pd.read_csv(base.parent / "p.csv"))[2:] == ["score_problem", "score_login"]
    figures = dela("evaluate", new, first / "t.csv", "--per-label", "--json")
    files = [
        *base.parent.glob("*.*"),
        *(path for path in (base / "2").rglob("*") if path.is_file()),
    ]
    written = b"".join(
        [figures.out.encode(), figures.err.encode(), *(path.read_bytes() for path in files)]
    )
    assert len(files) > 8 and json.loads(figures.out)["macro_auc"] > 0.8
    assert [name for name in MERGED if name.encode() in written] == []


@pytest.mark.parametrize("model", ["c2ae", "clif"])
def test_a_model_whose_layers_follow_its_labels_survives_a_drop(model):
    x, y = matrix_task(200)
    y = pd.DataFrame(y, columns=list("abcdef"))
    first = Classifier(model, epochs=1, random_state=0).fit(x, y)
    second = clone(first).set_params(label_map={"a": "", "b": "z"}).fit(x, y, start_from=first)
    assert second.label_names_ == list("zcdef") and second.predict_proba(x).shape == (200, 5)
