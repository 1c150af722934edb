"""The log's interface, which SQLite and Kafka both implement."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Protocol, Self

from tweetcat.errors import LogError
from tweetcat.formatting import format_count


class Topic(StrEnum):
    POSTS = "posts"
    LABELED = "labeled"
    DELETIONS = "deletions"
    DEAD_LETTERS = "dead-letters"
    #: Internal and totally ordered: increments to the online model's statistics, from the trainer to every worker.
    LESSONS = "lessons"
    #: Internal: how each batch's labels compared with its hashtags.
    TALLIES = "tallies"
    #: One event for each spike in a category's share.
    ALERTS = "alerts"


#: Every reader sees these topics' records in the same order, so on Kafka each has one partition.
ORDERED_TOPICS = frozenset(Topic) - {Topic.POSTS, Topic.LABELED}
#: Their records hold or quote the text of posts, which `Log.erase` removes.
TOPICS_WITH_TEXT = (Topic.POSTS, Topic.LABELED, Topic.DEAD_LETTERS, Topic.ALERTS)
#: Their writer calls `Log.trim` without waiting for readers, so a reader that skips records reports no loss.
TRIMMED_TOPICS = frozenset({Topic.LESSONS})


class TableName(StrEnum):
    STATE = "state"
    FEEDBACK = "feedback"


#: Their values hold the text of posts, which must leave the disk when an entry is removed.
TABLES_WITH_TEXT = frozenset({TableName.FEEDBACK})
#: The keys with a prefix sort from `prefix` up to `prefix + MAX_CHARACTER`.
MAX_CHARACTER = "\U0010ffff"
_NO_USER_TOPICS = "Only Kafka has topics of your own; give --kafka."


@dataclass(frozen=True)
class RetentionPolicy:
    """Which records a log may drop. None means no limit."""

    #: The maximum age of any record, counted from its append.
    hours: float | None = None
    #: The maximum size of the records from live feeds; the oldest are dropped first. Records from files are exempt.
    live_mb: int | None = None
    #: The append time, in Unix seconds, of the newest record that `live_mb` has dropped.
    dropped_until: float | None = None


#: A key (the post's id, where there is one) and a value.
Record = tuple[str | None, bytes]
Outputs = Mapping[Topic, Sequence[Record]]
#: The next offset to read in each partition. A missing partition is read from its start.
Position = dict[int, int]


@dataclass
class Batch:
    """Records as parallel lists. A value is None where another program wrote a null."""

    values: list[bytes | None] = field(default_factory=list)
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    #: Each message's own time in Unix milliseconds, or -1 if it has none. Empty unless the topic is a user's.
    timestamps: list[int] = field(default_factory=list)
    #: When the oldest of them was appended, in Unix seconds.
    appended_at: float = 0.0
    #: True if they all came from a live feed. Otherwise none did, or the back end cannot tell.
    is_live: bool = False
    #: True if any of them is a post that was appended with `is_backlog`. SQLite never mixes the two kinds in a batch.
    is_backlog: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def split(self, size: int) -> Iterator["Batch"]:
        for start in range(0, len(self), size):
            span = slice(start, start + size)
            yield replace(
                self,
                values=self.values[span],
                partitions=self.partitions[span],
                offsets=self.offsets[span],
                timestamps=self.timestamps[span],
            )


def log_retention_loss(topic: str, record_count: int, topic_prefix: str = "") -> None:
    if topic in TRIMMED_TOPICS:
        return
    logging.getLogger(__name__).error(
        "Retention dropped about %s of %s unread. Raise retention_hours or retention_mb, or read sooner.",
        format_count(record_count, "record"),
        topic_prefix + topic,
    )


class Closeable(AbstractContextManager):
    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Source(Closeable):
    @abstractmethod
    def read(self, limit: int, timeout: float) -> Batch:
        """Up to `limit` committed records, as soon as there are any, or none after `timeout` seconds.

        A batch is bounded in bytes too, so a short one does not mean that no record remains.
        """

    @abstractmethod
    def lag(self) -> int:
        """Return the approximate number of unread records, which is exactly 0 when there is none."""


class Reader(Source):
    """Reads a whole topic and records nothing in the log."""

    @property
    @abstractmethod
    def position(self) -> Position:
        """The position at which a new reader resumes after the last batch."""


class Consumer(Source):
    """A member of a group that shares a topic, so that each record is handled once.

    Its lag covers its assigned partitions on Kafka, and the whole group's uncommitted records on SQLite.
    """

    @abstractmethod
    def commit(self, outputs: Outputs) -> bool:
        """Atomically write `outputs` and commit the offsets of the records read so far.

        False means that nothing was committed: the batch will be read again, here or by another member.
        """


class Relay(Consumer):
    """Copies a user's topic to another. The messages that exist at its group's first read are a backlog."""

    @abstractmethod
    def commit(self, outputs: Outputs, forwarded: Sequence[bytes | None] = ()) -> bool:
        """Also write the messages read so far to the output topic, with their keys and headers.

        `forwarded` has the new value of each message, in order. None drops the message, unless it is a tombstone.
        """


class Writer(Closeable):
    """The only process that may write under a name, such as a collector's source or the trainer."""

    @abstractmethod
    def append(
        self,
        outputs: Outputs,
        state: Mapping[str, bytes | None] | None = None,
        *,
        is_backlog: bool = False,
        quotes_field: str | None = None,
    ) -> int:
        """Atomically write `outputs` and changes to `TableName.STATE`, and return the number of duplicate posts.

        A record for `Topic.POSTS` is skipped as a duplicate if the log still holds its key, or if it has been erased.
        `is_backlog` is stored with those records, for `Batch.is_backlog`. `quotes_field` declares that each record is
        a JSON object with an array of posts under that name, from which `Log.erase` removes the deleted ones.
        Raises `LogError` if another writer has taken the name over.
        """


