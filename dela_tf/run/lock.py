"""Keeps two processes from writing one RUN."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dela_tf.errors import InputError
from dela_tf.files import check_writable

_LOCK_FILE = ".lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder, or refuse at once if another process does. One thread may nest this.

    The system frees the lock of a process that dies. A new folder that stays empty is removed.
    """
    is_new, path = not folder.exists(), folder.resolve() / _LOCK_FILE
    if folder.is_file():
        raise InputError(f"{folder} is a file; a RUN needs a folder.")
    check_writable(folder if is_new else folder / _LOCK_FILE)
    lock = FileLock(path, timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another process is writing the RUN {folder}; wait for it, or choose another folder."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            if lock.lock_counter == 1:
                path.unlink()
            if is_new:
                folder.rmdir()
        lock.release()
