import ctypes
import json
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from dela_tf import InputError, models, serving
from dela_tf.serving import checker, publishing, requests, signatures
from dela_tf.serving.commands import serving_commands
from dela_tf.serving.servable import Servable, input_names

pytestmark = pytest.mark.slow

KINDS = ["matrix", "table", "text"]


def session_call(folder, requests):
    """Answer (signature, inputs) pairs the way TF Serving does."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        found = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        return [
            session.run(
                {key: tensor.name for key, tensor in found[name].outputs.items()},
                {found[name].inputs[key].name: value for key, value in inputs.items()},
            )
            for name, inputs in requests
        ]


def metadata(folder):
    return json.loads((folder / "assets.extra" / "metadata.json").read_bytes())


def raw_inputs(folder, x):
    if isinstance(x, np.ndarray):
        return {"features": x}
    return {
        name: x[spec["column"]].to_numpy("f")
        if spec["dtype"] == "float32"
        else np.array([t.encode() for t in x[spec["column"]]], object)
        for name, spec in metadata(folder)["inputs"].items()
    }


@pytest.mark.parametrize("rows", [1, 257])
@pytest.mark.parametrize("kind", KINDS)
def test_every_signature_agrees_with_the_classifier(cases, exported, kind, rows):
    classifier, x, folder = cases[kind][0], cases[kind][1][:rows], exported(kind)
    names = metadata(folder)["signatures"]
    usual = {"serving_default", "top_k", "examples", "monitored"}
    assert set(names) == {*usual, *["sparse"] * (kind == "matrix")}
    calls = [(name, requests.request_for(name, raw_inputs(folder, x))) for name in names]
    scores = classifier.predict_proba(x)
    for name, outputs in zip(names, session_call(folder, calls), strict=True):
        assert {len(value) for value in outputs.values()} == {rows}
        labels = [[label.decode() for label in row if label] for row in outputs["labels"]]
        if name == "top_k":
            best = np.argsort(-scores, axis=1, kind="stable")[:, :3]
            np.testing.assert_allclose(
                outputs["scores"], np.take_along_axis(scores, best, 1), atol=1e-5
            )
            assert labels == np.array(classifier.label_names_)[best].tolist()
        else:
            np.testing.assert_allclose(outputs["scores"], scores, atol=1e-5, rtol=0)
            np.testing.assert_array_equal(outputs["predicted"], classifier.predict(x))
            assert labels == classifier.predict_labels(x)


def test_batching_may_pad_sparse_requests_and_examples_may_omit_columns(cases, exported):
    padded = {"indices": [[4, 4, 2, -1]], "values": [[1.5, 0, 2, 9]]}
    x = np.zeros((1, 20), "f")
    x[0, [4, 2]] = 1.5, 2
    (answer,) = session_call(exported("matrix"), [("sparse", padded)])
    np.testing.assert_allclose(answer["scores"], cases["matrix"][0].predict_proba(x), atol=1e-5)
    (answer,) = session_call(exported("table"), [("examples", {"examples": [b""]})])
    blank = [dict.fromkeys(cases["table"][1].columns)]
    np.testing.assert_allclose(answer["scores"], cases["table"][0].predict_proba(blank), atol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="opens TensorFlow's Linux library")
@pytest.mark.parametrize("kind", KINDS)
def test_the_cpp_loader_takes_it(exported, kind):
    library = ctypes.CDLL(str(Path(tf.__file__).with_name("libtensorflow_cc.so.2")))

    def call(name, *arguments, returns=ctypes.c_void_p):
        function = getattr(library, name)
        function.restype = returns
        return function(*(ctypes.c_void_p(a) if isinstance(a, int) else a for a in arguments))

    def load(folder):
        status, tags = call("TF_NewStatus"), (ctypes.c_char_p * 1)(b"serve")
        place = (bytes(folder), tags, ctypes.c_int(1), call("TF_NewGraph"), None, status)
        call("TF_LoadSessionFromSavedModel", call("TF_NewSessionOptions"), None, *place)
        return call("TF_Message", status, returns=ctypes.c_char_p)

    assert load(exported(kind)) == b""
    assert load(exported(kind) / "variables") != b""


def test_only_what_prediction_needs_is_exported(cases, exported):
    model, folder = cases["matrix"][0].model_.network, exported("matrix")
    blend = cases["matrix"][0].model_
    needed = [blend.factors, blend.bias] + [
        w
        for part in (model.encoder, model.latent, model.decoder, model.heads)
        for w in part.weights
    ]
    stored = tf.train.list_variables(str(folder / "variables" / "variables"))
    assert sorted(shape for _, shape in stored if shape) == sorted(list(w.shape) for w in needed)
    graph = saved_model_pb2.SavedModel.FromString(
        (folder / "saved_model.pb").read_bytes()
    ).meta_graphs[0]
    functions = graph.graph_def.library.function
    assert not [
        node.op for f in functions for node in f.node_def if "Random" in node.op or "Xla" in node.op
    ]
    assert max(sum("MatMul" in node.op for node in f.node_def) for f in functions) == 8
    assert not [node for f in functions for node in f.node_def if node.op.startswith("BatchMatMul")]


def test_a_bare_model_with_an_image_backbone(tmp_path):
    backbone = keras.Sequential(
        [keras.layers.Conv2D(4, 3), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)]
    )
    model, images = (
        models.DELA(3, backbone=backbone, seed=0),
        np.random.default_rng(0).random((8, 6, 6, 1), "f"),
    )
    model.compile(jit_compile=True)
    model.fit(images, np.eye(3)[np.arange(8) % 3], verbose=0)
    folder = serving.export_saved_model(model, tmp_path, label_names="abc", threshold=0.3)
    (answer,) = session_call(folder, [("serving_default", {"features": images})])
    np.testing.assert_allclose(answer["scores"], model(images), atol=1e-5)
    np.testing.assert_array_equal(answer["predicted"], answer["scores"] > 0.3)


@pytest.mark.usefixtures("exports_checked_in_a_new_process")
def test_an_export_with_a_random_operation_and_wrong_scores_is_not_published(
    cases, tmp_path, monkeypatch
):
    honest = signatures.endpoints

    def broken(servable, top_k):
        function, specs = (found := honest(servable, top_k))["top_k"]

        def noisy(inputs):
            outputs = function(inputs)
            return {**outputs, "scores": outputs["scores"] + tf.random.uniform((), 0.01, 0.02)}

        return {**found, "top_k": (noisy, specs)}

    monkeypatch.setattr(signatures, "endpoints", broken)
    with pytest.raises(
        serving.VerificationError, match="holds RandomUniform; top_k.scores .* differs"
    ):
        serving.export_saved_model(cases["matrix"][0], tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.usefixtures("exports_checked_in_a_new_process")
def test_verify_finds_later_damage(exported, tmp_path, dela):
    shutil.copytree(exported("table"), tmp_path / "7")
    weights = next((tmp_path / "7" / "variables").glob("*.data*"))
    weights.write_bytes(weights.read_bytes()[:1000])
    result = dela("verify", tmp_path)
    assert result.code == 1
    assert "does not load" in result.err
    with pytest.raises(InputError, match="not a SavedModel from"):
        serving.verify(tmp_path / "7" / "variables")


def test_the_check_sees_wrong_labels_and_a_bad_warm_up(exported, tmp_path):
    folder = shutil.copytree(exported("matrix"), tmp_path / "1")
    assert checker.check(folder)["problems"] == []
    stored = dict(np.load(folder / checker.CHECKS_FILE))
    stored["sparse/1/out/predicted"] ^= True
    np.savez(folder / checker.CHECKS_FILE, **stored)
    assert checker.check(folder)["problems"] == ["sparse.predicted at batch 1 differs from Keras"]
    (folder / "assets.extra" / "tf_serving_warmup_requests").write_bytes(b"not a record at all")
    with pytest.raises(tf.errors.DataLossError):
        checker.check(folder)


def test_a_kill_leaves_no_version_and_two_exports_get_two(cases, tmp_path):
    cases["matrix"][0].save(tmp_path / "run")
    base = tmp_path / "base"
    command = [sys.executable, "-m", "dela_tf", "export", tmp_path / "run", "--to", base, "--json"]
    with subprocess.Popen(command) as victim:
        while victim.poll() is None and not list(base.glob("*/variables")):
            time.sleep(0.01)
        victim.kill()
    assert [path.name.isdigit() for path in base.iterdir()] == [False]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert sorted(json.loads(process.communicate()[0])["version"] for process in both) == [1, 2]


def test_racing_publishers_never_share_a_number(tmp_path):
    for name in ("009", *(f"staged{n}" for n in range(30))):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    with ThreadPoolExecutor(8) as pool:
        versions = pool.map(
            lambda staged: publishing.publish(staged, tmp_path), list(tmp_path.glob("s*"))
        )
    assert sorted(int(version.name) for version in versions) == list(range(10, 40))


def test_warm_up_and_checks_hold_no_training_row(cases, exported):
    from tests.samples import table_task

    notes = {note.encode() for note in table_task()[0]["note"]}
    sent = [
        inputs for name, inputs in checker.warmup_requests(exported("table")) if name == "top_k"
    ]
    sent += [
        case["in"]
        for (name, _), case in checker.stored_cases(exported("table")).items()
        if name == "top_k"
    ]
    assert len(sent) == 4
    assert not notes & {note for inputs in sent for note in inputs["note"]}


def test_the_printed_request_is_valid_and_paths_stay_text(exported, tmp_path):
    folder = shutil.copytree(exported("table"), tmp_path / "my $(models), v:2" / "1")
    serve, own, query = map(shlex.split, serving_commands(folder).values())
    assert own == ["dela", "serve", str(folder.parent), "--name", "my_models_v_2"]
    assert f'type=bind,"source={folder.parent}",target=/models/my_models_v_2,readonly' in serve
    (row,) = json.loads(query[-1])["instances"]
    (answer,) = session_call(folder, [("serving_default", {k: [v] for k, v in row.items()})])
    assert answer["scores"].shape == (1, 4)


def test_input_names():
    columns = ["Age (years)", "Age_years", "größe", "1", "年齢", "A", "a"]
    assert list(input_names(columns)) == [
        "Age_years_2",
        "Age_years",
        "gro_e",
        "column_1",
        "column_5",
        "A",
        "a_2",
    ]


def test_an_untrained_model_is_refused():
    with pytest.raises(InputError, match="no weights yet"):
        Servable.of(models.DELA(3))
