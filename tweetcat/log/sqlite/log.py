"""The log's interface, on SQLite."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from tweetcat.errors import LogError, WriterConflictError
from tweetcat.log.artifacts import ArtifactStore
from tweetcat.log.base import (
    Consumer,
    Log,
    Outputs,
    Position,
    Reader,
    RetentionPolicy,
    Table,
    TableName,
    Tombstones,
    Topic,
    Writer,
)
from tweetcat.log.sqlite import erasure, segments
from tweetcat.log.sqlite.consumer import SqliteConsumer, get_group_lag
from tweetcat.log.sqlite.database import Database
from tweetcat.log.sqlite.reader import SqliteReader
from tweetcat.log.sqlite.retention import Retention, read_policy
from tweetcat.log.sqlite.scrubbing import Scrubber
from tweetcat.log.sqlite.tables import SqliteTable, apply_changes
from tweetcat.log.sqlite.tombstones import SqliteTombstones
from tweetcat.settings.log import LogSettings


class SqliteLog(Log):
    def __init__(self, settings: LogSettings) -> None:
        self._database = Database(settings.home)
        self._retention = Retention(self._database)
        self._retention.store(settings)
        self._artifacts = ArtifactStore(settings.home / "folders")

    def open_writer(self, name: str, is_live_feed: bool = False) -> Writer:
        return SqliteWriter(self._database, self._retention, name, is_live_feed)

    def consumer(self, topic: Topic, group: str) -> Consumer:
        return SqliteConsumer(self._database, self._retention, topic, group)

    def reader(self, topic: Topic, start: Position | None = None) -> Reader:
        return SqliteReader(self._database, topic, start)

    def get_end_position(self, topic: Topic) -> Position:
        with self._database.begin_read() as connection:
            return {0: segments.get_bounds(connection, topic)[1]}

    def lag(self, topic: Topic, group: str) -> int:
        with self._database.begin_read() as connection:
            return get_group_lag(connection, topic, group)

    def commit_offsets(self, topic: Topic, group: str, position: Position) -> None:
        with self._database.begin_write() as connection:
            connection.execute("INSERT OR REPLACE INTO groups VALUES (?, ?, ?)", [topic, group, position.get(0, 0)])

    def trim(self, topic: Topic, position: Position) -> None:
        with self._database.begin_write() as connection:
            connection.execute("UPDATE topics SET trimmed = ? WHERE topic = ?", [position.get(0, 0), topic])

    def hold_presence_lock(self, name: str) -> AbstractContextManager[None]:
        return self._database.presence.hold(name)

    def is_process_dead(self, name: str) -> bool:
        return not self._database.presence.is_held(name)

    def get_retention_policy(self) -> RetentionPolicy:
        with self._database.begin_read() as connection:
            return read_policy(connection)

    def get_table(self, name: TableName) -> Table:
        return SqliteTable(self._database, name)

    def put_artifact(self, name: str, directory: Path) -> None:
        self._artifacts.drop(name)  # Left by a process that died before it could announce the name.
        self._artifacts.move_directory(name, directory)

    def get_artifact(self, name: str) -> Path:
        if not (path := self._artifacts.get_path(name)).is_dir():
            raise LogError(f"The log no longer holds {name}: {path} is missing.")
        return path

    def drop_artifact(self, name: str) -> None:
        self._artifacts.drop(name)

    def erase(self, ids: Sequence[str], authors: Sequence[str] = ()) -> list[bytes]:
        return erasure.erase(self._database, ids, dict.fromkeys(authors, math.inf))

    def erase_authors(self, deleted_at: Mapping[str, float]) -> list[bytes]:
        return erasure.erase(self._database, [], deleted_at)

    def find_posts(self, ids: Sequence[str]) -> list[bytes]:
        return erasure.find_posts(self._database, ids)

    def scrub(self, timeout_seconds: float = math.inf) -> None:
        Scrubber(self._database).run(timeout_seconds)

    def iter_rewrite_steps(self, topic: Topic, transform: Callable[[bytes], bytes]) -> Iterator[None]:
        return erasure.iter_rewrite_steps(self._database, topic, transform)

    def get_tombstones(self) -> Tombstones | None:
        with self._database.begin_read() as connection:
            return None if SqliteTombstones(connection).is_empty() else self

    def get_erased_ids(self, ids: Iterable[str]) -> set[str]:
        with self._database.begin_read() as connection:
            return SqliteTombstones(connection).get_erased_ids(ids)

    def get_author_erasure_times(self, authors: Iterable[str]) -> dict[str, float]:
        with self._database.begin_read() as connection:
            return SqliteTombstones(connection).get_author_erasure_times(authors)

    def close(self) -> None:
        self._database.close()


class SqliteWriter(Writer):
    def __init__(self, database: Database, retention: Retention, name: str, is_live_feed: bool) -> None:
        self._database, self._retention = database, retention
        self._is_live_feed, self._scrubber = is_live_feed, Scrubber(database)
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]
        self._lock = FileLock(database.locks / f"writer-{digest}", thread_local=False)
        try:
            self._lock.acquire(timeout=1)  # A predecessor that was just killed may not have released it yet.
        except Timeout:
            message = f"Another process is already running as {name} in {database.locks.parent}; stop it first."
            raise WriterConflictError(message) from None

    def append(
        self,
        outputs: Outputs,
        state: Mapping[str, bytes | None] | None = None,
        *,
        is_backlog: bool = False,
        quotes_field: str | None = None,
    ) -> int:
        self._retention.apply()
        self._scrubber.step()
        with self._database.begin_write() as connection:
            apply_changes(connection, TableName.STATE, state or {})
            return segments.append(
                connection, outputs, segments.Attributes(self._is_live_feed, is_backlog, quotes_field)
            )

    def close(self) -> None:
        self._lock.release()
