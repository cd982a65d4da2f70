import json
import pickle
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image
from safetensors.numpy import save_file
from sentencepiece import SentencePieceTrainer

import dela_tf
from dela_tf import Classifier, DataNotice, InputError, serving
from dela_tf.data.tables.pictures import Picture
from dela_tf.embedders import catalogue, decoding, networks, presets
from dela_tf.embedders.presets import keras_hub
from dela_tf.embedders.siglip import caption_tokenizer
from dela_tf.encoders import EncodingOptions, InputEncoder
from dela_tf.encoders.embedding import chosen_encoders
from dela_tf.features.pixels import fitted_pixels
from dela_tf.reports import label_drivers, row_drivers
from export.clients import litert_client
from tests.data.test_pictures import saved
from tests.samples import table_task
from tests.serving.test_saved_model import session_call
from tests.tiny_encoders import picture_task, write_picture_task

pytestmark = pytest.mark.usefixtures("tiny_defaults")


@pytest.fixture
def encoded_rows(monkeypatch, tmp_path):
    """The size of every batch that a network encodes, starting from an empty cache."""
    sizes, honest = [], networks.EmbeddingNetwork.encode

    def encode(self, batch, rows_in_all):
        sizes.append(len(batch))
        return honest(self, batch, rows_in_all)

    monkeypatch.setenv("DELA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(networks.EmbeddingNetwork, "encode", encode)
    return sizes


def embed(texts, encoder="default"):
    options = EncodingOptions(encoders=(encoder,), terms=False)
    encoder, blocks = InputEncoder.fit_encode(pd.DataFrame({"t": texts}), {"t": "text"}, options)
    return encoder, blocks.parts["features"]


def test_pictures_from_a_table_to_a_tagged_folder_and_a_report(dela, tmp_path, encoded_rows):
    data, run = write_picture_task(tmp_path / "train"), tmp_path / "run"
    command = ["train", data, "--label-list", "tags", "--out", run, "--epochs", 6, "--overwrite"]
    assert dela(*command).code == dela(*command, "--model", "bce").code == dela(*command).code == 0
    assert sum(encoded_rows) == 120
    test = write_picture_task(tmp_path / "test", 12, seed=1)
    (test.with_name("photos") / "notes.txt").touch()
    tagged = dela("predict", run, test.with_name("photos"), "--format", "jsonl")
    rows = [json.loads(line) for line in tagged.out.splitlines()]
    assert [row["photo"] for row in rows[:3]] == ["0.jpg", "1.png", "2.jpg"]
    assert [set(row["labels"]) for row in rows] == list(map(set, picture_task(12, 1)[1]))
    assert "notes.txt" in tagged.err
    assert "has no labels" in dela("evaluate", run, test.with_name("photos")).err

    assert dela("explain", run, "--data", test, "--out", tmp_path / "r.html").code == 0
    assert (tmp_path / "r.html").read_text("utf-8").count("data:image/jpeg") >= 9
    (test.parent / "photos/1.png").unlink()
    skipped = dela("predict", run, test, "--skip-bad-images", "--scores").out.splitlines()
    assert (len(skipped), skipped[2]) == (13, "photos/1.png,,nan,nan,nan")

    assert json.loads(dela("encoders", "--json").out)["cache"]["bytes"] > 0
    assert "0 MB in" in dela("encoders", "--clear-cache").out
    assert not catalogue.embeddings_folder().exists()


def test_python_takes_arrays_images_bytes_and_paths(tmp_path):
    arrays, tags = picture_task()
    fitted = Classifier("linear", random_state=0).fit(arrays, tags)
    assert fitted.score(*picture_task(30, seed=1)) > 0.95
    images = [Image.fromarray(array) for array in arrays[:3]]
    for number, image in enumerate(images):
        image.save(tmp_path / f"{number}.png")
    expected = fitted.predict_proba(arrays[:3])
    for form in (images, [saved(image, "PNG") for image in images], sorted(tmp_path.iterdir())):
        np.testing.assert_allclose(fitted.predict_proba(form), expected, atol=1e-5)
    stacked = np.stack([array[:12, :12] for array in arrays])
    assert Classifier("linear").fit(stacked, tags).score(stacked, tags) > 0.95


def test_a_run_holds_its_encoders_and_every_kind_of_column_mixes(tmp_path, text_preset):
    (table, tags), (arrays, colours) = table_task(120), picture_task()
    table["photo"], table["other"] = pd.Series(arrays, dtype=object), table["note"][::-1].values
    y, own = (
        [a + b for a, b in zip(tags, colours, strict=True)],
        shutil.copytree(text_preset, tmp_path / "own"),
    )
    fitted = Classifier(encoder={"note": own}, epochs=8, random_state=0).fit(table, y)
    names = [(part.name, part.columns[0]) for part in fitted.trained_.encoder.parts[2:]]
    assert names == [
        ("terms", "note"),
        ("terms", "other"),
        ("text embedding", "note"),
        ("picture embedding", "photo"),
    ]
    assert fitted.evaluate(table, y)["macro_auc"] > 0.95
    assert 0 < fitted.shares_["linear companion"] < 1
    fitted.save(tmp_path / "run")
    shutil.rmtree(own)
    for copy in (dela_tf.load(tmp_path / "run"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(
            copy.predict_proba(table), fitted.predict_proba(table), atol=1e-6
        )


def test_words_explain_a_text_that_has_only_an_embedding():
    table, tags = table_task(300)
    fitted = Classifier("linear", encoder="default", terms=False, options={"c": 30}, random_state=0)
    fitted.fit(table[["note"]], tags)
    data = dela_tf.Dataset(table[["note"]][:60], None, [], ["note"], {"note": "text"})
    assert label_drivers(fitted, data)["greek"][0].name == "“alpha”"
    row = next(number for number, own in enumerate(tags) if "greek" in own)
    assert row_drivers(fitted, data, row)["greek"][0].name == "“alpha”"


def test_the_cache_goes_by_content_and_weights(encoded_rows, text_preset, tmp_path):
    encoder, first = embed(["alpha beta", "ok", "ALPHA  Beta", "the of and ok"])
    assert sum(encoded_rows) == 3
    np.testing.assert_array_equal(first[0], first[2])
    again = encoder.transform(pd.DataFrame({"t": ["ok", "gamma"]}))
    assert (sum(encoded_rows), again[0].tolist()) == (4, first[1].tolist())
    (part,) = encoder.parts
    front = part.front_end("float32", 0, None)
    front.trainable_weights[-3].assign_add(tf.ones_like(front.trainable_weights[-3]))
    part.with_network(front.network).encode(pd.DataFrame({"t": ["ok"]}))
    assert sum(encoded_rows) == 5


def test_a_row_does_not_depend_on_its_batch(encoded_rows):
    texts = ["ok", "alpha beta gamma delta the of and", ""]
    encoder, together = embed(texts)
    alone = [encoder({"t": tf.constant([text])})["features"][0] for text in texts]
    np.testing.assert_allclose(together, alone, atol=1e-4)


def test_a_damaged_cache_gets_a_notice(encoded_rows):
    expected = embed(["ok", "alpha"])[1]
    next(catalogue.embeddings_folder().iterdir()).write_text("not a database" * 100)
    with pytest.warns(DataNotice, match="are not cached"):
        np.testing.assert_allclose(embed(["ok", "alpha"])[1], expected, atol=1e-5)


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(InputError, match="1,000,000 characters, past the encoder's limit"):
        embed(["ok", "x" * 10**6])


def test_an_encoder_goes_to_the_columns_of_its_kind(text_preset, picture_preset):
    kinds = {"a": "text", "b": "text", "c": "image", "d": "number"}
    assert chosen_encoders(kinds, []) == {"c": "default"}
    assert chosen_encoders(kinds, ["B=default"]) == {"b": "default", "c": "default"}
    assert chosen_encoders(kinds, [text_preset]).keys() == {"a", "b", "c"}
    for wrong in ("d=default", f"a={picture_preset}"):
        with pytest.raises(InputError, match="--text or --image"):
            chosen_encoders(kinds, [wrong])


def test_what_keeps_an_encoder_from_loading_is_one_sentence(monkeypatch, tmp_path):
    with pytest.raises(InputError, match="There is no encoder 'bert'; give one of 'minilm'"):
        presets.load_preset("bert")
    with pytest.raises(InputError, match="cannot be loaded"):
        presets.load_preset(str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="could not be fetched .*; check its name and the network"):
        presets.load_preset("hf://nobody/nothing")
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(InputError, match="`pretrained` extra"):
        presets.load_preset("hf://nobody/nothing")


@pytest.mark.parametrize(
    ("form", "mode", "orientation"),
    [
        *(("JPEG", "RGB", orientation) for orientation in range(1, 9)),
        *(("JPEG", mode, 1) for mode in ("L", "CMYK")),
        *(("PNG", mode, 6) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")),
    ],
)
def test_the_graph_decodes_as_pillow_does(form, mode, orientation):
    values = np.random.default_rng(0).integers(256, size=(21, 30, 4), dtype=np.uint8)
    image = Image.fromarray(values)
    image = (
        Image.fromarray(values[..., 0] * np.uint16(257)) if mode == "I;16" else image.convert(mode)
    )
    (exif := Image.Exif())[0x0112] = orientation
    exif.endian = "<>"[orientation % 2]
    content = saved(image, form, exif=exif)
    expected = fitted_pixels(Picture(content), (16, 16), False)
    actual = decoding.decoded(tf.constant([content]), (16, 16), False)[0]
    np.testing.assert_allclose(actual, expected, atol=1.1 if mode == "CMYK" else 1e-3)


@pytest.mark.parametrize("shape", [(50, 31, 4), (9, 70, 3), (1, 1, 3), (16, 12, 3)])
def test_the_graph_resizes_in_eight_bits_exactly_as_pillow_does(shape):
    values = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    content = saved(Image.fromarray(values), "PNG")
    actual = decoding.decoded(tf.constant([content]), (16, 12), True)[0]
    np.testing.assert_array_equal(actual, fitted_pixels(Picture(content), (16, 12), True))


def write_siglip(folder):
    """Write a tiny random SigLIP as Transformers saves it."""
    random, width, weights = np.random.default_rng(0), 16, {}

    def layer(name, *shape):
        weights[f"{name}.weight"] = random.normal(len(shape) == 1, 0.2, shape).astype("f")
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0]).astype("f")

    for tower, norm in (("text_model", "final_layer_norm"), ("vision_model", "post_layernorm")):
        block = f"{tower}.encoder.layers.0"
        for name in (
            "mlp.fc1",
            "mlp.fc2",
            *(f"self_attn.{n}_proj" for n in ("q", "k", "v", "out")),
        ):
            layer(f"{block}.{name}", width, width)
        for name in (f"{block}.layer_norm1", f"{block}.layer_norm2", f"{tower}.{norm}"):
            layer(name, width)
        layer(f"{tower}.embeddings.position_embedding", 16, width)
    for name in (
        "text_model.head",
        *(f"vision_model.head.{n}" for n in ("mlp.fc1", "mlp.fc2", "attention.out_proj")),
    ):
        layer(name, width, width)
    layer("text_model.embeddings.token_embedding", 40, width)
    layer("vision_model.embeddings.patch_embedding", width, 3, 4, 4)
    layer("vision_model.head.layernorm", width)
    for name, shape in (
        ("probe", (1, 1, width)),
        ("attention.in_proj_weight", (48, width)),
        ("attention.in_proj_bias", 48),
    ):
        weights[f"vision_model.head.{name}"] = random.normal(0, 0.2, shape).astype("f")
    folder.mkdir()
    save_file(weights, folder / "model.safetensors")
    sizes = {
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    sizes |= {"patch_size": 4, "image_size": 16, "vocab_size": 40, "max_position_embeddings": 16}
    (folder / "config.json").write_text(
        json.dumps({"model_type": "siglip", "text_config": sizes, "vision_config": sizes})
    )
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    )
    with (folder / "spiece.model").open("wb") as file:
        sentences = iter(["a photo of red green blue"])
        SentencePieceTrainer.train(
            sentence_iterator=sentences, model_writer=file, model_type="char", minloglevel=2
        )
    return str(folder)


def test_a_folder_of_pictures_and_a_list_of_tags_are_enough(dela, write, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "FOR_DESCRIBED_PICTURES", write_siglip(tmp_path / "siglip"))
    arrays, tags = picture_task(60)
    names = sorted({tag for row in tags for tag in row})
    for number, (array, own) in enumerate(zip(arrays, tags, strict=True)):
        for folder in ("album/2024", *(f"sorted/{tag}" for tag in own)):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(tmp_path / folder / f"{number}.png")
    described = "--label-descriptions", write("tags.txt", "\n".join(names))
    first = dela("train", tmp_path / "album", *described, "--out", tmp_path / "first")
    assert (first.code, "Nothing was validated" in first.out) == (0, True)
    assert dela_tf.load(tmp_path / "first").label_names_ == names

    data, run = dela_tf.read(tmp_path / "sorted"), tmp_path / "run"
    found = {
        str(p).split("/")[1]: set(np.array(names)[y == 1])
        for p, y in zip(data.x["image"], data.y, strict=True)
    }
    assert found == {f"{number}.png": set(own) for number, own in enumerate(tags) if own}
    assert dela("train", tmp_path / "sorted", *described, "--out", run).code == 0
    shutil.rmtree(tmp_path / "siglip")  # No RUN needs the text tower.
    fitted = dela_tf.load(run)
    assert fitted.score(*picture_task(30, seed=1)) > 0.95
    assert (
        dela("explain", run, "--data", tmp_path / "sorted", "--out", tmp_path / "r.html").code == 0
    )
    assert 'class="dim0"' in (tmp_path / "r.html").read_text("utf-8")

    paths = sorted((tmp_path / "album/2024").iterdir())[:3]
    request = "serving_default", {"image": [path.read_bytes() for path in paths]}
    (answer,) = session_call(serving.export_saved_model(fitted, tmp_path / "base"), [request])
    lite = litert_client.predict(
        serving.export_tflite(fitted, tmp_path)["path"], [{"image": str(p)} for p in paths]
    )[0]
    np.testing.assert_allclose(
        [answer["scores"], lite], [fitted.predict_proba(paths)] * 2, atol=1e-4
    )


def test_folders_of_a_split_are_no_tags(tmp_path):
    for name in ("train", "test"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (4, 4)).save(tmp_path / name / "a.png")
    with pytest.raises(InputError, match="are not tags"):
        dela_tf.read(tmp_path)


def test_siglip_2_has_another_tokenizer_file_and_fills_with_zeros(tmp_path):
    write_siglip(folder := tmp_path / "siglip")
    first = caption_tokenizer(folder, 12, keras_hub())(["Red!"]).numpy()[0]
    (folder / "spiece.model").rename(folder / "tokenizer.model")
    second = caption_tokenizer(folder, 12, keras_hub())(["Red!"]).numpy()[0]
    assert second.tolist() == [*first[:4], 0, 1, *[0] * 6] and first[4:].tolist() == [1] * 8
