"""The client interface on confluent-kafka, which wraps librdkafka."""

import logging
import threading
import time
from base64 import urlsafe_b64decode
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any
from uuid import UUID

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec, ResourceType

from tweetcat.errors import SettingsError
from tweetcat.log.base import Position
from tweetcat.log.kafka import access, client
from tweetcat.log.kafka.client import (
    REQUEST_SECONDS,
    Assignment,
    ClientError,
    Partition,
    Progress,
    RecordRun,
    Routed,
    TopicInfo,
)
from tweetcat.runtime.background import run_in_background
from tweetcat.settings.log import LogSettings

logger = logging.getLogger(__name__)

_ADMIN_SECONDS = 3 * REQUEST_SECONDS + 1
#: The minimum interval between two checks that a consumer is connected.
_WATCHDOG_SECONDS = 5.0
_COMMON = {
    # Keep the library's own messages off the terminal, since `Cluster` reports an outage once.
    "log_level": 0,
    "log.queue": True,
    "retry.backoff.ms": 10,
    "reconnect.backoff.max.ms": 500,
    # A broker that is cut off from the controller gives stale leaders, so ask often, and ask them all.
    "topic.metadata.refresh.interval.ms": 5000,
    "enable.sparse.connections": False,
}
_FETCHER = {
    "auto.offset.reset": "error",
    "check.crcs": True,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 8 << 10,
    "message.max.bytes": 1000,  # It must not exceed the size of a fetch. Larger records are still read.
    "receive.message.max.bytes": 1 << 30,  # It also limits a batch's size when decompressed.
}
_PRODUCER = {"message.max.bytes": client.MAX_MESSAGE_BYTES, "queue.buffering.max.messages": 0}


def _format_reason(error: KafkaError) -> str:
    return f"{error.name().lstrip('_')}: {error.str()}"


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise ClientError(_format_reason(error.args[0])) from error


def _to_topic_partitions(topic: str, position: Position, metadata: str = "") -> list[TopicPartition]:
    return [TopicPartition(topic, partition, offset, metadata) for partition, offset in position.items()]


def _get_offset_metadata(topic_partition: TopicPartition) -> str:
    """confluent-kafka reads `metadata` up to a NUL, so that of another client may end in invalid UTF-8."""
    try:
        return topic_partition.metadata or ""
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def _check_results(results: Sequence[Any]) -> Sequence[Any]:
    if errors := [result.error for result in results if result.error]:
        raise ClientError(_format_reason(errors[0]))
    return results


def _enqueue_records(producer: Any, routed: Routed, on_delivery: Any) -> None:
    produce = producer.produce
    for (topic, partition), messages in routed.items():
        for key, value, headers in messages:
            if headers:
                produce(topic, value, key, partition, on_delivery, headers=headers)
            else:  # A keyword argument makes the call much slower.
                produce(topic, value, key, partition, on_delivery)


