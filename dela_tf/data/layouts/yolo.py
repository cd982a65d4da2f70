"""YOLO: a text file for each picture, with a class number and a box on each line."""

import re
from pathlib import Path

from dela_tf.data.formats.text import lines_of, parse_yaml, read_text
from dela_tf.data.layouts.base import Folder, FolderTags, Layout
from dela_tf.data.tables.request import Request
from dela_tf.support.errors import InputError, quote

BOX = re.compile(r"(\d+)(?:\.0*)?(?:\s+-?[\d.]+(?:[eE][-+]?\d+)?){4,}")
_NAME_FILES = (
    "*.yaml",
    "*.yml",
    "classes.txt",
    "*.names",
    "*.labels",
    "labels/classes.txt",
    "labels.txt",
)
_LEVELS_UP = 2  # From `images/train` to the folder that holds `data.yaml`.


class Yolo(Layout):
    """The text files lie beside the pictures, or under `labels` as the pictures do under `images`.

    A picture without a file shows only background, and has no tags.
    """

    def folder_tags(self, folder: Folder, request: Request) -> FolderTags | None:
        if not folder.has_pictures:
            return None
        root, files = folder.path.absolute(), folder.companions([".txt"])
        mirrored = {item: _under_labels(root / item) for item in folder.items}
        files |= {item: path for item, path in mirrored.items() if path.is_file()}
        lines = {item: lines_of(path) for item, path in files.items()}
        if not any(BOX.fullmatch(line) for own in lines.values() for line in own):
            return None
        tags = {
            item: [_class(line, files[item]) for line in lines.get(item, ())]
            for item in folder.items
        }
        places = [root, *root.parents[:_LEVELS_UP], next(iter(files.values())).parent]
        return FolderTags(tags, next(filter(None, map(_class_names, places)), ()))


def _under_labels(picture: Path) -> Path:
    parts = list(picture.with_suffix(".txt").parts)
    if places := [k for k, part in enumerate(parts[:-1]) if part in ("images", "JPEGImages")]:
        parts[places[-1]] = "labels"
    return Path(*parts)


def _class(line: str, path: Path) -> str:
    if not (box := BOX.fullmatch(line)):
        raise InputError(
            f"{path.name} has the line {quote(line)}, which is no class and box; correct it."
        )
    return str(int(box[1]))


def _class_names(folder: Path) -> tuple[str, ...]:
    for path in (path for pattern in _NAME_FILES for path in sorted(folder.glob(pattern))):
        if path.suffix not in (".yaml", ".yml"):
            return tuple(lines_of(path))
        try:
            document = parse_yaml(read_text(path))
            names = document.get("names") if isinstance(document, dict) else None
            if isinstance(names, dict):
                names = [names.get(str(k), str(k)) for k in range(max(map(int, names)) + 1)]
        except ValueError:
            raise InputError(
                f"{path.name} does not list the classes as YAML; correct it."
            ) from None
        if isinstance(names, list):
            return tuple(map(str, names))
    return ()
