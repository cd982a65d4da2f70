"""A folder of pictures or of text documents, each of which is one row.

The tags come from a table in the folder, from a tool's files, or else from the subfolders' names.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pandas as pd

from dela_tf.data import limits, symptoms
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats import fasttext, libsvm, sources
from dela_tf.data.formats.text import text_blocks
from dela_tf.data.layouts import LAYOUTS, tag_files
from dela_tf.data.layouts.base import Folder, FolderTags
from dela_tf.data.meanings import spelt_as
from dela_tf.data.tables.columns import CHARACTERS, IDENTIFIER, IMAGE, WORDS, RawTable, is_used
from dela_tf.data.tables.pictures import SUFFIXES
from dela_tf.data.tables.request import Request
from dela_tf.data.tables.table import to_dataset
from dela_tf.data.tables.tag_syntax import split
from dela_tf.support.errors import InputError, listing, notify
from dela_tf.support.files import checksum

_TAGS, _NAMES = "labels", "file"
_DOCUMENTS, _TABLES = (".txt", ".md"), (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")
_ANNOTATIONS = (".xml", ".txt", ".yaml", ".ann", *_TABLES, *tag_files.SUFFIXES)
_ABOUT_THE_FOLDER = re.compile(r"(?i)(readme|licen[cs]e|citation)([.\w]*\.(txt|md|cff))?")
_FILES_TRIED, _BYTES_TRIED = 5, 1 << 16


def of_items(path: Path) -> Folder | None:
    """Return the folder's items, unless it holds shards of a table. A picture names itself."""
    if not path.is_dir():
        is_picture = path.is_file() and path.suffix.lower() in SUFFIXES
        return Folder(path, [path.name], [], True) if is_picture else None
    files = [name for name in sources.names_in(path) if not _ABOUT_THE_FOLDER.fullmatch(name)]
    for has_pictures, suffixes in ((True, SUFFIXES), (False, _DOCUMENTS)):
        if items := [name for name in files if name.lower().endswith(suffixes)]:
            others = [name for name in files if not name.lower().endswith(suffixes)]
            folder = Folder(path, items, others, has_pictures)
            return folder if has_pictures or _are_documents(folder) else None
    return None


def _are_documents(folder: Folder) -> bool:
    """Tell texts from the shards of a table that are named like them, or from notes beside some."""
    if folder.companions(tag_files.SUFFIXES):
        return True
    if len(folder.others) >= len(folder.items) or any("/_" in f"/{n}" for n in folder.items[:1]):
        return False
    heads = [_head(folder.path / name).splitlines()[:50] for name in folder.items[:_FILES_TRIED]]
    start, top = "\n".join(heads[0]), "".join(heads[0][:1])
    if fasttext.PREFIX in start or (start.strip() and libsvm.recognises(start)):
        return False
    share_a_header = " " not in top and all(lines[1:] and lines[0] == top for lines in heads)
    return not (share_a_header or any(_are_grids(heads, top, mark) for mark in "\t,;|"))


def _are_grids(heads: list[list[str]], top: str, mark: str) -> bool:
    """Say whether each file starts with three lines that hold the `mark` as often as `top` does."""
    counts = ([line.count(mark) for line in lines[:3]] for lines in heads)
    return mark in top and all(own == [top.count(mark)] * 3 for own in counts)


def _head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_BYTES_TRIED).decode("utf-8-sig", "replace")


def takes(folder: Folder, request: Request) -> bool:
    """Say whether to read a folder by its items. Some options mean that text files hold rows."""
    options = request.options
    return folder.has_pictures or (options.header and options.label_list != fasttext.PREFIX)


