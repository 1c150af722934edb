"""Clearing the stale copies of rows from the log's pages, in short transactions.

`secure_delete` zeroes a deleted row and a freed page. But when SQLite rebalances a b-tree, a row that moves leaves a
copy in the unused space of its page, and deleting the row later does not reach that copy. `VACUUM` would, but it holds
the write lock throughout and needs twice the file's size.

A scrub appends a *fence* to each table: a row with a NULL key that fills a page. It then moves every earlier row to
the table's end. Each old page is thereby freed or overwritten by the fence, which is deleted last. The fences are the
scrub's only progress record, so any process can continue it.
"""

import time
from sqlite3 import Connection
from typing import NamedTuple

from tweetcat.log.sqlite.database import Database


class _Table(NamedTuple):
    name: str
    key_column: str
    text_column: str


_TABLES = _Table("state", "key", "value"), _Table("feedback", "key", "value"), _Table("segments", "topic", "body")
#: A row of over `page_size - 35` bytes spills into an overflow page, and a fence's header takes up to 12.
_FENCE_MARGIN_BYTES = 47
_STEP_BYTES, _STEP_ROWS = 4 << 20, 2_000
#: A live feed deletes continuously, so the interval between scrubs grows with the file, to bound the disk writes.
_MIN_INTERVAL_SECONDS, _INTERVAL_SECONDS_PER_BYTE = 600, 3600 / 10**9
_POLL_SECONDS = 1.0


def request_scrub(connection: Connection) -> None:
    """Call it in the transaction that removes text."""
    connection.execute("UPDATE scrubbing SET is_due = 1 WHERE NOT is_due")


class Scrubber:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._next_step_at = 0.0

    def step(self) -> None:
        """Continue a scrub, or begin one that is due. It uses at most a fifth of the caller's time."""
        if (started_at := time.monotonic()) < self._next_step_at:
            return
        self._next_step_at = started_at + _POLL_SECONDS
        with self._database.begin_read() as connection:
            if not (_is_running(connection) or _is_due(connection)):
                return
        with self._database.begin_write() as connection:
            if not _is_running(connection) and _is_due(connection):
                _begin_scrub(connection)
        if not self._advance():
            self._next_step_at = started_at + 5 * (time.monotonic() - started_at)

    def run(self, timeout_seconds: float) -> None:
        """Begin a scrub now. If it outlasts `timeout_seconds`, `step` continues it."""
        deadline = time.monotonic() + timeout_seconds
        with self._database.begin_write() as connection:
            _begin_scrub(connection)
        while not self._advance() and time.monotonic() < deadline:
            time.sleep(0.02)  # Let other processes write.

    def _advance(self) -> bool:
        """Move some rows, and return whether the scrub has ended."""
        with self._database.begin_write() as connection:
            has_ended = all(_move_rows(connection, table) for table in _TABLES)
        if has_ended:
            self._database.truncate_wal()
        return has_ended


def _is_due(connection: Connection) -> bool:
    return bool(connection.execute("SELECT is_due AND next_at <= ? FROM scrubbing", [time.time()]).fetchone()[0])


def _is_running(connection: Connection) -> bool:
    return any(_find_fence(connection, table) is not None for table in _TABLES)


def _find_fence(connection: Connection, table: _Table) -> int | None:
    row = connection.execute(f"SELECT rowid FROM {table.name} WHERE {table.key_column} IS NULL").fetchone()
    return row[0] if row else None


def _begin_scrub(connection: Connection) -> None:
    query = "SELECT page_size, page_count FROM pragma_page_size, pragma_page_count"
    page_size, page_count = connection.execute(query).fetchone()
    for name, key_column, text_column in _TABLES:
        connection.execute(f"DELETE FROM {name} WHERE {key_column} IS NULL")
        connection.execute(f"INSERT INTO {name} ({text_column}) VALUES (?)", [bytes(page_size - _FENCE_MARGIN_BYTES)])
    interval_seconds = max(_MIN_INTERVAL_SECONDS, page_size * page_count * _INTERVAL_SECONDS_PER_BYTE)
    connection.execute("UPDATE scrubbing SET is_due = 0, next_at = ?", [time.time() + interval_seconds])


def _move_rows(connection: Connection, table: _Table) -> bool:
    """Move about `_STEP_BYTES` of the rows before the fence to the table's end, and return whether none remains."""
    if (fence := _find_fence(connection, table)) is None:
        return True
    query = f"SELECT rowid, length({table.text_column}) FROM {table.name} WHERE rowid < ? ORDER BY rowid LIMIT ?"
    rows, byte_count = connection.execute(query, [fence, _STEP_ROWS]).fetchall(), 0
    for rowid, size in rows:
        connection.execute(
            f"UPDATE {table.name} SET rowid = (SELECT max(rowid) + 1 FROM {table.name}) WHERE rowid = ?", [rowid]
        )
        if (byte_count := byte_count + size) >= _STEP_BYTES:
            return False
    if len(rows) == _STEP_ROWS:
        return False
    connection.execute(f"DELETE FROM {table.name} WHERE rowid = ?", [fence])
    return True
