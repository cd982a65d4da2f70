"""Real encoders, where the hub can be reached."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import dela_tf
from dela_tf import Classifier, InputError, lite, serving
from dela_tf.embedders import catalogue
from dela_tf.embedders.presets import load_preset
from dela_tf.encoders import EncodingOptions, TextEmbeddingEncoder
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


# The first numbers of the vectors that sentence-transformers gives these texts.
ORIGINALS = {
    "sentence-transformers/all-mpnet-base-v2": [
        [0.01664, 0.01536, -0.02973],
        [-0.00921, -0.02018, -0.01883],
    ],
    "ibm-granite/granite-embedding-small-english-r2": [
        [0.02909, -0.01437, -0.01323],
        [0.04801, 0.02741, -0.02893],
    ],
}
TEXTS = [
    "My card [SEP] was   declined in S\u00e3o Paulo \U0001f602",
    " ".join(["a long text"] * 40),
]


@pytest.mark.parametrize(("name", "expected"), ORIGINALS.items())
def test_mpnet_and_modernbert_give_the_originals_vectors(name, expected):
    table, options = (
        pd.DataFrame({"t": [TEXTS[0].replace("[SEP] ", ""), TEXTS[1]]}),
        EncodingOptions(),
    )
    part, _ = TextEmbeddingEncoder.fitted(table, "t", fetched(name), options)
    np.testing.assert_allclose(part.embeddings(table)[0][:, :3], expected, atol=2e-4)


def test_an_encoder_with_its_own_tokenizer_is_saved_and_exported(tmp_path):
    fetched(name := list(ORIGINALS)[1])
    fitted = Classifier(encoder=name, layers=2, label_descriptions=["money", "animals"]).fit(
        TEXTS * 3
    )
    fitted.save(tmp_path / "run")
    loaded, scores = dela_tf.load(tmp_path / "run"), fitted.predict_proba(TEXTS)
    path = serving.export_tflite(loaded, tmp_path)["path"]
    np.testing.assert_allclose(lite.load(path).predict_proba(TEXTS), scores, atol=1e-3)
    with pytest.raises(InputError, match="does not run inside a SavedModel.*--distil"):
        serving.export_saved_model(loaded, tmp_path / "base")
