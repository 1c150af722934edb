"""The client interface on kafka-python."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import attrgetter
from typing import Any

import kafka
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import AbortTransactionSpec, ConfigResource
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from tweetcat.errors import SettingsError
from tweetcat.log.base import Position
from tweetcat.log.kafka import access, client
from tweetcat.log.kafka.client import (
    REQUEST_SECONDS,
    Assignment,
    ClientError,
    OpenTransaction,
    Partition,
    Progress,
    RecordRun,
    Routed,
    TopicInfo,
)
from tweetcat.runtime.background import run_in_background
from tweetcat.settings.log import LogSettings

_REQUEST_MS = REQUEST_SECONDS * 1000
#: A broker takes a whole request before it applies a quota, and the library's own limit is the largest record's size.
_REQUEST_BYTES = 500_000
_COMMON = {
    "retry_backoff_ms": 10,
    "reconnect_backoff_max_ms": 500,
    "metadata_max_age_ms": 5000,
    "bootstrap_timeout_ms": client.CONNECT_SECONDS * 1000,
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
}
_recent_errors: deque[str] = deque([""], maxlen=1)


class _BootstrapErrorHandler(logging.Handler):
    """The library logs why a connection failed, and raises only a timeout. `Cluster` reports an outage once."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        # The last attempt may be ended by the deadline, which must not hide why the earlier ones failed.
        if re.match("Bootstrap (connection|attempt)", message) and not re.search("TimedOut|Timeout", message):
            _recent_errors.append(message)


logging.getLogger("kafka").addHandler(_BootstrapErrorHandler(logging.WARNING))
logging.getLogger("kafka").propagate = False


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise ClientError(f"{error} {_recent_errors[0] if 'Unable to bootstrap' in str(error) else ''}") from error


def _to_commit_offsets(topic: str, position: Position, metadata: str = "") -> dict[TopicPartition, OffsetAndMetadata]:
    return {
        TopicPartition(topic, partition): OffsetAndMetadata(offset, metadata, -1)
        for partition, offset in position.items()
    }


def _check(code: int, reason: str | None = None) -> None:
    if code:
        raise errors.for_code(code)(reason or "")


class _ClosableProducer(KafkaProducer):
    def flush(self, timeout: float | None = None) -> None:
        """`close` flushes first, and if that raised it would leave the producer running."""
        with suppress(errors.KafkaTimeoutError):
            super().flush(timeout)


