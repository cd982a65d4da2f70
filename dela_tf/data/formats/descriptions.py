"""Reads the files about labels: their descriptions, and a map of old names to new ones."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from dela_tf.data import limits
from dela_tf.data.formats import sources
from dela_tf.data.formats.json_lines import parse_json
from dela_tf.data.formats.tag_lists import names_the_list, of_records, small_table, tag_list
from dela_tf.data.formats.text import parse_yaml, read_text
from dela_tf.data.options import ReadOptions
from dela_tf.data.tables.cells import as_text, is_collection
from dela_tf.data.tables.names import clean_name
from dela_tf.support import remote
from dela_tf.support.errors import InputError, quote
from dela_tf.support.files import PathLike

GivenDescriptions: TypeAlias = PathLike | Mapping[str, str] | Sequence[str]
_OLD_HEADING = re.compile(
    r"(?i)(old|from|source|before|original|current|label|tag)([\W_]?(label|tag|name)s?)*"
)
_NEW_HEADING = re.compile(
    r"(?i)(new|to|target|after|renamed?|replacement)([\W_]?(label|tag|name|to)s?)*"
)


def read_options(given: Mapping[str, object]) -> ReadOptions:
    """Return the options of these keyword arguments, with any files about labels read."""
    if (described := given.get("label_descriptions")) is not None:
        given = {**given, "label_descriptions": _read(described, given.get("sheet"))}
    if (mapped := given.get("label_map")) is not None:
        given = {**given, "label_map": _read_map(mapped)}
    return ReadOptions(**given)  # type: ignore[arg-type]


def _read(given: object, data_sheet: object) -> dict[str, str]:
    """Return each label's description, which may be empty, from a file, a dict or a list."""
    if not isinstance(given, str | os.PathLike):
        return _checked(_items(given))
    named = re.fullmatch(r"(?i)(.*\.xls[xm])#(.+)", os.fspath(given))
    if not (path := remote.local(named[1] if named else given)).is_file():
        raise InputError(f"{path} is not a file; --label-descriptions takes one.")
    with sources.errors_with_path(path):
        suffix = sources.unpacked_name(path).suffix.lower()
        if suffix not in (".json", ".yaml", ".yml"):
            return _checked(tag_list(path, named and named[2], data_sheet))
        document = (
            parse_json(read_text(path), 1) if suffix == ".json" else parse_yaml(read_text(path))
        )
        if isinstance(document, dict):
            lists = [v for key, v in document.items() if names_the_list(key) and is_collection(v)]
            document = lists[0] if len(lists) == 1 else document
        if isinstance(document, list) and all(isinstance(row, dict) for row in document):
            return _checked(of_records(document))
        return _checked(_items(document))


def _items(given: object) -> Iterable[tuple[object, object]]:
    if hasattr(given, "items"):
        return given.items()
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        return ((name, "") for name in given)
    raise InputError(f"Descriptions are a dict by label, or a list of names; got {quote(given)}.")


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
                else _map_of(_map_rows(small_table(path)))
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
