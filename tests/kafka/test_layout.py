"""The layout of topics that releases 0.1.0 and 0.2.0 wrote, spelled out through kafka-python's own classes."""

import io
import json
import zipfile
from contextlib import suppress
from itertools import islice

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import CoordinatorNotAvailableError, NoError

from tests.log.helpers import append_records, copy_all, make_posts, parse_sorted_ids, read_next_batch, read_topic
from tests.support import wait_until
from tweetcat.log import TableName, Topic

PARTITIONS = {"posts": 6, "labeled": 6} | dict.fromkeys(
    ["deletions", "dead-letters", "lessons", "tallies", "state", "ids", "folders"], 1
)
ADDED_IN_0_2_0 = {"alerts": 1, "erased": 1}


def make_zip(name, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zip_file:
        zip_file.writestr(name, content)
    return archive.getvalue()


@pytest.mark.parametrize(("kafka_client", "added_topics"), [("kafka-python", {}), ("librdkafka", ADDED_IN_0_2_0)])
def test_positions_state_ids_artifacts_and_partitioning_are_preserved(settings, reopen, keep, added_topics):
    def get_full_name(suffix):
        return f"{settings.topic_prefix}.{suffix}"

    admin = keep(KafkaAdminClient(bootstrap_servers=settings.kafka))
    plans = {
        get_full_name(topic): {"num_partitions": count, "replication_factor": 1}
        for topic, count in (PARTITIONS | added_topics).items()
    }
    admin.create_topics(plans, wait_for_metadata=True)
    weights = bytes(range(256)) * 4000
    archive = make_zip("weights", weights)
    manifest = {"id": "abc", "name": "000001", "pieces": 2, "sent_at": 1.0, "start": 0, "stop": 2}
    written = {
        "state": [
            (b"~format", b"1"),
            (b"collector/file", b"7"),
            (b"feedback/changed", b"ab"),
            (b"~folder/abc", json.dumps(manifest).encode()),
        ],
        "folders": [(b"abc/0", archive[:800_000]), (b"abc/1", archive[800_000:])],
        "ids": [(b"a writer", b'["1","2"]')],
        "posts": [(key.encode(), value) for key, value in make_posts([1, 2])],
    }
    with KafkaProducer(bootstrap_servers=settings.kafka) as producer:
        for topic, pairs in written.items():
            for key, value in pairs:
                producer.send(get_full_name(topic), value, key, partition=0).get(60)

    def commit_position():
        with suppress(CoordinatorNotAvailableError):  # A new broker makes its topic of offsets on first use.
            position = {TopicPartition(get_full_name("posts"), 0): OffsetAndMetadata(1, "", -1)}
            return set(admin.alter_group_offsets(get_full_name("workers"), position).values()) == {NoError}

    wait_until(commit_position, "a group coordinator")

    log = reopen()
    state, feedback = log.get_table(TableName.STATE), log.get_table(TableName.FEEDBACK)
    assert state.scan("") == {"collector/file": b"7", "feedback/changed": b"ab"}
    assert state.get("~format") == b"2", "earlier releases refuse a format above 1"
    feedback.write({"key": b"1"})
    assert feedback.scan("") == {"key": b"1"}
    assert not read_next_batch(keep(log.reader(Topic.POSTS))).is_backlog
    assert (log.get_artifact("000001") / "weights").read_bytes() == weights
    assert append_records(log, make_posts(range(1, 7))) == 2
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == [2, 3, 4, 5, 6]
    assert read_topic(log, Topic.ALERTS) == []

    options = {"bootstrap_servers": settings.kafka, "auto_offset_reset": "earliest", "consumer_timeout_ms": 60_000}
    consumer = keep(KafkaConsumer(get_full_name("labeled"), **options))
    assert {record.key: record.partition for record in islice(consumer, 5)} == {
        b"2": 1,
        b"3": 1,
        b"4": 4,
        b"5": 4,
        b"6": 4,
    }
    listed = {entry.transactional_id for listings in admin.list_transactions().values() for entry in listings}
    assert {
        get_full_name("test"),
        *(f"{get_full_name('workers')}.{get_full_name('posts')}.{entry}" for entry in range(6)),
    } <= listed
