"""A user's own topics: copying one to another in the same transactions as the log's records, and sampling one."""

from collections.abc import Sequence
from itertools import islice

import msgspec

from tweetcat.log.base import Batch, Outputs, Position, Relay, Table
from tweetcat.log.kafka import topics
from tweetcat.log.kafka.client import RecordRun, Routed, UserTopic
from tweetcat.log.kafka.cluster import Cluster
from tweetcat.log.kafka.cursor import Cursor
from tweetcat.log.kafka.erasures import ErasureStore
from tweetcat.log.kafka.groups import GroupConsumer
from tweetcat.log.kafka.offsets import GroupOffsets
from tweetcat.log.kafka.transactions import route

#: Transaction markers take offsets too.
_MARKER_ALLOWANCE = 10
#: Compaction can remove the last messages of a partition, whose end a reader then never reaches.
_MAX_IDLE_SECONDS = 15


class TopicRelay(GroupConsumer, Relay):
    def __init__(
        self,
        cluster: Cluster,
        input_topic: str,
        output_topic: str,
        group: str,
        offsets: GroupOffsets,
        erased: ErasureStore,
        state: Table,
    ) -> None:
        self._state = state
        topics.prepare_user_topics(cluster, input_topic, output_topic)
        self._output_topic = UserTopic(output_topic)
        # It stays fixed, since a message must not overtake an earlier one of its key in another partition.
        self._output_partition_count = len(cluster.describe(self._output_topic).partitions)
        self._backlog_end: Position = {}
        super().__init__(cluster, UserTopic(input_topic), group, offsets, erased, self._output_topic)

    def read(self, limit: int, timeout: float) -> Batch:
        if batch := super().read(limit, timeout):
            ends = self._backlog_end = self._backlog_end or self._read_backlog_end()
            batch.is_backlog = any(run.offsets[0] < ends.get(run.partition, 0) for run in self._uncommitted)
        return batch

    def commit(self, outputs: Outputs, forwarded: Sequence[bytes | None] = ()) -> bool:
        runs = self._uncommitted
        return self._commit_routed(
            lambda: route(self._cluster, self._erased.redact_outputs(outputs)) | self._route_forwarded(runs, forwarded)
        )

    def _read_backlog_end(self) -> Position:
        """It is stored, so that a worker that restarts behind a live topic catches up at full speed."""
        key = f"{topics.INTERNAL_PREFIX}backlog/{self._group}/{self._cluster.describe(self._topic).id}"
        if stored := self._state.get(key):
            return msgspec.json.decode(stored, type=Position)
        ends = self._cluster.get_end_offsets(self._topic)
        self._state.write({key: msgspec.json.encode(ends)})
        return ends

    def _route_forwarded(self, runs: list[RecordRun], forwarded: Sequence[bytes | None]) -> Routed:
        """Each input partition goes to one output partition, which keeps the order under any partitioner."""
        routed: Routed = {}
        remaining_values = iter(forwarded)
        for run in runs:
            values = list(islice(remaining_values, len(run.values)))
            messages = list(zip(run.keys, values, run.headers, strict=True))
            if None in values:
                pairs = zip(messages, run.values, strict=True)
                messages = [message for message, original in pairs if message[1] is not None or original is None]
            if messages:
                partition = self._output_topic.name, run.partition % self._output_partition_count
                routed.setdefault(partition, []).extend(messages)
        return routed


class LatestMessagesCursor(Cursor):
    """Its lag counts only the messages that existed when it was opened."""

    def __init__(self, cluster: Cluster, topic: UserTopic, message_count: int) -> None:
        # Another program's open transaction may last long, so the end is the last stable offset.
        starts, self._initial_ends = cluster.get_start_offsets(topic), cluster.get_end_offsets(topic, "READ_COMMITTED")
        sizes = {partition: max(end - starts.get(partition, 0), 0) for partition, end in self._initial_ends.items()}
        share = message_count / max(sum(sizes.values()), 1)
        counts = {partition: min(size, int(size * share) + _MARKER_ALLOWANCE) for partition, size in sizes.items()}
        super().__init__(cluster, topic, {index: self._initial_ends[index] - count for index, count in counts.items()})
        self._idle_seconds = 0.0

    def read(self, limit: int, timeout: float) -> Batch:
        batch = super().read(limit, timeout)
        self._idle_seconds = 0 if batch else self._idle_seconds + timeout
        return batch

    def lag(self) -> int:
        if self._idle_seconds > _MAX_IDLE_SECONDS:
            return 0
        position = self.position
        return sum(max(end - position[partition], 0) for partition, end in self._initial_ends.items())
