"""Writing records and offsets atomically."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from zlib import crc32

from tweetcat.errors import LogError
from tweetcat.log.base import Outputs, TableName, Topic
from tweetcat.log.kafka import markers, topics
from tweetcat.log.kafka.client import (
    BACKLOG_HEADER,
    ClientError,
    Headers,
    Message,
    Partition,
    Progress,
    Routed,
    Sender,
    TopicKey,
)
from tweetcat.log.kafka.cluster import Cluster
from tweetcat.log.kafka.cursor import make_blocked_error
from tweetcat.runtime.background import run_in_background

#: A killed writer's open transaction hides later records from readers for this long, unless it is fenced sooner.
TRANSACTION_SECONDS = 10
_BROKER_LIMIT_SECONDS = 900
_SLOW_MEMORY_SECONDS = 60
_LARGE_BYTES = 100_000
_MAX_RECORD_BYTES = 8_000_000
#: How long to wait for open transactions to end before asking whose they are.
_INSPECTION_DELAY_SECONDS = 0.5

#: Takes a timeout in seconds, and returns whether no open transaction holds the group's offsets.
OffsetsProbe = Callable[[float], bool]


def route(cluster: Cluster, outputs: Outputs, is_backlog: bool = False) -> Routed:
    """Records by partition, chosen by the CRC-32 of the key as in librdkafka and kcat."""
    routed: Routed = {}
    for topic, records in outputs.items():
        partition_count = len(cluster.describe(topic).partitions) if records else 0
        partition_messages: list[list[Message]] = [[] for _ in range(partition_count)]
        headers: Headers = [BACKLOG_HEADER] if is_backlog and topic == Topic.POSTS else None
        for key, value in records:
            if len(value) > _MAX_RECORD_BYTES:
                raise LogError(
                    f"A record for {cluster.get_full_name(topic)} is over the limit of {_MAX_RECORD_BYTES:,} bytes."
                )
            encoded = None if key is None else key.encode()
            index = crc32(value if encoded is None else encoded) % partition_count
            partition_messages[index].append((encoded, value, headers))
        name = cluster.get_full_name(topic)
        routed |= {(name, index): messages for index, messages in enumerate(partition_messages) if messages}
    return routed


class TransactionTimeout:
    """Short, unless large transactions keep needing longer, as under a quota or on a slow link.

    One slow transaction, or a small one, points to a pause or an outage, which a longer timeout would make worse.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._extended_seconds = min(
            max(cluster.settings.kafka_outage_seconds, TRANSACTION_SECONDS), _BROKER_LIMIT_SECONDS
        )
        self._slow_until, self._was_slow = 0.0, False

    @property
    def seconds(self) -> float:
        return self._extended_seconds if time.monotonic() < self._slow_until else TRANSACTION_SECONDS

    def observe(self, seconds: float, routed: Routed) -> None:
        sizes = (len(value or b"") for messages in routed.values() for _, value, _ in messages)
        is_slow = seconds > TRANSACTION_SECONDS / 2 and sum(sizes) > _LARGE_BYTES
        if is_slow and self._was_slow:
            self._slow_until = time.monotonic() + _SLOW_MEMORY_SECONDS
        self._was_slow = is_slow


class Transactions:
    """Writes under a transactional id, until a commit fails. To recover, call `acquire` again.

    It verifies that each transaction has ended before the next begins, by the rules in `markers`.
    """

    def __init__(self, cluster: Cluster, output_topics: Sequence[TopicKey], probe: OffsetsProbe | None = None) -> None:
        """`output_topics` are all that its transactional ids may ever have written to."""
        self._cluster, self._output_topics, self._probe = cluster, output_topics, probe
        self._timeout, self._seconds = TransactionTimeout(cluster), 0.0
        self._sender: Sender | None = None
        self._names: Sequence[str] = ()
        #: Its result is whether the last transaction ended soon enough for the producer's epoch to be used again.
        self._verification: Future[bool] | None = None

    def acquire(self, *names: str) -> None:
        """Fence off the last holders of these transactional ids, and write under the first."""
        self.release()
        self._names, self._seconds, self._verification = names, self._timeout.seconds, None
        partitions = self._cluster.list_partitions(self._output_topics)
        self._wait_for_markers(partitions)
        open_sender = self._cluster.client.open_sender
        with ThreadPoolExecutor(8) as pool, ExitStack() as on_failure:
            on_failure.callback(self.release)
            fencing = pool.map(lambda name: open_sender(name, TRANSACTION_SECONDS).close(), names[1:])
            self._sender = open_sender(names[0], self._seconds)
            list(fencing)
            self._wait_for_markers(partitions)  # Fencing aborts open transactions.
            on_failure.pop_all()

    @property
    def is_held(self) -> bool:
        """A producer's timeout is fixed at its creation, so a new timeout needs another `acquire`."""
        if self._verification and self._verification.done():
            self.verify()
        return self._sender is not None and self._seconds == self._timeout.seconds

    def commit(self, routed: Routed, progress: Progress | None = None) -> None:
        """After a `ClientError` the transaction may or may not have been committed."""
        self.verify()
        if not (sender := self._sender):
            raise ClientError("the producer must be opened again")
        started_at = time.monotonic()
        try:
            sender.send(routed, progress)
        except BaseException:
            self.release()  # What this transaction wrote must not become part of the next.
            raise
        finally:
            self._timeout.observe(time.monotonic() - started_at, routed)
        partitions = list(routed)

        def wait_until_ended() -> bool:
            self._wait_for_markers(partitions)
            return time.monotonic() - started_at < markers.REPAIR_DELAY_SECONDS

        self._verification = run_in_background("Kafka verification", wait_until_ended)

    def verify(self) -> None:
        """Wait until the last commit has its marker in every partition."""
        if verification := self._verification:
            self._verification = None
            if verification.exception() or not verification.result():
                self.release()
            verification.result()

    def release(self) -> None:
        if sender := self._sender:
            self._sender = None
            sender.close()

    def close(self) -> None:
        """An unfinished verification is repeated by the next holder of the id."""
        wait(filter(None, [self._verification]), timeout=1)
        self.release()

    def _wait_for_markers(self, partitions: list[Partition]) -> None:
        cluster = self._cluster
        ends = cluster.list_offsets(partitions)

        def find_blocked_topics(elapsed_seconds: float) -> set[str]:
            stable_offsets = cluster.list_offsets(partitions, isolation="READ_COMMITTED")
            return {name for (name, index), end in ends.items() if stable_offsets[name, index] < end}

        def find_blocked_offsets(elapsed_seconds: float) -> set[str]:
            return {topics.GROUP_OFFSETS} if self._probe and not self._probe(1 + elapsed_seconds / 4) else set()

        self._wait_until_unblocked(find_blocked_topics)
        self._wait_until_unblocked(find_blocked_offsets)

    def _wait_until_unblocked(self, find_blocked_topics: Callable[[float], set[str]]) -> None:
        cluster, started_at, elapsed_seconds = self._cluster, time.monotonic(), 0.0
        while names := find_blocked_topics(elapsed_seconds):
            if (elapsed_seconds := time.monotonic() - started_at) > _INSPECTION_DELAY_SECONDS:
                cluster.describe(TableName.STATE, max_age=0)  # This waits through an outage, or reports it.
                if cluster.markers.repair(names, self._names):
                    return
            if elapsed_seconds > cluster.settings.kafka_outage_seconds + 2 * TRANSACTION_SECONDS:
                raise make_blocked_error(cluster, min(names))
            time.sleep(min(0.002 + elapsed_seconds / 4, 0.25))
