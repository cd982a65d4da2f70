"""What pretrained networks gave for training rows, on disk, so that none is encoded twice."""

import os
import sqlite3
from collections.abc import Iterable
from types import TracebackType
from typing import Self

import numpy as np

from dela_tf.embedders.catalogue import embeddings_folder
from dela_tf.support.errors import InputError, notify, quote

_WAIT_SECONDS = 60
_CAP_VARIABLE, _USUAL_GIGABYTES = "DELA_CACHE_GB", 5
_ROWS_AN_EVICTION = 16


def most_cached_bytes() -> int:
    """Return the cap on the cache, which is also that on one training's token vectors."""
    stated = os.environ.get(_CAP_VARIABLE) or _USUAL_GIGABYTES
    try:
        return max(0, int(float(stated) * 1e9))
    except (ValueError, OverflowError):
        raise InputError(f"{_CAP_VARIABLE} is {quote(stated)}; set it to a number.") from None


class EmbeddingCache:
    """One SQLite file, which several processes can share. Use it as a context manager.

    Each `put` is a transaction, so a kill loses one batch at most. Past the cap, the oldest entries
    go. A cache that cannot be used gives a notice, and the work goes on without it.

    Args:
        fingerprint: A digest of the network's weights and preprocessing.
    """

    def __init__(self, fingerprint: str) -> None:
        self.path, self._prefix = embeddings_folder() / "windows.sqlite", fingerprint[:32]
        self._store: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._store = sqlite3.connect(self.path, _WAIT_SECONDS)
            self._store.executescript(
                "PRAGMA page_size = 16384;"
                "CREATE TABLE IF NOT EXISTS windows (key TEXT UNIQUE, embedding BLOB, tokens BLOB)"
            )
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if self._store is not None:
            self._store.close()
        self._store = None

    def get(self, key: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the stored float32 embedding and float16 token vectors, both flat, if any."""
        try:
            query = "SELECT embedding, tokens FROM windows WHERE key = ?"
            found = self._store and self._store.execute(query, (self._prefix + key,)).fetchone()
        except sqlite3.Error as error:
            self._give_up(error)
            return None
        return (np.frombuffer(found[0], "f4"), np.frombuffer(found[1], "f2")) if found else None

    def put(self, entries: Iterable[tuple[str, np.ndarray, np.ndarray]]) -> None:
        """Store under each key what `get` returns."""
        if self._store is None:
            return
        rows = ((self._prefix + key, a.tobytes(), b.tobytes()) for key, a, b in entries)
        used = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        oldest = "DELETE FROM windows WHERE rowid < (SELECT min(rowid) FROM windows) + ?"
        try:
            with self._store as store:
                store.executemany("INSERT OR IGNORE INTO windows VALUES (?, ?, ?)", rows)
                while store.execute(used).fetchone()[0] > most_cached_bytes():
                    if not store.execute(oldest, (_ROWS_AN_EVICTION,)).rowcount:
                        break
        except sqlite3.Error as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        notify(
            f"Embeddings are not cached, since {self.path} cannot be used ({error}); delete it, "
            "or name another folder in DELA_CACHE."
        )
        self.__exit__(None, None, None)