class LibrdkafkaClient:
    def __init__(self, settings: LogSettings) -> None:
        self._group = f"{settings.topic_prefix}.readers"  # The library wants a group, though readers never join it.
        self._connection_options = _COMMON | {
            "bootstrap.servers": access.parse_addresses(settings),
            "security.protocol": access.get_security_protocol(settings),
            "sasl.mechanism": settings.kafka_sasl_mechanism,
            "sasl.username": settings.kafka_username,
            "sasl.password": settings.kafka_password,
            "ssl.ca.location": settings.kafka_ca_file,
            "ssl.certificate.location": settings.kafka_cert_file,
            "ssl.key.location": settings.kafka_key_file,
            "ssl.key.password": settings.kafka_key_password,
        }
        self._overrides = {"client.id": "tweetcat"} | access.parse_properties(settings)
        self._recent_errors: deque[KafkaError] = deque(maxlen=4)
        self._admin_client = self._make(AdminClient, {"error_cb": self._recent_errors.append})
        self._opened_at, self._renewal_lock = time.monotonic(), threading.Lock()
        (response,) = self._wait_for_results({"": self._admin.describe_cluster(request_timeout=client.CONNECT_SECONDS)})
        self.cluster_id = response.cluster_id
        self.brokers = {node.id: access.format_address(node.host, node.port) for node in response.nodes}
        self._connection_options["bootstrap.servers"] = ",".join(
            access.list_bootstrap_addresses(settings, self.brokers)
        )

    @property
    def _admin(self) -> AdminClient:
        if (admin := self._admin_client) is None:
            raise ClientError("closed by another thread")
        return admin

    def _make(self, kind: Any, options: Mapping[str, Any]) -> Any:
        options = {**self._connection_options, **options, **self._overrides}
        try:
            return kind({key: value for key, value in options.items() if value is not None})
        except KafkaException as error:
            raise SettingsError(
                f"Check kafka_properties and the TLS and SASL settings: {error.args[0].str()}"
            ) from None

    def _wait_for_results(self, futures: Mapping[Any, Future]) -> list[Any]:
        """A request that finds no connection only times out. The cause comes separately, to `error_cb`."""
        if wait(futures.values(), _ADMIN_SECONDS).not_done:
            raise ClientError("no answer to a request")
        failures = [error.args[0] for future in futures.values() if (error := future.exception())]
        self._admin.poll(0)
        if not failures:
            self._recent_errors.clear()
            return [future.result() for future in futures.values()]
        if failures[0].code() == KafkaError._TIMED_OUT:
            self._replace_admin_client()
        causes = [cause for cause in list(self._recent_errors) if cause.code() != KafkaError._ALL_BROKERS_DOWN]
        raise ClientError(_format_reason(causes[-1] if causes and failures[0].code() < 0 else failures[0]))

    def _replace_admin_client(self) -> None:
        """After an outage, an admin client can go on waiting for the controller although the cluster is back."""
        with self._renewal_lock:
            if time.monotonic() > self._opened_at + _ADMIN_SECONDS:
                # Kept, because other threads may still be waiting for its answers.
                self._retired: AdminClient | None = self._admin
                self._admin_client = self._make(AdminClient, {"error_cb": self._recent_errors.append})
                self._opened_at = time.monotonic()

    def describe(self, topic: str) -> TopicInfo | None:
        futures = self._admin.describe_topics(ck.TopicCollection([topic]), request_timeout=REQUEST_SECONDS)
        if (error := futures[topic].exception()) and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return None
        (response,) = self._wait_for_results(futures)
        raw_id = urlsafe_b64decode(f"{response.topic_id}==")
        return TopicInfo(str(UUID(bytes=raw_id)) if any(raw_id) else "", range(len(response.partitions)))

    def create(self, topic: str, partitions: int, replicas: int, configs: Mapping[str, str]) -> None:
        plan = NewTopic(topic, partitions, replicas, config=dict(configs))
        futures = self._admin.create_topics([plan], request_timeout=3 * REQUEST_SECONDS)
        if (error := futures[topic].exception()) and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            self._wait_for_results(futures)

    def get_configs(self, kind: str, name: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType[kind], name)
        (response,) = self._wait_for_results(self._admin.describe_configs([resource], request_timeout=REQUEST_SECONDS))
        return {key: entry.value for key, entry in response.items()}

    def list_offsets(self, partitions: Sequence[Partition], which: str, isolation: str) -> dict[Partition, int]:
        requested = {TopicPartition(*partition): getattr(OffsetSpec, which)() for partition in partitions}
        level = ck.IsolationLevel[isolation]
        futures = self._admin.list_offsets(requested, isolation_level=level, request_timeout=REQUEST_SECONDS)
        offsets = {
            (topic_partition.topic, topic_partition.partition): entry.offset
            for topic_partition, entry in zip(futures, self._wait_for_results(futures), strict=True)
        }
        # The library reports a leader's timeout as a negative offset, and not as an error.
        if unanswered := [topic for (topic, _), offset in offsets.items() if offset < 0]:
            raise ClientError(f"no answer from a leader of {unanswered[0]}")
        return offsets

    def delete_records(self, topic: str, before: Position) -> None:
        self._wait_for_results(
            self._admin.delete_records(_to_topic_partitions(topic, before), request_timeout=REQUEST_SECONDS)
        )

    def open_fetcher(self, wait_ms: int, is_user_topic: bool = False) -> client.Fetcher:
        options = (client.USER_TOPIC_FETCHER if is_user_topic else client.FETCHER) | _FETCHER
        consumer = self._make(ck.Consumer, options | {"group.id": self._group, "fetch.wait.max.ms": wait_ms})
        return _RdFetcher(consumer, _to_user_runs if is_user_topic else _to_log_runs)

    def open_group(self, topic: str, group: str, role: client.GroupRole) -> client.GroupHandle:
        """The admin client has calls for a group's offsets too, but they crash the process when a broker restarts."""
        options = {"group.id": group, "partition.assignment.strategy": "roundrobin", "socket.timeout.ms": 10_000}
        options |= client.OBSERVER if role == "observer" else client.MEMBER
        return _RdGroup(partial(self._make, ck.Consumer, options), topic, role == "member")

    def open_sender(self, transactional_id: str | None, seconds: float) -> client.Sender:
        limit = int(seconds * 1000)
        if transactional_id:
            options = client.TRANSACTIONAL_PRODUCER | {"compression.level": 1}
            options |= {"transactional.id": transactional_id, "transaction.timeout.ms": limit}
        else:
            options = client.PRODUCER | {"max.in.flight": 1, "message.timeout.ms": limit}
        return _RdSender(self._make(ck.Producer, _PRODUCER | options), bool(transactional_id), seconds)

    def close(self) -> None:
        with self._renewal_lock:
            self._admin_client = self._retired = None  # The library disconnects when the last reference goes.


