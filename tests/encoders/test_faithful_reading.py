"""Lists, pictures and text models are read as their writers meant them, in exports too."""

import io
import json
import shutil
import struct
import zlib

import keras_hub
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image, ImageOps, PngImagePlugin
from safetensors.numpy import save_file

from dela_tf import Classifier, DataNotice, InputError
from dela_tf.data.tables.columns import Column
from dela_tf.data.tables.lists import to_lists
from dela_tf.embedders import decoding, presets
from dela_tf.embedders.presets import load_preset
from dela_tf.encoders import EncodingOptions, InputEncoder, ListEncoder
from dela_tf.features.token_ids import Tokenizer, padded
from dela_tf.layers.tensors import densify
from tests.tiny_encoders import write_picture_task


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        (["Smith, John"], ["smith, john"]),
        ('["Smith, John"]', ["smith, john"]),
        ("['Smith, John', 'b']", ["smith, john", "b"]),
        ("('a', 'b')", ["a", "b"]),
        ("('a',)", ["a"]),
        ("['a' 'b']", ["a", "b"]),
        ("红，蓝", ["红", "蓝"]),
        ("a, b; c", ["a", "b", "c"]),
        ('{a,"b c"}', ["a", "b c"]),
        ("a | it's b", ["a", "it's b"]),
    ],
)
def test_the_items_of_a_list(cell, items):
    column = pd.Series(to_lists(Column(pd.Series([cell, cell, "[]"]))), name="c")
    encoder = ListEncoder.fit(column, EncodingOptions())
    assert encoder.spec["vocabulary"] == items
    assert encoder.encode(column.to_frame()).getnnz(axis=1).tolist() == [len(items)] * 2 + [0]
    in_the_graph = encoder.graph({"c": tf.constant(column.tolist())})
    assert len(in_the_graph.values) == 2 * len(items)


def tiff(kind, value, order="<", thumbnail_only=False):
    packed = struct.pack(f"{order}H2x" if kind == 3 else f"{order}I", value)
    entry = struct.pack(f"{order}HHHI", 1, 0x0112, kind, 1) + packed + bytes(4)
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8)
    return start + struct.pack(f"{order}HI", 0, 14) * thumbnail_only + entry


def saved(form, **options):
    Image.new("RGB", (6, 4)).save(content := io.BytesIO(), form, **options)
    return content.getvalue()


def png_with(key, text, how):
    info = PngImagePlugin.PngInfo()
    (info.add_itxt if "i" in how else info.add_text)(key, text, zip="z" in how)
    return saved("PNG", pnginfo=info)


def late_exif(data):
    chunk = struct.pack(">I", len(data)) + b"eXIf" + data
    chunk += struct.pack(">I", zlib.crc32(b"eXIf" + data))
    return saved("PNG")[:-12] + chunk + saved("PNG")[-12:]


XMP = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
PROFILE = f"\nexif\n  32\n{(b'Exif' + bytes(2) + tiff(3, 6)).hex(chr(10), 10)}\n"
PICTURES = {
    "plain": (saved("JPEG"), False),
    "short": (saved("JPEG", exif=b"Exif\0\0" + tiff(3, 6, ">")), True),
    "long": (saved("JPEG", exif=b"Exif\0\0" + tiff(4, 6)), True),
    "thumbnail": (saved("JPEG", exif=b"Exif\0\0" + tiff(3, 6, thumbnail_only=True)), False),
    "xmp": (saved("JPEG", xmp=XMP.encode()), True),
    "exif over xmp": (saved("JPEG", xmp=XMP.encode(), exif=b"Exif\0\0" + tiff(3, 1)), False),
    "comment": (saved("JPEG", comment=tiff(3, 6)), False),
    "png": (saved("PNG"), False),
    "late": (late_exif(tiff(3, 6)), True),
    **{f"profile {how}": (png_with("Raw profile type exif", PROFILE, how), True) for how in "tz"},
    **{f"xmp {how}": (png_with("XML:com.adobe.xmp", XMP, how), True) for how in ("i", "iz")},
}


@pytest.mark.parametrize("name", PICTURES)
def test_the_graph_finds_the_orientation_that_pillow_finds(name):
    content, turned = PICTURES[name]
    assert (ImageOps.exif_transpose(Image.open(io.BytesIO(content))).size == (4, 6)) == turned
    find = decoding.png_orientation if content[1:4] == b"PNG" else decoding.jpeg_orientation
    assert (find(tf.constant(content)).numpy() == 6) == turned


