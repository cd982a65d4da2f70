"""Tags that lie within objects, or that are paths in a taxonomy."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TypeGuard

from dela_tf.data.tables.cells import as_text, is_collection
from dela_tf.data.tables.names import but_for_case
from dela_tf.data.tables.tag_syntax import unpacked
from dela_tf.support.errors import InputError, listing, quote

# The fields that name a tag, the plainest first.
_NAMING = (
    re.compile(
        r"(?i)(label|tag|class|category|topic)?_?name|(.*label|tag|class|category|topic)(s|es)?"
    ),
    re.compile(r"(?i)choices|taxonomy|display_?name|title|term|value|text"),
)
_DOUBTFUL = re.compile(r"(?i)score|confidence|prob(ability)?|selected|checked|answer|value")


def at_path(cell: object, path: Sequence[str]) -> object:
    """Follow keys through objects, and through each object of a list. None means none is there."""
    if not path:
        return cell
    value = unpacked(cell)
    if isinstance(value, Mapping):
        keys = [path[0]] if path[0] in value else but_for_case(path[0], list(map(str, value)))
        return at_path(value[keys[0]], path[1:]) if keys else None
    if not is_collection(value):
        return None
    found = [at_path(item, path) for item in value]
    if found and all(each is None for each in found):
        return None
    return [tag for each in found for tag in (each if is_collection(each) else [each])]


def is_nested(cell: object) -> TypeGuard[Collection[object]]:
    """Say whether a cell is an object, or a list with objects or lists in it."""
    return isinstance(cell, Mapping) or (is_collection(cell) and any(map(is_collection, cell)))


def plain_tags(
    cells: Sequence[Collection[object]], joint: str, are_responses: bool
) -> list[list[str]]:
    """Return the tags of one column's nested cells.

    Lists within a list are paths, whose levels `joint` joins, unless they `are_responses`.
    """
    inner = [
        [list(map(as_text, item)) for item in filter(_is_plain_list, cell)]
        for cell in cells
        if not isinstance(cell, Mapping) and all(map(_is_plain_list, cell))
    ]
    if are_responses and any(set(own) != set(lists[0]) for lists in inner for own in lists):
        raise InputError("Some rows have responses that disagree; keep one of them.")
    if not (are_responses or _is_tree([path for paths in inner for path in paths])):
        raise InputError(
            f"{quote(max(inner, key=len))} is not a plain list of tags, nor of paths in a "
            'taxonomy; write it like ["a", "b"].'
        )
    return [_tags(cell, joint, not are_responses) for cell in cells]


def _is_plain_list(item: object) -> TypeGuard[Collection[object]]:
    return is_collection(item) and not is_nested(item)


def _is_tree(paths: list[list[str]]) -> bool:
    """Say whether no root is also a child, or is a number, as a span's start is."""
    roots, others = {path[0] for path in paths if path}, {n for path in paths for n in path[1:]}
    return not roots & others and not any(map(str.isdecimal, roots))


def _tags(cell: object, joint: str, are_paths: bool) -> list[str]:
    if isinstance(cell, Mapping):
        field = _naming_field(cell)
        return _tags(cell[field], joint, are_paths=field == "taxonomy")
    if not is_collection(cell):
        return [as_text(cell)]
    return [
        tag
        for item in cell
        for tag in (
            [joint.join(map(as_text, item))]
            if are_paths and _is_plain_list(item)
            else _tags(item, joint, are_paths)
        )
    ]


def _naming_field(cell: Mapping[str, object]) -> str:
    keys = [key for key, value in cell.items() if value is not None]
    if len(keys) == 1 and keys[0] in ("nodes", "edges", "node"):  # GraphQL's wrappers.
        return keys[0]
    for pattern in _NAMING:
        named = [key for key in keys if pattern.fullmatch(str(key))]
        if len(named) == 1 and not any(_DOUBTFUL.fullmatch(str(k)) for k in keys if k not in named):
            return named[0]
        if named:
            break
    raise InputError(
        f"{quote(cell)} is not a plain list of tags; if one of {listing(keys)} names a tag that "
        f"applies, add it to --label-list after a dot."
    )
