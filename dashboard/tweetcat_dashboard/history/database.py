"""The history file."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from tweetcat.log import Log, Position, Topic
from tweetcat.runtime.sqlite import SqliteFile
from tweetcat.settings import Settings
from tweetcat_dashboard.history.migration import MIGRATIONS
from tweetcat_dashboard.history.tables import TABLES, hash_id

#: The short timeout aborts a checkpoint when a long read blocks it. The next checkpoint retries.
_WRITER_PRAGMAS = "PRAGMA busy_timeout = 1000; PRAGMA cache_size = -24576; PRAGMA journal_size_limit = 33554432"


def get_history_path(settings: Settings) -> Path:
    """Each log has its own file, since a position in one log is invalid in another."""
    log_hash = hash_id(f"{settings.kafka}/{settings.topic_prefix}") & 0xFFFFFFFF
    return settings.home / f"dashboard-{log_hash:08x}.sqlite"


class History:
    """Each request opens its own connection, so readers wait neither for the writer nor for each other."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Large pages cut the number of system calls. The pragma has no effect on an existing file.
        self._file = SqliteFile(
            path, "the dashboard's history", TABLES, MIGRATIONS, "PRAGMA page_size = 16384", busy_timeout_seconds=30
        )
        self._file.open().close()

    @classmethod
    def from_settings(cls, settings: Settings) -> "History":
        return cls(get_history_path(settings))

    def connect(self) -> sqlite3.Connection:
        return self._file.connect()

    @contextmanager
    def open_snapshot(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a read transaction."""
        with closing(self.connect()) as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def open_writer(self) -> Iterator[sqlite3.Connection | None]:
        """Yield the only connection that may write, or None while another process holds it."""
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.path.with_suffix(".lock"), timeout=0, thread_local=False))
            except Timeout:
                db = None
            else:
                db = stack.enter_context(closing(self.connect()))
                db.executescript(_WRITER_PRAGMAS)
                stack.callback(truncate_wal, db)
            yield db


def truncate_wal(db: sqlite3.Connection) -> None:
    """Deleted text remains in the write-ahead log until this succeeds."""
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def read_position(db: sqlite3.Connection, log: Log, topic: Topic) -> Position | None:
    """Return the stored position in `topic`, or None if there is none or the topic has been recreated since."""
    row = db.execute("SELECT position FROM positions WHERE topic = ?", [topic]).fetchone()
    if row is None:
        return None
    position, end = msgspec.json.decode(row[0], type=Position), log.get_end_position(topic)
    was_recreated = any(offset > end.get(partition, 0) for partition, offset in position.items())
    return None if was_recreated else position


def write_position(db: sqlite3.Connection, topic: Topic, position: Position) -> None:
    db.execute("REPLACE INTO positions VALUES (?, ?)", (topic, msgspec.json.encode(position)))
