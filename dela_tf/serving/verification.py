"""Records the Keras model's answers in an export, and has a fresh process compare with them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dela_tf.encoders.embedding import EmbeddingEncoder
from dela_tf.layers.tensors import rows_per_batch
from dela_tf.lite.signatures import TOP_K, best_labels, decided
from dela_tf.serving import checker, requests, tflite_check
from dela_tf.serving.servable import Servable
from dela_tf.support import check_process, remote
from dela_tf.support.errors import InputError, VerificationError
from dela_tf.support.files import PathLike

_CANDIDATE_ROWS, _CANDIDATE_ROWS_OF_A_NETWORK, _BATCH = 64, 6, 17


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
            run, own = servable.run, scores[clear[:rows]]
            expected = best_labels(run, own, top_k) if name == TOP_K else decided(run, own)
            if not sure[:rows].all():
                expected = {"scores": expected["scores"]}
            for side, values in (("in", requests.request_for(name, batch)), ("out", expected)):
                arrays |= {f"{name}/{rows}/{side}/{k}": _storable(v) for k, v in values.items()}
    np.savez_compressed(folder / checker.CHECKS_FILE, allow_pickle=False, **arrays)


def _clear_cut(servable: Servable, scores: np.ndarray, top_k: int) -> np.ndarray:
    """The rows whose labels, and their order, no rounding error can change."""
    rule = servable.run.decision
    ordered = -np.sort(-scores, axis=1)
    shown = np.maximum(
        top_k, (rule.apply(scores) | rule.to_review(scores)).sum(axis=1, keepdims=True)
    )
    matters = np.arange(scores.shape[1] - 1) < shown
    margin = 2 * checker.TOLERANCE * np.minimum(1, 10 * abs(ordered[:, :-1])) + 1e-30
    near_tie = (matters & (-np.diff(ordered, axis=1) < margin)).any(axis=1)
    cuts = np.stack([cut for cut in (rule.thresholds, rule.review_thresholds) if cut is not None])
    return ~near_tie & (abs(scores[:, None] - cuts) > 2 * checker.TOLERANCE).all(axis=(1, 2))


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
    folder = remote.local(path, is_model=True)
    if folder.suffix == ".tflite" and folder.is_file():
        return tflite_check.verify(folder)
    if folder.is_dir() and not (folder / "assets.extra").exists():
        folder = [folder, *version_folders(folder)][-1]
    if not (folder / checker.CHECKS_FILE).is_file():
        raise InputError(f"{folder} is not a SavedModel from `dela export`; name one, or its base.")
    report = check_process.check_in_a_new_process(folder)
    if problems := report.pop("problems"):
        raise VerificationError(f"The export failed its check: {'; '.join(problems[:3])}.")
    return {"path": folder, **report}
