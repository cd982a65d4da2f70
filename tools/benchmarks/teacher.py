"""Students of a language model, whose stored answers a server on loopback replays.

Run `python -m tools.benchmarks.teacher FOLDER [CASE]...`.

It needs `DELA_DATA`, and resumes from FOLDER. The answers are model-labelled. Every figure is
taken against people's labels, on rows that no model here was trained on.
"""

import json
import subprocess
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import dela_tf
from dela_tf import Classifier, labelling
from dela_tf.data import read_together
from dela_tf.data.labels import Labels
from dela_tf.data.tables.privacy import masked
from dela_tf.run.run import Run
from tests import mock_teacher
from tools.benchmarks.corpora import DATA
from tools.benchmarks.few_rows import DRAWS, Figures, tested
from tools.benchmarks.measure import dela_command, run_cases

DESCRIPTIONS, TEST = DATA / "text/banking_labels.csv", DATA / "text/banking_test.csv"
EMOTIONS_TAUGHT, EMOTIONS_TEST, ASKED_SHARE = 2000, 2000, 0.2


def table(name: str) -> pd.DataFrame:
    """Read a file's cells as text."""
    return pd.read_csv(DATA / name, dtype=str, keep_default_na=False)


@contextmanager
def replaying(rows: pd.DataFrame) -> Iterator[str]:
    """Serve the `labels` of these rows, and give the endpoint. A blank is a refusal."""
    answers = dict(
        zip((masked(text).strip() for text in rows["text"]), rows["labels"], strict=True)
    )

    def answer(request: object) -> object:
        if not (tags := answers[mock_teacher.row_in(request)]):
            return mock_teacher.completion(None, refusal="failed")
        return [] if tags == "[]" else tags.split("|")

    with mock_teacher.serving(answer, records=False) as server:
        yield server.url


def taught(rows: pd.DataFrame, descriptions: Path | list[str], out: Path) -> Path:
    """Label the rows' texts through `teach`."""
    rows[["text"]].to_csv(texts := out.with_stem(f"{out.stem}-texts"), index=False)
    with replaying(rows) as endpoint:
        teacher = labelling.Teacher(endpoint, "replayed")
        labelling.teach(texts, teacher, out, label_descriptions=descriptions)
    return out


def trained(files: Sequence[Path], descriptions: Path | list[str], seed: int = 0) -> Run:
    """Train as `dela train FILES --label-descriptions` does."""
    data = read_together(files, label_descriptions=descriptions)
    return Classifier(random_state=seed).fit(data).trained_


def judged(run: Run, test: Path) -> Figures:
    """Return the run's figures on a file of people's labels."""
    return tested(run, dela_tf.read(test, like=run.schema))


def banking_file(folder: Path, is_written: bool) -> Path:
    """Return the teacher's answers for the training messages, or the rows that it wrote."""
    if not is_written:
        return taught(table("teacher/banking_train.csv"), DESCRIPTIONS, folder / "banking.csv")
    rows = table("teacher/banking_written.csv").assign(label_source="model:replayed")
    rows.to_csv(path := folder / "written.csv", index=False)
    return path


def banking(is_written: bool, folder: Path) -> Figures:
    """Train on the teacher's rows alone, and keep the run."""
    (run := trained([banking_file(folder, is_written)], DESCRIPTIONS)).save(
        folder / f"run-{is_written}"
    )
    return judged(run, TEST)


def banking_with_people(is_written: bool, folder: Path) -> Figures:
    """Add 50 of people's rows to the teacher's, and return the means over the draws."""
    found, teacher = [], banking_file(folder, is_written)
    for draw in range(DRAWS):
        people = table("text/banking_train.csv").sample(50, random_state=draw)
        people.to_csv(path := folder / "people.csv", index=False)
        found.append(judged(trained([teacher, path], DESCRIPTIONS), TEST))
    return pd.DataFrame(found).mean().to_dict()


def emotions(folder: Path) -> dict[str, Figures]:
    """Train on GPT-4's rows, on people's, and on both, and return the means over the draws."""
    rows = table("teacher/goemotions_dev.csv").sample(frac=1, random_state=0)
    people = rows[["text", "human_labels"]].rename(columns={"human_labels": "labels"})
    names = sorted({tag for tags in people["labels"] for tag in tags.split("|")})
    people[-EMOTIONS_TEST:].to_csv(test := folder / "emotions-test.csv", index=False)
    teacher = taught(rows[:EMOTIONS_TAUGHT], names, folder / "emotions.csv")
    found = [{"case": "teacher", **judged(trained([teacher], names), test)}]
    for size in (50, 200):
        for draw in range(DRAWS):
            own = people[:EMOTIONS_TAUGHT].sample(size, random_state=draw)
            own.to_csv(path := folder / "emotions-people.csv", index=False)
            pool = folder / "emotions-texts.csv"  # People alone get the same texts, unlabelled.
            for case, files in (
                (f"{size} people", [path, pool]),
                (f"both, {size}", [teacher, path]),
            ):
                found.append({"case": case, **judged(trained(files, names, draw), test)})
    return pd.DataFrame(found).groupby("case", sort=False).mean().to_dict("index")


def asking(folder: Path) -> Figures:
    """Pass a share of the test rows to the teacher, by the command."""
    if not (run := folder / "run-False").exists():
        banking(False, folder)
    with replaying(table("teacher/banking_test.csv")) as endpoint:
        flags = ("--ask", ASKED_SHARE, "--endpoint", endpoint, "--teacher", "replayed", "--json")
        command = dela_command("predict", run, TEST, *flags, "--keep", folder / "asked.csv")
        printed = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    test = dela_tf.read(TEST, label_list="labels", label_descriptions=DESCRIPTIONS)
    tags = Labels.from_tags([row["labels"] for row in printed["predictions"]], test.label_names)
    figure = f1_score(test.labels, np.asarray(tags), average="micro")
    return {"micro_f1": figure, "asked": printed["asked"], "rows": len(test)}


CASES: dict[str, Callable[[Path], object]] = {
    "banking": partial(banking, False),
    "banking, and 50 from people": partial(banking_with_people, False),
    "written": partial(banking, True),
    "written, and 50 from people": partial(banking_with_people, True),
    "asking": asking,
    "emotions": emotions,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_cases("teacher", list(CASES), lambda name, folder: CASES[name](folder))
