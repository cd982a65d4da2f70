"""Finds the file that a cell names: by a path, an id, a URL, or a labelling tool's address."""

import functools
import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from dela_tf.data.dataset import Schema
from dela_tf.data.tables.cells import as_text
from dela_tf.data.tables.columns import IMAGE
from dela_tf.support import remote
from dela_tf.support.errors import InputError, listing, notify, without_secrets
from dela_tf.support.files import PathLike, origin, url_of
from dela_tf.support.remote import RemoteFile

SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".webp",
    ".gif",
    ".bmp",
    ".tif",
    ".tiff",
    ".avif",
)
_ELSEWHERE = re.compile(r"/|[A-Za-z]:/|https?://[^/]+/data/(upload|local-files)/")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before a file's name.
_CELLS_TRIED = 20


def located(name: str, root: PathLike) -> Path | RemoteFile:
    """Return the file that a cell names, or where it was first looked for."""
    slashed, url = name.replace("\\", "/"), url_of(name)
    if not url_of(root):
        for path in [Path(root, os.path.expanduser(name)), *_other_places(slashed, Path(root))]:
            if os.path.isfile(path):
                return path.absolute()
    if url and url.partition(":")[0] in (*remote.OBJECT_STORES, "http", "https"):
        return RemoteFile(url)
    if place := url_of(root) or origin(Path(root)):
        scheme, _, folder = place.partition("://")
        url = f"{scheme}://{posixpath.normpath(f'{folder}/{slashed}')}"
        if scheme in remote.OBJECT_STORES and not name.lower().endswith(SUFFIXES):
            parent, _, stem = url.rpartition("/")
            url = _only_one(name, _pictures_by_stem(parent).get(stem, [url]))
        return RemoteFile(url)
    path = Path(root, os.path.expanduser(name)).absolute()
    endings = () if name.lower().endswith(SUFFIXES) else (*SUFFIXES, *map(str.upper, SUFFIXES))
    files = [file for file in (Path(f"{path}{end}") for end in endings) if os.path.isfile(file)]
    others = [file for file in files[1:] if not file.samefile(files[0])]
    return Path(_only_one(name, list(map(str, [*files[:1], *others] or [path]))))


def _only_one(name: str, places: list[str]) -> str:
    if len(places) > 1:
        raise InputError(
            f"The picture {name!r} may be {listing(map(os.path.basename, places))}; add the "
            "extension, or keep one file."
        )
    return places[0]


@functools.lru_cache(16)
def _pictures_by_stem(folder: str) -> dict[str, list[str]]:
    """List a store's folder once, so that ids without an extension can be looked up in it."""
    found: dict[str, list[str]] = {}
    for name in remote.listing(folder):
        if name.lower().endswith(SUFFIXES):
            found.setdefault(name.rpartition(".")[0], []).append(f"{folder}/{name}")
    return found


def _other_places(name: str, root: Path) -> Iterable[Path]:
    """A path from another machine or a tool's storage may end as one under `root` does."""
    yield root / name
    if _ELSEWHERE.match(name):
        parts = [part for part in unquote(name).rpartition("?d=")[2].split("/") if part.strip(".")]
        yield from (root.joinpath(*parts[first:]) for first in range(len(parts)))
        yield from (root / _UPLOAD_PREFIX.sub("", last) for last in parts[-1:])


def refuse_merged_folders(found: Iterable[tuple[str, object]]) -> None:
    """Refuse names from different folders that have led to the same file, given as such pairs."""
    first: dict[object, str] = {}
    for name, file in found:
        if not (_ELSEWHERE.match(name := name.replace("\\", "/")) and isinstance(file, Path)):
            continue
        if posixpath.dirname(other := first.setdefault(file, name)) != posixpath.dirname(name):
            raise InputError(
                f"{listing([other, name])} would both be {file}; give an --image-root that holds "
                "their folders."
            )


def any_exists(cells: Iterable[object], root: PathLike) -> bool:
    """Say whether any of these cells names a file. A URL in a cell is not asked for."""
    for name in filter(None, (as_text(cell) for cell in cells if not isinstance(cell, bytes))):
        file = located(name, root)
        if (
            os.path.isfile(file)
            if isinstance(file, Path)
            else not url_of(name) and remote.listing(file.url)
        ):
            return True
    return False


def roots_to_remember(root: PathLike | None, folder: Path) -> list[str]:
    """Spell an `image_root` from the table's `folder` and from ours, so that no place is named."""
    if root is None or (url := url_of(root)):
        return [without_secrets(url)] if root and url else []
    path = Path(root).expanduser().absolute()
    starts = (start.absolute() for start in (folder, Path()) if not origin(start))
    # From a common parent as high as /home, the way down would spell out the place.
    near = (
        s
        for s in starts
        if len(Path(os.path.commonpath([s, path])).parts) > 2 or s in (path, *path.parents[:-2])
    )
    return list(dict.fromkeys(Path(os.path.relpath(path, start)).as_posix() for start in near))


def remembered_root(table: pd.DataFrame, like: Schema, folder: Path) -> PathLike:
    """Return the table's `folder` if its pictures lie there, and else the training file's root."""
    roots = like.conventions.picture_roots if like.conventions else []
    columns = [name for name, kind in (like.kinds or {}).items() if kind == IMAGE and name in table]
    if not (roots and columns) or any_exists(cells := table[columns[0]][:_CELLS_TRIED], folder):
        return folder
    for root in (url_of(own) or start / own for own in roots for start in (folder, Path())):
        if any_exists(cells, root):
            notify(
                f"The pictures are read from {root}, as in training; --image-root names another."
            )
            return root
    return folder
