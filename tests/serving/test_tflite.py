import json

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from dela_tf import Classifier, InputError, models, serving
from dela_tf.data import Dataset
from dela_tf.data.matrices import numbered
from dela_tf.serving import tflite
from export.clients import litert_client
from tests.samples import matrix_task


@pytest.mark.parametrize("kind", ["matrix", "table", "text"])
def test_float32_agrees_through_the_example_client(cases, tmp_path, kind):
    classifier, x = cases[kind]
    path = serving.export_tflite(classifier, tmp_path)["path"]
    for part in (x[:1], x):
        scores, names = litert_client.predict(
            path, part if kind == "matrix" else part.to_dict("records")
        )
        np.testing.assert_allclose(scores, classifier.predict_proba(part), atol=1e-5, rtol=0)
        assert names == [sorted(row) for row in classifier.predict_labels(part)]
    operations = {op["op_name"] for op in Interpreter(str(path))._get_ops_details()}
    assert not [op for op in operations if op.startswith("Flex") or "VAR" in op or op == "CUSTOM"]


@pytest.mark.parametrize(
    ("quantize", "bytes_per_weight"), [("dynamic", 1.2), ("float16", 2.1), ("int8", 1.3)]
)
def test_quantised_files_are_small_and_close(cases, tmp_path, quantize, bytes_per_weight):
    classifier, x = cases["matrix"]
    data = Dataset(x, matrix_task(rows=257, seed=1)[1], numbered(6), numbered(20))
    report = serving.export_tflite(classifier, tmp_path / "m.tflite", quantize=quantize, data=data)
    scores, _ = litert_client.predict(report["path"], x)
    assert report["bytes"] < bytes_per_weight * classifier.model_.count_params()
    assert 0 < abs(scores - classifier.predict_proba(x)).mean() < 0.01
    before, after = (report["metrics"][side]["average_precision"] for side in ("keras", "tflite"))
    assert after > before - 0.01
    if quantize == "int8":
        interpreter = Interpreter(str(report["path"]))
        types = {t["index"]: t["dtype"] for t in interpreter.get_tensor_details()}
        products = [
            op for op in interpreter._get_ops_details() if op["op_name"] == "FULLY_CONNECTED"
        ]
        assert [{types[i] for i in op["inputs"][:2]} for op in products] == [{np.int8}] * 8


def test_float16_rounds_neither_large_columns_nor_thresholds(tmp_path):
    x, y = matrix_task(rows=200, features=3)
    x = x * np.float32([1e7, 1, 1]) + np.float32([1.7e9, 5000.3, 0])
    classifier = Classifier("linear", random_state=0).fit(x, y)
    path = serving.export_tflite(classifier, tmp_path, quantize="float16")["path"]
    scores = litert_client.predict(path, x)[0]
    np.testing.assert_allclose(scores, classifier.predict_proba(x), atol=5e-3)
    for shift, expected in ((-1e-6, True), (1e-6, False)):
        classifier.thresholds_[:] = scores[0] + shift
        serving.export_tflite(classifier, tmp_path, quantize="float16")
        predicted = Interpreter(str(path)).get_signature_runner()(features=x[:1])["predicted"]
        assert predicted.tolist() == [[expected] * 6]


def test_a_keras_file_with_an_image_backbone_by_command(tmp_path, dela):
    model = models.DELA(2, backbone=keras.layers.Conv2D(4, 3), seed=0)
    expected = model(images := np.random.default_rng(0).random((3, 6, 6, 1), "f"))
    model.save(tmp_path / "m.keras")
    result = dela(
        "export", tmp_path / "m.keras", "--to", tmp_path / "m.tflite", "--label-names", "a,b"
    )
    assert "Latency" in result.out
    np.testing.assert_allclose(
        litert_client.predict(tmp_path / "m.tflite", images)[0], expected, atol=1e-5
    )
    assert json.loads((tmp_path / "m.tflite.json").read_bytes())["labels"] == ["a", "b"]
    assert dela("verify", tmp_path / "m.tflite").code == 0
    (tmp_path / "m.tflite").write_bytes(b"other")
    assert dela("verify", tmp_path / "m.tflite").code == 1


def test_a_file_that_disagrees_is_not_written(cases, tmp_path, monkeypatch):
    other = models.DELA(6, seed=0)
    other(cases["matrix"][1])
    content = serving.export_tflite(other, tmp_path / "other")["path"].read_bytes()
    monkeypatch.setattr(tflite, "_convert", lambda *_: content)
    with pytest.raises(serving.VerificationError):
        serving.export_tflite(cases["matrix"][0], tmp_path / "m.tflite")
    assert [path.name for path in tmp_path.iterdir()] == ["other"]


def test_what_cannot_be_converted_is_refused(cases, tmp_path):
    with pytest.raises(InputError, match="--data"):
        serving.export_tflite(cases["matrix"][0], tmp_path, quantize="int8")
    exotic = keras.Sequential([keras.Input((3,)), keras.layers.Lambda(keras.ops.erfinv)])
    exotic.add(keras.layers.Dense(2))
    with pytest.raises(InputError, match="builtin operations"):
        serving.export_tflite(exotic, tmp_path)
