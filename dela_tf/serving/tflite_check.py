"""Runs a TFLite file in LiteRT and compares it with the Keras model."""

import hashlib
import statistics
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dela_tf.errors import InputError, VerificationError
from dela_tf.files import read_json
from dela_tf.metrics import judge
from dela_tf.serving.checker import TOLERANCE
from dela_tf.serving.servable import Servable

# Quantisation moves scores, but a mean change of this size means that the file is broken.
_QUANTIZED_MEAN_TOLERANCE = 0.05
_TIMED_CALLS = 50
_REPLAY_TOLERANCE = 1e-2  # Quantised kernels round differently from one processor to another.


def interpreter_class() -> Any:
    """LiteRT's interpreter, or an error that says how to get it."""
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        raise InputError(
            "A TFLite file is checked with the package ai-edge-litert; install the `tflite` extra."
        ) from None
    return Interpreter


def _runner(content: bytes) -> Any:
    return interpreter_class()(model_content=content).get_signature_runner()


def _probe(content: bytes, shape: list[int]) -> np.ndarray:
    """The scores (2, labels) of a row of zeros and a row of ones."""
    return _runner(content)(features=np.stack([np.zeros(shape, "f"), np.ones(shape, "f")]))[
        "scores"
    ]


def record(content: bytes, shape: list[int]) -> dict[str, Any]:
    """What `verify` later compares with, from a file that has passed `check`."""
    return {"sha256": hashlib.sha256(content).hexdigest(), "probe_scores": _probe(content, shape)}


def verify(path: Path) -> dict[str, Any]:
    """Check that a file is the one that passed `check`, and that it still gives its answers."""
    sidecar, content = path.with_suffix(".tflite.json"), path.read_bytes()
    try:
        stored = read_json(sidecar)
        checksum, expected = stored["check"]["sha256"], stored["check"]["probe_scores"]
    except (OSError, ValueError, KeyError):
        raise InputError(f"{sidecar} is missing or damaged; keep it beside the model.") from None
    if hashlib.sha256(content).hexdigest() != checksum:
        raise VerificationError(f"{path} is not the file that was exported; export it again.")
    change = float(abs(_probe(content, stored["inputs"]["features"]["shape"][1:]) - expected).max())
    if not change <= (_REPLAY_TOLERANCE if stored["quantize"] else TOLERANCE):
        raise VerificationError(f"{path} now gives scores that differ by {change:.2g}.")
    return {"path": path, "signatures": ["serving_default"], "largest_difference": change}


def check(
    content: bytes,
    servable: Servable,
    batches: Iterable[tuple[np.ndarray, np.ndarray]],
    y: np.ndarray | None,
    exact: bool,
) -> dict[str, Any]:
    """Compare on `batches` of (the file's input, Keras' scores), whole and at batch 1."""
    expected, actual = [], []
    try:
        run = _runner(content)
        for features, scores in batches:
            row = features[:1]
            outputs = [run(features=part) for part in (row, features[1:]) if len(part)]
            expected.append(scores)
            actual += [output["scores"] for output in outputs]
            for output in outputs:
                if (output["predicted"] != servable.run.decision.apply(output["scores"])).any():
                    raise VerificationError("its labels do not follow from its scores")
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:
        raise VerificationError(f"The TFLite file failed its check: {error}.") from None
    before, after = np.concatenate(expected), np.concatenate(actual)
    change = abs(after - before)
    if not (change.max() <= TOLERANCE if exact else change.mean() <= _QUANTIZED_MEAN_TOLERANCE):
        raise VerificationError(
            f"The TFLite file failed its check: it differs from Keras by {change.max():.2g}."
        )
    times = []
    for _ in range(_TIMED_CALLS):
        started = time.perf_counter()
        run(features=row)
        times.append(time.perf_counter() - started)
    report: dict[str, Any] = {
        "latency_ms": 1000 * statistics.median(times),
        "rows": len(before),
        "largest_difference": float(change.max()),
        "mean_difference": float(change.mean()),
    }
    if y is not None:
        pairs = (("keras", before), ("tflite", after))
        report["metrics"] = {
            name: judge(y, scores, servable.run.decision) for name, scores in pairs
        }
    return report
