"""Transaction markers that a broker skips (KAFKA-20734), on a version that does so.

One outage serves most tests: transactions end while node 2, which has the only replica of a partition, is down.
"""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from types import SimpleNamespace

import confluent_kafka
import pytest
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests.faults.rig import FULL
from tests.kafka.broker import MARKER_SKIPPING_VERSION, find_free_ports, make_node_properties
from tests.log.helpers import append_records, copy_all, make_labeled_outputs, make_posts, parse_sorted_ids, read_topic
from tests.support import wait_until
from tweetcat.log import TableName, Topic, open_log
from tweetcat.log.kafka import markers, topics, transactions
from tweetcat.settings.log import LogSettings

pytestmark = [pytest.mark.faults, pytest.mark.xdist_group("skipped-markers")]

TIMEOUT_SECONDS = 240
KILL_COUNT = 8
#: By topic prefix, the topic whose marker is skipped.
AFFECTED_TOPICS = {"live": "posts", "commit": "posts", "abort": "posts", "reader": "state", "offsets": None}


def create_topics(admin, nodes_by_name):
    plans = {name: {"assignments": {0: [node]}} for name, node in nodes_by_name.items()}
    admin.create_topics(plans, wait_for_metadata=True)


def wait_for_cluster(condition, description):
    """The admin client sends a request to any node that it knows, including a killed one, so errors are retried."""

    def try_condition():
        with suppress(KafkaError):
            return condition()

    wait_until(try_condition, description)


def begin_transaction(address, transactional_id, records_by_topic):
    """Write as a process does that is killed as soon as it has ended its transaction."""
    options = {"transactional.id": transactional_id, "transaction.timeout.ms": TIMEOUT_SECONDS * 1000}
    producer = confluent_kafka.Producer({"bootstrap.servers": address, "log_level": 0, **options})
    producer.init_transactions(TIMEOUT_SECONDS)
    producer.begin_transaction()
    for topic, records in records_by_topic.items():
        for key, value in records:
            producer.produce(topic, value, key)
    assert not producer.flush(TIMEOUT_SECONDS)
    return producer


def begin_worker_transaction(address, log):
    append_records(log, make_posts(range(10)))
    producer = begin_transaction(address, "offsets.workers.offsets.posts.0", {"offsets.labeled": make_posts(range(10))})
    with confluent_kafka.Consumer({"bootstrap.servers": address, "group.id": "offsets.workers"}) as consumer:
        offsets = [confluent_kafka.TopicPartition("offsets.posts", 0, 10)]
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), TIMEOUT_SECONDS)
    return producer


def begin_live_append(log, pool, may_commit):
    """Start an append, and return its future once only its commit remains."""
    is_written = threading.Event()

    class Paused(confluent_kafka.Producer):
        def commit_transaction(self, timeout):
            self.flush(TIMEOUT_SECONDS)
            is_written.set()
            may_commit.wait(TIMEOUT_SECONDS)
            super().commit_transaction(timeout)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(confluent_kafka, "Producer", Paused)
        future = pool.submit(append_records, log, make_posts(range(10)))
        assert is_written.wait(TIMEOUT_SECONDS)
    return future


@pytest.fixture(scope="module")
def outage(new_broker, tmp_path_factory):
    controller, *ports = find_free_ports(3)
    single_replica = {
        f"{topic}.{key}": 1
        for topic in ("offsets.topic", "transaction.state.log")
        for key in ("replication.factor", "num.partitions")
    }
    first, second = (
        new_broker(
            port=port,
            properties=make_node_properties(node, port, controller) | single_replica,
            version=MARKER_SKIPPING_VERSION,
        )
        for node, port in enumerate(ports, 1)
    )
    with ExitStack() as exit_stack:
        patch = exit_stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(transactions, "TRANSACTION_SECONDS", TIMEOUT_SECONDS)
        patch.setattr(markers, "REPAIR_DELAY_SECONDS", 0.5)
        pool = exit_stack.enter_context(ThreadPoolExecutor())
        list(pool.map(exit_stack.enter_context, [first, second]))
        admin = exit_stack.enter_context(KafkaAdminClient(bootstrap_servers=first.address))
        create_topics(admin, {"__transaction_state": 1, "__consumer_offsets": 2})
        logs = {}
        for prefix, affected in AFFECTED_TOPICS.items():
            names = (*Topic, *topics.INTERNAL_TOPICS)
            create_topics(admin, {f"{prefix}.{name}": 2 if name == affected else 1 for name in names})
            settings = LogSettings(tmp_path_factory.mktemp("home"), first.address, prefix)
            logs[prefix] = exit_stack.enter_context(open_log(settings))

        begin = partial(begin_transaction, first.address)
        aborting = begin("abort.test", {"abort.posts": make_posts(range(10))})
        committing = [
            begin("commit.test", {"commit.posts": make_posts(range(10)), "commit.state": [("position", b"10")]}),
            begin("reader.test", {"reader.state": [("position", b"10")]}),
            begin_worker_transaction(first.address, logs["offsets"]),
        ]
        may_commit = threading.Event()
        live_append = begin_live_append(logs["live"], pool, may_commit)

        second.kill()
        wait_for_cluster(
            lambda: admin.describe_topics(["live.posts"])[0]["partitions"][0]["leader_id"] < 0, "no leader"
        )
        may_commit.set()
        aborting.abort_transaction(TIMEOUT_SECONDS)
        for producer in committing:
            producer.commit_transaction(TIMEOUT_SECONDS)
        wait_for_cluster(
            lambda: all(entry.state.name.startswith("COMPLETE") for entry in admin.list_transactions([1])[1]),
            "the coordinator to complete every transaction",
        )
        second.start()
        yield SimpleNamespace(logs=logs, live_append=live_append)


