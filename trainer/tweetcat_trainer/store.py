"""The trainer's file: the window, the pool and the vectors, saved atomically with the read positions.

Posts are passed as one JSON value. With a statement for each, every row would wait for a running refit to release
the GIL.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
import numpy as np

from tweetcat.control.erasure import DeletionBatch
from tweetcat.errors import LogError
from tweetcat.log import Log, Position
from tweetcat.records import Post, encode
from tweetcat.runtime.sqlite import Migration, SqliteFile
from tweetcat.settings import Settings
from tweetcat.training.vectors import StoredVector, VectorStore

if TYPE_CHECKING:
    from tweetcat.training.buffer import NumberedPosts, PostBuffer

_POOL_TABLE = "CREATE TABLE pool (number INTEGER PRIMARY KEY, post TEXT);"
_VECTORS_TABLE = "CREATE TABLE vectors (post_id TEXT PRIMARY KEY, encoder_checksum TEXT, vector BLOB);"
_SCHEMA = f"""
CREATE TABLE posts (number INTEGER PRIMARY KEY, post TEXT);
CREATE TABLE bookmark (only INTEGER PRIMARY KEY, value BLOB);
{_POOL_TABLE}
{_VECTORS_TABLE}
"""
_MIGRATIONS = (
    Migration(f"{_POOL_TABLE} INSERT INTO pool SELECT * FROM posts ORDER BY number DESC LIMIT 8000;"),
    # The log records what is deleted. The deletions topic is read again, in case the log lacks one of these.
    Migration(
        f"""{_VECTORS_TABLE} DROP TABLE deleted;
        UPDATE bookmark SET value = CAST(json_set(CAST(value AS TEXT), '$.deletions', NULL) AS BLOB);"""
    ),
)
_POST_TABLES: tuple[Literal["posts", "pool"], ...] = "posts", "pool"
_VECTOR_DTYPE = "<f2"


class ReadPositions(msgspec.Struct):
    #: The log that the positions belong to.
    log_id: str = ""
    labeled: Position | None = None
    deletions: Position | None = None
    #: Whether a deletion has been read since the trainer last called `vacuum_file`.
    is_vacuum_due: bool = False


class TrainerStore:
    """Changes are committed by `save`."""

    def __init__(self, path: Path) -> None:
        self._file = SqliteFile(
            path,
            "the trainer's window",
            _SCHEMA,
            _MIGRATIONS,
            pragmas="PRAGMA locking_mode = EXCLUSIVE",
            busy_timeout_seconds=2,
            busy_hint=f"Another trainer is already running in {path.parents[1]}. Stop it first.",
        )
        self._connection: sqlite3.Connection = self._file.open()
        #: Set this when a deleted post is among the changes, since its text must then leave the write-ahead log.
        self.must_truncate_wal = False

    def load_positions(self, log_id: str) -> ReadPositions:
        """Call this first. If the file belongs to another log, it is emptied."""
        if (positions := self._read_positions()).log_id == log_id:
            return positions
        with self._translate_errors():
            for table in (*_POST_TABLES, "vectors"):
                self._connection.execute(f"DELETE FROM {table}")
        return ReadPositions(log_id)

    def load_posts(self, table: Literal["posts", "pool"]) -> "NumberedPosts":
        decode = msgspec.json.Decoder(Post).decode
        with self._translate_errors():
            rows = self._connection.execute(f"SELECT * FROM {table} ORDER BY number")
            return [(number, decode(post)) for number, post in rows]

    def load_vectors(self) -> dict[str, StoredVector]:
        with self._translate_errors():
            return {
                post_id: StoredVector(checksum, np.frombuffer(data, _VECTOR_DTYPE))
                for post_id, checksum, data in self._connection.execute("SELECT * FROM vectors")
            }

    def get_deletions_position(self) -> Position | None:
        return self._read_positions().deletions

    def erase(self, deletions: DeletionBatch) -> list[Post]:
        """Erase from the file alone, while no trainer has it loaded."""
        positions = self._read_positions()
        removed_posts: list[Post] = []
        with self._translate_errors():
            for table in _POST_TABLES:
                covered = {number: post for number, post in self.load_posts(table) if deletions.covers(post)}
                self._save_posts(table, dict.fromkeys(covered))
                removed_posts += covered.values()
            # The file does not say whose the other vectors are. The next fit computes those that it still needs.
            self._connection.execute(
                "DELETE FROM vectors WHERE post_id NOT IN (SELECT json_extract(post, '$.id') FROM pool)"
            )
            self.must_truncate_wal = True
            self._commit(msgspec.structs.replace(positions, deletions=deletions.position))
        return removed_posts

    def save(self, window: "PostBuffer", pool: "PostBuffer", vectors: VectorStore, positions: ReadPositions) -> None:
        with self._translate_errors():
            self._save_posts("posts", window.unsaved_changes)
            self._save_posts("pool", pool.unsaved_changes)
            self._save_vectors(vectors.unsaved_changes)
            self._commit(positions)
        for changes in (window.unsaved_changes, pool.unsaved_changes, vectors.unsaved_changes):
            changes.clear()

    def vacuum_file(self) -> None:
        """Rewrite the file, since SQLite can leave copies of deleted rows in a page's unused space."""
        with self._translate_errors():
            self._connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._connection.close()

    def _read_positions(self) -> ReadPositions:
        with self._translate_errors():
            row = self._connection.execute("SELECT value FROM bookmark").fetchone()
            return msgspec.json.decode(row[0], type=ReadPositions) if row else ReadPositions()

    def _commit(self, positions: ReadPositions) -> None:
        self._connection.execute("INSERT OR REPLACE INTO bookmark VALUES (0, ?)", [encode(positions)])
        self._connection.commit()
        if self.must_truncate_wal:
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self.must_truncate_wal = False

    def _save_posts(self, table: str, changes: Mapping[int, Post | None]) -> None:
        if removed_numbers := [number for number, post in changes.items() if not post]:
            query = f"DELETE FROM {table} WHERE number IN (SELECT value FROM json_each(?))"
            self._connection.execute(query, [_encode_json(removed_numbers)])
        if added_posts := {number: post for number, post in changes.items() if post}:
            query = f"INSERT INTO {table} SELECT CAST(key AS INT), value FROM json_each(?)"
            self._connection.execute(query, [_encode_json(added_posts)])

    def _save_vectors(self, changes: Mapping[str, StoredVector | None]) -> None:
        for post_id, vector in changes.items():
            if vector:
                row = post_id, vector.encoder_checksum, vector.values.astype(_VECTOR_DTYPE).tobytes()
                self._connection.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", row)
            else:
                self._connection.execute("DELETE FROM vectors WHERE post_id = ?", [post_id])

    def _translate_errors(self) -> AbstractContextManager[None]:
        return self._file.translate_errors(msgspec.DecodeError)


def get_store_path(settings: Settings) -> Path:
    return settings.home / "trainer" / f"{settings.topic_prefix if settings.kafka else 'window'}.sqlite"


@contextmanager
def open_idle_store(settings: Settings, log: Log) -> Iterator[TrainerStore | None]:
    """Yield the trainer's file for `forget`, or None if it is absent or a running trainer holds it."""
    path = get_store_path(settings)
    try:
        store = TrainerStore(path) if path.exists() else None
    except LogError as error:
        if getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        store = None
    with closing(store) if store else nullcontext():
        yield store
        if store:
            store.vacuum_file()


def _encode_json(value: object) -> str:
    return encode(value).decode()
