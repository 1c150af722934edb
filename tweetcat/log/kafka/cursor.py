"""Reading the committed records of a topic's partitions, in bounded memory."""

import time
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import accumulate

from tweetcat.errors import LogError
from tweetcat.log.base import Batch, Position, Reader, log_retention_loss
from tweetcat.log.kafka import topics
from tweetcat.log.kafka.client import ClientError, Fetcher, RecordRun, TopicKey, UserTopic
from tweetcat.log.kafka.cluster import Cluster

_BATCH_BYTES = 4 << 20
#: The approximate memory overhead of a record, excluding its value.
_RECORD_BYTES = 100
#: Small, because their size is known only once they are in memory.
_POLL_RECORDS = 250
#: The timeout for fetching records below the end offset. It expires if a transaction was left open.
_PENDING_TIMEOUT_SECONDS = 1.0
_FETCH_WAIT_MS = 100
_INSPECTION_INTERVAL_SECONDS = 3.0
#: The partitions of one append get slightly different times.
_SAME_APPEND_SECONDS = 0.1


def to_batch(runs: Iterable[RecordRun]) -> Batch:
    batch = Batch()
    for run in runs:
        batch.appended_at = min(batch.appended_at or run.appended_at, run.appended_at)
        batch.partitions += [run.partition] * len(run.offsets)
        batch.offsets += run.offsets
        batch.values += run.values
        batch.timestamps += run.timestamps
        batch.is_backlog |= run.is_backlog
    return batch


def _get_size(run: RecordRun) -> int:
    if run.size_bytes:
        return run.size_bytes
    header_bytes = sum([len(value) for headers in run.headers if headers for _, value in headers if value])
    return sum(map(len, filter(None, run.values))) + header_bytes + _RECORD_BYTES * len(run.offsets)


def _pop(queue: deque[RecordRun], max_records: int, remaining_bytes: int) -> RecordRun:
    """Pop a prefix of the first run: `max_records` records, or up to the one that exceeds `remaining_bytes`."""
    run = queue.popleft()
    if len(run.offsets) <= max_records and _get_size(run) <= remaining_bytes:
        return run
    if _get_size(head := run.get_slice(slice(max_records))) > remaining_bytes:
        head = head.get_slice(
            slice(bisect_right(list(accumulate(len(value or b"") for value in head.values)), remaining_bytes) + 1)
        )
    if len(head.offsets) < len(run.offsets):
        queue.appendleft(run.get_slice(slice(len(head.offsets), None)))
    return head