def get_repairs(caplog):
    return [message for message in caplog.messages if "marker that Kafka skipped" in message]


def test_an_append_returns_once_its_records_are_visible(outage):
    assert outage.live_append.result(TIMEOUT_SECONDS) == 0
    assert parse_sorted_ids(read_topic(outage.logs["live"])) == list(range(10))


def test_a_successor_completes_a_commit_that_only_some_partitions_have(outage, caplog):
    log = outage.logs["commit"]
    assert log.get_table(TableName.STATE).get("position") == b"10"
    log.open_writer("test").close()
    assert "Wrote the commit marker that Kafka skipped in partition 0 of commit.posts." in get_repairs(caplog)
    assert parse_sorted_ids(read_topic(log)) == list(range(10))


def test_a_successor_does_not_commit_what_was_aborted(outage, caplog):
    append_records(outage.logs["abort"], make_posts([99]))
    assert "Wrote the abort marker that Kafka skipped in partition 0 of abort.posts." in get_repairs(caplog)
    assert parse_sorted_ids(read_topic(outage.logs["abort"])) == [99]


def test_a_reader_of_the_state_needs_no_writer_to_restart(outage, caplog):
    assert outage.logs["reader"].get_table(TableName.STATE).get("position") == b"10"
    assert "Wrote the commit marker that Kafka skipped in partition 0 of reader.state." in get_repairs(caplog)


def test_a_worker_does_not_repeat_a_batch_whose_offsets_lack_their_marker(outage, caplog):
    log = outage.logs["offsets"]
    append_records(log, make_posts([10]))
    with log.consumer(Topic.POSTS, "workers") as worker:
        copy_all(log, worker)
    assert "Wrote the commit marker that Kafka skipped in partition 0 of __consumer_offsets." in get_repairs(caplog)
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(11))


@pytest.mark.skipif(not FULL, reason="set FULL_FAULTS=1")
@pytest.mark.timeout(3600)
def test_a_single_node_is_killed_under_load(new_broker, tmp_path, caplog):
    """Small transactions follow each other closely, so that a kill often falls between a commit and its markers."""
    stopping, counts = threading.Event(), Counter()

    def collect():
        with log.open_writer("collector") as writer:
            while not stopping.is_set():
                writer.append({Topic.POSTS: make_posts(range(counts["posts"], counts["posts"] + 50))})
                counts["posts"] += 50

    def label():
        with log.consumer(Topic.POSTS, "workers") as worker:
            while not collecting.done() or log.lag(Topic.POSTS, "workers"):
                if batch := worker.read(500, 0.1):
                    counts["commits"] += worker.commit(make_labeled_outputs(batch))

    def wait_for_commits():
        expected = counts["commits"] + 10
        wait_until(lambda: counts["commits"] >= expected or collecting.done() or labeling.done(), "commits", 600)

    with (
        new_broker(version=MARKER_SKIPPING_VERSION) as broker,
        open_log(LogSettings(tmp_path, broker.address, kafka_outage_seconds=600)) as log,
        ThreadPoolExecutor() as pool,
    ):
        collecting, labeling = pool.submit(collect), pool.submit(label)
        try:
            for _ in range(KILL_COUNT):
                wait_for_commits()
                broker.kill()
                broker.start()
            wait_for_commits()
        finally:
            stopping.set()
        collecting.result()
        labeling.result()
        assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(counts["posts"]))
    print(f"{counts['posts']:,} posts, none lost or repeated, and {len(get_repairs(caplog))} markers written")
