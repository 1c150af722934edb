"""What only the Kafka back end does, against a real broker and on each client."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import confluent_kafka
import pytest
from confluent_kafka.admin import AdminClient
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource

from tests.log.helpers import (
    append_records,
    copy_all,
    drain,
    make_labeled_outputs,
    make_posts,
    parse_sorted_ids,
    read_next_batch,
    read_topic,
)
from tests.support import find_free_port, skip_missing_program, wait_until
from tweetcat.errors import LogError
from tweetcat.log import TableName, Topic
from tweetcat.log.kafka import client, kafka_python, librdkafka, topics, transactions
from tweetcat.settings.log import LogSettings

LARGE_ARTIFACT_MB = 200 if os.environ.get("FULL_FAULTS") == "1" else 12

#: For what only librdkafka does, or what happens above the client's interface.
on_default_client = pytest.mark.parametrize("kafka_client", ["librdkafka"])


@pytest.fixture
def settings(kafka, kafka_client, tmp_path):
    return LogSettings(tmp_path / "home", kafka, uuid.uuid4().hex, kafka_partitions=3, kafka_client=kafka_client)


@pytest.fixture
def admin(kafka, keep):
    return keep(KafkaAdminClient(bootstrap_servers=kafka))


@pytest.fixture
def before_commit(monkeypatch):
    """Runs something once, when the next transaction has written everything and has yet to commit."""
    actions = []

    def make_interrupted_producer(kind):
        class Interrupted(kind):
            def commit_transaction(self, *arguments):
                if actions:
                    self.flush(60)
                    actions.pop()()
                super().commit_transaction(*arguments)

        return Interrupted

    monkeypatch.setattr(confluent_kafka, "Producer", make_interrupted_producer(confluent_kafka.Producer))
    monkeypatch.setattr(kafka_python, "_ClosableProducer", make_interrupted_producer(kafka_python._ClosableProducer))
    return actions.append


def test_kcat_reads_the_labeled_topic_keyed_by_id(log, settings, keep):
    if not shutil.which("kcat"):
        skip_missing_program("kcat")
    append_records(log, make_posts(range(300)))
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    command = ["kcat", "-C", "-b", settings.kafka, "-t", f"{settings.topic_prefix}.labeled", "-e", "-q", "-K", " "]
    printed = subprocess.run([*command, "-X", "check.crcs=true"], capture_output=True, check=True, timeout=120).stdout
    records = [line.split(b" ", 1) for line in printed.splitlines()]
    assert sorted((key.decode(), value) for key, value in records) == sorted(make_posts(range(300)))


def test_another_programs_commits_are_read_in_any_compression_and_its_aborts_are_not(log, settings, keep):
    committed_ids = []
    for index, compression in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        options = {"transactional_id": f"{settings.topic_prefix}-{compression}", "compression_type": compression}
        with KafkaProducer(bootstrap_servers=settings.kafka, retry_backoff_ms=10, **options) as producer:
            producer.init_transactions()
            for start, end_transaction in [(0, producer.commit_transaction), (20, producer.abort_transaction)]:
                producer.begin_transaction()
                for key, value in make_posts(range(40 * index + start, 40 * index + start + 20)):
                    producer.send(f"{settings.topic_prefix}.posts", value, key.encode(), headers=[("trace", b"1")])
                producer.flush()
                end_transaction()
        committed_ids += range(40 * index, 40 * index + 20)
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == committed_ids


def test_markers_and_aborted_records_are_no_lag(before_commit, log, keep):
    before_commit(lambda: keep(log.open_writer("test")))
    with pytest.raises(LogError, match="taken over"):
        append_records(log, make_posts(range(50)))
    assert log.lag(Topic.POSTS, "workers") == 0
    assert append_records(log, make_posts(range(50))) == 0, "ids of an aborted transaction do not count"
    assert parse_sorted_ids(read_topic(log)) == list(range(50))


@on_default_client
def test_a_consumer_that_stops_fetching_does_not_spoil_the_lag_permanently(log, monkeypatch):
    append_records(log, make_posts(range(50)))
    wait_until(lambda: sum(log.get_end_position(Topic.POSTS).values()) == 53, "a marker in each partition")
    log.commit_offsets(
        Topic.POSTS, "trainer", {entry: end - 1 for entry, end in log.get_end_position(Topic.POSTS).items()}
    )
    wait_until(lambda: log.lag(Topic.POSTS, "trainer") == 0, "only markers to be left")
    monkeypatch.setattr(log._offsets._fetcher, "poll", lambda limit, timeout: time.sleep(timeout))
    monkeypatch.setattr(log._offsets._fetcher, "get_position", dict)
    assert log.lag(Topic.POSTS, "trainer") > 0
    wait_until(lambda: log.lag(Topic.POSTS, "trainer") == 0, "a new consumer")


def test_a_worker_gives_up_on_offsets_that_hang_and_handles_the_batch_again(log, keep, monkeypatch):
    hangs, released = [True], threading.Event()

    def make_hanging_producer(kind):
        class Hanging(kind):
            def send_offsets_to_transaction(self, *arguments):
                if hangs and hangs.pop():
                    released.wait(300)
                super().send_offsets_to_transaction(*arguments)

        return Hanging

    append_records(log, make_posts(range(50)))
    monkeypatch.setattr(transactions, "TRANSACTION_SECONDS", 2)
    monkeypatch.setattr(confluent_kafka, "Producer", make_hanging_producer(confluent_kafka.Producer))
    monkeypatch.setattr(kafka_python, "_ClosableProducer", make_hanging_producer(kafka_python._ClosableProducer))
    worker = keep(log.consumer(Topic.POSTS, "workers"))
    assert not worker.commit(make_labeled_outputs(read_next_batch(worker)))
    copy_all(log, worker)
    released.set()
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(50))


def test_a_writer_whose_transaction_timed_out_writes_it_again(log, state, keep, before_commit, monkeypatch):
    monkeypatch.setattr(transactions, "TRANSACTION_SECONDS", 1)
    writer = keep(log.open_writer("collector"))
    before_commit(lambda: wait_until(lambda: log.lag(Topic.POSTS, "workers") == 0, "the broker to abort"))
    writer.append({Topic.POSTS: make_posts(range(50))}, {"position": b"50"})
    assert parse_sorted_ids(read_topic(log)) == list(range(50))
    assert state.scan("") == {"position": b"50"}


@on_default_client
def test_an_open_transaction_stops_a_writer_only_if_it_cannot_be_inspected(reopen, settings, keep, monkeypatch):
    def refuse(*arguments):
        raise client.ClientError("ClusterAuthorizationFailedError")

    holder = keep(KafkaProducer(bootstrap_servers=settings.kafka, transactional_id=f"other.{settings.topic_prefix}"))
    log = reopen(kafka_outage_seconds=1)
    holder.init_transactions()
    holder.begin_transaction()
    holder.send(f"{settings.topic_prefix}.alerts", b"open").get(60)
    with monkeypatch.context() as patch:
        patch.setattr(transactions, "TRANSACTION_SECONDS", 0)
        patch.setattr(kafka_python.KafkaPythonClient, "list_open_transactions", refuse)
        with pytest.raises(LogError, match=r"blocking \w+\.alerts.*ClusterAuthorizationFailed"):
            append_records(log, make_posts([1]), Topic.ALERTS)
    assert log.get_end_position(Topic.ALERTS) == {0: 1}
    append_records(reopen(), make_posts([1]), Topic.ALERTS)
    holder.abort_transaction()
    assert parse_sorted_ids(read_topic(log, Topic.ALERTS)) == [1]


def test_a_failed_append_leaves_nothing_for_the_next_to_commit(log, keep, before_commit, monkeypatch):
    monkeypatch.setattr(transactions, "TRANSACTION_SECONDS", 2)
    writer = keep(log.open_writer("collector"))
    before_commit(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        writer.append({Topic.POSTS: make_posts([1, 2])})
    with pytest.raises(LogError, match="over the limit"):
        writer.append({Topic.LESSONS: [(None, bytes(9_000_000))]})
    assert writer.append({Topic.POSTS: make_posts([2])}) == 0
    assert parse_sorted_ids(read_topic(log)) == [2]


def test_a_member_that_is_stuck_loses_its_partitions_and_cannot_commit(log, keep, monkeypatch):
    append_records(log, make_posts(range(90)))
    with monkeypatch.context() as patch:
        patch.setattr(client, "MEMBER", client.MEMBER | {"session.timeout.ms": 2000, "max.poll.interval.ms": 2000})
        stuck = keep(log.consumer(Topic.POSTS, "workers"))
    batch = read_next_batch(stuck)
    with log.consumer(Topic.POSTS, "workers") as other:
        copy_all(log, other)
        assert not stuck.commit(make_labeled_outputs(batch))
    append_records(log, make_posts(range(100)))
    copy_all(log, stuck)
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(100))


def test_a_member_that_lost_its_partitions_in_mid_transaction_is_refused(log, keep, before_commit):
    append_records(log, make_posts(range(90)))
    slow = keep(log.consumer(Topic.POSTS, "workers"))
    batch = read_next_batch(slow)

    def transfer_partitions():
        slow._member.close()
        copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))

    before_commit(transfer_partitions)
    assert not slow.commit(make_labeled_outputs(batch))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(90))


@on_default_client
def test_a_backlog_is_read_in_about_the_order_it_was_written(log, keep):
    with log.open_writer("test") as writer:
        for start in range(0, 500, 100):
            writer.append({Topic.POSTS: make_posts(range(start, start + 100))})
            time.sleep(0.01)
    assert [int(json.loads(value)["id"]) // 100 for value in read_topic(log)] == [n // 100 for n in range(500)]


@on_default_client
def test_ids_outlive_the_collectors_disk(log, reopen, tmp_path):
    append_records(log, make_posts(range(5000)))
    assert append_records(reopen(home=tmp_path / "elsewhere"), make_posts(range(5001))) == 5000


def test_unread_posts_that_retention_took_are_reported(log, settings, admin, keep, caplog):
    append_records(log, make_posts(range(60)))
    admin.delete_records({TopicPartition(f"{settings.topic_prefix}.posts", 0): 5})
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert len(read_topic(log, Topic.LABELED)) == 55
    assert "Retention dropped about 5 records" in caplog.text


def test_partitions_that_are_added_later_are_read(log, settings, admin, keep, monkeypatch):
    monkeypatch.setattr("tweetcat.log.kafka.cluster._METADATA_SECONDS", 0)
    worker, reader = keep(log.consumer(Topic.POSTS, "workers")), keep(log.reader(Topic.POSTS))
    append_records(log, make_posts([0]))
    copy_all(log, worker)
    admin.create_partitions({f"{settings.topic_prefix}.posts": 5})
    wait_until(lambda: len(log.get_end_position(Topic.POSTS)) == 5, "the new partitions")
    append_records(log, make_posts(range(100)))
    copy_all(log, worker)
    assert parse_sorted_ids(drain(reader)) == parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(100))


def test_a_large_artifact_reaches_another_disk_and_is_compacted_away(settings, broker, reopen, tmp_path, monkeypatch):
    get_configs, segment_bytes = topics._make_configs, LARGE_ARTIFACT_MB * 1_000_000 // 3
    monkeypatch.setattr(
        topics, "_make_configs", lambda *args: get_configs(*args) | {"segment.bytes": str(segment_bytes)}
    )
    log = reopen()

    def put(name, content):
        (tmp_path / name).mkdir()
        (tmp_path / name / "weights").write_bytes(content)
        log.put_artifact(name, tmp_path / name)

    def get_stored_bytes():
        try:
            return sum(entry.stat().st_size for entry in broker.data.glob(f"{settings.topic_prefix}.folders-0/*.log"))
        except FileNotFoundError:  # The broker is swapping a segment.
            return float("inf")

    weights = os.urandom(1_000_003) * LARGE_ARTIFACT_MB
    put("pinned", b"small")
    put("large", weights)
    later_log = reopen(home=tmp_path / "elsewhere")
    fetched = later_log.get_artifact("large")
    assert fetched.is_relative_to(tmp_path / "elsewhere")
    assert hashlib.sha256((fetched / "weights").read_bytes()).digest() == hashlib.sha256(weights).digest()
    log.drop_artifact("large")
    put("next", weights[: segment_bytes * 21 // 20])
    wait_until(lambda: get_stored_bytes() < len(weights) // 2, "compaction")
    assert (later_log.get_artifact("pinned") / "weights").read_bytes() == b"small"
    assert not fetched.exists()


@on_default_client
def test_topics_of_a_later_format_are_refused(state):
    state.write({"~format": b"99"})
    with pytest.raises(LogError, match="later release"):
        state.get("key")


@on_default_client
def test_a_table_is_not_fetched_until_it_is_read(log, state):
    feedback = log.get_table(TableName.FEEDBACK)
    feedback.write({"key": b"1"})
    assert state.scan("") == {}
    assert (feedback._cursor, feedback._entries) == (None, {})
    assert feedback.get("key") == b"1"


def test_topics_count_retention_from_the_append(reopen, settings, keep):
    append_records(reopen(), make_posts([1]))
    options = {"bootstrap_servers": settings.kafka, "auto_offset_reset": "earliest", "consumer_timeout_ms": 60_000}
    assert next(keep(KafkaConsumer(f"{settings.topic_prefix}.posts", **options))).timestamp_type == 1


@on_default_client
def test_a_writer_that_was_quiet_while_ids_expired_still_knows_the_later_ones(log, settings, admin, keep, caplog):
    quiet = keep(log.open_writer("quiet"))
    quiet.append({Topic.POSTS: make_posts([1])})
    append_records(log, make_posts([2]))
    admin.delete_records({TopicPartition(f"{settings.topic_prefix}.ids", 0): 3})
    append_records(log, make_posts([3]))
    log.erase(["4"])
    assert quiet.append({Topic.POSTS: make_posts([3, 4, 5])}) == 2
    assert "Retention dropped" not in caplog.text


@pytest.mark.parametrize(
    ("kafka_client", "lost"), [("librdkafka", "request"), ("librdkafka", "answer"), ("kafka-python", "answer")]
)
def test_each_post_is_handled_once_when_commits_or_their_answers_are_lost(log, keep, monkeypatch, lost):
    commits = defaultdict(count)

    def make_lossy(sender):
        send = sender.send

        def send_lossily(self, routed, progress=None):
            should_fail = len(routed) > 1 and next(commits["worker" if progress else "collector"]) % 4 == 1
            if not (should_fail and lost == "request"):
                send(self, routed, progress)
            if should_fail:
                raise client.ClientError("lost")

        monkeypatch.setattr(sender, "send", send_lossily)

    def run_worker():
        with log.consumer(Topic.POSTS, "workers") as worker:
            while not collecting.done() or log.lag(Topic.POSTS, "workers"):
                if batch := worker.read(20, 0.1):
                    worker.commit(make_labeled_outputs(batch))

    def collect():
        with log.open_writer("collector") as writer:
            for start in range(0, 300, 20):
                writer.append({Topic.POSTS: make_posts(range(start, start + 40))})

    make_lossy(librdkafka._RdSender)
    make_lossy(kafka_python._PySender)
    with ThreadPoolExecutor() as pool:
        collecting = pool.submit(collect)
        for task in [collecting, *(pool.submit(run_worker) for _ in range(2))]:
            task.result()
    assert parse_sorted_ids(read_topic(log)) == parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(320))
    assert min(next(commits[writer]) for writer in ("collector", "worker")) > 8, "each lost at least two"


def test_a_topic_keeps_its_retention_whatever_a_later_process_is_given(reopen, settings, admin):
    assert reopen(retention_hours=8760).get_retention_policy().hours == 8760
    assert reopen().get_retention_policy().hours == reopen(retention_hours=1).get_retention_policy().hours == 8760
    resources = [
        ConfigResource("TOPIC", f"{settings.topic_prefix}.{entry}") for entry in (*Topic, *topics.INTERNAL_TOPICS)
    ]
    configs = {
        name.partition(".")[2]: entry
        for name, entry in admin.describe_configs(resources, config_filter="all")["topic"].items()
    }
    assert {name for name, entry in configs.items() if entry["retention.ms"]["value"] == "-1"} == {"erased"}
    assert min(int(entry["segment.bytes"]["value"]) for entry in configs.values()) >= 52_428_800, (
        "Confluent Cloud's least"
    )


def test_the_brokers_reason_for_refusing_a_topic_is_given(reopen, monkeypatch):
    monkeypatch.setattr(topics, "_make_configs", lambda *_: {"retention.ms": "-5"})
    with pytest.raises(LogError, match=r"retention\.ms: Value must be at least"):
        reopen()


@on_default_client
def test_a_topic_is_created_without_the_tuning_settings_if_the_broker_refuses_them(reopen, admin, monkeypatch):
    make_configs = topics._make_configs
    monkeypatch.setattr(topics, "_make_configs", lambda *arguments: make_configs(*arguments) | {"segment.bytes": "5"})
    name = reopen()._cluster.get_full_name("state")
    (configs,) = admin.describe_configs([ConfigResource("TOPIC", name)])["topic"].values()
    assert configs.keys() == {"cleanup.policy", "max.message.bytes", "message.timestamp.type", "min.insync.replicas"}


def test_new_connections_keep_the_configured_address(reopen, settings):
    address = settings.kafka.replace("127.0.0.1", "localhost")
    options = reopen(kafka=address)._cluster.client._connection_options
    servers = options.get("bootstrap_servers") or options["bootstrap.servers"].split(",")
    assert servers == [address, settings.kafka]


def test_records_are_compressed(log, settings, broker):
    posts = make_posts(range(3000))
    append_records(log, posts)
    stored_bytes = sum(path.stat().st_size for path in broker.data.glob(f"{settings.topic_prefix}.posts-*/*.log"))
    assert 0 < stored_bytes < sum(len(value) for _, value in posts) / 2


@on_default_client
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from Linux's /proc")
def test_repetitive_posts_that_were_compressed_are_read_in_bounded_memory(log, settings):
    post = json.dumps({"text": "a" * 190_000}).encode()
    with log.open_writer("test") as writer:
        for start in range(0, 4000, 200):
            writer.append({Topic.POSTS: [(str(number), post) for number in range(start, start + 200)]})
    program = f"""