def test_a_skipped_picture_gets_no_tags_and_no_rows_get_no_scores(tmp_path, picture_preset):
    table = pd.read_csv(write_picture_task(tmp_path, rows=20))
    options = {"image_root": tmp_path, "skip_bad_images": True, "encoder": picture_preset}
    classifier = Classifier("linear", top_k=1, **options).fit(table[["photo"]], table["tags"])
    rows = pd.DataFrame({"photo": ["gone.png", table["photo"][0]]})
    assert list(map(len, classifier.predict_labels(rows))) == [0, 1]
    assert np.isnan(classifier.predict_proba(rows)[0]).all()
    assert (
        classifier.trained_.encoder({"photo": tf.constant([], tf.string)})["features"].shape[0] == 0
    )


def text_model(preset, folder, files):
    shutil.copytree(preset, folder)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return str(folder)


def embedded(preset, texts):
    table, options = pd.DataFrame({"t": texts}), EncodingOptions(encoders=(preset,), terms=False)
    (part,) = InputEncoder.fit_encode(table, {"t": "text"}, options)[0].parts
    in_a_graph = part.lite_input({"t": tf.constant(texts)}).numpy()
    np.testing.assert_array_equal(in_a_graph, padded(part.token_ids(table)))
    return part, part.embeddings(table)[0], part.token_ids(table)


@pytest.mark.parametrize(
    ("file", "content", "pool"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "cls"}, lambda t: t[0]),
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, lambda t: t[-1]),
        ("task.json", {"config": {"pooling_mode": "max"}}, lambda t: t.max(axis=0)),
    ],
)
def test_a_text_models_own_pooling_prompt_and_projection(
    text_preset, tmp_path, file, content, pool
):
    kernel = np.random.default_rng(0).normal(size=(5, 32)).astype("f")
    files = {
        file: content,
        "modules.json": [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}],
        "2_Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
        "config_sentence_transformers.json": {"prompts": {"q": "of "}, "default_prompt_name": "q"},
    }
    preset = text_model(text_preset, tmp_path / "model", files)
    save_file({"linear.weight": kernel}, tmp_path / "model/2_Dense/model.safetensors")
    part, found, (ids, _) = embedded(preset, ["alpha", "beta gamma delta"])
    assert ids.tolist() == embedded(text_preset, ["of alpha"])[2][0].tolist()
    given = {
        "token_ids": ids[None],
        "padding_mask": ids[None] * 0 + 1,
        "segment_ids": ids[None] * 0,
    }
    wanted = np.tanh(kernel @ pool(part.network.backbone(given)["sequence_output"][0].numpy()))
    np.testing.assert_allclose(found[0], wanted / np.linalg.norm(wanted), atol=1e-4)
    part.save(tmp_path / "e")
    loaded = type(part).load(part.spec, {s: tmp_path / f"e{s}" for s in (".keras", ".zip")})
    assert loaded.network.fingerprint == part.network.copy().fingerprint == part.network.fingerprint


def test_a_pooling_that_cannot_be_reproduced_is_refused(text_preset, tmp_path):
    files = {"1_Pooling/config.json": {"pooling_mode": "weightedmean"}}
    with pytest.raises(InputError, match="pooling 'weightedmean'"):
        load_preset(text_model(text_preset, tmp_path / "model", files))


def test_a_word_is_unknown_past_100_characters_and_not_bytes(tmp_path):
    import keras_hub

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "ก", "##ก"]
    keras_hub.models.BertBackbone(7, 1, 1, 4, 4, 0.0, 128).save_to_preset(tmp_path)
    keras_hub.tokenizers.BertTokenizer(vocabulary).save_to_preset(tmp_path)
    short, long = embedded(str(tmp_path), ["ก" * 100, "ก" * 101])[2]
    assert (short.tolist(), long.tolist()) == ([2, 5, *[6] * 99, 3], [2, 1, 3])


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_folder_with_only_tokenizer_json(kind, tmp_path):
    """Transformers 5 saves neither `vocab.txt` nor `merges.txt`."""
    if kind == "bert":
        pieces, expected = (
            ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "##b"],
            [2, 5, 6, 5, 3],
        )
        model, backbone = {"type": "WordPiece"}, keras_hub.models.BertBackbone
    else:
        pieces, expected = ["<s>", "<pad>", "</s>", "<mask>", "a", "b", "ab", "Ġ"], [0, 6, 7, 4, 2]
        model, backbone = {"type": "BPE", "merges": [["a", "b"]]}, keras_hub.models.RobertaBackbone
    backbone(len(pieces), 1, 1, 8, 8, 0.0, 16).save_to_preset(tmp_path / "model")
    model["vocab"] = {piece: number for number, piece in enumerate(pieces)}
    (tmp_path / "model/tokenizer.json").write_text(json.dumps({"model": model}))
    part, _, (ids,) = embedded(str(tmp_path / "model"), ["ab a"])
    part.save(tmp_path / "e")
    loaded = type(part).load(part.spec, {s: tmp_path / f"e{s}" for s in (".keras", ".zip")})
    assert ids.tolist() == loaded.token_ids(pd.DataFrame({"t": ["ab a"]}))[0].tolist() == expected
    part.describe_for_client(encoding := {})
    assert (
        Tokenizer(json.loads(json.dumps(encoding))["token_ids"][0])(["ab a"])[0].tolist()
        == expected
    )


