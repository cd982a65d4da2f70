"""Passes the rows of which a model is least certain to the teacher."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from dela_tf.data import Dataset, Stream
from dela_tf.data.conform import conform
from dela_tf.data.dataset import join
from dela_tf.data.formats.descriptions import GivenDescriptions, read_options
from dela_tf.data.meanings import spelt_as
from dela_tf.data.stream import chunks_of
from dela_tf.data.tables.columns import is_used
from dela_tf.data.tables.sources import LABELS_COLUMN, SOURCE_COLUMN
from dela_tf.data.writers import Predictions
from dela_tf.labelling import shortlists, tables
from dela_tf.labelling.answers import Answers, store_for
from dela_tf.labelling.prompts import Prompt, rows_of, shown_columns
from dela_tf.labelling.session import Session
from dela_tf.labelling.tables import Labelled
from dela_tf.labelling.teacher import Teacher, TeacherError
from dela_tf.metrics.decisions import Decision
from dela_tf.run.predictor import Predictor
from dela_tf.support import checks
from dela_tf.support.errors import InputError, notify, require
from dela_tf.support.files import PathLike, flush

OWN_SOURCE = "model:dela"


def expected_mistakes(scores: np.ndarray, decision: Decision) -> np.ndarray:
    """Return how many of each row's tags are likely to be wrong or missed, (rows,)."""
    return np.nan_to_num(np.where(decision.apply(scores), 1 - scores, scores).sum(axis=1))


class Referral:
    """The teacher's answers for the least certain rows.

    Attributes:
        tags: Each answer, by its row's position.
        asked: The positions of the rows that were passed on, with or without success.
        source: The `label_source` of the answers.
    """

    def __init__(self, source: str) -> None:
        self.tags, self.asked, self.source = dict[int, list[str]](), set[int](), source

    def applied(
        self, own: Sequence[list[str]], first: int = 0
    ) -> tuple[list[list[str]], list[str]]:
        """Return the tags and their sources for a run of rows, from the position `first`."""
        rows = range(first, first + len(own))
        tags = [self.tags.get(row, mine) for row, mine in zip(rows, own, strict=True)]
        return tags, [self.source if row in self.tags else OWN_SOURCE for row in rows]

    def marked(self, parts: Iterable[Predictions]) -> Iterator[Predictions]:
        """Put the teacher's tags into all rows' predictions, and say which rows were asked."""
        first = 0
        for part in parts:
            rows = range(first, first + len(part.ids))
            tags, sources = self.applied(part.labels, first)
            asked = [
                "answered" if k in self.tags else "no answer" * (k in self.asked) for k in rows
            ]
            review = part.review and [
                [] if k in self.tags else own for k, own in zip(rows, part.review, strict=True)
            ]
            why = part.why and [
                {} if k in self.tags else own for k, own in zip(rows, part.why, strict=True)
            ]
            yield replace(part, labels=tags, sources=sources, asked=asked, review=review, why=why)
            first = rows.stop


def refer(
    model: Predictor,
    data: Dataset | Stream,
    share: float,
    teacher: Teacher,
    keep: PathLike | None = None,
    label_descriptions: GivenDescriptions | None = None,
    verbose: bool = False,
) -> Referral:
    """Ask the teacher about conformed rows. `ask` describes the arguments."""
    require(checks.is_number(share) and 0 < share <= 1, "ask", "a share above 0, up to 1", share)
    shown_columns(model.schema.kinds)
    prompt, referral = (
        Prompt(teacher.model, _descriptions(model, label_descriptions)),
        Referral(teacher.source),
    )
    doubts = np.concatenate([expected_mistakes(s, model.decision) for _, s in model.scored(data)])
    chosen = np.sort(np.argsort(-doubts, kind="stable")[: math.ceil(share * len(doubts) - 1e-9)])
    rows = _taken(data, model, chosen)
    lists = shortlists.shortlists(model, rows) if prompt.needs_shortlists else [None] * len(rows)
    queries = [
        row and prompt.query(row, own) for row, own in zip(rows_of(rows), lists, strict=True)
    ]
    referral.asked = set(chosen.tolist())
    with _training_file(keep, rows) as (answers, cells):
        answers.claim(prompt.facts, may_change=True)
        try:
            Session(teacher, answers, verbose).run(queries, len(queries))
        except TeacherError as error:
            notify(f"The teacher could not be asked. {error}")
        new: dict[str, Labelled] = {}
        for position, query, own in zip(chosen.tolist(), queries, cells, strict=True):
            if query and isinstance(tags := answers.get(query.key), list):
                referral.tags[position] = tags
                if not answers.is_marked(query.key):
                    new[query.key] = Labelled(own, tags, teacher.source)
        if keep and new:
            tables.append(
                Path(keep), new.values(), list(cells[0]), model.schema.label_names, ".csv"
            )
            flush(Path(keep))
            for key in new:
                answers.mark(key)
    if lacking := len(chosen) - len(referral.tags):
        notify(
            f"The teacher gave no answer for {lacking:,} of the {len(chosen):,} least certain "
            "rows, so the model's own tags stand there."
        )
    return referral


