"""Permanent deletions: a topic that never expires, and a replica of it on the local disk."""

import math
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
from filelock import FileLock

from tweetcat.errors import LogError
from tweetcat.log.base import TOPICS_WITH_TEXT, Outputs, Position, Topic
from tweetcat.log.deletions import redact_records
from tweetcat.log.duplicates import encode_keys
from tweetcat.log.kafka import topics
from tweetcat.log.kafka.client import RecordRun
from tweetcat.log.kafka.cluster import Cluster
from tweetcat.log.kafka.cursor import Cursor

_IDS_PER_RECORD = 500
_SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS erased
    (kind TEXT, name TEXT, deleted_at REAL, recorded_at REAL, PRIMARY KEY (kind, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS copied (topic TEXT PRIMARY KEY, next INTEGER);
"""
_UPSERT = """INSERT INTO erased SELECT ?1, value, min(coalesce(?2, ?3), ?3), ?3 FROM json_each(?4) WHERE true
ON CONFLICT DO UPDATE SET deleted_at = max(deleted_at, excluded.deleted_at), recorded_at = max(recorded_at, ?3)"""
_FIND = "SELECT key, deleted_at, recorded_at FROM json_each(?) CROSS JOIN erased ON kind = ? AND name = value"


class _Erasure(msgspec.Struct, omit_defaults=True):
    names: list[str]
    #: In Unix seconds. With none, or one in the future, the record's own time counts.
    deleted_at: float | None = None


class _TombstonesAt(NamedTuple):
    """The tombstones for records of one append time. An author's deletion covers all that was appended before it."""

    store: "ErasureStore"
    appended_at: float

    def get_erased_ids(self, ids: Iterable[str]) -> set[str]:
        return self.store.get_erased_ids(ids)

    def get_author_erasure_times(self, authors: Iterable[str]) -> dict[str, float]:
        return self.store.get_author_erasure_times(authors, self.appended_at)


class ErasureStore:
    """Processes that share a home share the replica, and a restart reads only the deletions since."""

    def __init__(self, cluster: Cluster, directory: Path) -> None:
        self._cluster, self._directory = cluster, directory
        self._replica: tuple[sqlite3.Connection, Cursor] | None = None
        self._lock = threading.Lock()

    def add(self, ids: Sequence[str], authors: Mapping[str, float]) -> None:
        erasures = [(b"author", _Erasure([author], deleted_at)) for author, deleted_at in authors.items()]
        for start in range(0, len(ids), _IDS_PER_RECORD):
            erasures.append((b"post", _Erasure(list(ids[start : start + _IDS_PER_RECORD]))))
        if erasures:
            self._cluster.send(topics.ERASED, [(kind, msgspec.json.encode(erasure)) for kind, erasure in erasures])

    def refresh(self) -> int:
        """Update the replica, and return a number that grows with each deletion and is 0 before the first."""
        if not self._replica and not self._cluster.get_end_offsets(topics.ERASED)[0]:
            return 0
        with self._lock_replica() as (connection, cursor):
            for run in cursor.read_to_end():
                for kind, value in zip(run.keys, run.values, strict=True):
                    erasure = msgspec.json.decode(value or b"", type=_Erasure)
                    names = encode_keys(erasure.names)
                    connection.execute(_UPSERT, [(kind or b"").decode(), erasure.deleted_at, run.appended_at, names])
                connection.execute("REPLACE INTO copied VALUES ('erased', ?)", [run.offsets[-1] + 1])
                connection.commit()
            return cursor.position[0]

    def redact_runs(self, topic: Topic, runs: Iterable[RecordRun]) -> list[RecordRun]:
        """Return `runs` without the text that was deleted as of the last `refresh`."""
        redacted = (
            run.apply_changes(redact_records(_TombstonesAt(self, run.appended_at), topic, run.values)) for run in runs
        )
        return [run for run in redacted if run.offsets]

    def redact_outputs(self, outputs: Outputs) -> Outputs:
        """Return `outputs` without deleted text, which could not be removed once it was written."""
        topics_with_text = [topic for topic in TOPICS_WITH_TEXT if outputs.get(topic)]
        if not (topics_with_text and self.refresh()):
            return outputs
        redacted = dict(outputs)
        for topic in topics_with_text:
            changes = redact_records(self, topic, [value for _, value in outputs[topic]])
            changed = ((key, changes.get(index, value)) for index, (key, value) in enumerate(outputs[topic]))
            redacted[topic] = [(key, value) for key, value in changed if value is not None]
        return redacted

    def get_tombstones(self) -> Self | None:
        return self if self.refresh() else None

    def get_erased_ids(self, ids: Iterable[str]) -> set[str]:
        names = list(ids)
        return {names[index] for index, _, _ in self._find_names("post", names)}

    def get_author_erasure_times(self, authors: Iterable[str], appended_at: float = math.inf) -> dict[str, float]:
        """The time is infinite for a deletion that was recorded after `appended_at`."""
        author_ids = list(authors)
        return {
            author_ids[index]: math.inf if appended_at <= recorded_at else deleted_at
            for index, deleted_at, recorded_at in self._find_names("author", author_ids)
        }

    def _find_names(self, kind: str, names: Sequence[str | None]) -> list[tuple[int, float, float]]:
        with self._lock_replica() as (connection, _):
            return connection.execute(_FIND, [encode_keys(names), kind]).fetchall()

    @contextmanager
    def _lock_replica(self) -> Iterator[tuple[sqlite3.Connection, Cursor]]:
        try:
            with self._lock:
                self._replica = self._replica or self._open()
                yield self._replica
        except (OSError, sqlite3.Error) as error:
            raise LogError(f"Cannot keep the list of deletions in {self._directory}: {error}.") from error

    def _open(self) -> tuple[sqlite3.Connection, Cursor]:
        self._directory.mkdir(parents=True, exist_ok=True)
        path = self._directory / f"{self._cluster.describe(topics.ERASED).id or 'erased'}.sqlite"
        connection = sqlite3.connect(path, timeout=60, check_same_thread=False)
        with FileLock(path.with_suffix(".lock")):  # The busy timeout does not cover a change of journal mode.
            connection.executescript(_SCHEMA)
        (start,) = connection.execute("SELECT coalesce(max(next), 0) FROM copied").fetchone()
        return connection, Cursor(self._cluster, topics.ERASED, {0: start})

    def close(self) -> None:
        if self._replica and self._lock.acquire(timeout=0.5):  # Otherwise a thread is blocked on an unreachable broker.
            for resource in self._replica:
                resource.close()
            self._lock.release()


class RedactingCursor(Cursor):
    """Leaves out deleted text, which stays in the topic until its retention ends."""

    def __init__(self, cluster: Cluster, topic: Topic, start: Position | None, erased: ErasureStore) -> None:
        super().__init__(cluster, topic, start)
        self._redacted_topic, self._erased = topic, erased

    def read_runs(self, limit: int, timeout: float) -> list[RecordRun]:
        while (runs := super().read_runs(limit, timeout)) and self._erased.refresh():
            if remaining_runs := self._erased.redact_runs(self._redacted_topic, runs):
                return remaining_runs
            timeout = 0
        return runs
