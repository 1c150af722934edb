"""The connection to the file, and its transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tweetcat.log.sqlite.presence import Presence
from tweetcat.log.sqlite.schema import MIGRATIONS, SCHEMA
from tweetcat.runtime.sqlite import SqliteFile

_BUSY_TIMEOUT_SECONDS = 60


class Database:
    """One connection, shared by the threads of a process under a lock."""

    def __init__(self, home: Path) -> None:
        self._file = SqliteFile(
            home / "log.sqlite",
            "the log",
            SCHEMA,
            MIGRATIONS,
            pragmas="PRAGMA page_size = 8192; PRAGMA journal_size_limit = 33554432",
            busy_timeout_seconds=_BUSY_TIMEOUT_SECONDS,
            busy_hint=f"Another process has held it for {_BUSY_TIMEOUT_SECONDS} seconds; resume or stop that process.",
            default_hint="Check that directory, or choose another with --home.",
        )
        self.locks = home.absolute() / "locks"
        self.presence = Presence(self.locks)
        self._lock = threading.RLock()
        with self._file.translate_errors():
            self.locks.mkdir(parents=True, exist_ok=True)
        self._connection = self._file.open(isolation_level=None, check_same_thread=False)

    def begin_read(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._begin_transaction("BEGIN")

    def begin_write(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._begin_transaction("BEGIN IMMEDIATE")

    def truncate_wal(self) -> None:
        """Truncate the write-ahead log, which still holds earlier versions of pages."""
        with self._lock, self._file.translate_errors():
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _begin_transaction(self, statement: str) -> Iterator[sqlite3.Connection]:
        with self._lock, self._file.translate_errors(), self._connection:
            self._connection.execute(statement)
            yield self._connection
