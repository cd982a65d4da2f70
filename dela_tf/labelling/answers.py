"""Keeps a teacher's answers on disk, so that none is lost or bought twice."""

import json
import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from dela_tf.support.errors import InputError, listing, notify
from dela_tf.support.files import check_writable

FORMAT_VERSION = 1
_TABLES = """
    CREATE TABLE IF NOT EXISTS job (fact TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, answer TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS attempts (key TEXT PRIMARY KEY, run TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS marks (key TEXT PRIMARY KEY) WITHOUT ROWID;
"""


def store_for(out: Path) -> Path:
    """Return the file in which the answers behind an output are kept."""
    return out.with_name(f"{out.name}.answers.sqlite")


class Answers:
    """Answers by a digest of their question. It holds no row, and one process uses it at a time."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._lock, self._run = connection, threading.Lock(), uuid.uuid4().hex

    @classmethod
    @contextmanager
    def opened(cls, path: Path | None) -> Iterator[Self]:
        """Open or create the file. With None, the answers are kept in memory."""
        if path is not None:
            check_writable(path)
        connection = sqlite3.connect(
            path or ":memory:", timeout=0, isolation_level=None, check_same_thread=False
        )
        try:
            _prepare(connection, path)
            yield cls(connection)
        finally:
            connection.close()

    def claim(self, facts: dict[str, str], may_change: bool) -> None:
        """Record what the questions depend on, and refuse to buy all answers anew by accident."""
        stored = dict(self._rows("SELECT fact, value FROM job"))
        changed = [fact for fact, value in facts.items() if stored.get(fact, value) != value]
        if changed and self._rows("SELECT 1 FROM answers LIMIT 1"):
            message = f"The stored answers were given for another {listing(changed)}"
            if not may_change:
                raise InputError(
                    f"{message}, so every row would be asked again; add --overwrite to do that, "
                    "or name another output."
                )
            notify(f"{message}, so they are not used. They stay stored.")
        for pair in facts.items():
            self._rows("INSERT OR REPLACE INTO job VALUES (?, ?)", *pair)

    def get(self, key: str) -> object:
        """Return the stored answer, or None."""
        found = self._rows("SELECT answer FROM answers WHERE key = ?", key)
        return json.loads(found[0][0]) if found else None

    def put(self, key: str, answer: object) -> None:
        """Store an answer. It is on the disk when this returns."""
        self._rows("INSERT OR REPLACE INTO answers VALUES (?, ?)", key, json.dumps(answer))

    def note_failure(self, key: str) -> None:
        """Remember a failed question, so that its copies are not asked again in this run."""
        self._rows("INSERT OR REPLACE INTO attempts VALUES (?, ?)", key, self._run)

    def is_settled(self, key: str) -> bool:
        """Say whether a question has an answer, or has failed in this run."""
        query = "SELECT 1 FROM answers WHERE key = ? UNION SELECT 1 FROM attempts WHERE key = ?"
        return bool(self._rows(f"{query} AND run = ?", key, key, self._run))

    def is_marked(self, key: str) -> bool:
        """Say whether `mark` was called for a key."""
        return bool(self._rows("SELECT 1 FROM marks WHERE key = ?", key))

    def mark(self, key: str) -> None:
        """Remember that an answer has been handed on."""
        self._rows("INSERT OR IGNORE INTO marks VALUES (?)", key)

    def _rows(self, query: str, *values: str) -> list[tuple[str, str]]:
        with self._lock:
            try:
                return self._connection.execute(query, values).fetchall()
            except sqlite3.Error as error:
                raise OSError(f"The teacher's answers cannot be stored ({error}).") from None


def _prepare(connection: sqlite3.Connection, path: Path | None) -> None:
    try:
        connection.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;")
        if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
            raise InputError(f"{path} is from a later version of dela_tf; upgrade this one.")
        connection.executescript(f"{_TABLES} PRAGMA user_version = {FORMAT_VERSION};")
    except sqlite3.OperationalError:
        raise InputError(f"Another process is using {path}; wait for it to end.") from None
    except sqlite3.DatabaseError:
        raise InputError(f"{path} is damaged; move it away, and all rows are asked anew.") from None