class _Watchdog:
    """A restarting broker can return metadata with no brokers. A consumer that receives it drops all connections
    and never reconnects (librdkafka issue 5301), so it must be replaced.
    """

    def __init__(self) -> None:
        self._check_at = time.monotonic() + _WATCHDOG_SECONDS

    def is_disconnected(self, consumer: ck.Consumer, topic: str) -> bool:
        if time.monotonic() < self._check_at:
            return False
        self._check_at = time.monotonic() + _WATCHDOG_SECONDS
        try:
            consumer.list_topics(topic, 0.01)
        except KafkaException as error:  # A timeout means that the request went out, so there is a connection.
            return bool(error.args[0].code() == KafkaError._TRANSPORT)
        return False


def _to_run(messages: list[Any], milliseconds: int, **fields: Any) -> RecordRun:
    getters: Any = Message.offset, Message.key, Message.value
    offsets, keys, values = (list(map(getter, messages)) for getter in getters)
    return RecordRun(milliseconds / 1000, messages[0].partition(), offsets, keys, values, **fields)


def _list_headers(messages: list[Any]) -> list[Any]:
    """For a name that is not UTF-8, the library caches a corrupt list and leaves an exception set.

    So each message is asked only once, and through `map`, which always raises that exception.
    """
    headers: list[Any] = []
    remaining_headers = map(Message.headers, messages)
    while len(headers) < len(messages):
        try:
            headers.extend(remaining_headers)
        except (SystemError, UnicodeDecodeError):
            message = messages[len(headers)]
            location = message.topic(), message.partition(), message.offset()
            logger.warning("Dropped the headers of %s:%d:%d, since a name is not UTF-8 as Kafka requires.", *location)
            headers.append(None)
    return headers


def _to_log_runs(messages: list[Any]) -> Iterator[RecordRun]:
    for (_, milliseconds), group in groupby(messages, Message.timestamp):
        run = list(group)
        yield _to_run(run, milliseconds, is_backlog=client.BACKLOG_HEADER in (_list_headers(run[:1])[0] or ()))


def _to_user_runs(messages: list[Any]) -> Iterator[RecordRun]:
    timestamps = [milliseconds for _, milliseconds in map(Message.timestamp, messages)]
    yield _to_run(messages, timestamps[0], headers=_list_headers(messages), timestamps=timestamps)


