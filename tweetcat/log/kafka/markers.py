"""Writes the transaction markers that a broker has skipped.

Kafka 4.3.0 to 4.4.0 skip a marker if its partition has no leader at that moment (KAFKA-20734). The transaction then
stays open there, and takes the result of the same producer's next one. The coordinator still has the true result, so
the marker can be written late, provided that:

1. A transactional id is neither used nor acquired again until its last transaction has ended in every partition.
2. A late marker cannot end a later transaction. It is written only after `REPAIR_DELAY_SECONDS`, and a producer whose
   transaction took that long to end gets a new epoch before its next.
"""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tweetcat.log.kafka import access
from tweetcat.log.kafka.client import ClientError, OpenTransaction, Partition
from tweetcat.settings.log import LogSettings

if TYPE_CHECKING:
    from tweetcat.log.kafka.kafka_python import KafkaPythonClient

logger = logging.getLogger(__name__)

REPAIR_DELAY_SECONDS = 5.0
#: Whether the marker is a commit, for each state in which the coordinator sends no more markers. An id is "Empty"
#: once it has been acquired, which aborts its open transaction.
_RESULTS = {"CompleteCommit": True, "CompleteAbort": False, "Empty": False}


def _translate_settings(settings: LogSettings) -> LogSettings:
    """Drop librdkafka's properties, except the protocol, without which a password could be sent unencrypted."""
    protocol = access.parse_properties(settings).get("security.protocol")
    return replace(settings, kafka_properties=(f"security.protocol={protocol.upper()}",) if protocol else ())


class MarkerRepairer:
    """Thread-safe. It connects on first use, through kafka-python, since librdkafka cannot describe transactions."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings = settings if settings.kafka_client == "kafka-python" else _translate_settings(settings)
        self._client: KafkaPythonClient | None = None
        self._lock = threading.Lock()
        #: When each transaction was first seen to lack its marker.
        self._skipped_since: dict[OpenTransaction, float] = {}
        #: Why the last call of `repair` failed, if it did.
        self.error: ClientError | None = None

    def repair(self, topic_names: Iterable[str], transactional_ids: Sequence[str] = ()) -> bool:
        """Write the markers that are due, and return True if none of this log's is pending in these topics.

        Transactions that are still running, and those of other programs, do not count. The result is certain for
        `transactional_ids`; others are missed while their coordinator is unavailable.
        """
        with self._lock:
            try:
                self.error = None
                return self._repair_topics(topic_names, transactional_ids)
            except ClientError as error:
                self.error = error
                self._disconnect()
                return False

    def _repair_topics(self, topic_names: Iterable[str], transactional_ids: Sequence[str]) -> bool:
        from tweetcat.log.kafka.kafka_python import KafkaPythonClient

        client = self._client = self._client or KafkaPythonClient(self._settings)
        partitions: list[Partition] = []
        for name in topic_names:
            if not (info := client.describe(name)):
                raise ClientError(f"the topic {name} is unknown")
            partitions += [(name, index) for index in info.partitions]
        if not (transactions := client.list_open_transactions(partitions)):
            return True
        listed_ids = client.list_transactional_ids({transaction.producer_id for transaction in transactions})
        prefix = f"{self._settings.topic_prefix}."
        states = client.get_transaction_states({*transactional_ids, *(n for n in listed_ids if n.startswith(prefix))})
        # A state belongs to a transaction only if that was open both before and after the state was read.
        observed_at = time.monotonic()
        transactions &= client.list_open_transactions(partitions)
        pending = [entry for entry in transactions if states.get(entry.producer_id, "Ongoing") != "Ongoing"]
        for transaction in pending:
            if (is_commit := _RESULTS.get(states[transaction.producer_id])) is None:
                continue
            if observed_at - self._skipped_since.setdefault(transaction, time.monotonic()) > REPAIR_DELAY_SECONDS:
                client.write_marker(transaction, is_commit)
                del self._skipped_since[transaction]
                logger.warning(
                    "Wrote the %s marker that Kafka skipped in partition %d of %s.",
                    "commit" if is_commit else "abort",
                    *reversed(transaction.partition),
                )
        return not pending

    def _disconnect(self) -> None:
        if client := self._client:
            self._client = None
            client.close()

    def close(self) -> None:
        if self._lock.acquire(timeout=0.5):  # Otherwise another thread is blocked on an unreachable broker.
            self._disconnect()
            self._lock.release()
