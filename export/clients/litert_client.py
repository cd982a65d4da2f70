"""Run a TFLite export: `python litert_client.py model.tflite '{"age": 31, "note": "hello"}'`.

A row is a list of numbers for a model trained on a matrix. For a table it is an object, which
`encode` turns into the file's input by the vocabularies in `model.tflite.json`.
Needs `ai-edge-litert` and NumPy, and not TensorFlow.
"""

import json
import math
import re
import sys
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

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


def encode_text(text: str, spec: dict[str, Any]) -> np.ndarray:
    """TF-IDF over the vocabulary, scaled to a fixed length."""
    parts = tokens(text, spec["kind"])
    sizes = range(1, spec["longest_ngram"] + 1)
    counts = Counter(" ".join(parts[i : i + n]) for n in sizes for i in range(len(parts) - n + 1))
    counts.update(part[: spec["stem"]] + "~" for part in parts if len(part) >= spec["stem"])
    frequency = [1 + math.log(counts[term]) if term in counts else 0 for term in spec["vocabulary"]]
    weights = np.multiply(frequency, spec["idf"])
    return weights * spec["row_length"] / (np.linalg.norm(weights) or 1)


def encode(row: dict[str, Any], encoding: dict[str, Any]) -> np.ndarray:
    """Raw numbers (NaN if missing), then category indicators, then each text's weights."""
    blocks = [np.array([row.get(name) for name in encoding["numbers"]], float)]
    if spec := encoding["categories"]:
        for name, known in zip(spec["columns"], spec["vocabularies"], strict=True):
            value = (row.get(name) or "").strip()
            value = value.lower() if value.lower() in ("true", "false", "yes", "no") else value
            blocks.append(np.array([spec["weight"] * (value == option) for option in known]))
    blocks += [encode_text(row.get(text["column"]) or "", text) for text in encoding["texts"]]
    # For a kind of column that this client does not know, the row holds the encoded values.
    blocks += [np.asarray(row[block["columns"][0]]) for block in encoding.get("blocks", [])]
    return np.concatenate(blocks)


def predict(path: Path, rows: list[Any]) -> tuple[np.ndarray, list[list[str]]]:
    """The scores (rows, labels), and each row's label names."""
    facts = json.loads(path.with_suffix(".tflite.json").read_bytes())
    if facts["encoding"]:
        rows = [encode(row, facts["encoding"]) for row in rows]
    outputs = Interpreter(str(path)).get_signature_runner()(features=np.array(rows, np.float32))
    names = [[facts["labels"][i] for i in np.flatnonzero(row)] for row in outputs["predicted"]]
    return outputs["scores"], names


if __name__ == "__main__":
    print(predict(Path(sys.argv[1]), [json.loads(sys.argv[2])])[1][0])
