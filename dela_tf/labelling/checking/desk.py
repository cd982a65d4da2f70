"""The state of a labelling job: the next row, each decision, and the model that follows them."""

import itertools
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from dela_tf.data import Dataset
from dela_tf.data.dataset import CHOSEN, RANDOM
from dela_tf.data.tables.cells import as_text
from dela_tf.data.tables.columns import IMAGE
from dela_tf.labelling.checking.lessons import Job, Lesson, Suggestion
from dela_tf.labelling.checking.notes import Notes
from dela_tf.labelling.checking.rows import Rows
from dela_tf.labelling.checking.sheet import Sheet
from dela_tf.labelling.prompts import digest_of
from dela_tf.labelling.tables import Labelled
from dela_tf.reasons.markup import row_html
from dela_tf.support.errors import InputError, listing

_POOL, _PICTURE_POOL, _MOST_TEACHER_ROWS, _MOST_FOUND, _MOST_TABS = 1500, 300, 20_000, 50, 20
_JUDGES_AT_A_TIME = 100  # So many random rows are kept from a teacher's student at first.
_PICTURE_SIDE, _SHOWN_CHARACTERS, _LISTED_CHARACTERS = 800, 50_000, 160


class ConflictError(InputError):
    """A row was decided elsewhere since the page showed it."""

    status = 409


class Card(TypedDict):
    """A row as the page shows it.

    Attributes:
        kind: "random", "chosen", or "earlier" for a row that has a decision.
        by: Who suggests the tags: "model", "teacher", or nobody.
        revision: Names the present decision. A new one must quote it.
    """

    key: str
    html: str
    kind: str
    by: str
    suggestions: list[dict[str, object]]
    revision: str


@dataclass
class Assignment:
    """A job for the learner, the keys of its pool, and the `version` of the desk that it covers."""

    job: Job
    keys: list[int] = field(repr=False)
    version: int


