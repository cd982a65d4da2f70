"""Writes what a release stores, for `tests/stored`: `python -m tools.release.pin_release NAME`.

Run it once, with the released code. Every large weight is replaced by repeats of its own first
values, so that the archive is small although no two weights are alike.
"""

import contextlib
import pickle
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import dela_tf
from dela_tf import Classifier, experiments, models, serving
from dela_tf.support.files import write_json
from tests import tiny_encoders
from tests.samples import matrix_task, table_task, tickets
from tests.stored.cases import Training

STORED = Path(__file__).parents[2] / "tests" / "stored"
_PERIOD, _LARGEST_KEPT = 127, 1000
_SMALL: dict[str, dict[str, Any]] = {
    "auto": {"networks": 1, "epochs": 2},
    "kernel-ridge": {"frequencies": 32},
    "cnn-rnn": {"state_width": 16},
    "clif": {"depth": 1, "embedding_dim": 8},
}
_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "dela-candidates": ("dela", {"candidates": True}),
    "cca-deep": ("cca", {"deep": True}),
    "dela-direct": ("dela", {"direct_share": 0.3}),
    "dela-votes": ("dela", {"shortlist": 2, "standardise": True, "votes": 2}),
}
_TICKETS = {"label_list": "tags", "blank_is_no": True}
_ALONE = {"direct_path": False}
_RUNS = {
    "columns": Training(
        "tickets.csv",
        {**_TICKETS, "date": "opened", "category_list": "products", "hierarchy": "/"},
        {"min_precision": 0.6, "min_recall": 0.6},
    ),
    "votes": Training("tickets.csv", _TICKETS, {"options": {"shortlist": 2, "votes": 2}}),
    "encoders": Training(
        "pictures/table.csv",
        {"label_list": "tags", "image": "photo"},
        {"encoder": ["text", "picture"]},
    ),
    "few-rows": Training(
        "pictures/table.csv",
        {"label_list": "tags", "ignore": "photo"},
        {"encoder": "text", "epochs": None},
    ),
}
_CHECKPOINTS = {
    "repeats": Training("tickets.csv", {**_TICKETS, "ignore": "email"}, {"options": _ALONE}),
    "groups": Training("tickets.csv", {**_TICKETS, "group": "email"}, {"options": _ALONE}),
    "linear": Training("tickets.csv", _TICKETS, {}),
    "streamed": Training("tickets.csv", {**_TICKETS, "ignore": "email"}, {}, streamed=True),
    "fine-tuning": Training(
        "pictures/table.csv",
        {"label_list": "tags", "ignore": "photo"},
        {
            "encoder": "text",
            "fine_tune": True,
            "options": {"fine_tune_epochs": 2, "fine_tune_precision": "float32"},
        },
    ),
}
_SEARCH = Training("tickets.csv", {**_TICKETS, "ignore": "email"}, {})


def signatures(version: Path) -> dict[str, Any]:
    """The type and shape of every input and output of an export."""

    def described(specs: dict[str, Any]) -> dict[str, Any]:
        return {name: [s.dtype.name, s.shape.rank] for name, s in specs.items()}

    return {
        name: {
            "inputs": described(function.structured_input_signature[1]),
            "outputs": described(function.structured_outputs),
        }
        for name, function in tf.saved_model.load(str(version)).signatures.items()
    }


def _repeated(values: np.ndarray) -> np.ndarray:
    large = values.dtype.kind == "f" and values.size > _LARGEST_KEPT
    return np.resize(values.ravel()[:_PERIOD], values.shape) if large else values


def _shrink(model: keras.Model) -> None:
    model.set_weights([_repeated(weight) for weight in model.get_weights()])


def _shrink_checkpoint(path: Path) -> None:
    arrays: dict[str, Any] = {name: _repeated(values) for name, values in np.load(path).items()}
    np.savez(path, **arrays)


