"""What the page remembers beside its table: added and renamed tags, and the curve so far."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypedDict

from dela_tf.data.label_map import LabelMap
from dela_tf.data.tables.cells import as_text
from dela_tf.support.errors import InputError, quote
from dela_tf.support.files import read_json, write_json

FORMAT_VERSION = 1
_LONGEST_NAME = 200


class Progress(TypedDict):
    """A model from so many `rows`, judged on so many `random` ones.

    Each of the `figures` is a value with the ends of its 95% interval.
    """

    rows: int
    random: int
    figures: dict[str, list[float]]
    weak: list[str]


class Notes:
    """The tags of one job, kept in `OUT.json`.

    Attributes:
        tags: Each tag's description, by its present name.
        renames: The present name of each tag that had another.
    """

    def __init__(self, out: Path, described: Mapping[str, str]) -> None:
        self._path = out.with_name(f"{out.name}.json")
        try:
            stored = read_json(self._path) if self._path.exists() else {}
            if stored and stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self._path} is from a later version of dela_tf; upgrade.")
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._path} is not the notes of `dela label`; move it.") from None
        self.renames: dict[str, str] = stored.get("renames", {})
        self.curve: list[Progress] = stored.get("curve", [])
        self._typed: dict[str, str] = stored.get("tags", {})
        self.tags = {self.name_of(tag): text for tag, text in described.items()} | self._typed

    def name_of(self, tag: str) -> str:
        """Return a tag's present name."""
        return self.renames.get(tag, tag)

    def include(self, tags: Iterable[str]) -> None:
        """Take in tags that a file has."""
        self.tags |= {tag: "" for tag in map(self.name_of, tags) if tag not in self.tags}

    def edit(self, old: str | None, name: str, description: str) -> str:
        """Add a tag, or change the name and the description of an `old` one. Return its name."""
        name = " ".join(as_text(name).split())
        if old is not None and old not in self.tags:
            raise InputError(f"There is no tag {quote(old)} any more; reload the page.")
        if not any(map(str.isalnum, name)) or len(name) > _LONGEST_NAME:
            raise InputError(
                f"A tag's name needs a letter or a digit, and at most {_LONGEST_NAME} characters."
            )
        taken = [*self.tags, *self.renames]
        if any(t.casefold() == name.casefold() and self.name_of(t) != old for t in taken):
            raise InputError(f"A tag is or was called {quote(name)} already; choose another name.")
        if old not in (None, name):
            self.renames = LabelMap({old or "": name}).after(self.renames)
            self.tags = {name if tag == old else tag: text for tag, text in self.tags.items()}
            self._typed.pop(old or "", None)
        self.tags[name] = self._typed[name] = as_text(description)
        self._save()
        return name

    def add_point(self, point: Progress) -> None:
        """Extend the curve. After an undo, its later points go."""
        self.curve = [*(each for each in self.curve if each["rows"] < point["rows"]), point]
        self._save()

    def _save(self) -> None:
        notes = {"tags": self._typed, "renames": self.renames, "curve": self.curve}
        write_json(self._path, {"format_version": FORMAT_VERSION, **notes})
