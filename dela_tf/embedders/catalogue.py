"""The pretrained encoders that we have tested, and the place of their cached embeddings."""

from pathlib import Path
from typing import NamedTuple

from dela_tf.data.tables.columns import IMAGE, WORDS
from dela_tf.support.files import cache_folder


class Entry(NamedTuple):
    """One model on the Hugging Face hub. `rows_per_second` was measured on two CPU cores."""

    kind: str
    repository: str
    revision: str
    megabytes: int
    rows_per_second: int
    licence: str
    use: str


ENCODERS = {
    "minilm": Entry(
        WORDS,
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        91,
        416,
        "Apache-2.0",
        "English text. The default for it.",
    ),
    "multilingual": Entry(
        WORDS,
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        471,
        199,
        "Apache-2.0",
        "Text in about 50 languages. The default for any but English.",
    ),
    "resnet18": Entry(
        IMAGE,
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        47,
        32,
        "Apache-2.0",
        "Pictures, quickly or on a phone.",
    ),
    "dinov2": Entry(
        IMAGE,
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        88,
        10,
        "Apache-2.0",
        "Pictures, accurately. The default for pictures.",
    ),
    "siglip": Entry(
        IMAGE,
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        813,
        5,
        "Apache-2.0",
        "Pictures, from the tags' English names. The default with --label-descriptions.",
    ),
}
DEFAULTS = {WORDS: "minilm", IMAGE: "dinov2"}
MULTILINGUAL, FOR_DESCRIBED_PICTURES = "multilingual", "siglip"


def embeddings_folder() -> Path:
    """Return the folder of the cached embeddings, which is safe to delete."""
    return cache_folder() / "embeddings"
