"""Reads the files about labels: their descriptions, and a map of old names to new ones."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from dela_tf.data import limits
from dela_tf.data.formats import sources
from dela_tf.data.formats.json_lines import parse_json
from dela_tf.data.formats.text import read_text
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import as_text, is_collection
from dela_tf.data.tables.names import clean_name
from dela_tf.data.tables.request import Request
from dela_tf.support import remote
from dela_tf.support.errors import InputError, listing, quote
from dela_tf.support.files import PathLike

GivenDescriptions: TypeAlias = PathLike | Mapping[str, str] | Sequence[str]
_LABEL_HEADING = re.compile(
    r"(?i)((label|tag|class|category|topic|intent|subject)e?s?[\W_]?)?(name|id|code|key|uri)?s?"
)
_TEXT_HEADING = re.compile(r"(?i).*(descr|definition|meaning).*|text|title")
_OLD_HEADING = re.compile(
    r"(?i)(old|from|source|before|original|current|label|tag)([\W_]?(label|tag|name)s?)*"
)
_NEW_HEADING = re.compile(
    r"(?i)(new|to|target|after|renamed?|replacement)([\W_]?(label|tag|name|to)s?)*"
)
_FEWEST_WORDS_OF_A_SENTENCE = 3


def read_options(given: Mapping[str, object]) -> ReadOptions:
    """Return the options of these keyword arguments, with any files about labels read."""
    if (described := given.get("label_descriptions")) is not None:
        given = {**given, "label_descriptions": _read(described)}
    if (mapped := given.get("label_map")) is not None:
        given = {**given, "label_map": _read_map(mapped)}
    return ReadOptions(**given)  # type: ignore[arg-type]


def _read(given: object) -> dict[str, str]:
    """Return each label's description, which may be empty, from a file, a dict or a list."""
    if isinstance(given, str | os.PathLike):
        if not (path := remote.local(given)).is_file():
            raise InputError(f"{path} is not a file; --label-descriptions takes one.")
        with sources.errors_with_path(path):
            return _checked(_pairs(path))
    return _checked(_items(given))


def _items(given: object) -> Iterable[tuple[object, object]]:
    if hasattr(given, "items"):
        return given.items()
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        return ((name, "") for name in given)
    raise InputError(f"Descriptions are a dict by label, or a list of names; got {quote(given)}.")


def _pairs(path: Path) -> Iterable[tuple[object, object]]:
    suffix = sources.unpacked_name(path).suffix.lower()
    if suffix in (".txt", ""):
        return (line.partition("\t")[::2] for line in read_text(path).split("\n"))
    if suffix == ".json":
        return _items(parse_json(read_text(path), 1))
    if not (cells := _cells(path)):
        return ()
    first, *rows = zip(*filter(any, zip(*cells, strict=True)), strict=True)
    texts = [k for k, name in enumerate(first) if _TEXT_HEADING.fullmatch(name)]
    labels = [k for k, name in enumerate(first) if name and _LABEL_HEADING.fullmatch(name)]
    if len(texts) == len(labels) == 1 and texts != labels:
        return ((row[labels[0]], row[texts[0]]) for row in rows)
    if len(first) > 2:
        raise InputError(
            f"It has the columns {listing(first)}; keep two, the label and then its description."
        )
    if len(first) == 2 and len(first[1].split()) >= _FEWEST_WORDS_OF_A_SENTENCE:
        return ((name, text) for name, text in [first, *rows])
    if _LABEL_HEADING.fullmatch(first[0]) or _TEXT_HEADING.fullmatch("".join(first[1:])):
        return ((row[0], "".join(row[1:])) for row in rows)
    raise InputError(
        f"Its first row, {listing(first)}, may be a heading or a label; begin the file with the "
        f"heading {','.join(['label', 'description'][: len(first)])}."
    )


def _checked(pairs: Iterable[tuple[object, object]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        if any(map(is_collection, pair)):
            raise InputError(f"The description of {quote(pair[0])} is not one text; make it so.")
        name, text = as_text(pair[0]), " ".join(as_text(pair[1]).split())
        if text and not name:
            raise InputError(f"The description {quote(text)} has no label; add it.")
        if name and found.setdefault(name, text) != text:
            raise InputError(f"The label {quote(name)} has two descriptions; keep one.")
    if not found:
        raise InputError("The descriptions name no label; list at least one.")
    limits.check_shape(labels=len(found))
    return found


def _cells(path: Path) -> list[list[str]]:
    """Return a small table's rows, with any heading."""
    if (form := sources.format_of(path)) not in ("delimited", "xlsx"):
        raise InputError(f"A file about labels cannot be read as {form}; save it as CSV.")
    request = Request(path, sources.unpacked_name(path).suffix.lower(), ReadOptions(header=False))
    pieces = sources.reader_of(path).pieces(request)
    return [list(map(as_text, row)) for raw in pieces for row in raw.cells.to_numpy()]


def _read_map(given: object) -> dict[str, str]:
    """Return each old name's new one, from a dict or a file."""
    if isinstance(given, str | os.PathLike):
        if not (path := remote.local(given)).is_file():
            raise InputError(f"{path} is not a file; --label-map takes one.")
        with sources.errors_with_path(path):
            is_json = sources.unpacked_name(path).suffix.lower() == ".json"
            return (
                _read_map(parse_json(read_text(path), 1))
                if is_json
                else _map_of(_map_rows(_cells(path)))
            )
    if not hasattr(given, "items"):
        raise InputError(f"A label map is a dict of old names to new ones; got {quote(given)}.")
    return _map_of(given.items())


def _map_rows(rows: list[list[str]]) -> list[tuple[str, str]]:
    first = rows[0] if rows else []
    old, new = (
        [k for k, name in enumerate(first) if heading.fullmatch(name)]
        for heading in (_OLD_HEADING, _NEW_HEADING)
    )
    if len(old) == len(new) == 1:
        return [(row[old[0]], row[new[0]]) for row in rows[1:]]
    if not rows or any(any(row[2:]) for row in rows) or (len(first) < 2):
        raise InputError("A label map needs two columns; head them old,new.")
    return [(row[0], row[1]) for row in rows]


def _map_of(pairs: Iterable[tuple[object, object]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        old, new = map(clean_name, pair)
        if any(map(is_collection, pair)) or not old:
            raise InputError(
                f"{quote(pair)} is not an old name and a new one; correct the label map."
            )
        if found.setdefault(old, new) != new:
            raise InputError(f"The label {quote(old)} has two new names; keep one.")
    if not found:
        raise InputError("The label map names no label; list at least one, or leave it out.")
    return found
