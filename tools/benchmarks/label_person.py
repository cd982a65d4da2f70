"""A simulated person works through `dela label`, and answers with banking's true labels.

Run `python -m tools.benchmarks.label_person FOLDER [CASE]...`.

It needs `DELA_DATA`, and resumes from FOLDER. The model catches up after every 25 decisions.
"""

import warnings
from pathlib import Path

import numpy as np

import dela_tf
from dela_tf.data.row_keys import content_keys
from dela_tf.labelling.checking.desk import Desk
from dela_tf.labelling.checking.lessons import Pupil
from dela_tf.labelling.tables import tags_of
from tools.benchmarks.few_rows import banking, tested
from tools.benchmarks.measure import run_cases
from tools.benchmarks.teacher import DESCRIPTIONS, TEST, banking_file, table

DECISIONS, BETWEEN_TRAININGS = 200, 25


def measure(case: str, folder: Path) -> dict[str, object]:
    """Return the last model's test figures, the corrections, and how often the intervals held."""
    truth = dict(zip(content_keys(banking()[0]).tolist(), tags_of(banking()[0]), strict=True))
    table("text/banking_train.csv")[["text"]].to_csv(path := folder / "rows.csv", index=False)
    path = banking_file(folder, is_written=False) if "teacher" in case else path
    (out := folder / f"{case}.csv").unlink(missing_ok=True)
    data = dela_tf.read(path, label_descriptions=DESCRIPTIONS, keep_cells=True)
    desk, pupil, corrections, held = Desk(data, out, 0.25), Pupil(), [], []
    for decided in range(0, DECISIONS + 1, BETWEEN_TRAININGS):
        assignment = desk.assignment()
        assert assignment is not None
        desk.take_in(assignment, lesson := pupil.learn(assignment.job))
        assert pupil.model is not None
        test = dela_tf.read(TEST, like=pupil.model.schema_)
        if lesson.progress:
            true, shown = pupil.model.evaluate(test), lesson.progress["figures"]
            held += [
                shown[k][1] <= true[f"micro_{k}"] <= shown[k][2] for k in ("precision", "recall")
            ]
        for _ in range(min(BETWEEN_TRAININGS, DECISIONS - decided)):
            card = desk.next_card("tab")
            assert card is not None
            desk.decide(key := int(card["key"]), card["revision"], tags := truth[key] or [])
            if card["kind"] == "chosen":
                ticked = {each["tag"] for each in card["suggestions"] if each["ticked"]}
                corrections.append(len(ticked ^ set(tags)))
    return {
        **tested(pupil.model.trained_, test),  # type: ignore[union-attr]
        "corrections": float(np.mean(corrections)),
        "tags_per_row": float(test.labels.sum(axis=1).mean()),
        "intervals": len(held),
        "held": int(sum(held)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_cases("label_person", ["from names", "from the teacher's file"], measure)
