"""Key-value tables, each a compacted topic and a copy of it in memory."""

import threading
from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tweetcat.errors import LogError
from tweetcat.log.base import MAX_CHARACTER, Table, TableName
from tweetcat.log.kafka import topics
from tweetcat.log.kafka.cluster import Cluster
from tweetcat.log.kafka.cursor import Cursor


class KafkaTable(Table):
    """The topic is first fetched by the first read, so a process that only writes holds no copy."""

    def __init__(self, cluster: Cluster, name: str, isolation: str = "READ_UNCOMMITTED") -> None:
        """With "READ_COMMITTED", a read stops at an open transaction instead of waiting for its end."""
        self._cluster, self._name, self._isolation = cluster, name, isolation
        self._cursor: Cursor | None = None
        self._lock = threading.Lock()
        self._entries: dict[str, bytes] = {}
        self._sorted_keys: list[str] = []
        self._version = 0

    def get(self, key: str) -> bytes | None:
        with self._refresh_and_lock():
            return self._entries.get(key)

    def scan(self, prefix: str) -> dict[str, bytes]:
        """The back end's internal keys are returned only for a `prefix` that starts with `topics.INTERNAL_PREFIX`."""
        with self._refresh_and_lock():
            keys = self._sorted_keys
            keys = keys[bisect_left(keys, prefix) : bisect_left(keys, prefix + MAX_CHARACTER)]
            return {key: self._entries[key] for key in keys if prefix or not key.startswith(topics.INTERNAL_PREFIX)}

    def get_version(self) -> int:
        with self._refresh_and_lock():
            return self._version

    def write(self, changes: Mapping[str, bytes | None]) -> None:
        if changes:
            self._cluster.send(self._name, [(key.encode(), value) for key, value in changes.items()])

    @contextmanager
    def _refresh_and_lock(self) -> Iterator[None]:
        """Apply all committed records to the copy, and hold its lock."""
        with self._lock:
            self._cursor = self._cursor or Cursor(self._cluster, self._name)
            for run in self._cursor.read_to_end(self._cluster.get_end_offsets(self._name, self._isolation)[0]):
                for key, value in zip(run.keys, run.values, strict=True):
                    self._apply((key or b"").decode(errors="replace"), value)
                self._version = run.offsets[-1] + 1
            if self._name == TableName.STATE:
                self._check_format()
            yield

    def _apply(self, key: str, value: bytes | None) -> None:
        if value is not None:
            if key not in self._entries:
                insort(self._sorted_keys, key)
            self._entries[key] = value
        elif self._entries.pop(key, None) is not None:
            del self._sorted_keys[bisect_left(self._sorted_keys, key)]

    def _check_format(self) -> None:
        """Refuse a later format, and raise an earlier one so that earlier releases refuse these topics."""
        stored_format = int(self._entries.get(topics.FORMAT_KEY, 0))
        if stored_format > topics.FORMAT:
            name = self._cluster.get_full_name(self._name)
            raise LogError(f"{name} was written by a later release (format {stored_format}); upgrade tweetcat.")
        if stored_format < topics.FORMAT:
            topics.write_format(self._cluster)

    def close(self) -> None:
        if self._cursor and self._lock.acquire(timeout=0.5):  # Otherwise a thread is blocked on an unreachable broker.
            self._cursor.close()
            self._lock.release()
