"""Sizes, accuracy and speed of every export of a corel5k model.

Run `python -m tools.benchmarks.tflite_speed`.
"""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from dela_tf import Classifier, datasets, metrics, serving
from dela_tf.data import protocol_folds
from dela_tf.data.matrices import dense_array
from dela_tf.serving.tflite import QUANTIZATIONS
from tools.benchmarks import literal
from tools.benchmarks.measure import alternate, report

BATCH, ROUNDS = 256, 7
Scorer = Callable[[np.ndarray], np.ndarray]


def lite_scorer(path: Path) -> Scorer:
    """Scores through LiteRT, on its default of one thread."""
    run = Interpreter(str(path)).get_signature_runner()
    return lambda x: run(features=x)["scores"]


def measure(folder: Path) -> dict[str, Any]:
    """Train on the first fold, and compare every form on its test rows."""
    data = datasets.load("corel5k")
    train, validation, test = map(data.take, protocol_folds(len(data))[0])
    classifier = Classifier(random_state=0).fit(train, validation_data=validation)
    model, encoder = classifier.model_.network, classifier.trained_.encoder
    assert model is not None
    per_label = tf.function(lambda x: literal.predict(model, encoder({"features": x})))
    one_pass = tf.function(lambda x: model(encoder({"features": x})))
    version = serving.export_saved_model(classifier, folder)
    loaded = tf.saved_model.load(str(version))
    scorers: dict[str, Scorer] = {
        "literal": lambda x: per_label(x).numpy(),
        "keras": lambda x: one_pass(x).numpy(),
        "savedmodel": lambda x: loaded.signatures["serving_default"](features=x)["scores"].numpy(),
    }
    sizes = {"savedmodel": sum(p.stat().st_size for p in version.rglob("*") if p.is_file())}
    for quantize in (None, *QUANTIZATIONS):
        name = f"tflite {quantize or 'float32'}"
        written = serving.export_tflite(classifier, folder / name, quantize=quantize, data=train)
        scorers[name], sizes[name] = lite_scorer(written["path"]), written["bytes"]

    x, expected = dense_array(test.x), classifier.predict_proba(test)
    one, many = (
        alternate({k: functools.partial(f, x[:rows]) for k, f in scorers.items()}, ROUNDS, 0.15)
        for rows in (1, BATCH)
    )
    forms = {}
    for name, scorer in scorers.items():
        scores = scorer(x)
        forms[name] = {
            "megabytes": sizes[name] / 1e6 if name in sizes else None,
            "largest_difference": abs(scores - expected).max(),
            "average_precision": metrics.average_precision(test.labels, scores),
            "one_row_ms": 1000 * one[name],
            "speedup": one["literal"] / one[name],
            "rows_per_second": BATCH / many[name],
        }
    return {"forms": forms}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report("exports", measure(Path(scratch)))
