"""From raw text to tags without TensorFlow, beside ONNX Runtime and an earlier release.

Run `python -m tools.benchmarks.latency FOLDER CHECKOUT`, with a checkout of that release.

It needs `DELA_DATA`, the `benchmark` extra and an idle machine. Each side trains banking with
MiniLM once, into FOLDER. ONNX Runtime runs the tokeniser and the int8 encoder alone.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from dela_tf import lite, metrics, read
from dela_tf.features.token_ids import batches_by_length, padded
from tools.benchmarks.corpora import DATA
from tools.benchmarks.measure import RESULTS, alternate, report, run_dela

TRAINING, TEST = (DATA / f"text/banking_{part}.csv" for part in ("train", "test"))
PEER, ROUNDS, ROWS = "Xenova/all-MiniLM-L6-v2", 5, 100
# It runs in the checkout under test, and prints the mean seconds for a row and the test figure.
_CLASSIFIER = """
import sys, time, dela_tf
classifier = dela_tf.load(sys.argv[1])
test = dela_tf.read(sys.argv[2], like=classifier.schema_)
for _ in range(2):
    started = time.perf_counter()
    for text in test.x["text"][:100]:
        classifier.predict_labels([text])
print((time.perf_counter() - started) / 100, classifier.score(test))
"""
Tagging = Callable[[list[str]], object]


def onnx(threads: int, workers: int = 1) -> Tagging:
    """Encode texts in batches of like length, in `workers` at once that have `threads` each."""
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Others get their turn.
    session = onnxruntime.InferenceSession(
        hf_hub_download(PEER, "onnx/model_quantized.onnx"), options
    )
    tokenizer = Tokenizer.from_file(hf_hub_download(PEER, "tokenizer.json"))
    tokenizer.padding = None
    compiled, pool = tokenizer.compile(), ThreadPoolExecutor(workers)

    def run(rows: list[np.ndarray]) -> object:
        real = ((ids := padded(rows).astype(np.int64)) >= 0).astype(np.int64)
        return session.run(
            None, {"input_ids": ids * real, "attention_mask": real, "token_type_ids": 0 * real}
        )

    def encode(texts: list[str]) -> object:
        ids = [np.array(compiled.encode(text).ids) for text in texts]
        if len(ids) == 1:
            return run(ids)
        batches = batches_by_length(np.array(list(map(len, ids))), 512)
        return list(pool.map(run, ([ids[k] for k in batch] for batch in batches)))

    return encode


def light_install(folder: Path) -> Path:
    """Install the light package in a new environment, and return its command."""
    subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
    source = RESULTS.parents[1] / "export/lite"
    subprocess.run([folder / "bin/pip", "install", "-qq", "--no-compile", source], check=True)
    if any(folder.glob("lib/*/site-packages/tensorflow*")):
        raise SystemExit("The light install has TensorFlow.")
    return folder / "bin/dela"


def command_seconds(*command: object, cwd: Path) -> float:
    """Return the median of three runs, after one that fills the caches."""
    seconds = []
    for _ in range(4):
        started = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True, cwd=cwd)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


def measure(folder: Path, release: Path) -> dict[str, object]:
    """Train what FOLDER lacks, and then time every route."""
    checkouts, path = {"release": release, "now": RESULTS.parents[1]}, folder / "model.tflite"
    for name, checkout in checkouts.items():
        if not (folder / name).exists():
            flags = ("--label-list", "labels", "--encoder", "default", "--out", folder / name)
            run_dela("train", TRAINING, *flags, checkout=checkout)
    if not path.exists():
        run_dela("export", folder / "now", "--to", path, "--quantize", "dynamic")
    light = light_install(folder / "env")
    tagger, cores = lite.load(path), os.cpu_count() or 1
    texts = (test := read(TEST, like=tagger.schema)).table["text"].tolist()
    routes: dict[str, Tagging] = {
        "lite": tagger.predict_labels,
        "lite, one thread": lite.load(path, threads=1).predict_labels,
        "ONNX Runtime, one thread": onnx(1),
        "ONNX Runtime, all cores in one batch": onnx(cores),
        "ONNX Runtime, a batch on each core": onnx(1, cores),
    }

    def row_by_row(tag: Tagging) -> object:
        return [tag([text]) for text in texts[:ROWS]]

    one = alternate({name: partial(row_by_row, tag) for name, tag in routes.items()}, ROUNDS)
    many = alternate({name: partial(tag, texts) for name, tag in routes.items()}, ROUNDS)
    found = {
        k: {"one_row_ms": 1000 * one[k] / ROWS, "rows_per_second": len(texts) / many[k]}
        for k in routes
    }
    found["lite"]["average_precision"] = metrics.average_precision(
        test.labels, tagger.predict_proba(test)
    )
    found["lite"]["command_seconds"] = command_seconds(
        light, "predict", path, "--text", texts[0], cwd=folder
    )
    pd.DataFrame({"text": texts[:1]}).to_csv(row := folder / "row.csv", index=False)
    for name, checkout in checkouts.items():
        python = [sys.executable, "-c", _CLASSIFIER, str(folder / name), str(TEST)]
        seconds, score = map(float, subprocess.check_output(python, cwd=checkout).split())
        whole = command_seconds(
            sys.executable, "-m", "dela_tf", "predict", folder / name, row, cwd=checkout
        )
        found[f"Classifier, {name}"] = {
            "one_row_ms": 1000 * seconds,
            "average_precision": score,
            "command_seconds": whole,
        }
    size = sum(file.stat().st_size for file in (folder / "env/lib").rglob("*") if file.is_file())
    return {"routes": found, "light_install_megabytes": size / 1e6}


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    (store := Path(sys.argv[1]).absolute()).mkdir(exist_ok=True)
    report("latency", measure(store, Path(sys.argv[2]).absolute()), "FOLDER", "CHECKOUT")
