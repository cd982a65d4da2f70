"""What a tool's layout may change in reading."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

import pandas as pd

from dela_tf.data.formats.sources import errors_with_path
from dela_tf.data.formats.text import text_blocks
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.names import loosely
from dela_tf.data.tables.request import Request
from dela_tf.support.errors import InputError, listing

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Folder:
    """A folder in which each picture or document is one row.

    Attributes:
        items, others: The relative paths of those files, and of all other files.
    """

    path: Path
    items: list[str]
    others: list[str]
    has_pictures: bool

    def text(self, item: str, encoding: str | None) -> str:
        """Return a document's whole text, which may be empty."""
        with errors_with_path(path := self.path / item):
            return "".join(block for _, block in text_blocks(path, encoding))

    def companions(self, suffixes: Sequence[str]) -> dict[str, Path]:
        """Return the file of these types that belongs to each item, by its name and its folders."""
        by_stem: dict[str, list[PurePosixPath]] = {}
        for item in map(PurePosixPath, self.items):
            for key in (item.stem, item.name):
                by_stem.setdefault(key, []).append(item)
        found: dict[str, Path] = {}
        for file in map(PurePosixPath, self.others):
            if file.suffix.lower() in suffixes and (items := by_stem.get(file.stem)):
                own = str(max(items, key=lambda item: len({*item.parts[:-1]} & {*file.parts[:-1]})))
                if found.setdefault(own, self.path / file) != self.path / file:
                    names = listing([found[own].relative_to(self.path), file])
                    raise InputError(f"{names} may both hold the tags of {own!r}; keep one.")
        return found


class FolderTags(NamedTuple):
    """The `tags` of the items that are rows, as cells of a column of tags, by relative path.

    `class_names` names the tags, if they are numbers.
    """

    tags: Mapping[str, object]
    class_names: tuple[str, ...] = ()


class Layout:
    """Each method is one step of reading. By default it changes nothing."""

    def header(self, rows: Sequence[Sequence[str]]) -> tuple[list[str], int] | None:
        """Given a grid from its header on, return the column names and the rows that they span."""
        return None

    def record(self, record: Mapping[str, object], request: Request) -> Mapping[str, object]:
        """Turn one JSON object into the row that it stands for."""
        return record

    def answers(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        """Return the rows that hold an answer. Doing this twice must change nothing more."""
        return table

    def own_columns(self, table: pd.DataFrame) -> list[str]:
        """Return the columns that the tool added, which new rows will not have."""
        return []

    def options(self, table: pd.DataFrame, options: ReadOptions) -> ReadOptions:
        """Return the options, with what the tool's conventions settle."""
        return options

    def document(self, text: str) -> str:
        """Return a document's text without what the tool has added to it."""
        return text

    def folder_tags(self, folder: Folder, request: Request) -> FolderTags | None:
        """Return the tags of a folder's items, if the tool's files for them are there."""
        return None


def called(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Return the columns that have one of these names, however it is spaced or capitalised."""
    wanted = set(map(loosely, names))
    return [name for name in table if loosely(name) in wanted]


def agreed(answers: Sequence[_Answer], fault: str) -> _Answer | None:
    """Return the answer that all of several people gave, or raise the `fault`."""
    if any(answer != answers[0] for answer in answers):
        raise InputError(fault)
    return answers[0] if answers else None
