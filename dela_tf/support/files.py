"""Writing files and folders so that an interruption never leaves them half written."""

import errno
import hashlib
import json
import math
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dela_tf.support.errors import InputError, without_secrets

PathLike = str | os.PathLike[str]
COPIES: dict[Path, str] = {}  # The URL of each folder that `remote` has fetched files into.


def cache_folder() -> Path:
    """`DELA_CACHE`, or `dela_tf` in the user's cache folder."""
    if chosen := os.environ.get("DELA_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dela_tf"


def staging_name(target: Path) -> Path:
    """A hidden, unique, non-numeric sibling of `target`."""
    return target.with_name(f".{target.name}.{uuid.uuid4().hex[:12]}.partial")


def url_of(place: PathLike) -> str | None:
    """Return the URL that a text is, or that a `Path` was before it lost a slash."""
    found = re.match(r"([A-Za-z][A-Za-z0-9+.-]+):([/\\]+)(.*)", os.fspath(place), re.DOTALL)
    if not found or found[1].lower() == "file":
        return None
    return f"{found[1]}://{'/' * (len(found[2]) > 2)}{found[3]}"  # As in hdfs:///, without a host.


def as_local(place: PathLike) -> str:
    """Return the path that a `file:` URL names, and any other place as it is."""
    found = re.match(r"(?i)file:(?://localhost(?=/))?/+(.*)", name := os.fspath(place), re.DOTALL)
    if not found:
        return name
    return path if os.path.exists(path := f"/{found[1]}") else unquote(path)


def origin(path: Path) -> str | None:
    """Return the URL that a path would be a copy of, if it lies among the `COPIES`."""
    folder = next((parent for parent in (path, *path.parents) if parent in COPIES), None)
    return f"{COPIES[folder]}/{path.relative_to(folder).as_posix()}" if folder else None


def with_origins(message: str) -> str:
    """Name the URLs in a message that names their copies."""
    for folder, url in list(COPIES.items()):
        message = message.replace(str(folder), without_secrets(url))
    return message


def check_local(target: PathLike) -> None:
    """Refuse to write to a URL, where nothing can be renamed into place or locked."""
    if url := url_of(target) or origin(Path(target)):
        raise InputError(
            f"{without_secrets(url)} is a URL, where this could be left half written; write to a "
            "local path and copy that, with `run.json` or `saved_model.pb` last."
        )


def portable(path: PathLike) -> str:
    """Return a relative path as it is, and of one that names a place on this machine its end."""
    return Path(path).name if Path(path).expanduser().is_absolute() else os.fspath(path)


def portable_encoder(item: str) -> str:
    """Apply `portable` to the name in `[COLUMN=]NAME`, which may be a folder's."""
    column, equals, name = item.rpartition("=")
    return column + equals + portable(name)


def check_writable(target: Path) -> None:
    """Refuse, before any long work, a place where nothing can be written."""
    check_local(target)
    probe = staging_name(target.absolute())
    try:
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write {target} ({error.strerror}); choose another path."
        ) from None


@contextmanager
def writing(target: PathLike) -> Iterator[None]:
    """Give a full disk a message that names the place."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            f"There is no room to write {target} ({error.strerror}); free some and try again. What "
            "was saved before is unharmed."
        ) from None


def files_under(folder: Path) -> Iterator[Path]:
    """Yield every file below a folder. Links to folders are followed, unless they lead back up."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        above = {os.path.realpath(each) for each in (Path(parent), *Path(parent).parents)}
        folders[:] = [name for name in folders if os.path.realpath(Path(parent, name)) not in above]
        yield from (Path(parent, name) for name in names)


def checksum(path: Path) -> str:
    """Return the file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def flush(path: Path) -> None:
    """Put the file on the disk. Otherwise a power cut after renaming it could leave it empty."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_file(target: PathLike) -> Iterator[Path]:
    """Yield a path to write, which replaces `target` once the block ends without an error.

    A file keeps its mode. A symbolic link stays, and the file that it points to is replaced.
    """
    check_local(target)
    target = Path(os.path.realpath(as_local(target)))
    if target.is_dir():
        raise InputError(f"{target} is a folder; name a file to write.")
    check_writable(target)
    staged = staging_name(target)
    try:
        with writing(target):
            if target.exists():  # The new content is never open to more people than the old.
                staged.touch(0o600)
            yield staged
            flush(staged)
        if target.exists():
            shutil.copymode(target, staged)
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield a new folder beside `target`, removed afterwards unless the block renamed it."""
    check_writable(target)
    staged = staging_name(target.absolute())
    staged.mkdir()
    try:
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def to_json(value: object, indent: int | None = 2, sort_keys: bool = False) -> str:
    """Strict JSON: NumPy values become plain ones, and NaN becomes null."""
    return json.dumps(_plain(value), indent=indent, ensure_ascii=False, sort_keys=sort_keys)


def write_text(target: PathLike, text: str) -> None:
    """Write UTF-8, atomically."""
    with atomic_file(target) as staged:
        staged.write_text(text, encoding="utf-8", newline="")


def write_json(target: PathLike, value: object, indent: int | None = 2) -> None:
    """Write `to_json(value)`, atomically."""
    write_text(target, to_json(value, indent) + "\n")


def read_json(path: Path) -> Any:
    """Read a file from `write_json`."""
    return json.loads(path.read_text(encoding="utf-8"))


def _plain(value: object) -> object:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
