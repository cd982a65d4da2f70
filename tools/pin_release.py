"""Writes what a release stores, for `tests/stored`: `python -m tools.pin_release NAME`.

Run it once, with the released code. Every large weight is replaced by repeats of its own first
values, so that the archive is small although no two weights are alike.
"""

import inspect
import pickle
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import typer

from dela_tf import Classifier, models, serving
from dela_tf.cli.main import app
from dela_tf.files import write_json
from tests.samples import matrix_task, table_task
from tools.reference_page import MODULES

STORED = Path(__file__).parents[1] / "tests" / "stored"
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
}


def _parameters(function: Any) -> list[list[str]]:
    return [[p.name, p.kind.name] for p in inspect.signature(function).parameters.values()]


def _members(cls: type) -> dict[str, list[list[str]] | None]:
    """The constructor and the public members that this package defines."""
    found: dict[str, list[list[str]] | None] = {}
    for owner in (c for c in cls.__mro__ if c.__module__.startswith("dela_tf")):
        for name in (n for n in vars(owner) if n == "__init__" or not n.startswith("_")):
            member = inspect.getattr_static(cls, name)
            if isinstance(member, property):
                found[name] = None
            elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
                found[name] = _parameters(getattr(cls, name))
    return found


def interface() -> dict[str, Any]:
    """Every command with its arguments and flags, and every public name with its parameters."""
    commands = {
        name: {
            "arguments": [p.required for p in command.params if p.param_type_name == "argument"],
            "flags": {
                flag: p.is_flag
                for p in command.params
                if p.param_type_name == "option"
                for flag in p.opts + p.secondary_opts
            },
        }
        for name, command in typer.main.get_command(app).commands.items()  # type: ignore[attr-defined]
    }
    names: dict[str, list[list[str]] | None] = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            member, path = getattr(module, name), f"{module.__name__}.{name}"
            names[path] = _parameters(member) if inspect.isfunction(member) else None
            if inspect.isclass(member):
                names |= {f"{path}.{key}": value for key, value in _members(member).items()}
    options = {name: sorted(models.get(name).options()) for name in models.names()}
    return {"commands": commands, "names": names, "model_options": options}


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
    arrays: dict[str, Any] = {name: _repeated(values) for name, values in np.load(path).items()}
    np.savez(path, **arrays)

    def resumed(epochs: int) -> Classifier:
        copy = shutil.copy(path, folder.with_name("copy.npz"))
        return Classifier(epochs=epochs, random_state=0).fit(x, y, checkpoint=copy, resume=True)

    return {
        "checkpoint": resumed(2).predict_proba(x[:8]),
        "checkpoint-losses": np.array(resumed(3).history_["loss"]),
    }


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
    np.savez(folder / "expected.npz", **expected)  # type: ignore[arg-type]
    write_json(folder / "interface.json", {**interface(), "signatures": served})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (place := Path(scratch, "release")).mkdir()
        write(place)
        shutil.make_archive(str(STORED / f"release-{sys.argv[1]}"), "xztar", place)
