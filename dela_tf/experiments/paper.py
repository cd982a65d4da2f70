"""The mean figures that Hang & Zhang (ICML 2022) report, to set beside ours."""

from functools import cache
from pathlib import Path
from typing import Any

from dela_tf.data import Dataset
from dela_tf.files import read_json


@cache
def _reported() -> dict[str, Any]:
    return read_json(Path(__file__).with_name("paper_figures.json"))


def figures(data: Dataset, model: str) -> dict[str, float] | None:
    """The paper's means for this model, if `data` has the name and the shape of one of its sets."""
    name = data.name.lower().removesuffix("-sparse")
    entry = _reported()["datasets"].get(name)
    shape = [len(data), len(data.feature_names), len(data.label_names)]
    if entry is None or model not in entry["models"] or entry.get("shape", shape) != shape:
        return None
    return dict(zip(_reported()["metrics"], entry["models"][model], strict=False))
