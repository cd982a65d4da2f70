"""Fewer layers, and distilled students."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import dela_tf
from dela_tf import Classifier, InputError, lite, metrics, serving
from dela_tf.embedders.networks import EmbeddingNetwork
from dela_tf.embedders.presets import load_preset
from dela_tf.training import depth, students
from tests.samples import tickets
from tests.tiny_encoders import write_text_preset

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """A RUN on all three layers of an encoder, and files of new rows."""
    folder = tmp_path_factory.mktemp("deep")
    preset = write_text_preset(folder / "encoder", layers=3)
    for seed, name in enumerate(("train", "pool", "test")):
        rows = tickets(320, seed=seed).assign(days=np.arange(320) % 7, plan=["a", "b"] * 160)
        rows.to_csv(folder / f"{name}.csv", index=False)
    data = dela_tf.read(folder / "train.csv", label_list="tags")
    fitted = Classifier(encoder=preset, layers="all", random_state=0).fit(data)
    fitted.save(folder / "run")
    test = dela_tf.read(folder / "test.csv", like=data.schema)
    return SimpleNamespace(folder=folder, preset=preset, data=data, test=test, fitted=fitted)


def test_one_pass_gives_what_each_cut_gives(deep):
    network, ids = load_preset(deep.preset).network, np.array([[2, 9, 11, 3], [2, 12, 3, -1]], "i4")
    cuts = [network.cut(layers).call(ids) for layers in (1, 2, 3)]
    assert abs(cuts[0][0] - cuts[1][0]).numpy().max() > 1e-3
    for stacked, parts in zip(
        network.at_depths([1, 2, 3]).call(ids), zip(*cuts, strict=True), strict=True
    ):
        np.testing.assert_allclose(stacked[0], np.concatenate(parts, axis=-1)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("means", "noise", "chosen"),
    [
        ([0.8, 0.85, 0.899, 0.9, 0.9, 0.9], 0.01, 3),
        ([0.8, 0.85, 0.899, 0.9, 0.9, 0.9], 0.5, 6),
        ([0.91, 0.92, 0.95, 0.93, 0.9, 0.9], 0.01, 3),
        ([0.5, 0.6, 0.7, 0.8, 0.89, 0.9], 0.01, 6),
    ],
)
def test_fewer_layers_are_taken_only_where_the_rows_show_them_level(means, noise, chosen):
    def precisions(layers):
        return means[layers - 1] + noise * (layers < 6) * np.tile([-1, 1], 200)

    assert depth.fewest_level(range(1, 7), precisions) == chosen


@pytest.mark.parametrize(
    ("losses", "chosen", "untried"),
    [
        ([0.01, 0.0, 0.0], 1, 2),
        ([0.03, 0.028, 0.0], 1, 1),
        ([0.035, 0.025, 0.024], 2, 0),
        ([0.06, 0.059, 0.03], 3, 0),
        ([0.07, 0.06, 0.05], None, 0),
    ],
)
def test_a_deeper_student_is_tried_only_while_it_could_help(losses, chosen, untried):
    attempts = enumerate(losses, 1)
    assert students.smallest(attempts, 0.04, 0.02) == chosen and len(list(attempts)) == untried


def test_auto_encodes_once_and_keeps_only_its_layers(deep, tmp_path, monkeypatch):
    monkeypatch.setenv("DELA_CACHE", str(tmp_path / "cache"))
    encode, rows = EmbeddingNetwork.encode, []
    monkeypatch.setattr(
        EmbeddingNetwork, "encode", lambda self, x, n: rows.append(len(x)) or encode(self, x, n)
    )
    fitted = Classifier(encoder=deep.preset, random_state=0).fit(deep.data)
    windows = fitted.trained_.encoder.parts[-1].windows(deep.data.table).keys
    assert len(set(windows)) <= sum(rows) < 1.1 * len(windows)  # The tags' names are the rest.
    assert (layers := fitted.layers_["message"]) < 3  # Single words decide these tags.
    fitted.save(tmp_path / "run")
    loaded = dela_tf.load(tmp_path / "run")
    assert loaded.trained_.encoder.parts[-1].network.backbone.architecture["layers"] == layers
    np.testing.assert_allclose(
        loaded.predict_proba(deep.test), fitted.predict_proba(deep.test), atol=1e-6
    )
    few = Classifier(encoder=deep.preset, random_state=0).prepare(deep.data.take(slice(60)))
    assert few.encoder.parts[-1].network.depth == 3
    updated = Classifier(random_state=0).prepare(deep.test, earlier=deep.fitted.trained_)
    assert updated.encoder.parts[-1].network.depth == 3


def test_a_cut_encoder_can_be_fine_tuned(deep):
    options = {"fine_tune_epochs": 1, "fine_tune_precision": "mixed_bfloat16"}
    tuned = Classifier(
        encoder=deep.preset, layers=2, terms=False, fine_tune=True, epochs=2, options=options
    )
    outcome = tuned.fit(deep.data).trained_.record["fine_tuning"]
    assert tuned.layers_ == {"message": 2} and outcome["tuned"] != outcome["frozen"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"layers": 4}, "only 3 layers"),
        ({"layers": 0}, "above 0"),
        ({"encoder": False, "layers": 1}, "none"),
    ],
)
def test_impossible_layers_are_refused(deep, options, cause):
    with pytest.raises(InputError, match=cause):
        Classifier(**{"encoder": deep.preset, **options}).fit(deep.data)


def test_the_smallest_student_is_exported_and_tags_as_its_run_does(deep, dela, tmp_path):
    command = ("export", deep.folder / "run", "--to", path := tmp_path / "small.tflite", "--json")
    compared = json.loads(dela(*command, "--distil", deep.folder / "pool.csv").out)
    assert (compared["judged_by"], compared["run"]["layers"], compared["student"]["layers"]) == (
        "scores",
        3,
        1,
    )
    student = lite.load(path)
    figure = metrics.average_precision(deep.test.labels, student.predict_proba(deep.test))
    assert figure > deep.fitted.score(deep.test) - 0.02
    assert (student.predict(deep.test) == deep.fitted.predict(deep.test)).mean() > 0.95
    assert (
        student.file.facts["quantize"] == "dynamic" and not student.file.facts["validation_metrics"]
    )


def test_a_promise_is_made_again_or_refused(deep, tmp_path):
    promised = dela_tf.load(deep.folder / "run").calibrate(deep.test, min_precision=0.8)
    with pytest.raises(InputError, match="must be met again"):
        serving.export_student(promised, tmp_path / "base", deep.data)
    compared = serving.export_student(
        promised, tmp_path / "base", deep.data, data=deep.test, max_loss=0.05
    )
    metadata = json.loads((compared["path"] / "assets.extra/metadata.json").read_text())
    assert compared["judged_by"] == "labels" and metadata["guarantee"]["min_precision"] == 0.8
    assert not np.allclose(metadata["thresholds"], promised.thresholds_)


def test_nothing_worse_is_exported(deep, tmp_path, monkeypatch):
    def forgetful(student, lesson, verbose):
        student.model.factors.assign(-student.model.factors)
        return student

    monkeypatch.setattr("dela_tf.training.train.distilled", forgetful)
    monkeypatch.setattr("dela_tf.training.students._MOST_LAYERS", 2)
    with pytest.raises(InputError, match="No student of up to 2 layers"):
        serving.export_student(deep.fitted, tmp_path / "a.tflite", deep.data)
    with pytest.raises(InputError, match="too few to distil"):
        serving.export_student(deep.fitted, tmp_path / "a.tflite", deep.data.take(slice(20)))
    assert not list(tmp_path.iterdir())