from tweetcat.log import Topic, open_log
from tweetcat.settings.log import LogSettings

with open_log(LogSettings(kafka={settings.kafka!r}, topic_prefix={settings.topic_prefix!r})) as log:
    reader, post_count = log.reader(Topic.POSTS), 0
    while reader.lag():
        post_count += len(reader.read(5000, 1))
    reader.close()
print(post_count, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, timeout=300).stdout
    post_count, peak_kilobytes = map(int, printed.split())
    assert post_count == 4000 and peak_kilobytes < 600_000, "the posts take 760 MB"


def test_a_group_whose_offsets_are_gone_resumes_where_it_stopped(log, settings, admin, keep):
    append_records(log, make_posts(range(90)))
    with log.consumer(Topic.POSTS, "workers") as first:
        copy_all(log, first)
    group = f"{settings.topic_prefix}.workers"
    wait_until(lambda: admin.delete_groups([group]) and not admin.list_group_offsets(group)[group], "no offsets")
    assert log.lag(Topic.POSTS, "workers") == 0
    append_records(log, make_posts(range(100)))
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(100))


def test_a_commit_that_hangs_ends_in_an_error(reopen, before_commit, monkeypatch):
    monkeypatch.setattr(transactions, "TRANSACTION_SECONDS", 1)
    released = threading.Event()
    for _ in range(10):
        before_commit(released.wait)
    with pytest.raises(LogError, match="no answer to a write"):
        append_records(reopen(kafka_outage_seconds=1), make_posts([1]))
    released.set()


