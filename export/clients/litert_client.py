"""Run a TFLite export: `python litert_client.py model.tflite '{"age": 31, "note": "hello"}'`.

A row is a list of numbers for a model trained on a matrix. For a table it is an object, which
`encode` turns into the file's input by the vocabularies in `model.tflite.json`.
Needs `ai-edge-litert` and NumPy, and not TensorFlow. A picture is given by its path, and needs
`pillow`. A pretrained text encoder needs `tokenizers` 1.0, or `sentencepiece` if multilingual.
"""

import base64
import itertools
import json
import math
import re
import sys
import unicodedata
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

PADDING = -1
SPACES = " \t\r\n\f\v\xa0\u2009\u202f\u3000\u200b\ufeff"
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def tokens(text: str, kind: str) -> list[str]:
    """Single characters, or lower-case words with each symbol as a token of its own."""
    blanked = (" " if unicodedata.category(c) in ("Zs", "Zl", "Zp", "Cc") else c for c in text)
    text = " ".join("".join(blanked).split())
    if kind == "characters":
        return list(text.replace(" ", "_"))

    def joins(c: str) -> bool:
        return c in " '" or (unicodedata.category(c)[0] in "LMN" and not UNSPACED.match(c))

    spaced = "".join(c if joins(c) else f" {c} " for c in text.lower().replace("\u2019", "'"))
    return [word.strip("'") for word in spaced.split() if word.strip("'")]


def rewritten(text: str, rewrites: Any) -> str:
    """Apply each pattern in turn."""
    for pattern, replacement in rewrites:
        text = re.sub(pattern, replacement, text, flags=re.ASCII)
    return text


def encode_text(text: str, spec: dict[str, Any]) -> np.ndarray:
    """TF-IDF over the vocabulary, scaled to a fixed length."""
    parts = tokens(rewritten(text, spec.get("placeholders", ())), spec["kind"])
    sizes = range(1, spec["longest_ngram"] + 1)
    counts = Counter(" ".join(parts[i : i + n]) for n in sizes for i in range(len(parts) - n + 1))
    counts.update(part[: spec["stem"]] + "~" for part in parts if len(part) >= spec["stem"])
    for size, word in itertools.product(spec.get("subwords", ()), (f"<{p[:40]}>" for p in parts)):
        counts.update("#" + word[i : i + size] for i in range(len(word) - size + 1))
    frequency = [1 + math.log(counts[term]) if term in counts else 0 for term in spec["vocabulary"]]
    weights = np.multiply(frequency, spec["idf"])
    return weights * spec["row_length"] / (np.linalg.norm(weights) or 1)


def cell(row: dict[str, Any], column: str) -> Any:
    """Return a row's value under a key in any case, or None."""
    keys = (
        [column]
        if column in row
        else [k for k in row if as_text(k).casefold() == column.casefold()]
    )
    return row[keys[0]] if len(keys) == 1 else None


def as_text(value: Any) -> str:
    """Spell a value as `dela predict` does: without padding, composed, and 3.0 as "3"."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
    return unicodedata.normalize("NFC", text.strip(SPACES))


def category(text: str, known: list[str], spellings: dict[str, str]) -> str:
    """Return the known value that a text spells, whatever its case and leading zeros."""
    text = text.lower() if text.lower() in ("true", "false", "yes", "no") else text
    loosely = re.sub(r"^0*([0-9]+)(\.0+)?$", r"\1", text.lower())
    return text if text in known else spellings.get(loosely, text)


def encode_date(value: Any, spec: dict[str, Any]) -> np.ndarray:
    """The weekday, the month, the time of day, the day of the month, the trend, and a gap."""
    block, text = np.zeros(spec["width"]), as_text(value).lower()
    if re.fullmatch(spec["missing"], text):
        block[-1] = 1
        return block
    text = rewritten(text, spec["rewrites"])
    if not re.fullmatch(r"=( \d+){7}", text):
        raise ValueError(f"{value!r} is not a date; write it like 2024-03-31T17:05.")
    year, month, day, hour, _, _, half = map(int, text.split()[1:])
    hour = hour % 12 + 12 * (half - 1) if half else hour
    moment = datetime(year if year >= 100 else 1970 + (year - 1970) % 100, month, day, hour)
    days = (moment - datetime(1970, 1, 1)).days
    trend = np.clip((days - spec["first"]) / (spec["last"] - spec["first"]), 0, 1)
    block[[moment.weekday(), 6 + month, 19 + hour // 3]] = 1, 0.5, 0.5
    block[-3:-1] = (day - 16) / 30, trend - 0.5
    return block


def encode_list(value: Any, spec: dict[str, Any]) -> np.ndarray:
    """An indicator for each known item, from a list or from text such as "a|b"."""
    text = "|".join(map(as_text, value)) if np.ndim(value) else as_text(value)
    known, separator = set(spec["vocabulary"]), spec["separator"]
    pieces = rewritten(text.lower(), spec.get("rewrites", [(separator, "|")])).split("|")
    items = {item for p in pieces for item in ([p] if p in known else re.split(separator, p))}
    return np.array([spec["weight"] * (item in items) for item in spec["vocabulary"]])


def encode_vector(value: Any, spec: dict[str, Any]) -> np.ndarray:
    """The raw numbers, or NaN for a missing vector."""
    if isinstance(value, str):
        value = re.findall(r"[^\s,;|\[\](){}]+", value)
    given = value is not None and len(value)
    return (
        np.array(value, float).reshape(spec["width"]) if given else np.full(spec["width"], np.nan)
    )


BLOCKS = {"dates": encode_date, "lists": encode_list, "vectors": encode_vector}


def encode(row: dict[str, Any], encoding: dict[str, Any]) -> np.ndarray:
    """Raw numbers (NaN if missing), then category indicators, then each text's weights."""
    numbers = (cell(row, name) for name in encoding["numbers"])
    blocks = [np.array([None if value == "" else value for value in numbers], float)]
    if spec := encoding["categories"]:
        for i, (name, known) in enumerate(zip(spec["columns"], spec["vocabularies"], strict=True)):
            spellings = spec["spellings"][i] if "spellings" in spec else {}
            value = category(as_text(cell(row, name)), known, spellings)
            blocks.append(np.array([spec["weight"] * (value == option) for option in known]))
    blocks += [encode_text(as_text(cell(row, text["column"])), text) for text in encoding["texts"]]
    for spec in encoding.get("blocks", []):
        value = cell(row, spec["columns"][0])
        # For a kind of column that this client does not know, the row holds the encoded values.
        blocks.append(
            np.asarray(BLOCKS[spec["type"]](value, spec) if spec["type"] in BLOCKS else value)
        )
    return np.concatenate(blocks)


