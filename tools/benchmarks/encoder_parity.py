"""Holds each listed encoder against its original.

Run `python -m tools.benchmarks.encoder_parity PYTHON [NAME]...`.

A NAME may also be a text encoder on the hub.
PYTHON is an interpreter that can run `torch_encoders.py`. It needs `DELA_DATA`. Our times
include tokenising or decoding and writing an empty cache, and neither side's include loading
or a first, smaller job, in which we compile and PyTorch warms up.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from dela_tf.data.tables.columns import IMAGE
from dela_tf.data.tables.pictures import Picture
from dela_tf.embedders import catalogue, siglip
from dela_tf.embedders.presets import keras_hub, load_preset, local_source
from dela_tf.encoders import PictureEncoder, TextEmbeddingEncoder
from dela_tf.support.files import read_json, write_json
from tools.benchmarks.measure import RESULTS, report

PICTURES, OTHER_TEXTS = 128, 200
HARD_TEXTS = [
    "H\u00e9llo, \u00e7a co\u00fbte combien \u00e0 S\u00e3o Paulo?",
    "Die Stra\u00dfe ist gro\u00df. \u039f\u0394\u039f\u03a3 \u0130stanbul",
    "\u6211\u7684\u4fe1\u7528\u5361\u4e22\u4e86\u3002\u30ab\u30fc\u30c9\u304c\u306a\u3044",
    "\uce74\ub4dc\ub97c \uc783\uc5b4",
    "love it \U0001f602\u2764\ufe0f \U0001f468\u200d\U0001f469\u200d\U0001f467!!",
    "zero\u200bwidth\u00a0and\tcontrol\x07 \uff21\uff22 \ufb01ne \u00bd",
    "",
    " ".join(["a long text"] * 160),
]


def rows_for(kind: str) -> list[str]:
    """Paths of photographs, or banking messages and the texts that tokenizers get wrong."""
    data = Path(os.environ["DELA_DATA"]).absolute()
    if kind == IMAGE:
        return sorted(map(str, (data / "pictures" / "corel5k" / "train").iterdir()))[:PICTURES]
    return [*pd.read_csv(data / "text" / "banking_train.csv")["text"].unique(), *HARD_TEXTS]


def measure(name: str, python: str, scratch: Path) -> dict[str, float]:
    """The lowest cosine over the rows, and both sides' rows per second."""
    entry = catalogue.ENCODERS.get(name) or catalogue.ENCODERS["minilm"]._replace(repository=name)
    rows, kind = (
        rows_for(entry.kind)[0 if name in catalogue.ENCODERS else -OTHER_TEXTS :],
        PictureEncoder if entry.kind == IMAGE else TextEmbeddingEncoder,
    )
    encoder = kind(
        {
            "columns": ["x"],
            "preset": name,
            "center": [],
            "token_center": [],
            "window": None,
            "scale": 1,
        },
        load_preset(name),
    )
    table = pd.DataFrame({"x": [Picture(Path(r)) for r in rows] if entry.kind == IMAGE else rows})
    for cache, part in (("warm-up", table[:64]), ("timed", table)):
        os.environ["DELA_CACHE"], started = str(scratch / cache), time.perf_counter()
        ours = encoder.embeddings(part)[0]
    return compared(ours, time.perf_counter() - started, entry.repository, rows, python, scratch)


def measure_captions(python: str, scratch: Path) -> dict[str, float]:
    """Do the same for SigLIP's text tower."""
    rows, repository = rows_for("text")[-PICTURES:], catalogue.ENCODERS["siglip"].repository
    encode = siglip.text_tower(local_source("siglip", hub := keras_hub()), hub)
    encode(rows[:16])
    started, ours = time.perf_counter(), encode(rows)
    return compared(ours, time.perf_counter() - started, repository, rows, python, scratch)


def compared(
    ours: np.ndarray, seconds: float, repository: str, rows: list[str], python: str, scratch: Path
) -> dict[str, float]:
    """Run the original on the same rows."""
    write_json(listed := scratch / "rows.json", rows)
    script = Path(__file__).with_name("torch_encoders.py")
    subprocess.run([python, script, repository, listed, scratch / "out.npz"], check=True)
    theirs = np.load(scratch / "out.npz")
    return {
        "rows": len(rows),
        "lowest_cosine": (ours * normalize(theirs["embeddings"])).sum(axis=1).min(),
        "rows_per_second": len(rows) / seconds,
        "in_pytorch": len(rows) / theirs["seconds"],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        names = sys.argv[2:] or catalogue.ENCODERS
        found = {name: measure(name, sys.argv[1], Path(folder)) for name in names}
        if "siglip" in names:
            found["siglip, texts"] = measure_captions(sys.argv[1], Path(folder))
    report(
        "encoder_parity",
        {"encoders": read_json(RESULTS / "encoder_parity.json")["encoders"] | found},
        "PYTHON",
        *names,
    )
