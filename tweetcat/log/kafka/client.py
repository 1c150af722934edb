"""What the back end needs from a Kafka library. Every call has a timeout, and fails with `ClientError`."""

import typing
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from typing import Any, Literal, NamedTuple

from tweetcat.log.base import Position
from tweetcat.runtime.background import run_in_background

#: At the start a silent broker is more likely a wrong address than an outage.
CONNECT_SECONDS = 4
REQUEST_SECONDS = 10
MAX_MESSAGE_BYTES = 8 << 20
#: Properties under the names that both libraries use, but for kafka-python's underscores.
PRODUCER = {"acks": "all", "linger.ms": 100, "batch.size": 900_000}  # Brokers take batches of 1 MiB by default.
CONSUMER = {"isolation.level": "read_committed", "enable.auto.commit": False}
TRANSACTIONAL_PRODUCER = PRODUCER | {"compression.type": "zstd"}
#: Small, because librdkafka decompresses a whole fetch at once, and repetitive posts can grow 2,500-fold.
FETCHER = CONSUMER | {"fetch.max.bytes": 64 << 10}
#: A user's topic may be uncompressed, and small fetches would slow it.
USER_TOPIC_FETCHER = CONSUMER | {"fetch.max.bytes": 256 << 10}
#: Six seconds is the minimum that brokers allow by default. Being dropped by mistake costs one batch's work.
MEMBER = CONSUMER | {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500, "max.poll.interval.ms": 120_000}
OBSERVER = MEMBER | {"isolation.level": "read_uncommitted"}

#: Marks a post that was appended with `is_backlog`.
BACKLOG_HEADER = ("backlog", b"1")

#: A key and a value.
Pair = tuple[bytes | None, bytes | None]
Headers = list[tuple[str, bytes | None]] | None
#: A key, a value and headers.
Message = tuple[bytes | None, bytes | None, Headers]
#: A topic's full name and a partition's index.
Partition = tuple[str, int]
Routed = dict[Partition, list[Message]]


class UserTopic(NamedTuple):
    """A topic whose name does not take the prefix."""

    name: str


#: One of the log's topics, by its name without the prefix, or a user's.
TopicKey = str | UserTopic
#: A stable observer, like a member, waits for any transaction that is about to change the offsets.
GroupRole = Literal["member", "observer", "stable observer"]


class ClientError(Exception):
    """An error of the client library, with its original message."""


def call_with_timeout(timeout_seconds: float, write: Callable[[], None]) -> None:
    """Run `write`, which may hang, and raise `ClientError` after `timeout_seconds`."""
    if wait([future := run_in_background("Kafka write", write)], timeout_seconds).not_done:
        raise ClientError(f"no answer to a write in {timeout_seconds:.0f} s")
    future.result()


class TopicInfo(NamedTuple):
    #: It changes if the topic is deleted and recreated.
    id: str
    partitions: range


class RecordRun(NamedTuple):
    """Consecutive records of one partition, as parallel lists. In the log's topics they share their append time."""

    appended_at: float
    partition: int
    offsets: list[int]
    keys: list[bytes | None]
    values: list[bytes | None]
    #: Whether the first record has `BACKLOG_HEADER`. Reading the headers of every record would slow the workers.
    is_backlog: bool = False
    #: Empty unless the topic is a user's. Times are in Unix milliseconds.
    headers: Sequence[Headers] = ()
    timestamps: Sequence[int] = ()
    #: The approximate memory that the records take, or 0 if it has not been computed.
    size_bytes: int = 0

    def get_slice(self, span: slice) -> "RecordRun":
        return self._replace(
            offsets=self.offsets[span],
            keys=self.keys[span],
            values=self.values[span],
            headers=self.headers[span],
            timestamps=self.timestamps[span],
            size_bytes=0,
        )

    def apply_changes(self, changes: Mapping[int, bytes | None]) -> "RecordRun":
        """Return a run of the log's own with the values at these indices replaced. None removes the record."""
        if not changes:
            return self
        kept = [index for index in range(len(self.offsets)) if changes.get(index, b"") is not None]
        return self._replace(
            offsets=[self.offsets[index] for index in kept],
            keys=[self.keys[index] for index in kept],
            values=[changes.get(index, self.values[index]) for index in kept],
        )


class Assignment(NamedTuple):
    partitions: list[int]
    #: The library's record of the group's generation. The broker refuses offsets from an earlier generation.
    generation: Any


class Progress(NamedTuple):
    """A group's offsets, to commit in a transaction."""

    generation: Any
    topic: str
    topic_id: str
    position: Position


class OpenTransaction(NamedTuple):
    """A transaction that has no marker yet in one partition."""

    partition: Partition
    producer_id: int
    producer_epoch: int
    coordinator_epoch: int
    start_offset: int


class Fetcher(typing.Protocol):
    """Reads committed records, outside any group."""

    def assign(self, topic: str, position: Position) -> None: ...
    def poll(self, limit: int, timeout: float) -> list[RecordRun]: ...
    def get_position(self) -> Position:
        """The next offsets, past any transaction markers and aborted records that `poll` has skipped."""

    def close(self) -> None: ...


class GroupHandle(typing.Protocol):
    """A consumer group's offsets in one topic and, for a member, its membership. It reads no records."""

    def poll(self, timeout: float) -> Assignment | None:
        """A member's partitions: the same object until the group rebalances, and None while it does."""

    def get_committed(self, partitions: Sequence[int], timeout_seconds: float) -> dict[int, tuple[int, str]]:
        """Return offsets and their metadata, for the partitions that have one."""

    def commit(self, position: Position) -> None: ...
    def close(self) -> None: ...


class Sender(typing.Protocol):
    def send(self, routed: Routed, progress: Progress | None = None) -> None:
        """Deliver everything, in one transaction if the sender has a transactional id."""

    def close(self) -> None: ...


class KafkaClient(typing.Protocol):
    """Thread-safe administration, and the factory of fetchers, group handles and senders."""

    cluster_id: str
    #: Addresses by id. New connections try them and the configured ones, so as not to depend on any being up.
    brokers: dict[int, str]

    def describe(self, topic: str) -> TopicInfo | None: ...
    def create(self, topic: str, partitions: int, replicas: int, configs: Mapping[str, str]) -> None: ...
    def get_configs(self, kind: str, name: str) -> dict[str, str]: ...
    def list_offsets(self, partitions: Sequence[Partition], which: str, isolation: str) -> dict[Partition, int]:
        """`which` is "earliest" or "latest"."""

    def delete_records(self, topic: str, before: Position) -> None: ...
    def open_fetcher(self, wait_ms: int, is_user_topic: bool = False) -> Fetcher: ...
    def open_group(self, topic: str, group: str, role: GroupRole) -> GroupHandle: ...
    def open_sender(self, transactional_id: str | None, seconds: float) -> Sender:
        """Taking a transactional id aborts its last holder's open transaction, and fences that holder off."""

    def close(self) -> None: ...
