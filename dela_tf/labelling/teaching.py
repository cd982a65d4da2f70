"""Has a teacher label the rows of a file, and writes them out with their tags and their source."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dela_tf.data import Dataset, Stream, read
from dela_tf.data.dataset import EXAMPLE, PEOPLE, PERSON
from dela_tf.data.formats.descriptions import GivenDescriptions, read_options
from dela_tf.data.stream import chunks_of
from dela_tf.data.tables.columns import WORDS
from dela_tf.data.trainable import labelled_rows
from dela_tf.labelling import inventing, shortlists, tables
from dela_tf.labelling.answers import Answers, store_for
from dela_tf.labelling.opening import Given, described, opened
from dela_tf.labelling.prompts import Prompt, Row, rows_of, shown_columns
from dela_tf.labelling.session import Query, Session
from dela_tf.labelling.tables import Labelled, tags_of
from dela_tf.labelling.teacher import Teacher
from dela_tf.run.predictor import Predictor
from dela_tf.support import checks
from dela_tf.support.errors import InputError, notify
from dela_tf.support.files import PathLike, to_json

_ROWS_A_CHUNK, _MOST_EXAMPLES, _SAMPLES = 2000, 100, 200
_CHARACTERS_PER_TOKEN, _TOKENS_PER_PICTURE = 4, 800


@dataclass(frozen=True)
class Taught:
    """What `teach` did.

    Attributes:
        rows: The rows in the output.
        by_teacher, by_people, unknown: How many of them have the tags of a model, those of a
            person, or none yet.
        written: How many of the teacher's rows it wrote itself.
        asked, tokens: The requests of this run, and the tokens that they used.
        faults: How many of those requests each kind of failure left without an answer.
    """

    rows: int
    by_teacher: int
    by_people: int
    unknown: int
    written: int
    asked: int
    tokens: int
    faults: dict[str, int] = field(default_factory=dict)


class Preview(NamedTuple):
    """The first `request` that a job would send, if any, their number, and roughly their tokens."""

    request: dict[str, object] | None
    requests: int
    tokens: int


def teach(
    data: Given | None,
    teacher: Teacher,
    out: PathLike,
    *,
    label_descriptions: GivenDescriptions,
    rows: int | None = None,
    write: int = 0,
    examples: Given | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    **reading: object,
) -> Taught:
    """Label rows by a language model, and save them with the columns `labels` and `label_source`.

    Every answer is stored beside `out` when it arrives, so a second call asks only for what is
    missing. Rows that have tags already keep them.

    Args:
        data: A path or a URL as for `dela_tf.read`, or a `Dataset`. With `write` it may be None.
        teacher, out: Whom to ask, and the CSV or JSON Lines file to write.
        label_descriptions: What each tag means, as for `dela_tf.read`.
        rows: Ask about a random sample of at most so many rows.
        write: Also have so many texts written, for the tags that have the fewest rows.
        examples: Rows that people labelled, to show to the teacher. They never judge a model.
        overwrite: Ask anew if the stored answers are for other descriptions or another model.
        verbose: Show progress on standard error.
        **reading: Options of `dela_tf.read`.

    Raises:
        TeacherError: The key, the model or the endpoint is wrong, or the server stopped answering.
    """
    tables.check_format(out := Path(out))
    job = _Job(data, teacher, label_descriptions, rows, write, examples, reading)
    columns = job.columns(out.parent)
    with Answers.opened(store_for(out)) as answers:
        answers.claim(job.prompt.facts, overwrite)
        session, counts = Session(teacher, answers, verbose), Counter[str]()
        session.run(job.queries(answers), job.size)
        written: dict[str, list[str]] = {}
        if write:
            queries = job.writing_queries(answers, out.parent)
            session.run(queries, len(queries))
            written = inventing.written_rows(answers, queries, write)
        invented = (
            Labelled({job.text_column: t}, own, teacher.source) for t, own in written.items()
        )

        def counted(row: Labelled) -> Labelled:
            is_person = row.source in PEOPLE
            counts["unknown" if row.tags is None else "people" if is_person else "teacher"] += 1
            return row

        labelled = itertools.chain(job.labelled(answers, out.parent), invented)
        tables.save(out, map(counted, labelled), columns, list(job.prompt.descriptions))
    by_source = counts["teacher"], counts["people"], counts["unknown"]
    spent = session.asked, session.tokens, dict(session.faults)
    return Taught(counts.total(), *by_source, len(written), *spent)


def preview(
    data: Given | None,
    teacher: Teacher,
    out: PathLike | None = None,
    *,
    label_descriptions: GivenDescriptions,
    rows: int | None = None,
    write: int = 0,
    examples: Given | None = None,
    **reading: object,
) -> Preview:
    """Return what `teach` would send for the same arguments. Nothing is sent or written."""
    job = _Job(data, teacher, label_descriptions, rows, write, examples, reading)
    store = store_for(Path(out)) if out else None
    with Answers.opened(store if store and store.exists() else None) as answers:
        writing = job.writing_queries(answers, Path()) if write else []
        first, keys, tokens = None, set[str](), 0
        for query in filter(None, itertools.chain(job.queries(answers), writing)):
            if query.key not in keys and not answers.is_settled(query.key):
                keys.add(query.key)
                if len(keys) <= _SAMPLES:
                    request = teacher.request(query.question())
                    first, tokens = first or request, tokens + _tokens_in(request)
    return Preview(first, len(keys), tokens * len(keys) // max(1, min(len(keys), _SAMPLES)))


def _tokens_in(request: dict[str, object]) -> int:
    text, *pictures = to_json(request["messages"], None).split("data:image/jpeg;base64,")
    length = len(text) + sum(len(rest.partition('"')[2]) for rest in pictures)
    return length // _CHARACTERS_PER_TOKEN + _TOKENS_PER_PICTURE * len(pictures)


class _Job:
    """The rows of one call, and the question that each gets."""

    def __init__(
        self,
        data: Given | None,
        teacher: Teacher,
        label_descriptions: GivenDescriptions,
        rows: int | None,
        write: int,
        examples: Given | None,
        reading: dict[str, object],
    ) -> None:
        if data is None and not checks.count("write", write, least=0):
            raise InputError("Name the DATA to label, or have rows written with --write.")
        self._teacher, self._write = teacher, write
        self._most_rows = checks.optional_count("rows", rows)
        self._data, self._sample, self.size = None, None, 0
        descriptions = read_options({"label_descriptions": label_descriptions}).descriptions
        if isinstance(data, Dataset):
            data = described(data, descriptions)
        if data is not None:
            self._data = source = opened(data, {**reading, "label_descriptions": descriptions})
            self._sample = (
                source.random_rows(_ROWS_A_CHUNK) if isinstance(source, Stream) else source
            )
            self.size = source.overview.rows if isinstance(source, Stream) else len(self._sample)
            texts = source.schema.options.descriptions
            descriptions = {name: texts.get(name, "") for name in source.schema.label_names}
        self._examples = self._read_examples(examples, descriptions)
        shown = (
            zip(rows_of(self._examples), tags_of(self._examples), strict=True)
            if self._examples
            else ()
        )
        self.prompt = Prompt(
            teacher.model, descriptions, [(r, t) for r, t in shown if r and t is not None]
        )
        self._shown = {row.digest for row, _ in self.prompt.examples}
        self.text_column = self._text_column() if write else ""

    def _read_examples(self, given: Given | None, descriptions: dict[str, str]) -> Dataset | None:
        if given is None:
            return None
        like = self._sample.schema.with_open_labels() if self._sample else None
        if not isinstance(given, Dataset):
            given = read(given, like=like, label_descriptions=descriptions, keep_cells=True)
        chosen = np.flatnonzero(labelled_rows(given) & ~given.by_model)
        if (
            strangers := {tag for tags in tags_of(given) for tag in tags or ()}
            - descriptions.keys()
        ):
            raise InputError(f"The examples have tags that are not described: {sorted(strangers)}.")
        if not len(chosen):
            raise InputError(
                "No row among the examples has a person's tags; name a file with some."
            )
        if len(chosen) > _MOST_EXAMPLES:
            notify(
                f"Only {_MOST_EXAMPLES} of the examples are shown, since each request pays for all."
            )
            chosen = np.sort(np.random.default_rng(0).permutation(chosen)[:_MOST_EXAMPLES])
        return given.take(chosen)

    def _text_column(self) -> str:
        if (sample := self._sample or self._examples) is None:
            return "text"
        if list((kinds := shown_columns(sample.kinds)).values()) != [WORDS]:
            raise InputError("--write makes up texts, so the data's only input must be one text.")
        return next(iter(kinds))

    def columns(self, folder: Path) -> list[str]:
        """Return the columns of the output, without those of the tags and their source."""
        if (sample := self._sample or self._examples) is None:
            return [self.text_column]
        return list(next(tables.cells_of(sample.take(slice(1)), folder)))

    def _chunks(self) -> Iterator[Dataset]:
        return chunks_of(self._data, rows=_ROWS_A_CHUNK) if self._data is not None else iter(())

    @cached_property
    def _names_model(self) -> Predictor:
        assert self._sample is not None
        return shortlists.names_model(self._sample)

    def _wanted(self) -> np.ndarray:
        """Mark the rows to ask about, (rows,). A larger limit keeps those of a smaller one."""
        wanted = np.concatenate([np.zeros(0, bool), *(~labelled_rows(c) for c in self._chunks())])
        order = np.random.default_rng(0).permutation(len(wanted))
        wanted[order[wanted[order]][self._most_rows or len(wanted) :]] = False
        return wanted

    def queries(self, answers: Answers) -> Iterator[Query | None]:
        """Yield each row's question, or None if it needs none."""
        wanted = iter(self._wanted())
        for chunk in self._chunks():
            rows = [
                row if is_wanted and row and row.digest not in self._shown else None
                for row, is_wanted in zip(rows_of(chunk), wanted, strict=False)
            ]
            lists: dict[int, list[str]] = {}
            if self.prompt.needs_shortlists:
                keys = ((k, self.prompt.key(row.digest)) for k, row in enumerate(rows) if row)
                if missing := [k for k, key in keys if not answers.is_settled(key)]:
                    found = shortlists.shortlists(self._names_model, chunk.take(missing))
                    lists = dict(zip(missing, found, strict=True))
            yield from (row and self.prompt.query(row, lists.get(k)) for k, row in enumerate(rows))

    def labelled(self, answers: Answers, folder: Path) -> Iterator[Labelled]:
        """Yield every row with its tags so far, and then the examples that are not among them."""
        examples = {row.digest: list(tags) for row, tags in self.prompt.examples}
        absent = set(examples)
        for chunk in self._chunks():
            sources = [PERSON] * len(chunk) if chunk.sources is None else chunk.sources
            parts = tables.cells_of(chunk, folder), rows_of(chunk), tags_of(chunk), sources
            for cells, row, tags, source in zip(*parts, strict=True):
                if row and row.digest in examples:
                    absent.discard(row.digest)
                    yield Labelled(cells, examples[row.digest] if tags is None else tags, EXAMPLE)
                elif tags is not None:
                    yield Labelled(cells, tags, source)
                elif isinstance(answer := row and answers.get(self.prompt.key(row.digest)), list):
                    yield Labelled(cells, answer, self._teacher.source)
                else:
                    yield Labelled(cells, None, "")
        if shown := self._examples:
            for cells, row in zip(tables.cells_of(shown, folder), rows_of(shown), strict=True):
                if row and row.digest in absent:
                    yield Labelled(cells, examples[row.digest], EXAMPLE)

    def writing_queries(self, answers: Answers, folder: Path) -> list[Query]:
        """Return the questions for new rows, about the tags that have the fewest so far."""
        counts = Counter(tag for row in self.labelled(answers, folder) for tag in row.tags or ())
        samples: list[Row] = []
        if sample := self._sample or self._examples:
            samples = list(
                filter(None, rows_of(sample.take(slice(None, None, 1 + len(sample) // _SAMPLES))))
            )
        return list(inventing.writing_queries(self.prompt, self._write, counts, samples))
