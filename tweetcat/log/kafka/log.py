"""The log's interface, on Kafka."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from tweetcat.log.base import (
    TOPICS_WITH_TEXT,
    Consumer,
    Log,
    Position,
    Reader,
    Relay,
    RetentionPolicy,
    Table,
    TableName,
    Tombstones,
    Topic,
    Writer,
)
from tweetcat.log.kafka import topics
from tweetcat.log.kafka.artifacts import KafkaArtifacts
from tweetcat.log.kafka.client import UserTopic
from tweetcat.log.kafka.cluster import Cluster
from tweetcat.log.kafka.cursor import Cursor
from tweetcat.log.kafka.erasures import ErasureStore, RedactingCursor
from tweetcat.log.kafka.groups import GroupConsumer
from tweetcat.log.kafka.offsets import GroupOffsets
from tweetcat.log.kafka.relay import LatestMessagesCursor, TopicRelay
from tweetcat.log.kafka.tables import KafkaTable
from tweetcat.log.kafka.writer import KafkaWriter
from tweetcat.settings.log import LogSettings


class KafkaLog(Log):
    def __init__(self, settings: LogSettings) -> None:
        self._cluster = cluster = Cluster(settings)
        topics.create_missing(cluster)
        self._retention = RetentionPolicy(hours=topics.get_retention_hours(cluster, Topic.POSTS))
        self._tables = {name: KafkaTable(cluster, name) for name in TableName}
        self._state, self._offsets = self._tables[TableName.STATE], GroupOffsets(cluster)
        cache = settings.home / "kafka" / quote(f"{cluster.client.cluster_id}-{settings.topic_prefix}", safe="")
        self._artifacts = KafkaArtifacts(cluster, self._state, cache)
        self._erased = ErasureStore(cluster, cache.with_name(cache.name + "+erased"))

    def open_writer(self, name: str, is_live_feed: bool = False) -> Writer:
        return KafkaWriter(self._cluster, self._state, name, self._erased)

    def consumer(self, topic: Topic, group: str) -> Consumer:
        return GroupConsumer(self._cluster, topic, group, self._offsets, self._erased)

    def open_relay(self, input_topic: str, output_topic: str, group: str) -> Relay:
        return TopicRelay(self._cluster, input_topic, output_topic, group, self._offsets, self._erased, self._state)

    def open_latest_reader(self, input_topic: str, message_count: int) -> Reader:
        return LatestMessagesCursor(self._cluster, UserTopic(input_topic), message_count)

    def reader(self, topic: Topic, start: Position | None = None) -> Reader:
        if topic in TOPICS_WITH_TEXT:
            return RedactingCursor(self._cluster, topic, start, self._erased)
        return Cursor(self._cluster, topic, start)

    def get_end_position(self, topic: Topic) -> Position:
        return self._cluster.get_end_offsets(topic)

    def lag(self, topic: Topic, group: str) -> int:
        return self._offsets.get_lag(topic, group)

    def commit_offsets(self, topic: Topic, group: str, position: Position) -> None:
        if position:
            self._offsets.commit(topic, group, position)

    def trim(self, topic: Topic, position: Position) -> None:
        if position:
            self._cluster.retry(
                lambda: self._cluster.client.delete_records(self._cluster.get_full_name(topic), position)
            )

    def get_retention_policy(self) -> RetentionPolicy:
        return self._retention

    def get_table(self, name: TableName) -> Table:
        return self._tables[name]

    def put_artifact(self, name: str, directory: Path) -> None:
        self._artifacts.put(name, directory)

    def get_artifact(self, name: str) -> Path:
        return self._artifacts.get(name)

    def drop_artifact(self, name: str) -> None:
        self._artifacts.drop(name)

    def erase(self, ids: Sequence[str], authors: Sequence[str] = ()) -> list[bytes]:
        """Kafka's records cannot be changed, so the text stays until retention ends. Writers and readers skip it."""
        self._erased.add(ids, dict.fromkeys(authors, math.inf))
        return []

    def erase_authors(self, deleted_at: Mapping[str, float]) -> list[bytes]:
        self._erased.add([], deleted_at)
        return []

    def get_tombstones(self) -> Tombstones | None:
        return self._erased.get_tombstones()

    def get_author_erasure_times(self, authors: Iterable[str]) -> dict[str, float]:
        author_ids = list(authors)
        tombstones = self.get_tombstones() if author_ids else None
        return tombstones.get_author_erasure_times(author_ids) if tombstones else {}

    def close(self) -> None:
        for table in self._tables.values():
            table.close()
        for resource in (self._offsets, self._erased, self._cluster):
            resource.close()
