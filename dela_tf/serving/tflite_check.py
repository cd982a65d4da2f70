"""Runs a TFLite file in LiteRT and compares it with the Keras model."""

import hashlib
import statistics
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from dela_tf.encoders.base import Arrays
from dela_tf.lite.file import interpreter_class
from dela_tf.metrics import judge
from dela_tf.serving.checker import TOLERANCE
from dela_tf.serving.servable import Servable
from dela_tf.support.errors import InputError, VerificationError
from dela_tf.support.files import read_json

Standard: TypeAlias = Literal["exact", "close", "finite"]
# Quantisation moves scores, but a mean change of this size means that the file is broken.
_QUANTIZED_MEAN_TOLERANCE = 0.05
# Float32 rounding adds up over an encoder's many layers, and the pooling then magnifies it.
_ENCODER_TOLERANCE = 5e-4
_TIMED_CALLS, _TIMED_SECONDS = 50, 1.0
_REPLAY_TOLERANCE = 1e-2  # Quantised kernels round differently from one processor to another.


def _runner(content: bytes) -> Any:
    return interpreter_class()(model_content=content).get_signature_runner()


def _probe(content: bytes) -> np.ndarray:
    """Return the scores (2, labels) of a row of zeros and a row of ones."""
    run, inputs = _runner(content), {}
    for name, details in run.get_input_details().items():
        row = np.zeros(details["shape"][1:], details["dtype"])
        inputs[name] = np.stack([row, np.ones_like(row)])
    return run(**inputs)["scores"]


def scores_of(content: bytes, batches: Iterable[Arrays]) -> np.ndarray:
    """Return the file's scores for batches of its inputs, (rows, labels)."""
    run = _runner(content)
    return np.concatenate([run(**inputs)["scores"] for inputs in batches])


def _tolerance(input_names: Iterable[str]) -> float:
    has_encoder = any(name.endswith(("ids", "pixels")) for name in input_names)
    return _ENCODER_TOLERANCE if has_encoder else TOLERANCE


def record(content: bytes) -> dict[str, Any]:
    """What `verify` later compares with, from a file that has passed `check`."""
    return {"sha256": hashlib.sha256(content).hexdigest(), "probe_scores": _probe(content)}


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
    change = float(abs(_probe(content) - expected).max())
    if not change <= (_REPLAY_TOLERANCE if stored["quantize"] else _tolerance(stored["inputs"])):
        raise VerificationError(f"{path} now gives scores that differ by {change:.2g}.")
    return {"path": path, "signatures": ["serving_default"], "largest_difference": change}


def check(
    content: bytes,
    servable: Servable,
    batches: Iterable[tuple[Arrays, np.ndarray]],
    y: np.ndarray | None,
    standard: Standard,
) -> dict[str, Any]:
    """Compare on `batches` of (the file's inputs, Keras' scores), whole and at batch 1."""
    expected, actual, decision = [], [], servable.run.decision
    try:
        run = _runner(content)
        for features, scores in batches:
            row, rest = ({k: v[s] for k, v in features.items()} for s in (slice(1), slice(1, None)))
            outputs = [run(**part) for part in (row, rest)[: len(scores)]]
            expected.append(scores)
            actual += [output["scores"] for output in outputs]
            for output in outputs:
                rules = {"predicted": decision.apply, "review": decision.to_review}
                if any(
                    (output[k] != rules[k](output["scores"])).any() for k in rules if k in output
                ):
                    raise VerificationError("its labels do not follow from its scores")
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:
        raise VerificationError(f"The TFLite file failed its check: {error}.") from None
    before, after = np.concatenate(expected), np.concatenate(actual)
    change = abs(after - before)
    passes = {
        "exact": change.max() <= _tolerance(row) * max(1, abs(before).max()),
        "close": change.mean() <= _QUANTIZED_MEAN_TOLERANCE * max(1, abs(before).max()),
        "finite": np.isfinite(after).all(),
    }
    if not passes[standard]:
        raise VerificationError(
            f"The TFLite file failed its check: it differs from Keras by {change.max():.2g}."
        )
    times: list[float] = []
    while len(times) < _TIMED_CALLS and sum(times) < _TIMED_SECONDS:
        started = time.perf_counter()
        run(**row)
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
