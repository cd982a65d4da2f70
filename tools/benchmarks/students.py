"""Speed against accuracy, for all layers, `--layers auto`, a student, model2vec and ONNX Runtime.

Run `python -m tools.benchmarks.students FOLDER PYTHON [CASE]...`.

It needs `DELA_DATA` and the `benchmark` extra. PYTHON can run `model2vec_peer.py`. With any CASE,
its models are only trained into FOLDER. Without any, all are then timed, on an idle machine. Our
models are TFLite files with dynamic quantisation, timed from raw text to tags. ONNX Runtime runs
the tokeniser and the int8 English MiniLM alone, and the best of three ways to thread it counts.
"""

import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import pandas as pd
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import dela_tf
from dela_tf import Classifier, Dataset, lite, metrics, serving
from dela_tf.embedders.catalogue import ENCODERS
from dela_tf.features.token_ids import batches_by_length, padded
from dela_tf.support.errors import TargetOutOfReachError
from dela_tf.support.files import write_json
from tools.benchmarks import teacher
from tools.benchmarks.depths import SETS, goemotions
from tools.benchmarks.measure import alternate, cached, report

ROUNDS, SINGLE_ROWS, FILE_ROWS, POOL_ROWS = 3, 100, 400, 10_000
PEER = "Xenova/all-MiniLM-L6-v2"
Tagging = Callable[[list[str]], object]


class Case(NamedTuple):
    """The training rows, the test rows, the rows to distil on, the encoder and `--max-loss`."""

    data: Dataset
    test: Dataset
    pool: Dataset
    encoder: str = "minilm"
    max_loss: float | None = None


def on_its_own_rows(name: str, encoder: str = "minilm", max_loss: float | None = None) -> Case:
    """Distil on the training texts, since there are no others."""
    data, test = SETS[name]()
    return Case(data, test, data, encoder, max_loss)


def taught() -> Case:
    """Take a language model's labels for the banking texts, and test by people's."""
    path, described = teacher.DATA / "teacher/banking_train.csv", teacher.DESCRIPTIONS
    data = dela_tf.read(
        path, label_list="labels", label_descriptions=described, label_source="model:teacher"
    )
    return Case(data, dela_tf.read(teacher.TEST, like=data.schema), data)


CASES: dict[str, Callable[[], Case]] = {
    "banking": partial(on_its_own_rows, "banking"),
    "GoEmotions": lambda: Case(*goemotions()[:2], goemotions()[2].take(slice(POOL_ROWS))),
    # The default limit accepts no student here.
    "Spanish emotions": partial(on_its_own_rows, "Spanish emotions", "multilingual", 0.06),
    "banking from a teacher": taught,
    "banking with MPNet": partial(
        on_its_own_rows, "banking", "sentence-transformers/all-mpnet-base-v2"
    ),
}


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


def trained(case: Case, folder: Path) -> dict[str, dict[str, object]]:
    """Write the case's files, and return each one's depth. The student's RUN has all layers."""
    found: dict[str, dict[str, object]] = {}
    for layers in ("auto", "all") if case.encoder in ENCODERS else ("all",):
        if not (path := folder / layers).exists():
            Classifier(encoder=case.encoder, layers=layers, random_state=0).fit(case.data).save(
                path
            )
        model = dela_tf.load(path)
        if not (file := folder / f"{layers}.tflite").exists():
            serving.export_tflite(model, file, quantize="dynamic")
        found[layers] = {"layers": next(iter(model.layers_.values()))}
    found["all"]["unquantised"] = model.score(case.test)
    try:
        compared = serving.export_student(
            model, folder / "student.tflite", case.pool, max_loss=case.max_loss
        )
    except TargetOutOfReachError:
        return found
    loss = compared["run"]["average_precision"] - compared["student"]["average_precision"]
    return {**found, "student": {"layers": compared["student"]["layers"], "stated_loss": loss}}


def model2vec(case: Case, folder: Path, python: str, name: str) -> dict[str, float]:
    """Train the peer once, and return its figures."""
    labelled = case.data.take(np.flatnonzero(~case.data.sparse_labels.unlabelled))
    names, own = np.array(case.data.label_names), folder.parent / "model2vec" / name
    texts, test = (part.table.iloc[:, 0].tolist() for part in (labelled, case.test))
    tags = [names[row == 1].tolist() for row in labelled.labels]
    write_json(rows := folder / "rows.json", {"texts": texts, "tags": tags, "test": test})
    script, repository = (
        Path(__file__).with_name("model2vec_peer.py"),
        ENCODERS[case.encoder].repository,
    )
    subprocess.run(
        [python, script, repository, rows, own], check=True, capture_output=True, cwd=folder
    )
    stored = np.load(own / "out.npz")
    scores = pd.DataFrame(stored["scores"], columns=stored["labels"]).reindex(columns=names)
    return {
        "average_precision": metrics.average_precision(case.test.labels, scores.fillna(0)),
        "one_row_ms": 1000 * stored["seconds"][0],
        "rows_per_second": len(test) / stored["seconds"][1],
    }


def timed(case: Case, folder: Path, facts: dict[str, dict[str, object]]) -> dict[str, object]:
    """Time the case's files and ONNX Runtime by turns."""
    taggers = {name: lite.load(folder / f"{name}.tflite") for name in facts}
    peers = {"one thread": onnx(1), "one batch": onnx(2), "a batch on each core": onnx(1, 2)}
    routes: dict[str, Tagging] = {
        name: each.predict_labels for name, each in taggers.items()
    } | peers
    texts = case.test.table.iloc[:FILE_ROWS, 0].tolist()

    def row_by_row(tag: Tagging) -> object:
        return [tag([text]) for text in texts[:SINGLE_ROWS]]

    one = alternate({name: partial(row_by_row, tag) for name, tag in routes.items()}, ROUNDS)
    many = alternate({name: partial(tag, texts) for name, tag in routes.items()}, ROUNDS)

    def speed(*names: str) -> dict[str, float]:
        return {
            "one_row_ms": 1000 * min(map(one.__getitem__, names)) / SINGLE_ROWS,
            "rows_per_second": len(texts) / min(map(many.__getitem__, names)),
        }

    found: dict[str, object] = {"ONNX Runtime": speed(*peers)}
    for name, tagger in taggers.items():
        figure = metrics.average_precision(case.test.labels, tagger.predict_proba(case.test))
        sizes = {"megabytes": len(tagger.file.content) / 1e6, "average_precision": figure}
        found[name] = {**facts[name], **sizes, **speed(name)}
    return found


def main(store: Path, python: str, only: list[str]) -> None:
    """Train what the store lacks, and time everything unless `only` some cases are named."""
    figures = {}
    for name in only or CASES:
        (folder := store / name).mkdir(parents=True, exist_ok=True)
        facts = cached(folder / "trained.json", trained, case := CASES[name](), folder)
        figures[name] = {} if only else timed(case, folder, facts)
        if case.encoder in ENCODERS:
            figures[name]["model2vec"] = model2vec(case, folder, python, name)
    if not only:
        report("students", {"cases": figures}, "FOLDER", "PYTHON")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2], sys.argv[3:])