class _RdFetcher:
    def __init__(self, consumer: ck.Consumer, to_runs: Callable[[list[Any]], Iterator[RecordRun]]) -> None:
        self._consumer, self.close, self._to_runs, self._watchdog = consumer, consumer.close, to_runs, _Watchdog()

    @_translate_errors()
    def assign(self, topic: str, position: Position) -> None:
        self._topic, self._assigned = topic, _to_topic_partitions(topic, position)
        self._consumer.assign(self._assigned)
        if position:  # Left alone, the library looks for a topic's leaders only once a second.
            self._consumer.list_topics(topic, REQUEST_SECONDS)

    @_translate_errors()
    def poll(self, limit: int, timeout: float) -> list[RecordRun]:
        # `consume` would wait for the whole of `limit`.
        messages: list[Any] = self._consumer.consume(limit, 0) or self._consumer.consume(1, timeout)
        if error := next(filter(None, map(Message.error, messages)), None):
            raise KafkaException(error)
        if not messages and self._watchdog.is_disconnected(self._consumer, self._topic):
            raise ClientError("no connection to any broker")
        return [run for _, group in groupby(messages, Message.partition) for run in self._to_runs(list(group))]

    def get_position(self) -> Position:
        return {entry.partition: entry.offset for entry in self._consumer.position(self._assigned)}


class _RdGroup:
    def __init__(self, new_consumer: Callable[[], ck.Consumer], topic: str, member: bool) -> None:
        self._new_consumer, self._topic, self._member = new_consumer, topic, member
        self._connect()

    def _connect(self) -> None:
        self._consumer, self._watchdog = self._new_consumer(), _Watchdog()
        changes: deque[Assignment | None] = deque([None], maxlen=1)

        def on_assign(consumer: ck.Consumer, topic_partitions: list[TopicPartition]) -> None:
            consumer.assign([])
            changes.append(
                Assignment([entry.partition for entry in topic_partitions], consumer.consumer_group_metadata())
            )

        if self._member:
            self._consumer.subscribe([self._topic], on_assign=on_assign, on_revoke=lambda *_: changes.append(None))
        self._changes = changes

    @_translate_errors()
    def poll(self, timeout: float) -> Assignment | None:
        event = self._consumer.poll(0 if self._changes[0] else timeout)
        if event is not None and (error := event.error()) and error.code() != KafkaError._MAX_POLL_EXCEEDED:
            raise KafkaException(error)
        if not self._changes[0] and self._watchdog.is_disconnected(self._consumer, self._topic):
            run_in_background("Kafka close", self._consumer.close)  # It would wait to tell the group.
            self._connect()
        return self._changes[0]

    @_translate_errors()
    def get_committed(self, partitions: Sequence[int], timeout_seconds: float) -> dict[int, tuple[int, str]]:
        requested = [TopicPartition(self._topic, entry) for entry in partitions]
        response = _check_results(self._consumer.committed(requested, timeout_seconds))
        return {entry.partition: (entry.offset, _get_offset_metadata(entry)) for entry in response if entry.offset >= 0}

    @_translate_errors()
    def commit(self, position: Position) -> None:
        _check_results(self._consumer.commit(offsets=_to_topic_partitions(self._topic, position), asynchronous=False))

    def close(self) -> None:
        self._consumer.close()


class _RdSender:
    @_translate_errors()
    def __init__(self, producer: Any, transactional: bool, seconds: float) -> None:
        self._producer, self._transactional, self._seconds = producer, transactional, seconds
        if transactional:
            producer.cluster_id(REQUEST_SECONDS)  # With no connection yet, the next call would sleep half a second.
            producer.init_transactions(REQUEST_SECONDS)

    @_translate_errors()
    def send(self, routed: Routed, progress: Progress | None = None) -> None:
        if (producer := self._producer) is None:
            raise ClientError("closed by another thread")
        if self._transactional:  # The commit fails if any delivery does, so records need no callback.
            producer.begin_transaction()
            _enqueue_records(producer, routed, None)
            # When a broker dies, the library's calls can exceed their own timeouts by minutes.
            client.call_with_timeout(self._seconds + 1, partial(self._commit, producer, progress))
            return
        outcomes: list[KafkaError | None] = []
        _enqueue_records(producer, routed, lambda error, _: outcomes.append(error))
        if producer.flush(self._seconds + 1):
            raise ClientError(f"no answer to a write in {self._seconds:.0f} s")
        if error := next(filter(None, outcomes), None):
            raise KafkaException(error)

    def _commit(self, producer: Any, progress: Progress | None) -> None:
        if progress:
            offsets = _to_topic_partitions(progress.topic, progress.position, progress.topic_id)
            producer.send_offsets_to_transaction(offsets, progress.generation, self._seconds)
        producer.commit_transaction(self._seconds)

    def close(self) -> None:
        self._producer = None  # Its own `close` would wait to deliver what is queued.
