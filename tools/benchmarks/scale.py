"""Time and memory as the rows grow: `python -m tools.benchmarks.scale FOLDER`. Takes 1 GB there."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from dela_tf.support.files import read_json
from tools.benchmarks.measure import report, run_dela

FEATURES, SHARD_ROWS = 10_000, 25_000
LABELS_PER_ROW, CUES_PER_LABEL, CUES_SHOWN, NOISE_FEATURES = 3, 10, 6, 12


def write_shards(folder: Path, rows: int, labels: int) -> Path:
    """LIBSVM shards. A row shows some of the features that mark its labels, and some at random."""
    cues = np.random.default_rng(0).integers(FEATURES, size=(labels, CUES_PER_LABEL))
    popularity = 1 / np.sqrt(np.arange(1, labels + 1))
    folder.mkdir(parents=True, exist_ok=True)
    for shard in range(rows // SHARD_ROWS):
        random = np.random.default_rng(shard + 1)
        tags = random.choice(labels, (SHARD_ROWS, LABELS_PER_ROW), p=popularity / popularity.sum())
        shown = random.integers(CUES_PER_LABEL, size=(*tags.shape, CUES_SHOWN))
        noise = random.integers(FEATURES, size=(SHARD_ROWS, NOISE_FEATURES))
        features = np.hstack([cues[tags[..., None], shown].reshape(SHARD_ROWS, -1), noise])
        lines = (
            f"{','.join(map(str, sorted(set(own))))} {':1 '.join(map(str, sorted(set(on))))}:1\n"
            for own, on in zip(tags.tolist(), features.tolist(), strict=True)
        )
        (folder / f"part-{shard}.svm").write_text("".join(lines))
    return folder


def train_and_predict(folder: Path, rows: int, labels: int) -> dict[str, Any]:
    """One streamed epoch and one prediction pass, each as a command of its own."""
    name = f"{rows}-rows-{labels}-labels"
    data, run = write_shards(folder / name, rows, labels), folder / f"{name}-run"
    train = run_dela("train", data, "--stream", "--epochs", 1, "--out", run, "--overwrite")
    predict = run_dela("predict", run, data, "--stream", "--out", folder / "labels.csv")
    scores = read_json(run / "run.json")["record"]["validation_metrics"]
    return {
        "rows": rows,
        "labels": labels,
        "train": train,
        "predict": predict,
        "average_precision": scores["average_precision"],
    }


if __name__ == "__main__":
    place = Path(sys.argv[1])
    report(
        "scale", {"runs": [train_and_predict(place, rows, 1000) for rows in (100_000, 1_000_000)]}
    )
