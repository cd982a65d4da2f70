"""The names of an export's signatures, and their outputs as NumPy computes them from scores."""

import numpy as np

from dela_tf.metrics.decisions import best_first, names_of
from dela_tf.run.predictor import Predictor

DEFAULT, TOP_K, SPARSE, EXAMPLES = "serving_default", "top_k", "sparse", "examples"
MONITORED = "monitored"  # The default's outputs, and `far`.
NAMED = {"predicted": "labels", "review": "review_labels"}  # Indicators, and their names.
USUAL_TOP_K = 5


def decided(model: Predictor, scores: np.ndarray) -> dict[str, np.ndarray]:
    """Return the default signature's outputs. Names are bytes, and are padded with b""."""
    rule = model.decision
    found = {"scores": scores, "predicted": rule.apply(scores)}
    if rule.review_thresholds is not None:
        found["review"] = rule.to_review(scores)
    for key in found.keys() & NAMED:
        chosen = names_of(found[key], scores, model.schema.label_names)
        found[NAMED[key]] = names = np.full((len(chosen), max([1, *map(len, chosen)])), b"", object)
        for padded, row in zip(names, chosen, strict=True):
            padded[: len(row)] = [name.encode() for name in row]
    return found


def best_labels(
    model: Predictor, scores: np.ndarray, k: int = USUAL_TOP_K
) -> dict[str, np.ndarray]:
    """Return the outputs of `top_k`, each (rows, k)."""
    best = best_first(scores)[:, :k].astype(np.int32)
    labels = np.array([name.encode() for name in model.schema.label_names], object)[best]
    return {"scores": np.take_along_axis(scores, best, 1), "indices": best, "labels": labels}
