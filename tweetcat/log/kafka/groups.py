"""Members of a consumer group."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from tweetcat.log.base import Batch, Consumer, Outputs, Position, Topic
from tweetcat.log.kafka import topics
from tweetcat.log.kafka.client import Assignment, ClientError, Progress, RecordRun, Routed, TopicKey
from tweetcat.log.kafka.cluster import Cluster
from tweetcat.log.kafka.cursor import Cursor, to_batch
from tweetcat.log.kafka.erasures import ErasureStore
from tweetcat.log.kafka.offsets import GroupOffsets
from tweetcat.log.kafka.transactions import Transactions, route


class GroupConsumer(Consumer):
    """After a rebalance or a failed commit, it starts again from the group's committed offsets."""

    def __init__(
        self,
        cluster: Cluster,
        topic: TopicKey,
        group: str,
        offsets: GroupOffsets,
        erased: ErasureStore,
        *other_output_topics: TopicKey,
    ) -> None:
        self._cluster, self._topic, self._group, self._offsets, self._erased = cluster, topic, group, offsets, erased
        cluster.describe(topic)
        self._transactions = Transactions(cluster, [*Topic, topics.OFFSETS, *other_output_topics], self._probe_offsets)
        names = cluster.get_full_name(topic), cluster.get_full_name(group)
        self._member = cluster.retry(lambda: cluster.client.open_group(*names, "member"))
        self._assignment: Assignment | None = None
        self._cursor: Cursor | None = None
        self._committed: Position = {}
        #: The offsets that this member has copied to `topics.OFFSETS` under its assignment.
        self._saved: Position = {}
        self._uncommitted: list[RecordRun] = []
        self._deletions_seen = 0
        self._failing_since: float | None = None

    def read(self, limit: int, timeout: float) -> Batch:
        deadline = time.monotonic() + timeout
        while True:
            runs = self._read_assigned(limit, min(max(deadline - time.monotonic(), 0.001), 0.1))
            if runs or time.monotonic() >= deadline:
                return to_batch(runs)

    def _read_assigned(self, limit: int, timeout: float) -> list[RecordRun]:
        # A batch is committed under the assignment that read it, so that the broker can refuse a stale one.
        if not self._uncommitted:
            self._cluster.retry(lambda: self._follow_group(timeout))
        if not self._cursor:
            self._cluster.describe(self._topic)  # A member without partitions must notice an outage too.
            time.sleep(timeout if self._assignment else 0)
            return []
        runs = self._cursor.read_runs(limit, timeout)
        if runs and self._topic == Topic.POSTS and (deletions := self._erased.refresh()):
            self._deletions_seen = self._deletions_seen if self._uncommitted else deletions
            runs = self._erased.redact_runs(Topic.POSTS, runs)
        self._uncommitted += runs
        if not self._uncommitted:
            self.commit({})  # Past any markers, aborted records and deleted posts.
        return runs

    def _follow_group(self, timeout: float) -> None:
        if (assignment := self._member.poll(timeout)) is not self._assignment:
            self._assignment, self._failing_since = assignment, None
            self._stop()
        if assignment and assignment.partitions and not (self._cursor and self._transactions.is_held):
            self._stop()
            self._start(sorted(assignment.partitions))

    def _start(self, partitions: list[int]) -> None:
        cluster = self._cluster
        # A member writes under the id of its first partition. Acquiring all its ids aborts whatever their
        # last owners left open, so readers need not wait for a killed worker's transaction to time out.
        prefix = f"{cluster.get_full_name(self._group)}.{cluster.get_full_name(self._topic)}"
        self._transactions.acquire(*(f"{prefix}.{partition}" for partition in partitions))
        cursor = Cursor(cluster, self._topic)
        position = self._offsets.read_position(self._member, self._topic, self._group, partitions)
        # Records that expired before a new group began are a loss only in the log's own topics.
        starts = {} if isinstance(self._topic, str) else cursor.position
        self._committed = {partition: position.get(partition, starts.get(partition, 0)) for partition in partitions}
        cursor.assign_partitions(self._committed)
        self._cursor, self._saved = cursor, {}

    def _probe_offsets(self, timeout_seconds: float) -> bool:
        """Before `_start` ends, the transaction in doubt may be of any partitions. Afterwards it is this member's."""
        partitions = list(self._committed)[:1] if self._cursor else self._cluster.describe(self._topic).partitions
        return self._offsets.is_stable(self._topic, self._group, partitions, timeout_seconds)

    def commit(self, outputs: Outputs) -> bool:
        return self._commit_routed(partial(route, self._cluster, outputs))

    def _commit_routed(self, get_routed: Callable[[], Routed]) -> bool:
        cursor, runs, self._uncommitted = self._cursor, self._uncommitted, []
        if not (cursor and self._assignment):
            return not get_routed()
        with ExitStack() as on_failure:
            on_failure.callback(self._stop)
            routed, position = get_routed(), cursor.position
            progress = Progress(
                self._assignment.generation, self._cluster.get_full_name(self._topic), cursor.topic_id, position
            )
            if self._has_new_deletions(runs):
                return False
            try:
                if routed or position != self._committed:
                    copy = self._offsets.route_copy(progress, self._group, self._saved)
                    self._transactions.commit(routed | copy, progress)
                    self._committed, self._saved, self._failing_since = position, position, None
            except ClientError as error:
                self._failing_since = self._failing_since or time.monotonic()
                time.sleep(self._cluster.get_retry_delay(error, self._failing_since))
                return False
            on_failure.pop_all()
        return True

    def _has_new_deletions(self, runs: list[RecordRun]) -> bool:
        if not runs or self._topic != Topic.POSTS or self._erased.refresh() == self._deletions_seen:
            return False
        return self._erased.redact_runs(Topic.POSTS, runs) != runs

    def lag(self) -> int:
        if not self._cursor:
            return self._offsets.get_lag(self._topic, self._group)
        ends = self._cluster.get_end_offsets(self._topic)
        return sum(max(ends[partition] - offset, 0) for partition, offset in self._committed.items())

    def _stop(self) -> None:
        self._transactions.release()
        if cursor := self._cursor:
            self._cursor = None
            cursor.close()

    def close(self) -> None:
        self._transactions.close()
        self._stop()
        self._member.close()
