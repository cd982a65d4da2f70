"""URLs, through fsspec. Data is read more than once, so it is first copied to disk."""

import atexit
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from dela_tf.support.errors import InputError, quote
from dela_tf.support.files import (
    COPIES,
    PathLike,
    atomic_file,
    staging_name,
    url_of,
    without_secrets,
)

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

OBJECT_STORES = (
    "s3",
    "s3a",
    "gs",
    "gcs",
    "az",
    "abfs",
    "abfss",
)  # An upload shows whole or not at all.
_STAMPS = ("size", "ETag", "etag", "generation", "mtime", "created")
_ONLY_FOR_TRAINING = re.compile(r"checkpoint|search/")
_TRANSFERS = 8


@contextmanager
def _store(url: str) -> Iterator[tuple["AbstractFileSystem", str]]:
    """Give a URL's file system and path, and turn what goes wrong there into one sentence."""
    shown = without_secrets(url)
    try:
        from fsspec.core import url_to_fs

        store, path = url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Cannot open {shown} ({error}); install the `remote` extra, or the package that "
            "fsspec names for this store."
        ) from None
    try:
        store.invalidate_cache()
        yield store, path.rstrip("/")
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(
            f"{shown} does not exist, or its bucket does not; check the name."
        ) from None
    except Exception as error:  # Each store's client has error classes of its own.
        reason = quote(str(error).replace(url, shown) or type(error).__name__, 200)
        if isinstance(error, PermissionError) or "Credential" in type(error).__name__:
            raise InputError(
                f"Access to {shown} was refused ({reason}); check the credentials."
            ) from None
        raise ConnectionError(
            f"The transfer of {shown} failed ({reason}); check the connection, and try again."
        ) from None


def joined(place: PathLike, name: str) -> str:
    """Return a name within a folder or a URL."""
    return f"{url.rstrip('/')}/{name}" if (url := url_of(place)) else str(Path(place, name))


def listing(place: PathLike) -> dict[str, str]:
    """Return the files under a place, each with a stamp that changes with it. "" is a lone file."""
    if (url := url_of(place)) is None:
        found, root = {}, Path(place)
        for file in root.rglob("*") if root.is_dir() else [root]:
            with suppress(FileNotFoundError):  # Another process may be renaming it.
                if file.is_file():
                    name = "" if file == root else file.relative_to(root).as_posix()
                    found[name] = f"{(status := file.stat()).st_size} {status.st_mtime_ns}"
        return found
    with _store(url) as (store, path), suppress(FileNotFoundError):
        own = store.info(path)
        entries = {path: own} if own["type"] == "file" else store.find(path, detail=True)
        return {
            name.removeprefix(path).lstrip("/"): " ".join(str(e[k]) for k in _STAMPS if k in e)
            for name, e in entries.items()
            if not name.endswith("/")
        }
    return {}


def local(place: PathLike, is_model: bool = False) -> Path:
    """Return a path, or a copy of a URL's file or folder, which lasts until it is `discard`ed.

    A model comes with the JSON file of a TFLite export, and without what only training needs.
    """
    if (url := url_of(place)) is None:
        return Path(place).expanduser()
    parent, _, name = re.sub(r"^(https?:.*?)\?.*", r"\1", url).rstrip("/").rpartition("/")
    names = [n for n in listing(url) if not (is_model and _ONLY_FOR_TRAINING.match(n))] or [""]
    if any(".." in PurePosixPath(each).parts for each in (name, *names)):
        raise InputError(f"{without_secrets(url)} holds a name with '..' in it; rename that.")
    folder = Path(tempfile.mkdtemp(prefix="dela-"))
    COPIES[folder], copy = parent, folder / name
    wanted = {joined(url, each) if each else url: copy / each for each in names}
    if is_model and name.endswith(".tflite"):
        wanted[f"{parent}/{name}.json"] = folder / f"{name}.json"
    try:
        with ThreadPoolExecutor(_TRANSFERS) as pool:
            list(pool.map(_download, wanted, wanted.values()))
    except BaseException:
        discard(copy)
        raise
    return copy


def _download(url: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with _store(url) as (store, path):
        size = store.info(path)["size"]
        if (size or 0) > shutil.disk_usage(target.parent).free:
            raise InputError(
                f"There is no room for a copy of {without_secrets(url)}; set TMPDIR to a folder "
                f"with {size:,} bytes free."
            )
        store.get_file(path, str(target))
        if size and target.stat().st_size < size:
            raise EOFError(f"only {target.stat().st_size:,} of {size:,} bytes arrived")


def discard(path: Path) -> None:
    """Delete a copy from `local`. Any other path is left alone."""
    if COPIES.pop(path.parent, None) is not None:
        shutil.rmtree(path.parent, ignore_errors=True)


@atexit.register
def _discard_all() -> None:
    for folder in list(COPIES):
        discard(folder / "any")


@contextmanager
def borrowed(place: PathLike, is_model: bool = False) -> Iterator[Path]:
    """Give what `local` returns, and discard a copy that was made for this."""
    path = local(place, is_model)
    try:
        yield path
    finally:
        if url_of(place):
            discard(path)


@contextmanager
def written(place: PathLike) -> Iterator[Path]:
    """Do as `atomic_file` does, for a path or a URL."""
    if (url := url_of(place)) is None:
        with atomic_file(place) as staged:
            yield staged
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield (staged := Path(scratch, "staged"))
        with _store(url) as (store, path):
            if url.partition(":")[0] in OBJECT_STORES:
                store.put_file(str(staged), path)
                return
            store.makedirs(path.rpartition("/")[0], exist_ok=True)
            store.put_file(str(staged), hidden := staging_name(Path(path)).as_posix())
            store.mv(hidden, path)


class RemoteFile:
    """A file that is fetched on first use, and whose copy goes with this object."""

    def __init__(self, url: str) -> None:
        self.url = url

    def __str__(self) -> str:
        return without_secrets(self.url)

    def __reduce__(self) -> tuple[object, ...]:
        return RemoteFile, (self.url,)

    @cached_property
    def path(self) -> Path:
        """The copy."""
        handle, name = tempfile.mkstemp(prefix="dela-")
        os.close(handle)
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        _download(self.url, Path(name))
        return Path(name)
