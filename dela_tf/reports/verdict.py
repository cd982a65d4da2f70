"""Puts a run's verdict on its teacher into a table and a few sentences."""

from dela_tf.run.predictor import Record, Verdict
from dela_tf.support.errors import listing

AGREEMENT = "agreement with the teacher"
_TITLES = {
    "teacher": "the teacher",
    "student": "its student, from the teacher's rows alone",
    "people": "people's rows alone",
    "both": "this model, from both",
}
_METRICS = {"micro_f1": "micro-F1", "micro_precision": "precision", "micro_recall": "recall"}


def is_agreement(record: Record) -> bool:
    """Say whether a run's figures were taken on a model's labels, and so are no accuracy."""
    return record.get("judged_by") == "model"


def table(verdict: Verdict) -> list[list[str]]:
    """Return a header, and for each candidate its figures with their 95% intervals."""
    rows = [[f"on {verdict['rows']:,} rows from people", *_METRICS.values()]]
    for name, figures in verdict["figures"].items():
        own = (figures[metric] for metric in _METRICS)
        cells = (
            "{:.2f} ({:.2f} to {:.2f})".format(
                f["value"] or 0, *(end or 0 for end in f["interval"])
            )
            for f in own
        )
        rows.append([_TITLES[name], *cells])
    return rows


def sentences(verdict: Verdict) -> list[str]:
    """Name the tags whose descriptions need work, and say what the table lacks."""
    said, has_teacher = [], "teacher" in verdict["figures"]
    if weak := verdict["weak_tags"]:
        counts = [
            f"{listing([w['label']])} ({w['false']} false, {w['missed']} missed)" for w in weak
        ]
        subject = "The teacher" if has_teacher else "The teacher's student"
        said.append(f"{subject} is weak on {', '.join(counts)}; improve their descriptions.")
    if not has_teacher:
        said.append(
            "The teacher itself is not judged, since it labelled too few of these rows; let `dela "
            "teach` label them too."
        )
    return said
