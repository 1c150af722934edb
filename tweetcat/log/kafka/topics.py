"""The topics' settings, and their creation."""

import re
from contextlib import suppress
from functools import partial

from tweetcat.errors import LogError
from tweetcat.log.base import ORDERED_TOPICS, TableName, Topic
from tweetcat.log.kafka.access import REFUSED_CONFIG_PATTERN
from tweetcat.log.kafka.client import MAX_MESSAGE_BYTES, ClientError
from tweetcat.log.kafka.cluster import Cluster

#: The ids that were appended, the ids and authors that were deleted, the chunks of artifacts, and groups' offsets.
IDS, ERASED, ARTIFACTS, OFFSETS = "ids", "erased", "folders", "offsets"
INTERNAL_TOPICS = *TableName, IDS, ERASED, ARTIFACTS, OFFSETS
#: Where the broker keeps groups' offsets.
GROUP_OFFSETS = "__consumer_offsets"
#: The prefix of the back end's own keys in `TableName.STATE`.
INTERNAL_PREFIX = "~"
#: Format 2 added the topics `TableName.FEEDBACK` and `OFFSETS`, and `BACKLOG_HEADER`.
FORMAT, FORMAT_KEY = 2, INTERNAL_PREFIX + "format"

_HOUR_MS = 3_600_000
#: Kafka's own topics, which it creates on first use, and the settings that give their replicas.
_INTERNAL = {"__transaction_state": "transaction.state.log", GROUP_OFFSETS: "offsets.topic"}
#: Serverless clusters manage these themselves and refuse them. The groups are omitted one after another.
_OPTIONAL_CONFIGS = (("segment.bytes", "segment.ms", "min.cleanable.dirty.ratio"), ("min.insync.replicas",))
#: The settings that a new output topic takes from its input topic.
_INHERITED_CONFIGS = ("cleanup.policy", "retention.ms")


def create_missing(cluster: Cluster) -> None:
    """Create the topics that do not exist, and leave the others as they are."""
    describe = cluster.client.describe
    missing = [
        topic
        for topic in (*Topic, *INTERNAL_TOPICS)
        if not cluster.retry(partial(describe, cluster.get_full_name(topic)))
    ]
    if missing:
        _check_internal_topics(cluster)
    for topic in missing:
        partitions = 1 if topic in (*ORDERED_TOPICS, *INTERNAL_TOPICS) else cluster.settings.kafka_partitions
        configs = _make_configs(topic, cluster.settings.kafka_retention_hours)
        _create_topic(cluster, cluster.get_full_name(topic), partitions, configs)
    if TableName.STATE in missing:
        write_format(cluster)


def prepare_user_topics(cluster: Cluster, input_topic: str, output_topic: str) -> None:
    """Check that the input topic exists, and create the output topic like it if that is missing."""
    own_names = {cluster.get_full_name(topic) for topic in (*Topic, *INTERNAL_TOPICS)}
    if reserved_names := own_names & {input_topic, output_topic}:
        raise LogError(f"{min(reserved_names)} is one of tweetcat's own topics. Name another, or change topic_prefix.")
    if not (info := cluster.retry(partial(cluster.client.describe, input_topic))):
        raise LogError(f"Kafka at {cluster.settings.kafka} has no topic {input_topic}. Check --input-topic.")
    if not cluster.retry(partial(cluster.client.describe, output_topic)):
        configs = {}
        with suppress(ClientError):  # This user may lack permission to describe them.
            configs = cluster.client.get_configs("TOPIC", input_topic)
        inherited = {key: value for key, value in configs.items() if key in _INHERITED_CONFIGS}
        _create_topic(cluster, output_topic, len(info.partitions), inherited)


def _create_topic(cluster: Cluster, name: str, partition_count: int, configs: dict[str, str]) -> None:
    replicas = cluster.settings.kafka_replicas or min(3, len(cluster.client.brokers))
    configs = configs | {"max.message.bytes": str(MAX_MESSAGE_BYTES), "min.insync.replicas": str(1 + (replicas > 2))}
    for optional_keys in _OPTIONAL_CONFIGS:
        try:
            return cluster.retry(partial(cluster.client.create, name, partition_count, replicas, configs))
        except LogError as error:
            if not re.search(REFUSED_CONFIG_PATTERN, str(error.__cause__), re.IGNORECASE):
                raise
        configs = {key: value for key, value in configs.items() if key not in optional_keys}
    return cluster.retry(partial(cluster.client.create, name, partition_count, replicas, configs))


def write_format(cluster: Cluster) -> None:
    cluster.send(TableName.STATE, [(FORMAT_KEY.encode(), b"%d" % FORMAT)])


def get_retention_hours(cluster: Cluster, topic: str) -> float | None:
    """The topic's own period, or the setting's if this user may not read the topic's configuration."""
    cluster.describe(topic)
    with suppress(ClientError, KeyError):
        milliseconds = int(cluster.client.get_configs("TOPIC", cluster.get_full_name(topic))["retention.ms"])
        return milliseconds / _HOUR_MS if milliseconds >= 0 else None
    return cluster.settings.kafka_retention_hours


def _check_internal_topics(cluster: Cluster) -> None:
    """A broker that cannot create them reports only that no coordinator is available."""
    brokers = len(cluster.client.brokers)
    with suppress(ClientError):  # This user may lack permission to describe them.
        missing = [f"{key}.replication.factor" for name, key in _INTERNAL.items() if not cluster.client.describe(name)]
        configs = cluster.client.get_configs("BROKER", str(min(cluster.client.brokers))) if missing else {}
        if corrections := [f"{key}={brokers}" for key in missing if int(configs.get(key) or 0) > brokers]:
            raise LogError(
                f"Kafka at {cluster.settings.kafka} has too few brokers for its own replication settings. Start more, "
                f"or set {', '.join(corrections)} and transaction.state.log.min.isr=1 in the broker's configuration."
            )


def _make_configs(topic: str, hours: float) -> dict[str, str]:
    configs = {
        "message.timestamp.type": "LogAppendTime",
        "segment.bytes": 64 << 20,  # Confluent Cloud refuses less than 50 MiB.
    }
    # Only closed segments are compacted or deleted, so their size and age bound how long old records remain.
    if topic in (*TableName, ARTIFACTS, OFFSETS):
        configs |= {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0.1, "segment.ms": _HOUR_MS // 6}
    elif topic == ERASED:
        configs |= {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1}
    else:
        retention = max(int(hours * _HOUR_MS), 1)
        configs |= {"cleanup.policy": "delete", "retention.ms": retention}
        configs |= {"segment.bytes": 256 << 20, "segment.ms": max(retention // 24, _HOUR_MS // 6)}
    return {key: str(value) for key, value in configs.items()}