@on_default_client
def test_an_admin_client_that_never_recovers_is_replaced(reopen, monkeypatch):
    log = reopen(kafka_outage_seconds=60)
    append_records(log, make_posts([1]), Topic.ALERTS)
    adapter = log._cluster.client
    adapter._admin_client = AdminClient({"bootstrap.servers": f"127.0.0.1:{find_free_port()}", "log_level": 0})
    adapter._opened_at -= 60
    monkeypatch.setattr(librdkafka, "REQUEST_SECONDS", 2)
    assert parse_sorted_ids(read_topic(log, Topic.ALERTS)) == [1]


@pytest.fixture
def disconnect_consumer(monkeypatch):
    """Makes the next consumer of this name one that never reaches a broker, as happens to some in an outage."""
    make, pending_names = librdkafka.LibrdkafkaClient._make, []

    def make_disconnected(self, kind, options):
        if pending_names and options.get("group.id", "").endswith(pending_names[0]):
            pending_names.clear()
            options = options | {"bootstrap.servers": f"127.0.0.1:{find_free_port()}"}
        return make(self, kind, options)

    monkeypatch.setattr(librdkafka.LibrdkafkaClient, "_make", make_disconnected)
    monkeypatch.setattr(librdkafka, "_WATCHDOG_SECONDS", 1)
    monkeypatch.setattr(librdkafka, "REQUEST_SECONDS", 2)
    yield pending_names.append
    assert not pending_names


