"""URLs, through fsspec. Data is read more than once, so it is first copied to disk."""

import atexit
import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

from dela_tf.support.errors import InputError, quote, without_secrets
from dela_tf.support.files import (
    COPIES,
    PathLike,
    as_local,
    atomic_file,
    files_under,
    staging_name,
    url_of,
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
_STAMPS = ("size", "ETag", "etag", "generation", "mtime", "created", "Last-Modified", "Content-MD5")
_ONLY_FOR_TRAINING = re.compile(r"checkpoint|search/")
_TRANSFERS, _PAUSES = 8, (0.5, 2.0, 5.0)
_SECONDS_OF_SILENCE = 60
_Result = TypeVar("_Result")


@contextmanager
def _store(url: str) -> Iterator[tuple["AbstractFileSystem", str]]:
    """Give a URL's file system and path, and turn what goes wrong there into one sentence."""
    shown = without_secrets(url)
    # Without credentials, the AWS client would ask a cloud's metadata address for some.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    try:
        from fsspec.core import url_to_fs

        store, path = url_to_fs(url, **_http_options() if _is_http(url) else {})
    except (ImportError, ValueError, OSError) as error:
        raise InputError(
            f"Cannot open {shown} ({quote(str(error), 200)}); install the `remote` extra, or the "
            "package that fsspec names for this store."
        ) from None
    try:
        store.invalidate_cache()
        yield store, path.rstrip("/")
    except InputError:
        raise
    except Exception as error:  # Each store's client has error classes of its own.
        cause = error.__cause__ if _is_http(url) and error.__cause__ else error
        if _is_absent(error):
            raise InputError(
                f"{shown} does not exist, or its bucket does not; check the name."
            ) from None
        reason, status = quote(str(cause) or type(cause).__name__, 200), getattr(cause, "status", 0)
        if (
            isinstance(error, PermissionError)
            or status in (401, 403)
            or "Credential" in repr(type(error))
        ):
            raise InputError(
                f"Access to {shown} was refused ({reason}); check the credentials."
            ) from None
        raise ConnectionError(
            f"The transfer of {shown} failed ({reason}); check the connection, and try again."
        ) from None


def _is_http(url: str) -> bool:
    return url.lower().startswith(("http:", "https:"))


def _http_options() -> dict[str, object]:
    """Limit how long a server may be silent, and not how long a whole download may take."""
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(None, sock_connect=_SECONDS_OF_SILENCE, sock_read=_SECONDS_OF_SILENCE)
    return {"client_kwargs": {"timeout": timeout}}


def _is_absent(error: Exception) -> bool:
    """Say whether a file is truly absent. Over HTTP, fsspec reports any failure as if it were."""
    cause = error.__cause__
    is_of_http = cause is not None and (hasattr(cause, "status") or "aiohttp" in repr(type(cause)))
    is_other = is_of_http and getattr(cause, "status", None) not in (404, 410)
    return isinstance(error, FileNotFoundError) and not (
        is_other or isinstance(cause, TimeoutError)
    )


def _retried(url: str, attempt: Callable[[], _Result]) -> _Result:
    """Try a failed transfer over HTTP again. The clients of object stores do that themselves."""
    for pause in _PAUSES if _is_http(url) else ():
        with suppress(ConnectionError):
            return attempt()
        time.sleep(pause)
    return attempt()


def beside(place: str, ending: str) -> str:
    """Return the name of a file with `ending` added. A signed URL keeps its query."""
    path, mark, query = place.partition("?") if url_of(place) else (place, "", "")
    return path + ending + mark + query


def remove(place: str) -> None:
    """Delete a file, if it exists."""
    if (url := url_of(place)) is None:
        Path(place).unlink(missing_ok=True)
    elif listing(url):
        with _store(url) as (store, path):
            store.rm_file(path)


def joined(place: PathLike, name: str) -> str:
    """Return a name within a folder or a URL."""
    return f"{url.rstrip('/')}/{name}" if (url := url_of(place)) else str(Path(place, name))


def listing(place: PathLike) -> dict[str, str]:
    """Return the files under a place, each with a stamp that changes with it. "" is a lone file."""
    if (url := url_of(place)) is None:
        found, root = {}, Path(as_local(place))
        for file in files_under(root) if root.is_dir() else [root]:
            with suppress(FileNotFoundError):  # Another process may be renaming it.
                if file.is_file():
                    name = "" if file == root else file.relative_to(root).as_posix()
                    found[name] = f"{(status := file.stat()).st_size} {status.st_mtime_ns}"
        return found
    return _retried(url, lambda: _remote_listing(url))


def _remote_listing(url: str) -> dict[str, str]:
    with _store(url) as (store, path):
        try:
            own = store.info(path)
        except FileNotFoundError as error:
            if _is_absent(error):
                return {}
            raise
        entries = {path: own} if own["type"] == "file" else {}
        if not entries or not (own["size"] or _is_http(url)):  # An empty file may mark a folder.
            entries |= store.find(f"{path}/", detail=True)
        folders = {str(parent) for name in entries for parent in PurePosixPath(name).parents}
        return {
            name.removeprefix(path).lstrip("/"): " ".join(str(e[k]) for k in _STAMPS if k in e)
            for name, e in entries.items()
            if not (name.endswith(("/", "_$folder$")) or name in folders)
        }


def local(place: PathLike, is_model: bool = False) -> Path:
    """Return a path, or a copy of a URL's file or folder, which lasts until it is `discard`ed.

    A model comes with the JSON file of a TFLite export, and without what only training needs.
    """
    if (url := url_of(place)) is None:
        return Path(as_local(place)).expanduser()
    parent, _, name = re.sub(r"^(https?:.*?)\?.*", r"\1", url).rstrip("/").rpartition("/")
    names = [n for n in listing(url) if not (is_model and _ONLY_FOR_TRAINING.match(n))] or [""]
    if any(".." in PurePosixPath(each).parts for each in (name, *names)):
        raise InputError(f"{without_secrets(url)} holds a name with '..' in it; rename that.")
    folder = Path(tempfile.mkdtemp(prefix="dela-"))
    COPIES[folder], copy = parent, folder / name
    wanted = {joined(url, each) if each else url: copy / each for each in names}
    if is_model and name.endswith(".tflite"):
        wanted[beside(url, ".json")] = folder / f"{name}.json"
    try:
        with ThreadPoolExecutor(_TRANSFERS) as pool:
            list(pool.map(_download, wanted, wanted.values()))
    except BaseException:
        discard(copy)
        raise
    return copy


def _download(url: str, target: Path) -> None:
    _retried(url, lambda: _download_once(url, target))


def _download_once(url: str, target: Path) -> None:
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
