"""Pictures and text through pretrained encoders.

Run `python -m tools.benchmarks.pretrained FOLDER [CASE]...`.

Each case is one `dela train` on the raw file, scored once on its test file. It needs `DELA_DATA`,
and resumes from FOLDER. If `FOLDER/setfit.npz` is there, from `tools/benchmarks/setfit_peer.py` on
banking_small, that is scored too. The results of cases that are not run are kept.
"""

import itertools
import lzma
import os
import sys
from pathlib import Path

import numpy as np

import dela_tf
from dela_tf import metrics
from dela_tf.files import read_json
from tools.benchmarks.corpora import DATA
from tools.benchmarks.measure import RESULTS, cached, report, run_dela

TAGS, DEFAULT, TUNED = ("--label-list", "labels"), ("--encoder", "default"), ("--fine-tune",)
PICTURES = DATA / "pictures/corel5k/train.csv", DATA / "pictures/corel5k/test.csv"
SMALL = DATA / "text/banking_small.csv", DATA / "text/banking_test.csv"
BANKING = DATA / "text/banking_train.csv", DATA / "text/banking_test.csv"
SPANISH = DATA / "text/esp_train.csv", DATA / "text/esp_test.csv"
EMOTIONS = Path("goemotions_5000.tsv"), DATA / "tables/goemotions_dev.tsv"
RIVALS = ("c2ae", "bce", "bp-mll", "warp", "cnn-rnn")
# The order matters: the first picture case fills the cache of embeddings.
CASES: dict[str, tuple[tuple[Path, Path], tuple[str, ...]]] = {
    "corel5k": (PICTURES, TAGS),
    "corel5k, a second run": (PICTURES, TAGS),
    **{f"corel5k, {model}": (PICTURES, (*TAGS, "--model", model)) for model in RIVALS},
    "banking_small": (SMALL, (*TAGS, *DEFAULT)),
    "banking_train": (BANKING, (*TAGS, *DEFAULT)),
    "esp, multilingual": (SPANISH, ("--label-count", "-6", "--encoder", "multilingual")),
    "banking_train, fine-tuned": (BANKING, (*TAGS, *DEFAULT, *TUNED)),
    "goemotions, 5,000 rows, fine-tuned": (
        EMOTIONS,
        ("--no-header", "--label-list", "2", "--ignore", "3", *DEFAULT, *TUNED),
    ),
}
TIMED = ("corel5k", "corel5k, a second run", "banking_small")  # These need an idle machine.
Figures = dict[str, float | None]


def measure(name: str, folder: Path) -> Figures:
    """Return the test figures, and for a timed case the whole command's time and memory."""
    (train, test), flags = CASES[name]
    if train == EMOTIONS[0]:
        with lzma.open(DATA / "tables/goemotions_train.tsv.xz") as rows:
            (train := folder / train).write_bytes(b"".join(itertools.islice(rows, 5000)))
    cost = run_dela("train", train, *flags, "--out", folder / name, "--overwrite")
    classifier = dela_tf.load(folder / name)
    scores = classifier.evaluate(dela_tf.read(test, like=classifier.schema_))
    figures = {key: scores[key] for key in ("average_precision", "micro_f1", "macro_f1")}
    return {**figures, **(cost if name in TIMED else {})}


def setfit(path: Path) -> Figures:
    """SetFit's figures on the same labels as ours, cut at its own 0.5."""
    stored, schema = np.load(path), dela_tf.read(SMALL[0], label_list="labels").schema
    order = [stored["labels"].tolist().index(name) for name in schema.label_names]
    scores = metrics.evaluate_all(
        dela_tf.read(SMALL[1], like=schema).labels, stored["scores"][:, order]
    )
    figures = {key: scores[key] for key in ("average_precision", "micro_f1", "macro_f1")}
    return {**figures, "seconds": float(stored["seconds"]), "peak_gb": None}


if __name__ == "__main__":
    (store := Path(sys.argv[1])).mkdir(exist_ok=True)
    os.environ["DELA_CACHE"] = str(store / "cache")
    for case in sys.argv[2:] or CASES:
        cached(store / f"{case}.json", measure, case, store)
    found = {case: read_json(p) for case in CASES if (p := store / f"{case}.json").exists()}
    if (store / "setfit.npz").exists():
        found["banking_small, SetFit"] = setfit(store / "setfit.npz")
    stored = RESULTS / "pretrained.json"
    report(
        "pretrained",
        {"cases": {**(read_json(stored)["cases"] if stored.exists() else {}), **found}},
    )