@on_default_client
@pytest.mark.parametrize("name", ["readers", "workers"])
def test_a_consumer_that_never_reconnects_is_replaced(log, keep, disconnect_consumer, name):
    append_records(log, make_posts(range(90)))
    disconnect_consumer(name)
    assert len(read_next_batch(keep(log.consumer(Topic.POSTS, "workers"))))


@on_default_client
@pytest.mark.parametrize("name", ["readers", "workers"])
def test_lag_is_measured_although_a_consumer_never_reconnects(log, disconnect_consumer, name):
    append_records(log, make_posts(range(90)))
    disconnect_consumer(name)
    assert log.lag(Topic.POSTS, "workers") >= 90


@on_default_client
def test_a_batch_is_bounded_in_bytes(log, keep):
    append_records(log, [(str(n), bytes(200_000)) for n in range(100)])
    reader, sizes = keep(log.reader(Topic.POSTS)), []
    while reader.lag():
        sizes.append(len(reader.read(5000, 0.2)))
    assert sum(sizes) == 100 and max(sizes) <= 21


def test_offsets_that_were_committed_for_an_earlier_topic_of_the_name_are_not_used(log, settings, admin, keep):
    append_records(log, make_posts(range(90)))
    name = f"{settings.topic_prefix}.posts"
    stale = {TopicPartition(name, entry): OffsetAndMetadata(5, str(uuid.uuid4()), -1) for entry in range(3)}
    admin.alter_group_offsets(f"{settings.topic_prefix}.workers", stale)
    assert log.lag(Topic.POSTS, "workers") >= 90
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(90))