class Desk:
    """Every method may be called from any thread.

    Attributes:
        changed: Is notified whenever `version` grows, which each decision and edit makes it do.
    """

    def __init__(self, data: Dataset, out: Path, random_share: float) -> None:
        self.changed, self.version, self._share = threading.Condition(), 0, random_share
        self._rows, self._sheet = Rows(data, random_share), Sheet(out, data.schema)
        described = data.options.descriptions
        self._notes = Notes(out, {name: described.get(name, "") for name in data.label_names})
        self._teachers_tags = data.label_names
        self._suggestions: dict[int, list[Suggestion]] = {}
        self._shown: dict[str, int] = {}  # The row that each tab has before it.
        self._refresh()

    def _refresh(self) -> None:
        if self._sheet.refresh():
            self._rows.include(self._sheet.inputs)
            self._notes.include(tag for _, row in self._sheet for tag in row.tags or ())
            self._grow()

    def _grow(self) -> None:
        with self.changed:
            self.version += 1
            self.changed.notify_all()

    def next_card(self, tab: str) -> Card | None:
        """Return the row that a tab was last shown, or else a new one that no other tab has."""
        with self.changed:
            self._refresh()
            key, done = self._shown.pop(tab, None), {key for key, _ in self._sheet}
            if key is None or key in done:
                key = self._next_key(done | set(self._shown.values())) or self._next_key(done)
            if key is None:
                return None
            self._shown = dict([*self._shown.items(), (tab, key)][-_MOST_TABS:])
            return self.card(key)

    def _next_key(self, taken: set[int]) -> int | None:
        counts = self._counts()
        suggested = (key for key in self._suggestions if key not in taken)
        queues = [itertools.chain(suggested, self._rows.waiting(False, taken))]
        is_random_turn = counts[RANDOM] + 1 <= self._share * (counts[RANDOM] + counts[CHOSEN] + 1)
        queues.insert(not is_random_turn, itertools.chain(self._rows.waiting(True, taken)))
        return next(itertools.chain(*queues), None)

    def _counts(self) -> Counter[str]:
        return Counter(row.source for _, row in self._sheet)

    def card(self, key: int) -> Card:
        """Return any row. One that will judge the model comes without suggestions."""
        with self.changed:
            self._check(key)
            row, by, suggested = self._sheet.get(key), "", list[Suggestion]()
            kind = "random" if self._rows.is_random(key) else "chosen"
            if row and row.tags is not None:
                kind, suggested = "earlier", [Suggestion(tag, None, True) for tag in row.tags]
            elif kind == "chosen" and key in self._suggestions:
                by, suggested = "model", self._suggestions[key]
            elif kind == "chosen" and not row:
                (tags,) = self._rows.given_tags([key], self._notes)
                by = "teacher" * (tags is not None)
                suggested = [Suggestion(tag, None, True) for tag in tags or ()]
            named = (each._replace(tag=self._notes.name_of(each.tag)) for each in suggested)
            inputs, kinds = self._rows.inputs(key), self._rows.kinds
            return {
                "key": str(key),
                "html": row_html(inputs, kinds, _PICTURE_SIDE, _SHOWN_CHARACTERS),
                "kind": kind,
                "by": by,
                "suggestions": [each._asdict() for each in named if each.tag in self._notes.tags],
                "revision": self._revision(key),
            }

    def _check(self, key: int) -> None:
        if key not in self._rows:
            raise InputError("The data has no such row; reload the page.")

    def _revision(self, key: int) -> str:
        return digest_of([row.tags, row.source]) if (row := self._sheet.get(key)) else ""

    def decide(self, key: int, revision: str, tags: Sequence[str] | None) -> str:
        """Store a row's tags, or None to skip it, and return its new revision."""
        with self.changed:
            earlier = self._unchanged(key, revision)
            tags = tags and list(dict.fromkeys(map(self._notes.name_of, tags)))
            if unknown := [tag for tag in tags or () if tag not in self._notes.tags]:
                raise InputError(f"There is no tag {listing(unknown)}; add it first.")
            source = (earlier and earlier.source) or (
                RANDOM if self._rows.is_random(key) else CHOSEN
            )
            cells = earlier.cells if earlier else self._rows.written(key, self._sheet.path.parent)
            return self._put(key, Labelled(cells, tags, source * (tags is not None)))

    def withdraw(self, key: int, revision: str) -> str:
        """Take a row out of the file again."""
        with self.changed:
            self._unchanged(key, revision)
            return self._put(key, None)

    def _unchanged(self, key: int, revision: str) -> Labelled | None:
        self._refresh()
        self._check(key)
        if revision != self._revision(key):
            raise ConflictError(
                "This row has been decided or changed elsewhere, so nothing was saved. These are "
                "its tags now."
            )
        return self._sheet.get(key)

    def _put(self, key: int, row: Labelled | None) -> str:
        self._sheet.put(key, row, list(self._notes.tags))
        self._grow()
        return self._revision(key)

    def earlier(self, wanted: str) -> list[dict[str, object]]:
        """Return the latest decided rows whose cells or tags hold all of these words."""
        words, found = wanted.casefold().split(), list[dict[str, object]]()
        with self.changed:
            self._refresh()
            for key, row in reversed(list(self._sheet)):
                text = " · ".join(filter(None, map(as_text, row.cells.values())))
                held = " ".join([text, *(["skipped"] if row.tags is None else row.tags)]).casefold()
                if all(word in held for word in words):
                    found.append(
                        {"key": str(key), "text": text[:_LISTED_CHARACTERS], "tags": row.tags}
                    )
                if len(found) == _MOST_FOUND:
                    break
        return found

    def tags(self) -> list[tuple[str, str, int]]:
        """Return each tag with its description, and its number of decided rows."""
        with self.changed:
            counts = Counter(tag for _, row in self._sheet for tag in row.tags or ())
            return [(tag, text, counts[tag]) for tag, text in self._notes.tags.items()]

    def edit_tag(self, old: str | None, name: str, description: str) -> str:
        """Add a tag, or change an `old` one in every row. Return its name."""
        with self.changed:
            self._refresh()
            name = self._notes.edit(old, name, description)
            if old not in (None, name):
                self._sheet.rename(self._notes.name_of, list(self._notes.tags))
            self._grow()
            return name

    def state(self) -> dict[str, object]:
        """Return the counts of rows, the curve, and a digest that changes with the tags."""
        with self.changed:
            counts = self._counts()
            return {
                "file": self._sheet.path.name,
                "rows": len(self._rows),
                "decided": counts.total() - counts[""],
                "random": counts[RANDOM],
                "skipped": counts[""],
                "share": self._share,
                "curve": self._notes.curve,
                "tags": digest_of(list(self._notes.tags.items())),
            }

    def assignment(self) -> Assignment | None:
        """Return what a model could learn from now, if there is any tag."""
        with self.changed:
            rows, notes, names = self._rows, self._notes, list(self._notes.tags)
            if not names:
                return None
            decided = {key: row for key, row in self._sheet if row.tags is not None}
            given = [key for key in rows.by_people if key not in decided]
            own = [list(map(notes.name_of, row.tags or ())) for row in decided.values()]
            people = rows.dataset(
                [*given, *decided],
                [*rows.given_tags(given, notes), *own],
                [*rows.sources(given), *(row.source for row in decided.values())],
                names,
                notes,
            )
            people = people.replace(files=(*people.files, self._sheet.path.name))
            size = _PICTURE_POOL if IMAGE in rows.kinds.values() else _POOL
            keys = list(itertools.islice(rows.waiting(False, {k for k, _ in self._sheet}), size))
            pool = rows.dataset(
                keys, rows.given_tags(keys, notes), rows.sources(keys), names, notes
            )
            return Assignment(Job(people, pool, self._teacher_rows()), keys, self.version)

    def _teacher_rows(self) -> Dataset | None:
        """Return a teacher's rows, without the random ones that will soon judge its student."""
        rows, notes = self._rows, self._notes
        count = _JUDGES_AT_A_TIME * (1 + self._counts()[RANDOM] // _JUDGES_AT_A_TIME)
        judges = set(itertools.islice(rows.waiting(True, ()), count))
        keys = [key for key in reversed(rows.by_teacher) if key not in judges][:_MOST_TEACHER_ROWS]
        if not (keys and (names := list(map(notes.name_of, self._teachers_tags)))):
            return None
        return rows.dataset(keys, rows.given_tags(keys, notes), rows.sources(keys), names, notes)

    def take_in(self, assignment: Assignment, lesson: Lesson) -> None:
        """Use a model's suggestions from now on, and add its figures to the curve."""
        with self.changed:
            self._suggestions = {assignment.keys[k]: own for k, own in lesson.suggestions.items()}
            if lesson.progress:
                self._notes.add_point(lesson.progress)