def pixels(picture: str | Path | None, spec: dict[str, Any]) -> np.ndarray:
    """Open a picture as (height, width, 3): upright, on white, and squeezed to the model's size."""
    from PIL import Image, ImageOps

    if not picture:
        return np.full((*spec["size"], 3), PADDING, np.float32)
    with Image.open(picture) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    values = np.asarray(image.convert("RGBA"), np.float32)
    opacity = values[..., 3] / 255
    planes = (Image.fromarray(values[..., c] * opacity + 255 * (1 - opacity)) for c in range(3))
    resized = [plane.resize(spec["size"][::-1], Image.Resampling.BICUBIC) for plane in planes]
    return np.array(resized).transpose(1, 2, 0).clip(0, 255)


def token_ids(texts: list[str], spec: dict[str, Any]) -> np.ndarray:
    """Tokenise texts to (rows, tokens), filled up with `PADDING`."""
    if max(map(len, texts)) > spec.get("most_characters", float("inf")):
        raise ValueError(f"A text is past the limit of {spec['most_characters']:,} characters.")
    texts = [(spec.get("prompt", "") + text)[: 20 * (spec["most_tokens"] - 2)] for text in texts]
    if "sentencepiece" in spec:
        from sentencepiece import SentencePieceProcessor

        pieces = SentencePieceProcessor(model_proto=base64.b64decode(spec["sentencepiece"]))
        rows = [[(piece or 2) + 1 for piece in pieces.encode(text)] for text in texts]
    elif "vocabulary" in spec:
        from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

        bert = Tokenizer(models.WordPiece({token: i for i, token in enumerate(spec["vocabulary"])}))
        bert.normalizer = normalizers.BertNormalizer(
            True, True, spec["strip_accents"], spec["lowercase"]
        )
        bert.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        rows = [list(encoding.ids) for encoding in bert.compile().encode_batch(texts)]
    else:
        raise ValueError(f"This client has no {spec['tokenizer']}; tokenise the text yourself.")
    rows = [[spec["start"], *row[: spec["most_tokens"] - 2], spec["end"]] for row in rows]
    return np.array([row + [PADDING] * (max(map(len, rows)) - len(row)) for row in rows])


def file_input(rows: list[Any], column: str | None, encoding: dict[str, Any] | None) -> Any:
    """Compute one of the file's inputs: `features` if there is no `column`."""
    if column is None or encoding is None:
        return [encode(row, encoding) for row in rows] if encoding else rows
    cells = [cell(row, column) for row in rows]
    for spec in (spec for spec in encoding.get("pixels", []) if spec["column"] == column):
        return [pixels(picture, spec) for picture in cells]
    for spec in (spec for spec in encoding.get("token_ids", []) if spec["column"] == column):
        return token_ids(list(map(as_text, cells)), spec)
    return cells


def predict(path: Path, rows: list[Any]) -> tuple[np.ndarray, list[list[str]]]:
    """The scores (rows, labels), and each row's label names."""
    facts = json.loads(path.with_suffix(".tflite.json").read_bytes())
    inputs = {
        name: np.array(file_input(rows, spec.get("column"), facts["encoding"]), spec["dtype"])
        for name, spec in facts["inputs"].items()
    }
    outputs = Interpreter(str(path)).get_signature_runner()(**inputs)
    names = [[facts["labels"][i] for i in np.flatnonzero(row)] for row in outputs["predicted"]]
    return outputs["scores"], names


if __name__ == "__main__":
    print(predict(Path(sys.argv[1]), [json.loads(sys.argv[2])])[1][0])