@pytest.mark.parametrize(
    ("kafka_client", "metadata"),
    [("librdkafka", metadata) for metadata in ("", "moved by hand", "{topic_id}", "{topic_id}\0", "{topic_id}é")]
    + [("kafka-python", ""), ("kafka-python", "{topic_id}\0")],
)
def test_offsets_that_another_tool_committed_for_this_topic_are_used(log, settings, admin, keep, metadata):
    append_records(log, make_posts(range(90)))
    name = f"{settings.topic_prefix}.posts"
    metadata = metadata.format(topic_id=log._cluster.describe(Topic.POSTS).id)
    ends = log._cluster.get_end_offsets(Topic.POSTS)
    moved = {TopicPartition(name, entry): OffsetAndMetadata(end, metadata, -1) for entry, end in ends.items()}
    admin.alter_group_offsets(f"{settings.topic_prefix}.workers", moved)
    # What confluent-kafka finds after a note without a NUL differs from one look to the next.
    assert {log.lag(Topic.POSTS, "workers") for _ in range(50)} == {0}
    append_records(log, make_posts(range(90, 100)))
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(90, 100))


def test_offset_metadata_that_is_followed_by_stray_bytes_is_read():
    class Overread:
        @property
        def metadata(self):
            return b"an id\xff\x7f".decode()

    assert librdkafka._get_offset_metadata(Overread()).startswith("an id")