class Cursor(Reader):
    def __init__(self, cluster: Cluster, topic: TopicKey, start: Position | None = None) -> None:
        self._cluster, self._topic, self._is_restricted = cluster, topic, False
        self.topic_id = cluster.describe(topic, max_age=0).id
        self._fetcher: Fetcher | None = None
        self._next_offsets = cluster.get_start_offsets(topic) | (start or {})
        self._ends = cluster.get_end_offsets(topic)
        self._buffers: dict[int, deque[RecordRun]] = defaultdict(deque)
        self._buffered_bytes = 0
        #: Offsets at which `_PENDING_TIMEOUT_SECONDS` expired, so that `_fill` does not wait there again.
        self._blocked: Position = {}

    def assign_partitions(self, start: Position) -> None:
        """Read only the partitions in `start`, from its offsets. Call before the first read."""
        self._next_offsets, self._is_restricted = dict(start), True

    @property
    def position(self) -> Position:
        return self._next_offsets | {
            partition: queue[0].offsets[0] for partition, queue in self._buffers.items() if queue
        }

    def read(self, limit: int, timeout: float) -> Batch:
        return to_batch(self.read_runs(limit, timeout))

    def read_runs(self, limit: int, timeout: float) -> list[RecordRun]:
        deadline = time.monotonic() + timeout
        if not timeout:  # The caller expects all that was committed before now, which may not be fetched yet.
            self._ends = self._cluster.get_end_offsets(self._topic)
        self._fill()
        while not any(self._buffers.values()) and (remaining := deadline - time.monotonic()) > 0:
            if self._poll(min(remaining, 0.25)):
                self._fill()
        self._check_topic(max_age=0 if any(self._buffers.values()) else 1)
        return self._take(limit)

    def read_to_end(self, stop: int | None = None) -> Iterator[RecordRun]:
        """The records of a topic with one partition, as far as `stop` or else all that was committed before now."""
        self._ends = self._cluster.get_end_offsets(self._topic) if stop is None else {0: stop}
        name = self._cluster.get_full_name(self._topic)
        progress_at = inspected_at = time.monotonic()
        while (before := self._next_offsets[0]) < self._ends[0] or self._buffers[0]:
            self._poll(0.002 if time.monotonic() < progress_at + 0.1 else 0.05)
            yield from self._take(_POLL_RECORDS)
            if self._next_offsets[0] != before:
                progress_at = time.monotonic()
            elif time.monotonic() > progress_at + 1:
                self._check_topic(max_age=1)  # This also detects an unreachable cluster.
                # A writer may be unable to start, and so to repair a skipped marker, until this read ends.
                if time.monotonic() > max(progress_at, inspected_at) + _INSPECTION_INTERVAL_SECONDS:
                    self._cluster.markers.repair([name])
                    inspected_at = time.monotonic()
                if time.monotonic() > progress_at + 2 * self._cluster.settings.kafka_outage_seconds + 30:
                    raise make_blocked_error(self._cluster, name)

    def lag(self) -> int:
        self._ends = self._cluster.get_end_offsets(self._topic)
        self._fill()
        self._check_topic(max_age=1)
        return sum(max(self._ends.get(partition, 0) - offset, 0) for partition, offset in self.position.items())

    def _fill(self) -> None:
        """Buffer fetched records, waiting for those below the end offsets, up to twice `_BATCH_BYTES`."""
        deadline, poll_timeout = time.monotonic() + _PENDING_TIMEOUT_SECONDS, 0.0
        while self._buffered_bytes < 2 * _BATCH_BYTES:
            has_fetched = self._poll(poll_timeout)
            lagging_offsets = {
                partition: offset
                for partition, offset in self._next_offsets.items()
                if offset < self._ends.get(partition, 0)
            }
            if time.monotonic() > deadline:
                self._blocked = lagging_offsets
                return
            if not has_fetched and lagging_offsets.items() <= self._blocked.items():
                return
            poll_timeout = 0 if has_fetched else 0.002

    def _poll(self, timeout: float) -> bool:
        def run_attempt() -> bool:
            fetcher = self._fetcher or self._connect()
            try:
                runs = fetcher.poll(_POLL_RECORDS, timeout)
                fetch_position = {} if runs else fetcher.get_position()
            except ClientError:
                self.close()  # The next attempt validates the offsets, and reconnects from them.
                raise
            for run in runs:
                self._buffers[run.partition].append(run._replace(size_bytes=(size_bytes := _get_size(run))))
                self._buffered_bytes += size_bytes
                self._next_offsets[run.partition] = run.offsets[-1] + 1
            self._next_offsets |= {
                partition: offset
                for partition, offset in fetch_position.items()
                if offset > self._next_offsets[partition]
            }
            return bool(runs)

        return self._cluster.retry(run_attempt)

    def _connect(self) -> Fetcher:
        self._check_topic(max_age=0)
        name = self._cluster.get_full_name(self._topic)
        starts, ends = self._cluster.get_start_offsets(self._topic), self._cluster.get_end_offsets(self._topic)
        for partition, offset in self._next_offsets.items():
            if offset > ends.get(partition, 0):
                raise LogError(
                    f"{name} ends before offset {offset}, so Kafka has lost records or the topic was made anew. "
                    "Start afresh with another topic_prefix."
                )
            if offset < starts.get(partition, 0):
                self._next_offsets[partition] = starts[partition]
                if self._topic not in topics.INTERNAL_TOPICS:
                    self._log_retention_loss(starts[partition] - offset)
        self._fetcher = self._cluster.client.open_fetcher(_FETCH_WAIT_MS, isinstance(self._topic, UserTopic))
        self._fetcher.assign(name, self._next_offsets)
        return self._fetcher

    def _log_retention_loss(self, record_count: int) -> None:
        if isinstance(self._topic, UserTopic):
            log_retention_loss(self._topic.name, record_count)
        else:
            log_retention_loss(self._topic, record_count, self._cluster.get_full_name(""))

    def _check_topic(self, max_age: float) -> None:
        info = self._cluster.describe(self._topic, max_age)
        if info.id != self.topic_id:
            name = self._cluster.get_full_name(self._topic)
            raise LogError(f"{name} was deleted and made again. Start again, to read the new topic from its beginning.")
        if not self._is_restricted and len(info.partitions) > len(self._next_offsets):
            self._next_offsets = dict.fromkeys(info.partitions, 0) | self._next_offsets
            self.close()

    def _take(self, limit: int) -> list[RecordRun]:
        """Oldest first, and evenly where one append does not fit, so that a backlog keeps roughly its order."""
        runs, remaining_bytes = [], _BATCH_BYTES
        while limit and remaining_bytes > 0 and (queues := list(filter(None, self._buffers.values()))):
            oldest = min(queues, key=lambda queue: queue[0].appended_at)
            eligible_queues = [
                queue for queue in queues if queue[0].appended_at <= oldest[0].appended_at + _SAME_APPEND_SECONDS
            ]
            if sum(len(queue[0].offsets) for queue in eligible_queues) <= limit:
                eligible_queues = [oldest]
            records_per_queue = max(limit // len(eligible_queues), 1)
            for queue in sorted(eligible_queues, key=lambda candidate: -len(candidate[0].offsets)):
                if limit and remaining_bytes > 0:
                    runs.append(run := _pop(queue, records_per_queue, remaining_bytes))
                    limit, remaining_bytes = limit - len(run.offsets), remaining_bytes - _get_size(run)
        self._buffered_bytes -= _BATCH_BYTES - remaining_bytes
        return runs

    def close(self) -> None:
        if fetcher := self._fetcher:
            self._fetcher = None
            fetcher.close()


def make_blocked_error(cluster: Cluster, name: str) -> LogError:
    cause = f" Checking it for a skipped marker failed ({error})." if (error := cluster.markers.error) else ""
    return LogError(
        f"An open transaction is blocking {name}.{cause} Stop the program that holds it. If Kafka left it open, as "
        "4.3.0 to 4.4.0 can after a crash, start one service with an account that may alter the cluster, which ends it."
    )
