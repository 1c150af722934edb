"""A user's own topics, written and read through confluent-kafka's own classes."""

import json
from typing import NamedTuple

import confluent_kafka
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support import wait_until

TIMEOUT_SECONDS = 240


class Message(NamedTuple):
    #: Bytes, None for a tombstone, or an object to encode as JSON.
    value: object
    key: bytes | None = None
    headers: list | None = None


def create_topic(address, name, partition_count, **configs):
    admin = AdminClient({"bootstrap.servers": address})
    admin.create_topics([NewTopic(name, partition_count, 1, config=configs)])[name].result(TIMEOUT_SECONDS)
    wait_until(lambda: name in admin.list_topics(timeout=TIMEOUT_SECONDS).topics, "the topic")


def produce_messages(address, topic, messages):
    # Java's partitioner, which differs from the one of the log's own topics.
    options = {"partitioner": "murmur2_random", "enable.idempotence": True, "log_level": 0}
    producer = confluent_kafka.Producer({"bootstrap.servers": address, **options})
    for value, key, headers in messages:
        encoded = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
        producer.produce(topic, encoded, key, headers=headers)
    assert not producer.flush(TIMEOUT_SECONDS)


def read_messages(address, topic):
    """Return all committed messages, partition by partition."""
    options = {"group.id": "test-reader", "enable.auto.commit": False, "enable.partition.eof": True}
    with confluent_kafka.Consumer({"bootstrap.servers": address, "fetch.wait.max.ms": 20, **options}) as consumer:
        partitions = consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic].partitions
        ends = {
            index: consumer.get_watermark_offsets(confluent_kafka.TopicPartition(topic, index))[1]
            for index in partitions
        }
        consumer.assign([confluent_kafka.TopicPartition(topic, index, 0) for index in partitions])
        messages, unfinished = [], set(partitions)
        while unfinished:
            message = consumer.poll(TIMEOUT_SECONDS)
            if not message.error():
                messages.append(message)
            elif message.offset() >= ends[message.partition()]:
                unfinished.discard(message.partition())
    messages.sort(key=confluent_kafka.Message.partition)
    return [Message(message.value(), message.key(), message.headers()) for message in messages]


def group_by_key(messages):
    groups = {}
    for message in messages:
        groups.setdefault(message.key, []).append(message)
    return groups