def _keras_files(folder: Path, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    scores, plain = {}, {name: (name, _SMALL.get(name, {})) for name in models.names()}
    for title, (name, options) in (plain | _VARIANTS).items():
        model = models.create(name, y.shape[1], seed=0, **options)
        model.compile(keras.optimizers.Adam(2e-3))
        model.fit(x, y, epochs=2, verbose=0)
        _shrink(model)
        for variable in model.optimizer.variables:
            variable.assign(_repeated(variable.numpy()))
        model.save(folder / f"{title}.keras")
        scores[f"{title}.keras"] = model(x[:8]).numpy()
    return scores


def _checkpoint(folder: Path, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    """The scores of a run that is resumed with no epoch left, and its losses with one more."""
    path = folder / "checkpoint.npz"
    Classifier(epochs=2, random_state=0).fit(x, y, checkpoint=path)
    _shrink_checkpoint(path)

    def resumed(epochs: int) -> Classifier:
        copy = shutil.copy(path, folder.with_name("copy.npz"))
        return Classifier(epochs=epochs, random_state=0).fit(x, y, checkpoint=copy, resume=True)

    return {
        "checkpoint": resumed(2).predict_proba(x[:8]),
        "checkpoint-losses": np.array(resumed(3).history_["loss"]),
    }


def _write_tables() -> None:
    """Write tickets with repeats, addresses and rare categories, and pictures with captions."""
    table, random = tickets(260, contacts=True), np.random.default_rng(0)
    table["tags"] = table["tags"].str.replace("billing", "money/billing")
    table["opened"] = (np.datetime64("2024-01-01") + random.integers(99, size=260)).astype(str)
    table["products"] = ["|".join(random.choice(list("abcde"), 2)) for _ in table.index]
    table["plan"] = ["rare", *random.choice(["free", "plus", "team"], 259)]
    pd.concat([table, table[-60:]]).to_csv("tickets.csv", index=False)
    pictures = pd.read_csv(path := tiny_encoders.write_picture_task(Path("pictures"), 60))
    pictures.assign(note=table_task(60)[0]["note"]).to_csv(path, index=False)
    tiny_encoders.write_text_preset("text")
    tiny_encoders.write_picture_preset("picture")


def _trainings() -> dict[str, np.ndarray]:
    """Write RUNs, exports, checkpoints and a search of the tables in the current folder."""
    expected = {}
    for name, case in _RUNS.items():
        _shrink((classifier := case.classifier().fit(case.data())).model_)
        classifier.save(name)
        expected[name] = classifier.predict_proba(rows := case.rows(classifier))
        expected[f"{name}-predicted"] = classifier.predict(rows)
        serving.export_saved_model(classifier, f"{name}-x")
        serving.export_tflite(classifier, f"{name}.tflite")
    for name, case in _CHECKPOINTS.items():
        (folder := Path("checkpoints", name)).mkdir(parents=True)
        case.classifier().fit(case.data(), checkpoint=folder / "checkpoint.npz")
        for path in folder.iterdir():
            _shrink_checkpoint(path)
        classifier = case.resumed(folder, epochs=2)
        expected[f"checkpoints/{name}"] = classifier.predict_proba(case.rows(classifier))
        if not classifier.fine_tune:
            losses = case.resumed(folder, epochs=3).history_["loss"]
            expected[f"checkpoints/{name}-losses"] = np.array(losses)
    data = dela_tf.read(_SEARCH.file, **_SEARCH.reading)
    found = experiments.tune(_SEARCH.classifier(), data, "search", trials=2, refit=False)
    expected["search"] = np.array([trial.score for trial in found.trials])
    cases = {"runs": _RUNS, "checkpoints": _CHECKPOINTS, "searches": {"search": _SEARCH}}
    write_json("cases.json", {k: {n: vars(c) for n, c in v.items()} for k, v in cases.items()})
    return expected


def write(folder: Path) -> None:
    """Write the files, the rows to score, and the scores that they must give."""
    (x, y), (table, tags) = matrix_task(rows=120, features=8, labels=4), table_task(rows=200)
    table["code"] = table["note"].str.replace(" ", "")
    expected, served = _keras_files(folder, x, y) | _checkpoint(folder, x, y), {}
    runs = {
        "matrix": (Classifier(epochs=2, max_features=6, random_state=0).fit(x, y), x[:8]),
        "table": (
            Classifier(epochs=2, text=["note", "code"], random_state=0).fit(table, tags),
            table[:8],
        ),
        "auto": (Classifier("auto", options=_SMALL["auto"], random_state=0).fit(x, y), x[:8]),
    }
    for name, (classifier, rows) in runs.items():
        _shrink(classifier.model_)
        classifier.save(folder / name)
        expected[name] = classifier.predict_proba(rows)
        if name != "auto":
            served[name] = signatures(serving.export_saved_model(classifier, folder / f"{name}-x"))
    serving.export_tflite(runs["table"][0], folder / "table.tflite")
    (folder / "table.pickle").write_bytes(pickle.dumps(runs["table"][0]))
    table[:8].to_json(folder / "table.jsonl", orient="records", lines=True)
    np.savez(folder / "rows.npz", X=x, Y=y)
    with contextlib.chdir(folder):  # So that no stored path leads outside it.
        _write_tables()
        expected |= _trainings()
    np.savez(folder / "expected.npz", **expected)  # type: ignore[arg-type]
    write_json(folder / "interface.json", {"signatures": served})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (place := Path(scratch, "release")).mkdir()
        write(place)
        shutil.make_archive(str(STORED / f"release-{sys.argv[1]}"), "xztar", place)
