"""The means over ten folds in Tables 2, 3 and 6 of Hang & Zhang (ICML 2022), to set beside ours."""

import csv
from pathlib import Path

from dela_tf.data import Dataset
from dela_tf.metrics import PAPER_METRICS


def figures(data: Dataset, model: str) -> dict[str, float] | None:
    """The paper's means for this model, if `data` has the name and the shape of one of its sets."""
    wanted = data.name.lower().removesuffix("-sparse"), model
    shape = f"{len(data)}x{len(data.feature_names)}x{len(data.label_names)}"
    lines = Path(__file__).with_name("paper_figures.csv").read_text("utf-8").splitlines()
    for row in csv.DictReader(lines):
        if (row["dataset"], row["model"]) == wanted and row["shape"] in ("", shape):
            return {metric: float(row[metric]) for metric in PAPER_METRICS if row[metric]}
    return None
