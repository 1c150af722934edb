"""A broker that is cut off, a quota and a slow link. They take minutes, so only `make faults` runs them."""

import json
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from kafka import KafkaAdminClient

from tests.faults.link import Link
from tests.faults.rig import FULL
from tests.kafka.broker import find_free_ports, make_node_properties
from tests.log.helpers import append_records, copy_all, make_posts, parse_sorted_ids, read_topic
from tests.support import wait_until
from tweetcat.log import Topic, open_log
from tweetcat.settings.log import LogSettings

pytestmark = [pytest.mark.faults, pytest.mark.skipif(not FULL, reason="set FULL_FAULTS=1")]


def make_large_posts(count):
    """Posts that take about a kilobyte when compressed."""
    return [(str(n), json.dumps({"id": str(n), "text": os.urandom(1000).hex()}).encode()) for n in range(count)]


@pytest.fixture
def enter_context():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def connect(enter_context, kafka_client, tmp_path):
    options = {"topic_prefix": uuid.uuid4().hex, "kafka_client": kafka_client}
    return lambda address, **more: enter_context(open_log(LogSettings(tmp_path, address, **options | more)))


def test_all_goes_on_when_one_of_three_brokers_is_cut_off_from_the_controller(new_broker, enter_context, connect):
    controller, *ports = find_free_ports(4)
    link = enter_context(closing(Link(controller)))
    routes = {1: controller, 2: controller, 3: link.port}
    brokers = [
        new_broker(port=port, properties=make_node_properties(n, port, routes[n])) for n, port in enumerate(ports, 1)
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(enter_context, brokers))
    log = connect(brokers[2].address, topic_prefix="tweetcat")
    writer, reader = enter_context(log.open_writer("collector")), enter_context(log.reader(Topic.POSTS))
    worker = enter_context(log.consumer(Topic.POSTS, "workers"))
    admin, read = enter_context(KafkaAdminClient(bootstrap_servers=brokers[0].address)), []

    def get_leaders():
        return {partition["leader_id"] for partition in admin.describe_topics(["tweetcat.posts"])[0]["partitions"]}

    def write_and_label(total):
        writer.append({Topic.POSTS: make_posts(range(total))})
        wait_until(lambda: read.extend(reader.read(1000, 0.2).values) or len(read) >= total, "the reader", 85)
        copy_all(log, worker)

    write_and_label(300)
    assert get_leaders() == {1, 2, 3}
    link.close()
    wait_until(lambda: get_leaders() == {1, 2}, "the controller to move the leaders")
    write_and_label(900)
    assert parse_sorted_ids(read) == parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(900))


def test_a_quota_is_obeyed_and_is_no_outage(broker, connect):
    name, rate = uuid.uuid4().hex, 102_400
    quota = ["--add-config", f"producer_byte_rate={rate}", "--entity-type", "clients", "--entity-name", name]
    broker.run_tool("kafka.admin.ConfigCommand", "--alter", *quota)
    log, records = connect(broker.address, kafka_properties=(f"client.id={name}",)), make_large_posts(6000)
    started_at = time.monotonic()
    with log.open_writer("collector") as writer:
        for start in range(0, 6000, 3000):
            writer.append({Topic.POSTS: records[start : start + 3000]})
    # The broker allows a first burst, and throttles the last request only after taking it.
    assert time.monotonic() - started_at > 6_000_000 / rate / 2
    assert parse_sorted_ids(read_topic(log)) == list(range(6000))


def test_a_backlog_is_read_and_passed_on_over_a_link_of_3_megabits(new_broker, enter_context, connect):
    direct_port, proxied_port = find_free_ports(2)
    link = enter_context(closing(Link(proxied_port, 3_000_000 / 8)))
    properties = {
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{direct_port},SLOW://127.0.0.1:{link.port}",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SLOW:PLAINTEXT",
    }
    broker = enter_context(new_broker(port=direct_port, listeners={"SLOW": proxied_port}, properties=properties))
    fast = connect(broker.address)
    append_records(fast, make_large_posts(6000))
    slow = connect(f"127.0.0.1:{link.port}")
    copy_all(fast, enter_context(slow.consumer(Topic.POSTS, "workers")), 5000)
    assert parse_sorted_ids(read_topic(fast, Topic.LABELED)) == list(range(6000))
