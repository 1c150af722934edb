"""The offsets and lag of consumer groups."""

import re
import threading
import time
from collections.abc import Callable, Sequence

from tweetcat.log.base import Position
from tweetcat.log.kafka import topics
from tweetcat.log.kafka.client import (
    REQUEST_SECONDS,
    ClientError,
    Fetcher,
    GroupHandle,
    GroupRole,
    Message,
    Progress,
    Routed,
    TopicKey,
)
from tweetcat.log.kafka.cluster import Cluster, Result
from tweetcat.log.kafka.tables import KafkaTable

_PEEK_SECONDS = 1.0
#: A worker's offset metadata starts with the topic's id. Other tools write arbitrary metadata, or none.
_TOPIC_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _get_key_prefix(topic_id: str, topic_name: str, group: str) -> str:
    return f"{group}/{topic_name}/{topic_id}/"


class GroupOffsets:
    """A broker deletes the offsets of a group that stays empty, so members save a copy in `topics.OFFSETS`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._lock = cluster, threading.Lock()
        self._groups: dict[tuple[TopicKey, str, GroupRole], GroupHandle] = {}
        self._fetcher: Fetcher | None = None
        # Offsets are deleted only from an empty group, so their copy precedes any transaction that is open now.
        self._saved_offsets = KafkaTable(cluster, topics.OFFSETS, "READ_COMMITTED")

    def read_position(self, handle: GroupHandle, topic: TopicKey, group: str, partitions: list[int]) -> Position:
        """Return the group's offsets, or else the saved ones. A partition that has neither is omitted."""
        topic_id, committed = self._cluster.describe(topic).id, handle.get_committed(partitions, REQUEST_SECONDS)
        # An offset that was committed for an earlier topic of the same name says nothing about this one.
        position = {
            partition: offset
            for partition, (offset, metadata) in committed.items()
            if not (match := _TOPIC_ID.match(metadata)) or match[0] == topic_id
        }
        if (missing := set(partitions) - committed.keys()) and self._cluster.get_end_offsets(topics.OFFSETS)[0]:
            prefix = _get_key_prefix(topic_id, self._cluster.get_full_name(topic), group)
            saved = {int(key[len(prefix) :]): int(value) for key, value in self._saved_offsets.scan(prefix).items()}
            position |= {partition: saved[partition] for partition in missing & saved.keys()}
        return position

    def route_copy(self, progress: Progress, group: str, saved_position: Position) -> Routed:
        """Return the records that save the offsets of `progress` which differ from `saved_position`."""
        prefix = _get_key_prefix(progress.topic_id, progress.topic, group)
        changes = progress.position.items() - saved_position.items()
        messages: list[Message] = [(f"{prefix}{index}".encode(), b"%d" % offset, None) for index, offset in changes]
        return {(self._cluster.get_full_name(topics.OFFSETS), 0): messages} if messages else {}

    def is_stable(self, topic: TopicKey, group: str, partitions: Sequence[int], timeout_seconds: float) -> bool:
        """Return whether, within the timeout, no open transaction holds an offset of these partitions."""
        with self._lock:
            try:
                self._get_group(topic, group, "stable observer").get_committed(partitions, timeout_seconds)
            except ClientError:
                self._disconnect()
                return False
            return True

    def commit(self, topic: str, group: str, position: Position) -> None:
        self._retry(lambda: self._get_group(topic, group).commit(position))

    def get_lag(self, topic: TopicKey, group: str) -> int:
        return self._retry(lambda: self._measure_lag(topic, group))

    def _retry(self, request: Callable[[], Result]) -> Result:
        def run_attempt() -> Result:
            try:
                return request()
            except ClientError:
                self._disconnect()  # A consumer that failed during an outage may never connect again.
                raise

        with self._lock:
            return self._cluster.retry(run_attempt)

    def _get_group(self, topic: TopicKey, group: str, role: GroupRole = "observer") -> GroupHandle:
        if (topic, group, role) not in self._groups:
            names = self._cluster.get_full_name(topic), self._cluster.get_full_name(group)
            self._groups[topic, group, role] = self._cluster.client.open_group(*names, role)
        return self._groups[topic, group, role]

    def _measure_lag(self, topic: TopicKey, group: str) -> int:
        starts = self._cluster.get_start_offsets(topic)
        offsets = self.read_position(self._get_group(topic, group), topic, group, list(starts))
        position = {partition: max(start, offsets.get(partition, 0)) for partition, start in starts.items()}
        ends = {
            partition: end
            for partition, end in self._cluster.get_end_offsets(topic).items()
            if end > position.get(partition, end)
        }
        if not ends or self._is_empty(
            self._cluster.get_full_name(topic), {partition: position[partition] for partition in ends}, ends
        ):
            return 0
        return sum(end - position[partition] for partition, end in ends.items())

    def _is_empty(self, name: str, position: Position, ends: Position) -> bool:
        """Offsets also count transaction markers and aborted records, so only a fetch shows that no record is left."""
        fetcher = self._fetcher = self._fetcher or self._cluster.client.open_fetcher(wait_ms=5)
        fetcher.assign(name, position)
        deadline = time.monotonic() + _PEEK_SECONDS
        while time.monotonic() < deadline:
            runs = fetcher.poll(1, 0.002)
            if runs or all(fetcher.get_position().get(partition, 0) >= end for partition, end in ends.items()):
                fetcher.assign(name, {})
                return not runs
        # A consumer that has stopped fetching must not slow every later call.
        self._fetcher = None
        fetcher.close()
        return False

    def _disconnect(self) -> None:
        connections = [self._fetcher, *self._groups.values()]
        self._fetcher, self._groups = None, {}
        for connection in filter(None, connections):
            connection.close()

    def close(self) -> None:
        self._saved_offsets.close()
        if self._lock.acquire(timeout=0.5):  # Otherwise another thread is blocked on an unreachable broker.
            self._disconnect()
            self._lock.release()