def test_a_group_resumes_when_the_client_is_changed(log, reopen, kafka_client, keep):
    append_records(log, make_posts(range(90)))
    with log.consumer(Topic.POSTS, "workers") as first:
        assert first.commit(make_labeled_outputs(read_next_batch(first, 40)))
    (other,) = {"librdkafka", "kafka-python"} - {kafka_client}
    copy_all(log, keep(reopen(kafka_client=other).consumer(Topic.POSTS, "workers")))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(90))


@on_default_client
def test_small_reads_of_one_large_append_take_evenly_from_the_partitions(log, keep, monkeypatch):
    # On a busy machine, one append reaches the partitions at times that are further apart than these allow.
    monkeypatch.setattr("tweetcat.log.kafka.cursor._SAME_APPEND_SECONDS", 60)
    monkeypatch.setattr("tweetcat.log.kafka.cursor._PENDING_TIMEOUT_SECONDS", 60)
    append_records(log, make_posts(range(3000)))
    reader = keep(log.reader(Topic.POSTS))
    assert max(parse_sorted_ids(value for _ in range(20) for value in read_next_batch(reader, 25).values)) < 700


def test_only_large_transactions_that_keep_being_slow_get_more_time():
    timeout = transactions.TransactionTimeout(SimpleNamespace(settings=LogSettings()))
    small, large = ({("posts", 0): [(None, bytes(size), None)]} for size in (1000, 1_000_000))
    allowed = []
    for seconds, routed in [(11, small), (11, small), (11, large), (1, large), (11, large), (11, large)]:
        timeout.observe(seconds, routed)
        allowed.append(timeout.seconds)
    assert allowed == [10, 10, 10, 10, 10, 120]