class KafkaPythonClient:
    @_translate_errors()
    def __init__(self, settings: LogSettings) -> None:
        self._connection_options = _COMMON | {
            "bootstrap_servers": access.parse_addresses(settings).split(","),
            "security_protocol": access.get_security_protocol(settings),
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password,
            "ssl_cafile": settings.kafka_ca_file,
            "ssl_certfile": settings.kafka_cert_file,
            "ssl_keyfile": settings.kafka_key_file,
            "ssl_password": settings.kafka_key_password or "",  # None would prompt on the terminal.
        }
        self._overrides = {"client.id": "tweetcat"} | access.parse_properties(settings)
        for key in self._overrides:
            if key.replace(".", "_") not in KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG:
                raise SettingsError(f"kafka_properties: kafka-python has no property {key}.")
        # With later request versions, the library fails on Kafka before 3.7, and counts brokers that are down.
        with self._make(KafkaAdminClient, {"api.version": (2, 7)}) as admin:
            response = admin.describe_cluster()
        self._admin = self._make(KafkaAdminClient, {"request.timeout.ms": _REQUEST_MS})
        self.cluster_id = response["cluster_id"]
        self.brokers = {
            node["broker_id"]: access.format_address(node["host"], node["port"]) for node in response["brokers"]
        }
        self._connection_options["bootstrap_servers"] = access.list_bootstrap_addresses(settings, self.brokers)

    @_translate_errors()
    def _make(self, kind: Any, options: Mapping[str, Any]) -> Any:
        config = {
            key.replace(".", "_"): value
            for key, value in {**self._connection_options, **options, **self._overrides}.items()
        }
        return kind(**{key: value for key, value in config.items() if key in kind.DEFAULT_CONFIG})

    @_translate_errors()
    def describe(self, topic: str) -> TopicInfo | None:
        (response,) = self._admin.describe_topics([topic])
        if response["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            return None
        _check(response["error_code"])
        return TopicInfo(str(response.get("topic_id") or ""), range(len(response["partitions"])))

    @_translate_errors()
    def create(self, topic: str, partitions: int, replicas: int, configs: Mapping[str, str]) -> None:
        plan = {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}
        (response,) = self._admin.create_topics({topic: plan}, raise_errors=False)["topics"]
        if response["error_code"] != errors.TopicAlreadyExistsError.errno:
            _check(response["error_code"], response["error_message"])

    @_translate_errors()
    def get_configs(self, kind: str, name: str) -> dict[str, str]:
        response = self._admin.describe_configs([ConfigResource(kind, name)], config_filter="all")
        return {key: entry["value"] for key, entry in response[kind.lower()][name].items()}

    @_translate_errors()
    def list_offsets(self, partitions: Sequence[Partition], which: str, isolation: str) -> dict[Partition, int]:
        requested = {TopicPartition(*partition): kafka.OffsetSpec[which.upper()] for partition in partitions}
        response = self._admin.list_partition_offsets(requested, kafka.IsolationLevel[isolation])
        return {partition: response[TopicPartition(*partition)].offset for partition in partitions}

    @_translate_errors()
    def delete_records(self, topic: str, before: Position) -> None:
        self._admin.delete_records({TopicPartition(topic, partition): offset for partition, offset in before.items()})

    @_translate_errors()
    def list_open_transactions(self, partitions: Sequence[Partition]) -> set[OpenTransaction]:
        response = self._admin.describe_producers([TopicPartition(*partition) for partition in partitions])
        return {
            OpenTransaction(partition, entry.producer_id, entry.producer_epoch, entry.coordinator_epoch, start_offset)
            for partition, state in response.items()
            for entry in state.active_producers
            if (start_offset := entry.current_transaction_start_offset) >= 0
        }

    @_translate_errors()
    def list_transactional_ids(self, producer_ids: Iterable[int]) -> list[str]:
        """The ids of a coordinator that has no leader are omitted, with no error."""
        response = self._admin.list_transactions(producer_id_filters=list(producer_ids))
        return [entry.transactional_id for listings in response.values() for entry in listings]

    @_translate_errors()
    def get_transaction_states(self, transactional_ids: Iterable[str]) -> dict[int, str]:
        """Return the coordinator's state, such as "Ongoing", by producer id."""
        states = {}
        for transactional_id in transactional_ids:
            with suppress(errors.TransactionalIdNotFoundError):
                description = self._admin.describe_transactions([transactional_id])[transactional_id]
                states[description.producer_id] = description.state.value
        return states

    @_translate_errors()
    def write_marker(self, transaction: OpenTransaction, is_commit: bool) -> None:
        """The library's public method writes only abort markers, so this changes the result in its request."""

        def create_request(spec: AbortTransactionSpec) -> Any:
            request = KafkaAdminClient._abort_transaction_request(spec)
            request.markers[0].transaction_result = is_commit
            return request

        self._admin._abort_transaction_request = create_request
        partition, producer_id, producer_epoch, coordinator_epoch, _ = transaction
        self._admin.abort_transaction(
            AbortTransactionSpec(TopicPartition(*partition), producer_id, producer_epoch, max(coordinator_epoch, 0))
        )

    def open_fetcher(self, wait_ms: int, is_user_topic: bool = False) -> client.Fetcher:
        options = client.USER_TOPIC_FETCHER if is_user_topic else client.FETCHER
        consumer = self._make(KafkaConsumer, options | {"auto.offset.reset": "none", "fetch.max.wait.ms": wait_ms})
        return _PyFetcher(consumer, _to_user_runs if is_user_topic else _to_log_runs)

    def open_group(self, topic: str, group: str, role: client.GroupRole) -> client.GroupHandle:
        options = {"group.id": group, "partition.assignment.strategy": [RoundRobinPartitionAssignor]}
        role_options = client.OBSERVER if role == "observer" else client.MEMBER
        return _PyGroup(self._make(KafkaConsumer, role_options | options), topic)

    def open_sender(self, transactional_id: str | None, seconds: float) -> client.Sender:
        options = (client.TRANSACTIONAL_PRODUCER if transactional_id else client.PRODUCER) | {
            "transactional.id": transactional_id,
            "transaction.timeout.ms": int(seconds * 1000),
            "request.timeout.ms": int(seconds * 1000),  # A broker enforces a quota by holding requests up.
            "delivery.timeout.ms": int(seconds * 2000),
            "enable.idempotence": True,
            "max.block.ms": _REQUEST_MS,
            "max.request.size": client.MAX_MESSAGE_BYTES,
        }
        return _PySender(self._make(_ClosableProducer, options), bool(transactional_id), seconds)

    def close(self) -> None:
        self._admin.close()


def _to_run(records: list[Any], **fields: Any) -> RecordRun:
    offsets, keys, values = (list(map(attrgetter(field), records)) for field in ("offset", "key", "value"))
    return RecordRun(records[0].timestamp / 1000, records[0].partition, offsets, keys, values, **fields)


def _to_log_runs(records: list[Any]) -> Iterator[RecordRun]:
    for _, group in groupby(records, attrgetter("timestamp")):
        run = list(group)
        yield _to_run(run, is_backlog=client.BACKLOG_HEADER in run[0].headers)


def _to_user_runs(records: list[Any]) -> Iterator[RecordRun]:
    # The library's producer refuses a header whose value is null.
    headers = [[(name, value or b"") for name, value in record.headers] for record in records]
    yield _to_run(records, headers=headers, timestamps=[record.timestamp for record in records])


class _PyFetcher:
    def __init__(self, consumer: KafkaConsumer, to_runs: Callable[[list[Any]], Iterator[RecordRun]]) -> None:
        self._consumer, self.close, self._to_runs = consumer, consumer.close, to_runs

    def assign(self, topic: str, position: Position) -> None:
        self._consumer.assign([TopicPartition(topic, partition) for partition in position])
        for partition, offset in position.items():
            self._consumer.seek(TopicPartition(topic, partition), offset)

    @_translate_errors()
    def poll(self, limit: int, timeout: float) -> list[RecordRun]:
        polled = self._consumer.poll(timeout * 1000, limit)
        return [run for records in polled.values() if records for run in self._to_runs(records)]

    @_translate_errors()
    def get_position(self) -> Position:
        response = {
            topic_partition.partition: self._consumer.position(topic_partition, 0)
            for topic_partition in self._consumer.assignment()
        }
        return {partition: offset for partition, offset in response.items() if offset is not None}


class _PyGroup(kafka.ConsumerRebalanceListener):
    def __init__(self, consumer: KafkaConsumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self._assignment: Assignment | None = None
        self._partitions: set[int] | None = None
        self._joining: Future[None] | None = None

    def on_partitions_assigned(self, assigned: Sequence[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for topic_partition in assigned:
            self._consumer.seek(topic_partition, 0)  # Otherwise every poll would look the position up.
        self._assignment = Assignment([entry.partition for entry in assigned], self._consumer.group_metadata())

    def on_partitions_revoked(self, revoked: Sequence[TopicPartition]) -> None:
        self._assignment = None

    @_translate_errors()
    def poll(self, timeout: float) -> Assignment | None:
        if self._joining:
            if wait([self._joining], timeout).not_done:
                return None
            joined, self._joining = self._joining, None
            joined.result()
        # Left to notice new partitions itself, the library never finishes a rejoin that outlasts one poll.
        if (partitions := self._consumer.partitions_for_topic(self._topic)) != self._partitions:
            self._consumer.unsubscribe()
            self._consumer.subscribe([self._topic], listener=self)
            self._consumer.topics()  # Fetches metadata, which must not change under the join either.
            self._partitions, self._assignment = partitions, None
        if self._assignment:
            self._consumer.poll(0)
        if assignment := self._assignment:
            return assignment
        self._joining = run_in_background("Kafka join", self._join)
        return None

    def _join(self) -> None:
        """The library forgets a join that ends between two polls, so a thread polls continuously."""
        while not self._assignment:
            self._consumer.poll(200)

    @_translate_errors()
    def get_committed(self, partitions: Sequence[int], timeout_seconds: float) -> dict[int, tuple[int, str]]:
        response = {
            partition: self._consumer.committed(
                TopicPartition(self._topic, partition), metadata=True, timeout_ms=timeout_seconds * 1000
            )
            for partition in partitions
        }
        return {partition: (commit.offset, commit.metadata or "") for partition, commit in response.items() if commit}

    @_translate_errors()
    def commit(self, position: Position) -> None:
        self._consumer.commit(_to_commit_offsets(self._topic, position), timeout_ms=_REQUEST_MS)

    def close(self) -> None:
        self._consumer.close(timeout_ms=3000)


class _PySender:
    @_translate_errors()
    def __init__(self, producer: KafkaProducer, transactional: bool, seconds: float) -> None:
        self._producer, self._transactional, self._seconds = producer, transactional, seconds
        try:
            if transactional:
                producer.init_transactions()
        except errors.KafkaError:
            self.close()
            raise

    @_translate_errors()
    def send(self, routed: Routed, progress: Progress | None = None) -> None:
        # The library's commits have no timeout.
        client.call_with_timeout(self._seconds, lambda: self._deliver(routed, progress))

    def _deliver(self, routed: Routed, progress: Progress | None) -> None:
        producer = self._producer
        for topic in {topic for topic, _ in routed}:
            producer.partitions_for(topic)  # Now, since a quota may throttle the connection once records are sent.
        if self._transactional:
            producer.begin_transaction()
        futures, queued_bytes = [], 0
        for (topic, partition), messages in routed.items():
            for key, value, headers in messages:
                futures.append(producer.send(topic, value, key, headers, partition))
                if (queued_bytes := queued_bytes + len(value or b"")) > _REQUEST_BYTES:
                    producer.flush(self._seconds)
                    queued_bytes = 0
        producer.flush(self._seconds)
        if failed := next((future for future in futures if not future.succeeded()), None):
            failed.get(self._seconds)
        if progress:
            # confluent-kafka writes a NUL after an offset's metadata, and reads past the end without one.
            marks = _to_commit_offsets(progress.topic, progress.position, progress.topic_id + "\0")
            producer.send_offsets_to_transaction(marks, progress.generation)
        if self._transactional:
            producer.commit_transaction()

    def close(self) -> None:
        self._producer.close(timeout=0)