class Table(ABC):
    """Key-value entries that never expire. Thread-safe, and a read sees all that was committed before the call."""

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def scan(self, prefix: str) -> dict[str, bytes]:
        """Return the entries whose keys start with `prefix`, sorted by key."""

    @abstractmethod
    def write(self, changes: Mapping[str, bytes | None]) -> None:
        """Set entries, and remove those whose value is None. On Kafka this is ordered but not atomic."""

    @abstractmethod
    def get_version(self) -> int:
        """Return a number that grows with every write. Call it before the read whose result it is to validate."""


class Tombstones(Protocol):
    """Look-ups of what has been erased."""

    def get_erased_ids(self, ids: Iterable[str]) -> set[str]: ...

    def get_author_erasure_times(self, authors: Iterable[str]) -> dict[str, float]: ...


class Log(Closeable):
    """Topics, key-value tables and artifacts. Its own methods may be called from any thread."""

    @abstractmethod
    def open_writer(self, name: str, is_live_feed: bool = False) -> Writer:
        """Two writers of one name never both write: the later is refused, or the earlier is fenced off.

        With `is_live_feed`, its records and those derived from them count towards `RetentionPolicy.live_mb`.
        """

    @abstractmethod
    def consumer(self, topic: Topic, group: str) -> Consumer: ...

    @abstractmethod
    def reader(self, topic: Topic, start: Position | None = None) -> Reader:
        """A reader from `start`, or else from the oldest record."""

    def open_relay(self, input_topic: str, output_topic: str, group: str) -> Relay:
        """Join `group` on a user's topic, which is never changed. The output topic is created if it is missing."""
        raise LogError(_NO_USER_TOPICS)

    def open_latest_reader(self, input_topic: str, message_count: int) -> Reader:
        """A reader of about the newest `message_count` messages of a user's topic, which ends with those."""
        raise LogError(_NO_USER_TOPICS)

    @abstractmethod
    def get_end_position(self, topic: Topic) -> Position:
        """Return the position after the last record of `topic`."""

    @abstractmethod
    def lag(self, topic: Topic, group: str) -> int:
        """Return the approximate number of records that `group` has not committed; exactly 0 if there is none."""

    @abstractmethod
    def commit_offsets(self, topic: Topic, group: str, position: Position) -> None:
        """Commit `position` for a `group` that uses a `Reader`, for `lag` and for retention."""

    @abstractmethod
    def trim(self, topic: Topic, position: Position) -> None:
        """Allow the records before `position` to be dropped regardless of their age."""

    def hold_presence_lock(self, name: str) -> AbstractContextManager[None]:
        """Signal that this process is alive until the context exits. `name` must be unique to the process."""
        return nullcontext()

    def is_process_dead(self, name: str) -> bool:
        """Return True if no process holds `name`. A back end that cannot detect this returns False."""
        return False

    def get_retention_policy(self) -> RetentionPolicy:
        """The policy that is stored with the data, whatever this process's own settings say."""
        return RetentionPolicy()

    @abstractmethod
    def get_table(self, name: TableName) -> Table: ...

    @abstractmethod
    def put_artifact(self, name: str, directory: Path) -> None:
        """Move `directory` into the log, for any machine to fetch. `name` must never be reused."""

    @abstractmethod
    def get_artifact(self, name: str) -> Path:
        """Return the directory of a local, read-only copy of an artifact."""

    @abstractmethod
    def drop_artifact(self, name: str) -> None: ...

    @abstractmethod
    def erase(self, ids: Sequence[str], authors: Sequence[str] = ()) -> list[bytes]:
        """Record tombstones for these ids and authors. Where the back end can, drop their text and return the posts."""

    @abstractmethod
    def erase_authors(self, deleted_at: Mapping[str, float]) -> list[bytes]:
        """Like `erase`, with the Unix time of each author's deletion, after which their posts are accepted again.

        A time in the future means now.
        """

    def find_posts(self, ids: Sequence[str]) -> list[bytes] | None:
        """Return the records in the posts topic that have these keys, or None if the back end has no index of them."""
        return None

    def scrub(self, timeout_seconds: float = math.inf) -> None:
        """Clear the remnants of removed text from the log's local file, while other processes go on writing.

        Writers do so periodically, and they continue a scrub that outlasts `timeout_seconds`.
        """

    def iter_rewrite_steps(self, topic: Topic, transform: Callable[[bytes], bytes]) -> Iterator[None]:
        """Replace each value in `topic` by `transform(value)`, some per iteration, where records can be changed."""
        return iter(())

    @abstractmethod
    def get_tombstones(self) -> Tombstones | None:
        """Return look-ups that see every erasure up to now, or None if nothing has ever been erased."""

    @abstractmethod
    def get_author_erasure_times(self, authors: Iterable[str]) -> dict[str, float]:
        """Return the Unix time of the latest erasure of each erased author among `authors`."""
