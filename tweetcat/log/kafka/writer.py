"""The exclusive writer of a name, and the ids of the posts that were appended."""

import sqlite3
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import msgspec

from tweetcat.errors import LogError
from tweetcat.log import duplicates
from tweetcat.log.base import Outputs, Record, Table, TableName, Topic, Writer
from tweetcat.log.kafka import topics
from tweetcat.log.kafka.client import Message, Routed
from tweetcat.log.kafka.cluster import Cluster
from tweetcat.log.kafka.cursor import Cursor
from tweetcat.log.kafka.erasures import ErasureStore
from tweetcat.log.kafka.transactions import Transactions, route

_IDS_PER_RECORD = 2000


class SeenIds:
    """A copy of the topic of ids, which is written in the same transactions as the posts and so outlives any disk.

    The copy is a temporary SQLite database, which spills to a file rather than grow in memory.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._writer_id = uuid.uuid4().bytes
        self._cursor = Cursor(cluster, topics.IDS)
        self._retention_seconds = (topics.get_retention_hours(cluster, topics.IDS) or float("inf")) * 3600
        self._sweep_at = 0.0
        self._connection = sqlite3.connect("", check_same_thread=False)
        self._connection.executescript(
            "PRAGMA cache_size = -65536; CREATE TABLE seen (key TEXT PRIMARY KEY, at REAL) WITHOUT ROWID;"
        )

    @contextmanager
    def filter_duplicates(self, records: Sequence[Record]) -> Iterator[Sequence[Record]]:
        """Yield the records with unseen keys. They count as seen only if the block succeeds."""
        try:
            self._refresh()
            with self._connection:
                yield duplicates.filter_duplicates(self._connection, records, time.time())
        except sqlite3.Error as error:
            raise LogError(
                f"Cannot keep the list of ids: {error}. Free some space in the temporary directory."
            ) from error

    def encode_records(self, ids: Sequence[str | None]) -> list[Message]:
        """Records for the topic of ids, keyed so that this copy can skip them."""
        starts = range(0, len(ids), _IDS_PER_RECORD)
        return [(self._writer_id, msgspec.json.encode(ids[start : start + _IDS_PER_RECORD]), None) for start in starts]

    def _refresh(self) -> None:
        with self._connection:
            for run in self._cursor.read_to_end():
                for writer_id, ids in zip(run.keys, run.values, strict=True):
                    if writer_id != self._writer_id and ids:
                        duplicates.record_seen_keys(self._connection, msgspec.json.decode(ids), run.appended_at)
                self._connection.commit()
            if time.time() > self._sweep_at:
                self._sweep_at = time.time() + self._retention_seconds / 24
                self._connection.execute("DELETE FROM seen WHERE at < ?", [time.time() - self._retention_seconds])

    def close(self) -> None:
        self._connection.close()
        self._cursor.close()


class KafkaWriter(Writer):
    def __init__(self, cluster: Cluster, state: Table, name: str, erased: ErasureStore) -> None:
        self._cluster, self._state, self._name, self._erased = cluster, state, name, erased
        self._transactions = Transactions(cluster, [*Topic, TableName.STATE, topics.IDS])
        self._seen: SeenIds | None = None
        # A broker reports a transaction that timed out like a fenced one, so the state table records the name's holder.
        self._holder_key, self._token = f"{topics.INTERNAL_PREFIX}holder/{name}", uuid.uuid4().bytes
        state.write({self._holder_key: self._token})
        cluster.retry(self._acquire_name)

    def append(
        self,
        outputs: Outputs,
        state: Mapping[str, bytes | None] | None = None,
        *,
        is_backlog: bool = False,
        quotes_field: str | None = None,
    ) -> int:
        entries: list[Message] = [(key.encode(), value, None) for key, value in (state or {}).items()]
        post_count, outputs = len(outputs.get(Topic.POSTS, ())), self._erased.redact_outputs(outputs)
        if not (posts := outputs.get(Topic.POSTS)):
            self._write(outputs, entries, [])
            return post_count
        self._seen = self._seen or SeenIds(self._cluster)
        with self._seen.filter_duplicates(posts) as new_posts:
            self._write(
                {**outputs, Topic.POSTS: new_posts},
                entries,
                self._seen.encode_records([key for key, _ in new_posts]),
                is_backlog,
            )
        return post_count - len(new_posts)

    def _write(self, outputs: Outputs, entries: list[Message], ids: list[Message], is_backlog: bool = False) -> None:
        if not ((routed := route(self._cluster, outputs, is_backlog)) or entries):
            return
        # A commit can succeed although its response is lost. The receipt shows whether it did.
        key, receipt = f"{topics.INTERNAL_PREFIX}receipt/{self._name}", uuid.uuid4().bytes
        routed[self._cluster.get_full_name(TableName.STATE), 0] = [*entries, (key.encode(), receipt, None)]
        if ids:
            routed[self._cluster.get_full_name(topics.IDS), 0] = ids
        self._cluster.retry(lambda: self._commit_once(routed, key, receipt))

    def _commit_once(self, routed: Routed, key: str, receipt: bytes) -> None:
        if not self._transactions.is_held and self._acquire_name().get(key) == receipt:
            return
        self._transactions.commit(routed)
        self._transactions.verify()

    def _acquire_name(self) -> dict[str, bytes]:
        """Return the internal entries, which this writer's open transaction blocks until its id is reacquired."""
        self._transactions.acquire(self._cluster.get_full_name(self._name))
        with ExitStack() as on_failure:
            on_failure.callback(self._transactions.release)
            entries = self._state.scan(topics.INTERNAL_PREFIX)
            if entries.get(self._holder_key) != self._token:
                raise LogError(f"Another process has taken over as {self._name}; run only one.")
            on_failure.pop_all()
        return entries

    def close(self) -> None:
        self._transactions.close()
        if self._seen:
            self._seen.close()
