"""Embeddings on disk, so that no row is encoded twice by the same network."""

import sqlite3
from collections.abc import Sequence
from types import TracebackType
from typing import Self

import numpy as np

from dela_tf.catalogue import embeddings_folder
from dela_tf.errors import notify

_WAIT_SECONDS = 60


class EmbeddingCache:
    """One SQLite file per network, which several processes can share. Use it as a context manager.

    Each `put` is a transaction, so a kill loses one batch at most. A cache that cannot be used
    gives a notice, and the work goes on without it.

    Args:
        fingerprint: A digest of the network's weights and preprocessing.
    """

    def __init__(self, fingerprint: str) -> None:
        self.path = embeddings_folder() / f"{fingerprint[:32]}.sqlite"
        self._store: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._store = sqlite3.connect(self.path, _WAIT_SECONDS)
            self._store.execute(
                "CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, value BLOB)"
            )
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if self._store is not None:
            self._store.close()
        self._store = None

    def get(self, key: str) -> np.ndarray | None:
        """Return the embedding that is stored for a row's content, (width,), if there is one."""
        try:
            query = "SELECT value FROM rows WHERE key = ?"
            found = self._store and self._store.execute(query, (key,)).fetchone()
        except sqlite3.Error as error:
            self._give_up(error)
            return None
        return np.frombuffer(found[0], np.float32) if found else None

    def put(self, keys: Sequence[str], embeddings: np.ndarray) -> None:
        """Store float32 embeddings of shape (rows, width)."""
        if self._store is None:
            return
        try:
            with self._store:
                rows = zip(keys, map(bytes, embeddings), strict=True)
                self._store.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        notify(
            f"Embeddings are not cached, since {self.path} cannot be used ({error}); delete it, "
            "or name another folder in DELA_CACHE."
        )
        self.__exit__(None, None, None)
