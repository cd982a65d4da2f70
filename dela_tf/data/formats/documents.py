"""Text files that are each one row: telling them from other files, and reading them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from dela_tf.data import limits
from dela_tf.data.formats import fasttext, libsvm, sources
from dela_tf.data.layouts import LAYOUTS, tag_files
from dela_tf.data.layouts.base import Folder
from dela_tf.data.tables.cells import text_column
from dela_tf.data.tables.columns import IDENTIFIER, WORDS, RawTable
from dela_tf.support.errors import InputError, listing, notify

NAMES = "file"  # The column of the documents' names.
_SUFFIXES = (".txt", ".md")
_IN_A_FOLDER_OF_TAGS = re.compile(r"(?i)(^|/)(label|tag|annotation)s?/")
_FILES_TRIED, _BYTES_TRIED = 5, 1 << 16


def among(path: Path, files: list[str]) -> Folder | None:
    """Return a folder's documents, unless its `files` are the shards of a table."""
    items = [name for name in files if name.lower().endswith(_SUFFIXES)]
    if all("/" in name and "." not in name.rpartition("/")[2] for name in files):
        items = files
    # `labels/7.txt` holds the tags of `texts/7.txt`.
    texts = [name for name in items if not _IN_A_FOLDER_OF_TAGS.search(name)]
    stems = {PurePosixPath(name).stem for name in texts}
    if all(PurePosixPath(name).stem in stems for name in items):
        items = texts
    chosen = set(items)
    folder = Folder(path, items, [name for name in files if name not in chosen], False)
    return folder if items and _are_documents(folder) else None


def _are_documents(folder: Folder) -> bool:
    """Tell texts from the shards of a table that are named like them, or from notes beside some."""
    if folder.companions(tag_files.SUFFIXES):
        return True
    if len(folder.others) >= len(folder.items) or any("/_" in f"/{n}" for n in folder.items[:1]):
        return False
    if folder.items[0].lower().endswith(".md"):
        return True
    heads = [head(folder.path / name).splitlines()[:50] for name in folder.items[:_FILES_TRIED]]
    start, top = "\n".join(heads[0]), "".join(heads[0][:1])
    if fasttext.PREFIX in start or (start.strip() and libsvm.recognises(start)):
        return False
    share_a_header = " " not in top and all(lines[1:] and lines[0] == top for lines in heads)
    return not (share_a_header or any(_are_grids(heads, top, mark) for mark in "\t,;|"))


def _are_grids(heads: list[list[str]], top: str, mark: str) -> bool:
    """Say whether each file starts with three lines that hold the `mark` as often as `top` does."""
    counts = ([line.count(mark) for line in lines[:3]] for lines in heads)
    return mark in top and all(own == [top.count(mark)] * 3 for own in counts)


def head(path: Path) -> str:
    """Return the start of any file as text."""
    with path.open("rb") as file:
        return file.read(_BYTES_TRIED).decode("utf-8-sig", "replace")


def texts(folder: Folder, names: Sequence[str], encoding: str | None) -> list[str]:
    """Read these documents, without what a tool has added to them."""
    limits.check_bytes(sum((folder.path / name).stat().st_size for name in names))
    return [_text(folder, name, encoding) for name in names]


def _text(folder: Folder, name: str, encoding: str | None) -> str:
    text = folder.text(name, encoding)
    with sources.errors_with_path(folder.path / name):
        for layout in LAYOUTS:
            text = layout.document(text)
    return text


def with_texts(folder: Folder, column: str, encoding: str | None, raw: RawTable) -> RawTable:
    """Add the texts to a table that lists the documents by their paths, names or stems."""
    by_name = defaultdict[str, set[str]](set)
    for item in map(PurePosixPath, folder.items):
        for name in (str(item), item.name, item.stem):
            by_name[name].add(str(item))
    cells = [
        text_column(own).str.replace("\\", "/").str.removeprefix("./")
        for _, own in raw.cells.items()
    ]
    place = max(range(len(cells)), key=lambda k: len(by_name.keys() & set(cells[k])))
    if unclear := [name for name in cells[place] if len(by_name.get(name, ())) != 1]:
        raise InputError(
            f"Its table lists {listing(unclear)}, and the folder has no such document or several; "
            "give each one's path from the folder."
        )
    names = [min(by_name[name]) for name in cells[place]]
    if unlisted := sorted(set(folder.items) - set(names)):
        notify(f"Left out the documents that the table does not list: {listing(unlisted)}.")
    table = raw.cells.drop(columns=raw.cells.columns[place])
    if taken := {NAMES, column} & set(table):
        raise InputError(f"Its table has a column {listing(taken)} already; rename that.")
    table = table.assign(**{NAMES: names, column: texts(folder, names, encoding)})
    return replace(raw, cells=table, declared={**raw.declared, NAMES: IDENTIFIER, column: WORDS})
