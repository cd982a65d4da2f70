"""The one rule for what a command may replace.

It never replaces a file that it reads. It replaces any other file only if that is empty, if it is
an earlier output that nobody has changed since, or if the user says so. To tell its own outputs,
it keeps a digest of each in the cache folder.
"""

import hashlib
import os
import posixpath
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dela_tf.support import remote
from dela_tf.support.errors import InputError
from dela_tf.support.files import (
    PathLike,
    cache_folder,
    check_writable,
    checksum,
    url_of,
    write_text,
)

_SAME_STORE = {"s3a": "s3", "gcs": "gs", "abfs": "az", "abfss": "az"}


def canonical(place: PathLike) -> str:
    """Return the one spelling that all names of a file or of a folder share."""
    if (url := url_of(place)) is None:
        return os.path.realpath(os.path.expanduser(place))
    scheme, _, path = url.partition("://")
    scheme = _SAME_STORE.get(scheme.lower(), scheme.lower())
    return f"{scheme}://{posixpath.normpath(path.partition('?')[0]).strip('/')}"


def check_outside(output: PathLike, folder: PathLike) -> None:
    """Refuse an output that is an input, or that would lie among its shards or pictures."""
    inner, outer = canonical(output), canonical(folder)
    if inner == outer:
        raise InputError(f"The output would overwrite the input {folder}; name another.")
    if inner.replace(os.sep, "/").startswith(outer.replace(os.sep, "/") + "/"):
        raise InputError(f"The output would add to the shards in {folder}; name another folder.")


@contextmanager
def replacing(
    outputs: Sequence[PathLike], inputs: Iterable[PathLike], overwrite: bool, origin: str = ""
) -> Iterator[None]:
    """Refuse, before any work, files that must not be replaced, and remember the new ones.

    Args:
        outputs, inputs: Paths or URLs. An input need not exist.
        overwrite: Whether the user allows any file but an input to be replaced.
        origin: What the outputs are made of, such as a model. An earlier output of another origin
            is protected like a person's work.
    """
    sources = list(inputs)
    for output in outputs:
        check_is_no_input(output, sources)
        if not url_of(output):
            check_writable(Path(canonical(output)))
        state = None if overwrite else _state(output)
        if state and _remembered(output) != f"{state} {origin}":
            held = "another model" if origin else "someone's work"
            raise InputError(
                f"{output} exists already, and may hold {held}; name another file, or add "
                "--overwrite."
            )
    yield
    for output in outputs:
        with suppress(InputError, OSError):  # Without a cache, a rerun just needs --overwrite.
            write_text(_entry(output), f"{_state(output)} {origin}")


def check_is_no_input(output: PathLike, inputs: Sequence[PathLike]) -> None:
    """Refuse an output that is one of the inputs, or the file behind standard input."""
    own = _status(output)
    for source in inputs:
        other = _status(source)
        if canonical(source) == canonical(output) or (
            own and other and os.path.samestat(own, other)
        ):
            raise InputError(f"The output would overwrite the input {source}; name another file.")
    piped = None
    with suppress(OSError, ValueError):  # Standard input may be closed, or be no real file.
        piped = os.fstat(sys.stdin.fileno())
    if own and piped and os.path.samestat(own, piped):
        raise InputError("The output would overwrite standard input's file; name another.")


def _status(place: PathLike) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.stat(canonical(place))
    return None


def _state(place: PathLike) -> str | None:
    """Return a text that changes with a file's content, or None if it is absent or empty."""
    if url_of(place):
        stamp = remote.listing(place).get("")
        return stamp if stamp and stamp.split()[0] != "0" else None
    path = Path(canonical(place))
    return checksum(path) if path.is_file() and path.stat().st_size else None


def _entry(place: PathLike) -> Path:
    return cache_folder() / "outputs" / hashlib.sha256(os.fsencode(canonical(place))).hexdigest()


def _remembered(place: PathLike) -> str | None:
    with suppress(OSError):
        return _entry(place).read_text("utf-8")
    return None
