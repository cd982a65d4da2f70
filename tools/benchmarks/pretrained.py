"""Pictures and text through pretrained encoders.

Run `python -m tools.benchmarks.pretrained FOLDER [CASE]...`.

Each case is one `dela train` on the raw file, scored once on its test file. It needs `DELA_DATA`,
and resumes from FOLDER.
"""

from pathlib import Path

import dela_tf
from tools.benchmarks.corpora import DATA
from tools.benchmarks.few_rows import tested
from tools.benchmarks.measure import run_cases, run_dela

TAGS, DEFAULT, TUNED = ("--label-list", "labels"), ("--encoder", "default"), ("--fine-tune",)
PICTURES = DATA / "pictures/corel5k/train.csv", DATA / "pictures/corel5k/test.csv"
SMALL = DATA / "text/banking_small.csv", DATA / "text/banking_test.csv"
BANKING = DATA / "text/banking_train.csv", DATA / "text/banking_test.csv"
SPANISH = DATA / "text/esp_train.csv", DATA / "text/esp_test.csv"
EMOTIONS = DATA / "tables/goemotions_train.tsv.xz", DATA / "tables/goemotions_dev.tsv"
REUTERS = DATA / "text/reuters_train.csv.xz", DATA / "text/reuters_test.csv.xz"
PROPOSALS = DATA / "text/proposals_train.csv.xz", DATA / "text/proposals_test.csv.xz"
BY_NUMBER = ("--no-header", "--label-list", "2", "--ignore", "3")
DESCRIBED = ("--label-descriptions", str(DATA / "text/banking_labels.csv"))
SIGLIP = (*TAGS, "--encoder", "siglip")
RIVALS = ("bce", "warp")
CASES: dict[str, tuple[tuple[Path, Path], tuple[str, ...]]] = {
    "corel5k, siglip": (PICTURES, SIGLIP),
    **{f"corel5k, siglip, {model}": (PICTURES, (*SIGLIP, "--model", model)) for model in RIVALS},
    "banking_small": (SMALL, (*TAGS, *DEFAULT)),
    "banking_train": (BANKING, (*TAGS, *DEFAULT, *DESCRIBED)),
    "esp, multilingual": (SPANISH, ("--label-count", "-6", "--encoder", "multilingual")),
    "banking_train, fine-tuned": (BANKING, (*TAGS, *DEFAULT, *DESCRIBED, *TUNED)),
    "goemotions": (
        EMOTIONS,
        (*BY_NUMBER, "--label-names", str(DATA / "tables/goemotions_labels.txt"), *DEFAULT),
    ),
    "reuters": (REUTERS, (*TAGS, *DEFAULT)),
    "proposals": (PROPOSALS, (*TAGS, *DEFAULT)),
    "proposals, no encoder": (PROPOSALS, (*TAGS, "--no-encoder")),
}
Figures = dict[str, float]


def measure(name: str, folder: Path) -> Figures:
    """Return the test figures, and the command's peak memory."""
    (train, test), flags = CASES[name]
    cost = run_dela("train", train, *flags, "--out", folder / name, "--overwrite")
    run = dela_tf.load(folder / name).trained_
    return {**tested(run, dela_tf.read(test, like=run.schema)), "peak_gb": cost["peak_gb"]}


if __name__ == "__main__":
    run_cases("pretrained", list(CASES), measure)
