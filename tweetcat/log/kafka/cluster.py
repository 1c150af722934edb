"""One Kafka cluster through the chosen library, with every call retried through an outage."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar, cast

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from tweetcat.errors import LogError
from tweetcat.log.base import Position
from tweetcat.log.kafka import access
from tweetcat.log.kafka.client import (
    REQUEST_SECONDS,
    ClientError,
    KafkaClient,
    Pair,
    Partition,
    Sender,
    TopicInfo,
    TopicKey,
    UserTopic,
)
from tweetcat.log.kafka.markers import MarkerRepairer
from tweetcat.settings.log import LogSettings

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_QUIET_SECONDS = 5.0
_METADATA_SECONDS = 5.0


def _open_client(settings: LogSettings) -> KafkaClient:
    if settings.kafka_client == "kafka-python":
        from tweetcat.log.kafka.kafka_python import KafkaPythonClient

        return KafkaPythonClient(settings)
    from tweetcat.log.kafka.librdkafka import LibrdkafkaClient

    return LibrdkafkaClient(settings)


class Cluster:
    """Thread-safe."""

    def __init__(self, settings: LogSettings) -> None:
        self.settings = settings
        try:
            self.client = _open_client(settings)
        except ClientError as error:
            raise self._make_error(error) from error
        self._topics: dict[TopicKey, tuple[float, TopicInfo]] = {}
        self.markers = MarkerRepairer(settings)
        self._sender: Sender | None = None
        self._sender_lock = threading.Lock()
        self._outage_started_at: float | None = None
        self._warn_at, self._closed = 0.0, False

    def get_full_name(self, suffix: TopicKey) -> str:
        """The full name of a topic, group or transactional id."""
        return suffix.name if isinstance(suffix, UserTopic) else f"{self.settings.topic_prefix}.{suffix}"

    def retry(self, attempt: Callable[[], Result]) -> Result:
        """Call `attempt` until it succeeds, fails permanently, or has failed for `kafka_outage_seconds`."""
        failing_since = None

        def check_open(_: RetryCallState) -> None:
            if self._closed:
                raise LogError("The log is closed.")

        def get_delay(state: RetryCallState) -> float:
            nonlocal failing_since
            # Threads share the outage's start time, so those queued on a lock do not each wait for the full timeout.
            self._outage_started_at = failing_since = failing_since or self._outage_started_at or time.monotonic()
            return self.get_retry_delay(cast(ClientError, state.outcome and state.outcome.exception()), failing_since)

        result = Retrying(retry=retry_if_exception_type(ClientError), before=check_open, wait=get_delay)(attempt)
        self._outage_started_at = None
        return result

    def get_retry_delay(self, error: ClientError, failing_since: float) -> float:
        """Return the seconds to sleep before the next attempt, or raise `LogError` if none should be made."""
        elapsed_seconds, timeout_seconds = time.monotonic() - failing_since, self.settings.kafka_outage_seconds
        if elapsed_seconds >= timeout_seconds or access.get_error_hint(error):
            raise self._make_error(error) from error
        if elapsed_seconds > _QUIET_SECONDS and time.monotonic() > self._warn_at:
            self._warn_at = time.monotonic() + timeout_seconds
            logger.warning("Waiting up to %.0f s for Kafka (%s).", timeout_seconds, _format_error(error))
        return min(0.01 + elapsed_seconds / 4, 0.25)

    def _make_error(self, error: ClientError) -> LogError:
        if hint := access.get_error_hint(error):
            return LogError(f"Kafka at {self.settings.kafka} refused us ({_format_error(error)}). {hint}")
        likely_causes = (
            "that it is running, the address, the TLS and SASL settings, and the broker's advertised.listeners"
        )
        # A broker disconnects right after rejecting a password, and the client may not read the rejection.
        if self.settings.kafka_username and "disconnected" in str(error).lower():
            likely_causes = "TWEETCAT_KAFKA_USERNAME, TWEETCAT_KAFKA_PASSWORD, kafka_sasl_mechanism and kafka_tls"
        return LogError(f"Cannot reach Kafka at {self.settings.kafka} ({_format_error(error)}). Check {likely_causes}.")

    def describe(self, topic: TopicKey, max_age: float | None = None) -> TopicInfo:
        def run_attempt() -> TopicInfo:
            if info := self.client.describe(self.get_full_name(topic)):
                return info
            raise ClientError(f"the topic {self.get_full_name(topic)} does not exist")

        age = time.monotonic() - self._topics[topic][0] if topic in self._topics else float("inf")
        if age >= (_METADATA_SECONDS if max_age is None else max_age):
            self._topics[topic] = time.monotonic(), self.retry(run_attempt)
        return self._topics[topic][1]

    def list_partitions(self, topics: Iterable[TopicKey]) -> list[Partition]:
        return [(self.get_full_name(topic), index) for topic in topics for index in self.describe(topic).partitions]

    def list_offsets(
        self, partitions: list[Partition], which: str = "latest", isolation: str = "READ_UNCOMMITTED"
    ) -> dict[Partition, int]:
        return self.retry(lambda: self.client.list_offsets(partitions, which, isolation))

    def get_start_offsets(self, topic: TopicKey) -> Position:
        offsets = self.list_offsets(self.list_partitions([topic]), "earliest")
        return {index: offset for (_, index), offset in offsets.items()}

    def get_end_offsets(self, topic: TopicKey, isolation: str = "READ_UNCOMMITTED") -> Position:
        """By default open transactions are included, since one may be acknowledged a moment before it shows."""
        offsets = self.list_offsets(self.list_partitions([topic]), "latest", isolation)
        return {index: offset for (_, index), offset in offsets.items()}

    def send(self, topic: str, pairs: list[Pair]) -> None:
        """Write to a topic of one partition outside any transaction. A retry may duplicate records."""

        def run_attempt() -> None:
            with self._sender_lock:
                sender = self._sender or self.client.open_sender(None, 3 * REQUEST_SECONDS)
                try:
                    sender.send({(self.get_full_name(topic), 0): [(key, value, None) for key, value in pairs]})
                    self._sender = sender
                except ClientError:
                    self._sender = None
                    sender.close()  # Otherwise its queued records could arrive after a later record.
                    raise

        self.retry(run_attempt)

    def close(self) -> None:
        self._closed = True
        if self._sender:
            self._sender.close()
        self.markers.close()
        self.client.close()


def _format_error(error: Exception) -> str:
    return " ".join(str(error).split())[:400]
