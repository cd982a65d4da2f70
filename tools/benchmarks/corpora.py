"""The text files in `DELA_DATA` that several benchmarks read."""

import os
from collections.abc import Mapping
from pathlib import Path

import dela_tf
from dela_tf import Dataset

DATA = Path(os.environ["DELA_DATA"])
_TAGS = {"label_list": "labels"}
# The training file, the test file, and how to read them.
FILES: dict[str, tuple[str, str, Mapping[str, object]]] = {
    "banking_train": ("text/banking_train.csv", "text/banking_test.csv", _TAGS),
    "esp": ("text/esp_train.csv", "text/esp_test.csv", {"label_count": -6}),
    "reuters": ("text/reuters_train.csv.xz", "text/reuters_test.csv.xz", _TAGS),
    "goemotions": (
        "tables/goemotions_train.tsv.xz",
        "tables/goemotions_dev.tsv",
        {"header": False, "label_list": "2", "ignore": "3"},
    ),
    "makupalat": ("text/makupalat_train.csv.xz", "text/makupalat_test.csv.xz", _TAGS),
}


def corpus(name: str, **options: object) -> tuple[Dataset, Dataset]:
    """Return the training rows and the test rows."""
    training, testing, reading = FILES[name]
    data = dela_tf.read(DATA / training, **reading, **options)  # type: ignore[arg-type]
    return data, dela_tf.read(DATA / testing, like=data.schema)
