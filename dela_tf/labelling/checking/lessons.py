"""One round of learning: train on the rows so far, judge the model, and suggest the next rows."""

from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dela_tf.data import Dataset
from dela_tf.data.dataset import join
from dela_tf.data.labels import Labels
from dela_tf.data.reading import with_labels
from dela_tf.data.row_keys import data_digest
from dela_tf.data.tables.columns import IMAGE
from dela_tf.labelling.checking.choosing import most_useful
from dela_tf.labelling.checking.notes import Progress
from dela_tf.metrics.intervals import FEWEST_ROWS_TO_QUOTE
from dela_tf.reasons.explainer import Explainer
from dela_tf.reasons.markup import reasons_html

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier
    from dela_tf.run.run import Run

_QUEUE, _EXPLAINED, _EXPLAINED_PICTURES, _RUNNERS_UP, _MOST_SUGGESTED = 300, 40, 12, 4, 30
_USUAL_ROWS = 500  # So many unlabelled rows show training what is usual.
_WEAK_F1, _FEWEST_TO_JUDGE, _MOST_WEAK_TAGS = 0.6, 3, 8


class Job(NamedTuple):
    """What to learn from.

    Attributes:
        people: The rows that people labelled, with all tags.
        pool: Rows to choose the next ones from, with any tags that a teacher gave them.
        teacher: A teacher's rows, with its own tags, but for those that will judge the model.
        encoder: As for `Classifier`.
        save_to: Where to save the RUN. Nothing is suggested then.
    """

    people: Dataset
    pool: Dataset
    teacher: Dataset | None
    encoder: str | bool | None = None
    save_to: Path | None = None


class Suggestion(NamedTuple):
    """A tag for a row. `why` is HTML."""

    tag: str
    score: float | None
    ticked: bool
    why: str = ""


class Lesson(NamedTuple):
    """Suggestions by the position in the pool, the most useful row first, and the figures."""

    suggestions: dict[int, list[Suggestion]]
    progress: Progress | None


class Pupil:
    """Does one job after another. A teacher's student is trained only once, and then blended.

    Attributes:
        model: That of the last job.
    """

    def __init__(self) -> None:
        self.model: Classifier | None = None
        self._trained: dict[str, tuple[str, Classifier]] = {}

    def learn(self, job: Job) -> Lesson:
        """Train, and then save or suggest."""
        model = student = self._fitted("student", job.teacher, job) if job.teacher else None
        # Training refuses rows of which none has a tag, as a person's first few may be.
        people = job.people if job.people.sparse_labels.positives.nnz else job.people.take(slice(0))
        if len(people) or not student:
            usual = job.pool.take(slice(_USUAL_ROWS))
            unlabelled = Labels.from_tags([None] * len(usual), usual.label_names)
            rows = join([people, usual.replace(y=unlabelled, sources=None)])
            model = self._fitted("model", rows, job, student)
        assert model is not None
        self.model = model
        if job.save_to:
            model.save(job.save_to)
        suggestions = {} if job.save_to or not len(job.pool) else _suggestions(model.trained_, job)
        return Lesson(suggestions, _progress(model.trained_, len(job.people)))

    def _fitted(
        self, role: str, data: Dataset, job: Job, student: "Classifier | None" = None
    ) -> "Classifier":
        from dela_tf.classifier import Classifier

        digest = f"{data_digest(data)} {data.options} {id(student)}"
        if self._trained.get(role, ("",))[0] != digest:
            # Choosing a depth would make every round encode the rows again.
            encoder = None if student else job.encoder
            model = Classifier(encoder=encoder, layers="all", random_state=0)  # type: ignore[arg-type]
            self._trained[role] = digest, model.fit(data, start_from=student)
        return self._trained[role][1]


def _progress(run: "Run", rows: int) -> Progress | None:
    if "judged_by" in run.record or run.validation_rows < FEWEST_ROWS_TO_QUOTE:
        return None
    diagnosis = run.record["diagnosis"]
    figures = {
        name: np.nan_to_num(
            np.array(
                [diagnosis["metrics"][key := f"micro_{name}"], *diagnosis["intervals"][key]], float
            )
        ).tolist()
        for name in ("precision", "recall", "f1")
    }
    judged = [each for each in diagnosis["per_label"] if each["support"] >= _FEWEST_TO_JUDGE]
    worst = sorted((each["f1"] or 0, each["label"]) for each in judged)[:_MOST_WEAK_TAGS]
    names = [name for f1, name in worst if f1 < _WEAK_F1]
    return {"rows": rows, "random": run.validation_rows, "figures": figures, "weak": names}


def _suggestions(run: "Run", job: Job) -> dict[int, list[Suggestion]]:
    from dela_tf.encoders.base import Use

    names, table = run.schema.label_names, job.pool.table
    # Under this use the embeddings are cached, so that each row is encoded only once.
    blocks = (run.encoder.blocks(table.iloc[rows], Use.VALIDATION) for rows in run.slices(table))
    applied = run.decision.apply(scores := np.vstack(list(map(run.scores_of_encoded, blocks))))
    taught = with_labels(job.pool.sparse_labels, names)
    disputed = (taught.positives.toarray() != applied) & ~taught.unlabelled[:, None]
    positives = with_labels(job.people.sparse_labels, names).positives.getnnz(axis=0)
    rows = most_useful(scores, disputed, positives, _QUEUE)

    explainer, order = (
        Explainer.of(run),
        np.lexsort((-scores[rows], ~disputed[rows], ~applied[rows])),
    )
    ticked = [
        own[: min(applied[row].sum(), _MOST_SUGGESTED)].tolist()
        for row, own in zip(rows, order, strict=True)
    ]
    first = table.iloc[
        rows[: _EXPLAINED_PICTURES if IMAGE in explainer.kinds.values() else _EXPLAINED]
    ]
    found = zip(
        rows, explainer.cells(first), explainer.reasons(first, ticked[: len(first)]), strict=False
    )
    why = {row: [reasons_html(each, cells) for each in reasons] for row, cells, reasons in found}
    return {
        row: [
            Suggestion(names[k], float(scores[row, k]), place < len(own), html)
            for place, (k, html) in enumerate(
                zip(
                    best[: len(own) + _RUNNERS_UP],
                    chain(why.get(row, ()), repeat("")),
                    strict=False,
                )
            )
        ]
        for row, best, own in zip(rows, order, ticked, strict=True)
    }