@pytest.mark.parametrize(
    ("files", "text", "expected"),
    [
        ({}, "A 猫猫", [5, 7, 7]),
        ({"tokenizer_config.json": {"do_lower_case": False}}, "A a", [6, 5]),
        (
            {
                "tokenizer_config.json": {"do_lower_case": False},
                "sentence_bert_config.json": {"do_lower_case": True},
            },
            "A",
            [5],
        ),
        ({"tokenizer_config.json": {"tokenize_chinese_chars": False}}, "猫猫", [7, 8]),
        ({"added_tokens.json": {"c++": 9}}, "a C++ a", [5, 9, 5]),
    ],
)
def test_a_tokenizer_follows_its_models_settings(files, text, expected, tmp_path):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "A", "猫", "##猫"]
    keras_hub.models.BertBackbone(10, 1, 1, 4, 4, 0.0, 16).save_to_preset(tmp_path / "a")
    keras_hub.tokenizers.BertTokenizer(vocabulary, lowercase=True).save_to_preset(tmp_path / "a")
    described = {"model": {"type": "WordPiece", "vocab": {t: k for k, t in enumerate(vocabulary)}}}
    described["added_tokens"] = [
        {"content": token, "id": k, "special": False}
        for token, k in files.get("added_tokens.json", {}).items()
    ]
    folder = text_model(tmp_path / "a", tmp_path / "b", {**files, "tokenizer.json": described})
    part, _, (ids,) = embedded(folder, [text])
    part.describe_for_client(encoding := {})
    on_a_device = Tokenizer(json.loads(json.dumps(encoding))["token_ids"][0])([text])[0]
    assert ids.tolist() == on_a_device.tolist() == [2, *expected, 3]


def test_every_window_has_the_prompt_and_e5_keeps_it_under_any_name(text_preset, tmp_path):
    folder = text_model(text_preset, tmp_path / "renamed", {})
    (tmp_path / "renamed/README.md").write_text("# E5-small-v2\n")
    short, long = embedded(folder, ["alpha " * 16, "alpha " * 64])[1]
    assert len(embedded(folder, ["alpha"])[2][0]) == len(
        embedded(text_preset, ["query: alpha"])[2][0]
    )
    np.testing.assert_allclose(long, short, atol=2e-3)


def test_an_unknown_architecture_is_refused_before_its_weights_are_fetched(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"model_type": "nomic_bert"}')
    fetched = []

    def download(repository, allow_patterns, local_files_only=False, **_):
        fetched.extend(() if local_files_only else allow_patterns)
        return str(tmp_path)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(InputError, match="architecture 'nomic_bert'"):
        load_preset("nomic-ai/nomic-embed-text-v1.5")
    assert "config.json" in fetched and not any(name.startswith("model") for name in fetched)


def test_only_the_weights_download_with_a_bar(tmp_path, monkeypatch):
    from huggingface_hub.utils import are_progress_bars_disabled

    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    bars = {}

    def download(repository, allow_patterns, local_files_only=False, **_):
        if not local_files_only:
            bars["config.json" in allow_patterns] = not are_progress_bars_disabled()
        return str(tmp_path)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.warns(DataNotice, match="Downloading the encoder some/model"):
        presets.local_source("some/model", presets.keras_hub())
    assert bars == {True: False, False: True}


def test_unix_times_and_excel_serials_are_dates_in_the_graph_too():
    days = pd.date_range("2023-01-01", periods=60, freq="131h").astype(str)
    table = pd.DataFrame({"day": days})
    encoder = (
        Classifier("linear", date=["day"]).prepare(table, np.eye(2)[np.arange(60) % 2]).encoder
    )
    found = encoder({"day": tf.constant(["2024-03-31 18:00", "1711908000", "45382.75"])})
    written, *counted = densify(found["features"]).numpy()
    assert written.any()
    np.testing.assert_allclose(counted, [written] * 2, atol=1e-6)