def ask(
    classifier: object,
    data: Dataset,
    share: float,
    teacher: Teacher,
    *,
    keep: PathLike | None = None,
    label_descriptions: GivenDescriptions | None = None,
) -> tuple[list[list[str]], list[str]]:
    """Return each row's tags and their source, with the least certain rows tagged by the teacher.

    If the teacher fails, the model's own tags stand, with a notice.

    Args:
        classifier: A fitted `Classifier`, or a tagger from `dela_tf.lite.load`.
        data: The rows, from `dela_tf.read`.
        share, teacher: The share of the rows to pass on, and to whom.
        keep: A CSV file to which the teacher's rows are added, for training. A row whose answer
            is stored beside that file is not asked again.
        label_descriptions: What the tags mean. By default, what the model remembers.
    """
    model = getattr(classifier, "trained_", classifier)
    if not isinstance(model, Predictor):
        raise InputError("`classifier` must be a fitted Classifier, or come from `lite.load`.")
    rows, names = conform(data.replace(y=None), model.schema), model.schema.label_names
    own = [tags for _, scores in model.scored(rows) for tags in model.decision.names(scores, names)]
    return refer(model, rows, share, teacher, keep, label_descriptions).applied(own)


def _descriptions(model: Predictor, given: GivenDescriptions | None) -> Mapping[str, str]:
    names = model.schema.label_names
    more = spelt_as(read_options({"label_descriptions": given}).descriptions, names, must_meet=True)
    described = model.schema.options.descriptions | more
    if not any(described.values()):
        notify("The teacher is given only the tags' names; --label-descriptions would help it.")
    return {name: described.get(name, "") for name in names}


def _taken(data: Dataset | Stream, model: Predictor, positions: np.ndarray) -> Dataset:
    parts, first = [], 0
    for chunk in chunks_of(data, model.schema):
        own = positions[slice(*np.searchsorted(positions, [first, first + len(chunk)]))]
        parts.append(chunk.take(own - first))
        first += len(chunk)
    return join(parts)


@contextmanager
def _training_file(
    keep: PathLike | None, rows: Dataset
) -> Iterator[tuple[Answers, list[dict[str, object]]]]:
    """Give the store of answers, and each row's inputs as the file to `keep` will have them."""
    if keep is None:
        with Answers.opened(None) as answers:
            yield answers, [{}] * len(rows)
        return
    path, inputs = Path(keep), list(shown_columns(rows.kinds))
    inputs += [
        name for name, kind in (rows.kinds or {}).items() if is_used(kind) and name not in inputs
    ]
    raw = rows.cells if rows.cells is not None and set(inputs) <= set(rows.cells) else rows.table
    cells = list(tables.cells_of(rows.replace(cells=raw[inputs]), path.parent))
    if path.suffix.lower() != ".csv":
        raise InputError(f"The teacher's rows are kept as CSV; end {path.name} in .csv.")
    if path.is_file() and path.stat().st_size:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
            header, is_whole = next(csv.reader(stream)), path.read_bytes().endswith(b"\n")
        if header != [*inputs, LABELS_COLUMN, SOURCE_COLUMN] or not is_whole:
            raise InputError(
                f"{path} holds other rows than the teacher's; name another file in --keep."
            )
    with Answers.opened(store_for(path)) as answers:
        yield answers, cells
