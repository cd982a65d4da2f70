import base64
import json
import shutil
from contextlib import nullcontext

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dela_tf
from dela_tf import Classifier, DataNotice, InputError, serving
from dela_tf.serving import requests, tflite, tflite_check
from dela_tf.serving.servable import Servable
from export.clients import litert_client
from tests.samples import table_task
from tests.serving.test_saved_model import session_call
from tests.tiny_encoders import picture_task, write_picture_task

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mixed(text_preset, picture_preset, tmp_path_factory):
    """A classifier of a number, a text and a picture, and new rows for it."""
    folder = tmp_path_factory.mktemp("mixed")
    paths = pd.read_csv(write_picture_task(folder))["photo"].map(lambda name: str(folder / name))
    table, tags = table_task(120)
    table = table[["Age (years)", "note"]].assign(photo=paths)
    y = [first + second for first, second in zip(tags, picture_task()[1], strict=True)]
    encoders = [text_preset, picture_preset]
    fitted = Classifier(image=["photo"], encoder=encoders, epochs=3, random_state=0).fit(table, y)
    rows = table[:6].copy()
    rows.loc[1, "photo"], rows.loc[2, "note"], rows.loc[3, "note"] = "", "", "ÉCHO\x07 猫😂 " * 30
    return fitted, rows


@pytest.mark.usefixtures("exports_checked_in_a_new_process")
def test_a_moved_export_answers_from_bytes_and_strings(mixed, tmp_path):
    fitted, rows = mixed
    fitted.save(tmp_path / "run")
    version = serving.export_saved_model(dela_tf.load(tmp_path / "run"), tmp_path / "base")
    shutil.rmtree(tmp_path / "run")
    moved = version.rename(tmp_path / "elsewhere")
    inputs = {
        "Age_years": rows["Age (years)"].to_numpy("f"),
        "note": np.array([text.encode() for text in rows["note"]], object),
        "photo": np.array(
            [tf.io.read_file(p).numpy() if p else b"" for p in rows["photo"]], object
        ),
    }
    calls = [(name, requests.request_for(name, inputs)) for name in ("serving_default", "examples")]
    for answer in session_call(moved, calls):
        np.testing.assert_allclose(answer["scores"], fitted.predict_proba(rows), atol=1e-4)
    (row,) = json.loads((moved / "assets.extra" / "request.json").read_bytes())["instances"]
    assert base64.b64decode(row["photo"]["b64"]).startswith(b"\x89PNG")
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be JPEG or PNG"):
        session_call(moved, [("serving_default", {**inputs, "photo": [b"photos/1.png"] * 6})])


@pytest.mark.parametrize("quantize", [None, "dynamic"])
def test_tflite_takes_pixels_and_token_ids_from_the_client(mixed, tmp_path, quantize):
    fitted, rows = mixed
    path = serving.export_tflite(fitted, tmp_path, quantize=quantize)["path"]
    inputs = json.loads(path.with_suffix(".tflite.json").read_bytes())["inputs"]
    assert inputs.keys() == {"features", "note_ids", "photo_pixels"}
    change = abs(
        litert_client.predict(path, rows.to_dict("records"))[0] - fitted.predict_proba(rows)
    )
    assert change.mean() < 0.02 if quantize else change.max() < 1e-4
    assert serving.verify(path)["largest_difference"] < 1e-5


@pytest.mark.parametrize(("rounding", "passes"), [(1e-4, True), (1e-3, False)])
def test_the_check_allows_for_an_encoders_rounding_and_no_more(every_kind, rounding, passes):
    servable = Servable.of(every_kind.classifier)
    batches = [(x, scores + rounding) for x, scores in tflite._batches(servable, None)]
    with nullcontext() if passes else pytest.raises(serving.VerificationError, match="by 0.001"):
        tflite_check.check(every_kind.lite.read_bytes(), servable, batches, None, "exact")


def test_int8_scales_a_transformers_activations_for_each_row(mixed, tmp_path):
    with pytest.warns(DataNotice, match="as under --quantize dynamic"):
        report = serving.export_tflite(mixed[0], tmp_path, quantize="int8", data=mixed[1])
    assert report["largest_difference"] < 0.2


def test_a_keras_model_with_several_inputs(tmp_path):
    sizes, ids = keras.Input((3,), name="sizes"), keras.Input((None,), dtype="int32", name="ids")
    words = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(9, 4)(ids))
    scores = keras.layers.Dense(2, "sigmoid")(keras.layers.Concatenate()([sizes, words]))
    model = keras.Model([sizes, ids], scores)
    rows = {"sizes": np.ones((2, 3), "f"), "ids": np.array([[1, 8], [4, 4]], "i")}
    expected = model(list(rows.values()))
    (answer,) = session_call(
        serving.export_saved_model(model, tmp_path), [("serving_default", rows)]
    )
    np.testing.assert_allclose(answer["scores"], expected, atol=1e-6)
    records = [{name: values[row] for name, values in rows.items()} for row in range(2)]
    lite = litert_client.predict(serving.export_tflite(model, tmp_path)["path"], records)[0]
    np.testing.assert_allclose(lite, expected, atol=1e-6)


def test_a_keras_model_that_takes_strings(tmp_path):
    (counts := keras.layers.TextVectorization(output_mode="count")).adapt(["late parcel", "bill"])
    text = keras.Input((), dtype="string", name="message")
    model = keras.Model(text, keras.layers.Dense(2, "sigmoid")(counts(text)))
    request = ("serving_default", {"message": ["late late bill", "parcel"]})
    (answer,) = session_call(serving.export_saved_model(model, tmp_path), [request])
    np.testing.assert_allclose(
        answer["scores"], model(tf.constant(request[1]["message"])), atol=1e-6
    )
    with pytest.raises(InputError, match="cannot take the strings of 'message'"):
        serving.export_tflite(model, tmp_path)
