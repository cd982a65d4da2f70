"""Tag one row with a TFLite export: `python litert_client.py model.tflite '{"note": "hello"}'`.

It needs no TensorFlow; the light package in `export/lite` is enough.
"""

import json
import sys
from pathlib import Path

import numpy as np

from dela_tf import lite


def predict(path: Path, rows: list[object]) -> tuple[np.ndarray, list[list[str]]]:
    """Return the scores, (rows, labels), and each row's label names."""
    tagger = lite.load(path)  # A program that calls this often should keep the tagger.
    scores = tagger.predict_proba(rows)
    return scores, [
        np.compress(row, tagger.label_names_).tolist() for row in tagger.decision.apply(scores)
    ]


if __name__ == "__main__":
    print(predict(Path(sys.argv[1]), [json.loads(sys.argv[2])])[1][0])
