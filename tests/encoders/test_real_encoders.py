"""The real MiniLM and ResNet-18, where the hub can be reached."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

from dela_tf import Classifier, InputError, serving
from dela_tf.embedders import catalogue
from dela_tf.embedders.presets import load_preset
from dela_tf.encoders import TextEmbeddingEncoder
from export.clients import litert_client
from tests.serving.test_saved_model import session_call
from tools.benchmarks.encoder_parity import HARD_TEXTS

pytestmark = [pytest.mark.slow, pytest.mark.downloads]


def fetched(name):
    try:
        return load_preset(name)
    except InputError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip(f"the Hugging Face hub cannot be reached for {name}")


def test_minilm_tokenises_as_the_original_does():
    from tokenizers import Tokenizer

    encoder = TextEmbeddingEncoder(
        {"columns": ["t"], "center": [], "window": 128}, fetched("minilm")
    )
    entry, texts = catalogue.ENCODERS["minilm"], HARD_TEXTS[:-1]
    original = Tokenizer.from_pretrained(entry.repository, revision=entry.revision)
    original.padding = None
    expected = [list(encoding.ids) for encoding in original.compile().encode_batch(texts)]
    assert [
        row.tolist() for row in encoder.first_windows(pd.DataFrame({"t": texts})).ids
    ] == expected


def test_minilm_knows_words_that_training_never_saw_and_exports(tmp_path):
    fetched("minilm")
    animals, fruit = (
        ["dog", "cat", "horse", "cow", "sheep"],
        ["apple", "pear", "plum", "fig", "lime"],
    )
    texts = [f"{start} {word}" for word in animals + fruit for start in ("a", "my", "the", "one")]
    fitted = Classifier("linear", encoder="minilm", random_state=0)
    fitted.fit(texts, [["animal"]] * 20 + [["fruit"]] * 20)
    scores = fitted.predict_proba(new := ["a goat", "a mango"])
    assert scores.argmax(axis=1).tolist() == [0, 1]
    version = serving.export_saved_model(fitted, tmp_path)
    (answer,) = session_call(version, [("serving_default", {"text": new})])
    np.testing.assert_allclose(answer["scores"], scores, atol=1e-4)


def test_resnet18_tells_shapes_apart_and_converts_to_int8(tmp_path):
    fetched("resnet18")
    random, images = np.random.default_rng(0), []
    for row in range(32):
        images.append(Image.new("RGB", (64, 64), "white"))
        corner, draw = random.integers(4, 24, 2), ImageDraw.Draw(images[-1])
        (draw.ellipse, draw.rectangle)[row % 2](
            [*corner, *corner + 32], tuple(random.integers(200, size=3))
        )
    tags = [["round"], ["square"]] * 16
    fitted = Classifier("linear", encoder="resnet18", random_state=0).fit(images[:24], tags[:24])
    assert fitted.predict_labels(images[24:]) == tags[24:]
    path = serving.export_tflite(fitted, tmp_path, quantize="int8", data=images[:8])["path"]
    images[25].save(tmp_path / "new.png")
    assert litert_client.predict(path, [{"image": tmp_path / "new.png"}])[1] == [["square"]]
