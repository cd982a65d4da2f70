"""Records the Keras model's answers in an export, and has a fresh process compare with them."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dela_tf.encoders.pretrained.embedding import EmbeddingEncoder
from dela_tf.errors import InputError, VerificationError
from dela_tf.files import PathLike
from dela_tf.layers.tensors import rows_per_batch
from dela_tf.metrics.decisions import best_first
from dela_tf.serving import checker, signatures, synthetic, tflite_check
from dela_tf.serving.servable import Servable

_CANDIDATE_ROWS, _CANDIDATE_ROWS_OF_A_NETWORK, _BATCH = 64, 6, 17
_TIME_LIMIT_SECONDS = 900


def write_checks(folder: Path, servable: Servable, names: Iterable[str], top_k: int) -> None:
    """Store synthetic requests at two batch sizes, and what Keras and NumPy answer to them."""
    candidates = min(_CANDIDATE_ROWS, max(2, rows_per_batch(servable.run.encoder.width)))
    if any(isinstance(part, EmbeddingEncoder) for part in servable.run.encoder.parts):
        candidates = _CANDIDATE_ROWS_OF_A_NETWORK
    inputs = servable.sample(candidates, gaps=True)
    scores = servable.scores(inputs).numpy()
    if not np.isfinite(scores).all():
        raise VerificationError("The model gives NaN or infinite scores; train it again.")
    clear_cut = _clear_cut(servable, scores, top_k)
    clear = np.argsort(~clear_cut, kind="stable")
    sure = clear_cut[clear]
    arrays: dict[str, Any] = {}
    for rows in (1, min(candidates, max(2, min(_BATCH, sure.sum())))):
        batch = {name: values[clear[:rows]] for name, values in inputs.items()}
        for name in names:
            expected = _expected(servable, scores[clear[:rows]], top_k, name == signatures.TOP_K)
            if not sure[:rows].all():
                expected = {"scores": expected["scores"]}
            for side, values in (("in", synthetic.request_for(name, batch)), ("out", expected)):
                arrays |= {f"{name}/{rows}/{side}/{k}": _storable(v) for k, v in values.items()}
    np.savez_compressed(folder / checker.CHECKS_FILE, allow_pickle=False, **arrays)


def _clear_cut(servable: Servable, scores: np.ndarray, top_k: int) -> np.ndarray:
    """The rows whose labels, and their order, no rounding error can change."""
    rule = servable.run.decision
    ordered = -np.sort(-scores, axis=1)
    shown = np.maximum(top_k, rule.apply(scores).sum(axis=1, keepdims=True))
    matters = np.arange(scores.shape[1] - 1) < shown
    margin = 2 * checker.TOLERANCE * np.minimum(1, 10 * abs(ordered[:, :-1])) + 1e-30
    near_tie = (matters & (-np.diff(ordered, axis=1) < margin)).any(axis=1)
    return ~near_tie & (abs(scores - rule.thresholds) > 2 * checker.TOLERANCE).all(axis=1)


def _expected(servable: Servable, scores: np.ndarray, k: int, ranked: bool) -> dict[str, Any]:
    names = [name.encode() for name in servable.run.schema.label_names]
    if ranked:
        best = best_first(scores)[:, :k]
        labels = np.array(names, dtype=object)[best]
        return {"scores": np.take_along_axis(scores, best, 1), "indices": best, "labels": labels}
    chosen = servable.run.decision.names(scores, servable.run.schema.label_names)
    width = max(1, *map(len, chosen))
    padded = [[name.encode() for name in row] + [b""] * (width - len(row)) for row in chosen]
    predicted = servable.run.decision.apply(scores)
    return {"scores": scores, "predicted": predicted, "labels": np.array(padded, dtype=object)}


def _storable(values: np.ndarray) -> np.ndarray:
    return (values + b".").astype("S") if values.dtype == object else values


def version_folders(base: Path) -> list[Path]:
    """The numbered folders that TF Serving would see, oldest first."""
    numbered = [path for path in base.iterdir() if path.name.isascii() and path.name.isdigit()]
    return sorted(numbered, key=lambda path: int(path.name))


def verify(path: PathLike) -> dict[str, Any]:
    """Check an export again: a version folder, the newest one under a base, or a TFLite file.

    Returns:
        `path`, `signatures` and `largest_difference`.

    Raises:
        VerificationError: It fails the check.
    """
    folder = Path(path)
    if folder.suffix == ".tflite" and folder.is_file():
        return tflite_check.verify(folder)
    if folder.is_dir() and not (folder / "assets.extra").exists():
        folder = [folder, *version_folders(folder)][-1]
    if not (folder / checker.CHECKS_FILE).is_file():
        raise InputError(f"{folder} is not a SavedModel from `dela export`; name one, or its base.")
    report = _check_in_a_new_process(folder)
    if problems := report.pop("problems"):
        raise VerificationError(f"The export failed its check: {'; '.join(problems[:3])}.")
    return {"path": folder, **report}


def _check_in_a_new_process(folder: Path) -> dict[str, Any]:
    # -P keeps the script's folder, and so this package's modules, off the path. It runs within
    # the export, whose path TensorFlow might take for a pattern.
    command = [sys.executable, "-P", checker.__file__, "."]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_TIME_LIMIT_SECONDS)
        report = json.loads(done.stdout.splitlines()[-1])
    except subprocess.TimeoutExpired:
        report = {"problems": [f"it gave no answer in {_TIME_LIMIT_SECONDS} seconds"]}
    except (IndexError, ValueError):
        report = {"problems": [f"the checking process died with status {done.returncode}"]}
    return report
