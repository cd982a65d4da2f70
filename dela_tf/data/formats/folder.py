"""A folder of pictures or of text documents, each of which is one row.

The tags come from a table in the folder, from a tool's files, or else from the subfolders' names.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import pandas as pd

from dela_tf.data import symptoms
from dela_tf.data.dataset import Dataset
from dela_tf.data.formats import documents, fasttext, sources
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

_TAGS = "labels"
_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx")
_ANNOTATIONS = (".xml", ".yaml", ".ann", *_TABLES, *tag_files.SUFFIXES)
_ABOUT_THE_FOLDER = re.compile(
    r"(?i)(readme|licen[cs]e|citation)([.\w]*\.(txt|md|cff))?|(.*/)?@eaDir/.*"
)
_NOT_YET_TAGGED = re.compile(r"(?i)un(labell?ed|tagged)")
_MOST_TABLES = 5


def of_items(path: Path) -> Folder | None:
    """Return the folder's items, unless it holds shards of a table. A picture names itself."""
    if not path.is_dir():
        is_picture = path.is_file() and path.suffix.lower() in SUFFIXES
        return Folder(path, [path.name], [], True) if is_picture else None
    files = [name for name in sources.names_in(path) if not _ABOUT_THE_FOLDER.fullmatch(name)]
    if pictures := [name for name in files if name.lower().endswith(SUFFIXES)]:
        others = [name for name in files if not name.lower().endswith(SUFFIXES)]
        return Folder(path, pictures, others, True)
    return documents.among(path, files)


def takes(folder: Folder, request: Request) -> bool:
    """Say whether to read a folder by its items. Some options mean that text files hold rows."""
    options = request.options
    return folder.has_pictures or (options.header and options.label_list != fasttext.PREFIX)


def read(folder: Folder, request: Request) -> Dataset:
    """Read each item as a row, which its relative path identifies."""
    options = request.options
    if table := _table_of(folder, request):
        notify(
            f"Read the {'pictures' if folder.has_pictures else 'texts'} as {table.name} lists them."
        )
        own = replace(request, path=table, suffix=table.suffix.lower())
        if not folder.has_pictures:
            column = input_column(request, False)
            add_texts = partial(documents.with_texts, folder, column, options.encoding)
            options = replace(options, id_column=documents.NAMES)
            own = replace(own, options=options, completed=add_texts)
        return sources.reader_of(table).read(own)
    column = input_column(request, folder.has_pictures)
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
        cells = {documents.NAMES: names, column: documents.texts(folder, names, options.encoding)}
    rows = pd.RangeIndex(1, len(names) + 1, name="row")
    raw = RawTable(
        pd.DataFrame({**cells, _TAGS: list(found.tags.values())}, rows, dtype=object),
        {documents.NAMES: IDENTIFIER, column: WORDS},
        {_TAGS: found.class_names},
        label_list=_TAGS,
    )
    data = to_dataset(raw, replace(request, options=options))
    return data.replace(
        options=replace(data.options, blank_is_unknown=request.options.blank_is_unknown)
    )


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
    """Return the one table that lists the items, as Hugging Face's `metadata.jsonl` does."""
    tables = [folder.path / name for name in folder.others if name.lower().endswith(_TABLES)]
    if not (request.with_labels and 0 < len(tables) <= _MOST_TABLES):
        return None
    names = [PurePosixPath(item).name for item in folder.items[:1000]]
    heads = {table: documents.head(table) for table in tables}
    # A table may list documents without their extension, and a workbook's start shows nothing.
    is_only = len(tables) == 1 and request.options.locates_labels and not folder.has_pictures
    tables = [
        t for t in tables if is_only or t.stem == "metadata" or any(n in heads[t] for n in names)
    ]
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
    if not (like and any(map(_NOT_YET_TAGGED.fullmatch, like.label_names))):
        tags = [[tag for tag in own if not _NOT_YET_TAGGED.fullmatch(tag)] for own in tags]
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
    stems = {PurePosixPath(name).stem for name in folder.items}
    if not found:  # Only a file that is named after an item is likely to hold its tags.
        unread = [name for name in unread if PurePosixPath(name).stem in stems]
    if unread and not like:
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