def read(folder: Folder, request: Request) -> Dataset:
    """Read each item as a row, which its relative path identifies."""
    if table := _table_of(folder, request):
        notify(f"Read the pictures as {table.name} lists them.")
        own = replace(request, path=table, suffix=table.suffix.lower())
        return sources.reader_of(table).read(own)
    options, column = request.options, input_column(request, folder.has_pictures)
    found, tagged = FolderTags(dict.fromkeys(folder.items)), None
    if request.with_labels:
        read_by_tools = (layout.folder_tags(folder, request) for layout in LAYOUTS)
        if tagged := next(filter(None, read_by_tools), None):
            sources.refuse_splits(
                folder.path, [(folder.path / name).parent for name in tagged.tags]
            )
        found = tagged or FolderTags(_by_subfolder(folder, request))
        options = replace(options, blank_is_no=False, blank_is_unknown=True)
    if folder.others and not tagged:
        others = listing(PurePosixPath(name).name for name in folder.others)
        notify(f"Left out the files that are not named like the rest: {others}.")
    names = list(found.tags)
    if folder.has_pictures:
        cells, options = {column: names}, replace(options, image=[column])
    else:
        paths = [folder.path / name for name in names]
        limits.check_bytes(sum(path.stat().st_size for path in paths))
        cells = {_NAMES: names, column: [_text(path, options.encoding) for path in paths]}
    rows = pd.RangeIndex(1, len(names) + 1, name="row")
    raw = RawTable(
        pd.DataFrame({**cells, _TAGS: list(found.tags.values())}, rows, dtype=object),
        {_NAMES: IDENTIFIER, column: WORDS},
        {_TAGS: found.class_names},
        label_list=_TAGS,
    )
    data = to_dataset(raw, replace(request, options=options))
    return data.replace(
        options=replace(data.options, blank_is_unknown=request.options.blank_is_unknown)
    )


def _text(path: Path, encoding: str | None) -> str:
    with sources.errors_with_path(path):
        return "".join(block for _, block in text_blocks(path, encoding))


def input_column(request: Request, is_picture: bool) -> str:
    """Name the column for a source that holds nothing but pictures, or nothing but texts."""
    if not request.like:
        return "image" if is_picture else "text"
    used = {name: kind for name, kind in (request.like.kinds or {}).items() if is_used(kind)}
    if list(used.values()) not in ([[IMAGE]] if is_picture else [[WORDS], [CHARACTERS]]):
        what = "picture" if is_picture else "text"
        raise InputError(
            f"{what.capitalize()}s alone suit a model whose only input is one {what}; for this "
            "one, give a table with its columns."
        )
    return next(iter(used))


def _table_of(folder: Folder, request: Request) -> Path | None:
    """Return the one table that lists the pictures, as Hugging Face's `metadata.jsonl` does."""
    tables = [folder.path / name for name in folder.others if name.lower().endswith(_TABLES)]
    if not (folder.has_pictures and request.with_labels and 0 < len(tables) <= _FILES_TRIED):
        return None
    names = [PurePosixPath(item).name for item in folder.items[:1000]]
    heads = {table: _head(table) for table in tables}
    tables = [t for t in tables if t.stem == "metadata" or any(n in heads[t] for n in names)]
    sources.refuse_splits(folder.path, tables)
    has_subfolders = len({item.partition("/")[0] for item in folder.items if "/" in item}) > 1
    is_wanted = request.options.locates_labels or not has_subfolders
    return tables[0] if len(tables) == 1 and is_wanted else None


def _by_subfolder(folder: Folder, request: Request) -> Mapping[str, object]:
    """Return each item once, with the subfolders that hold a copy of it. Loose ones have None."""
    options, joint, like = request.options, request.options.hierarchy or "/", request.like
    places = [PurePosixPath(name).parts[:-1] for name in folder.items]
    names = [joint.join(parts) if options.hierarchy else "".join(parts[:1]) for parts in places]
    tags = [list(filter(None, map(str.strip, split(n, options.tag_separator)))) for n in names]
    found = sorted({tag for own in tags for tag in own})
    known = [
        *spelt_as(options.descriptions, found),
        *(like.label_names if like else ()),
        *(options.renaming.old_names if like and like.label_names else ()),
    ]
    if known and not set(found) & set(known):  # They are albums or dates.
        tags, found = [[] for _ in names], []
    if splits := [tag for tag in found if tag.lower() in sources.SPLITS and tag not in known]:
        raise InputError(
            f"Its folders {listing(splits)} are not tags; name one of them as the data."
        )
    unread = [name for name in folder.others if name.lower().endswith(_ANNOTATIONS)]
    if unread and found and not like:
        symptoms.ask_about_unread(unread, options)
    if not found and (not options.descriptions or (like and like.label_names)):
        raise InputError(
            "This folder has no labels; put its files in a folder for each tag, list their paths "
            "and tags in a table, or train with --label-descriptions."
        )
    # A picture that cannot be opened gets its error, or is skipped, when its row is read.
    first: dict[str, str] = {}
    copies: dict[str, set[str]] = {}
    for name, own in zip(folder.items, tags, strict=True):
        key = checksum(path) if found and (path := folder.path / name).is_file() else name
        copies.setdefault(first.setdefault(key, name), set()).update(own)
    return {name: sorted(own) or None for name, own in copies.items()}
