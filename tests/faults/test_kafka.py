"""Each test injects a fault into a pipeline on a real broker, and then checks that every post is labelled once."""

import json
import re
import shutil
import signal
import time
import urllib.error
import urllib.request
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from tests.faults.rig import FULL, TIMEOUT_SECONDS, Rig, UserTopicRig
from tests.kafka.broker import find_free_ports
from tests.log.helpers import make_posts
from tests.support import run_cli, wait_until
from tweetcat.control.registry import Registry
from tweetcat.control.reports import WORKERS_GROUP
from tweetcat.log import TableName, Topic
from tweetcat.log.kafka.client import MEMBER
from tweetcat.log.kafka.transactions import TRANSACTION_SECONDS
from tweetcat.records import MAX_RECORD_BYTES

pytestmark = [pytest.mark.faults, pytest.mark.timeout(1800 if FULL else 600)]

ROUNDS = 3 if FULL else 1


@pytest.fixture
def client_variable(kafka_client, monkeypatch):
    monkeypatch.setenv("TWEETCAT_KAFKA_CLIENT", kafka_client)


@pytest.fixture(scope="class")
def own_broker(new_broker):
    with new_broker() as running:
        yield running


@pytest.fixture(scope="class", params=[Rig, UserTopicRig] if FULL else [Rig])
def rig(request, own_broker, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TWEETCAT_TOPIC_PREFIX", uuid.uuid4().hex)
        patch.setenv("TWEETCAT_KAFKA_CLIENT", "librdkafka")
        with closing(request.param(tmp_path_factory.mktemp("rig"), own_broker.address)) as rig:
            rig.start_all()
            yield rig


@pytest.fixture
def admin(own_broker):
    with KafkaAdminClient(bootstrap_servers=own_broker.address) as opened:
        yield opened


def freeze_when(rig, name, condition):
    """Send SIGSTOP and SIGCONT repeatedly until `condition` is true, and leave the process stopped."""

    def try_freeze():
        process = rig.processes[name]
        process.send_signal(signal.SIGSTOP)
        if condition():
            return True
        process.send_signal(signal.SIGCONT)
        return False

    rig.feed_until(try_freeze, f"{name} to be frozen in the expected state")


def freeze_in_transaction(rig, name):
    prefix = f"{rig.settings.topic_prefix}.{name.rstrip('123')}"
    with KafkaAdminClient(bootstrap_servers=rig.kafka) as admin:

        def list_open_transactions():
            listed = [entry.transactional_id for listings in admin.list_transactions().values() for entry in listings]
            described = admin.describe_transactions([entry for entry in listed if entry.startswith(prefix)])
            return {(key, entry.transaction_start_time_ms) for key, entry in described.items() if is_open(entry)}

        def is_open(transaction):
            return transaction.state.name == "ONGOING"

        def find_stalled_transactions():
            # Those of the processes that are still running end quickly.
            open_transactions = list_open_transactions()
            for _ in range(20):
                if not open_transactions:
                    break
                time.sleep(0.05)
                open_transactions &= list_open_transactions()
            return open_transactions

        freeze_when(rig, name, find_stalled_transactions)


def kill_in_mid_transaction(rig, kafka_clients=("librdkafka",)):
    """Kill a worker and the collector, and restart them on each of `kafka_clients` in turn, with no disk."""
    for kafka_client in kafka_clients * ROUNDS:
        rig.service_settings["kafka_client"] = kafka_client
        for name in rig.transactional_services:
            freeze_in_transaction(rig, name)
            rig.kill(name)
            shutil.rmtree(rig.directory / name, ignore_errors=True)
            rig.start(name)
            rig.wait_for_labels("worker1")
    rig.verify()


def test_a_worker_on_a_users_topic_is_killed_in_mid_transaction(new_rig, kafka):
    rig = new_rig(kafka, UserTopicRig)
    rig.start_all()
    kill_in_mid_transaction(rig)


@pytest.mark.xdist_group("shared-pipeline")
class TestSharedPipeline:
    """Each test leaves the pipeline healthy, so they share its start-up cost and may run in any order."""

    def test_a_worker_and_the_collector_are_killed_in_mid_transaction_on_each_client(self, rig):
        kill_in_mid_transaction(rig, ("kafka-python", "librdkafka"))

    def test_the_trainer_is_killed_in_mid_publish_and_loses_its_disk(self, rig, admin):
        def is_uploading():
            # Reading the state would wait for the frozen trainer's transaction to time out.
            (transaction,) = admin.describe_transactions([f"{rig.settings.topic_prefix}.trainer"]).values()
            if transaction.state.name == "ONGOING":
                return False
            listed = {version.artifact for version in Registry(rig.log).read_catalog().versions} | published
            published.update(listed)
            return {key.removeprefix("loose-models/") for key in state.scan("loose-models/")} - listed

        published, state = set(), rig.log.get_table(TableName.STATE)
        for _ in range(ROUNDS):
            rig.wait_for_new_model()
            freeze_when(rig, "trainer", is_uploading)
            rig.kill("trainer")
            registry = Registry(rig.log)
            assert registry.load(registry.read_catalog().current).name == rig.get_model_name(), (
                "the last model stays in force"
            )
            shutil.rmtree(rig.directory / "trainer")
            rig.start("trainer")
            rig.wait_for_new_model()
        rig.verify()

    def test_a_second_trainer_takes_over_and_the_first_stops(self, rig):
        rig.wait_for_new_model()
        rig.start("trainer2")
        first = rig.processes.pop("trainer")
        try:
            rig.feed_until(lambda: first.poll() is not None, "the first trainer to stop")
        finally:
            first.kill()
        assert first.returncode == 1 and "taken over as trainer" in rig.read_stderr("trainer")
        rig.processes["trainer"] = rig.processes.pop("trainer2")
        rig.wait_for_new_model()
        registry = Registry(rig.log)
        assert registry.load(registry.read_catalog().current)
        rig.verify()

    def test_workers_join_and_leave_and_one_sleeps_through_its_session(self, rig):
        for _ in range(ROUNDS):
            rig.start("worker4")
            rig.wait_for_labels("worker4")
            freeze_in_transaction(rig, "worker1")
            rig.run_for_seconds(MEMBER["session.timeout.ms"] / 1000 + 2)
            rig.wait_for_labels()
            rig.processes["worker1"].send_signal(signal.SIGCONT)
            rig.wait_for_labels("worker1")
            stopping_worker = rig.processes.pop("worker4")
            stopping_worker.terminate()
            assert stopping_worker.wait(TIMEOUT_SECONDS) == 0
        rig.verify()

    def test_bad_records_in_the_posts_topic_become_dead_letters(self, rig):
        if isinstance(rig, UserTopicRig):
            pytest.skip("its workers do not read the posts topic")
        oversized = b'{"id": "1", "text": "%s"}' % (b"long " * MAX_RECORD_BYTES)
        bad = [b'{"id": ', b'{"id": "2", "text": "\xff\xfe"}', None, oversized]
        with KafkaProducer(bootstrap_servers=rig.kafka, max_request_size=4 << 20) as producer:
            for value in bad:
                producer.send(f"{rig.settings.topic_prefix}.{Topic.POSTS}", value, b"bad").get(TIMEOUT_SECONDS)
        rig.restart("worker1")
        rig.dead_letter_count += len(bad)
        rig.verify()
        assert len({letter["reason"] for letter in rig.read_records("dead-letters")}) == len(bad)
        run_cli("replay", *rig.get_arguments("replay"))
        rig.verify()

    def test_the_broker_is_killed_under_load(self, rig, own_broker):
        for _ in range(ROUNDS**2):
            rig.wait_for_labels()
            own_broker.kill()
            own_broker.start()
        rig.wait_for_labels()
        rig.verify()

    def test_the_broker_is_frozen_for_longer_than_a_transaction_may_last(self, rig, own_broker):
        name = rig.transactional_services[-1]
        freeze_in_transaction(rig, name)
        own_broker.process.send_signal(signal.SIGSTOP)
        rig.processes[name].send_signal(signal.SIGCONT)
        time.sleep(60 if FULL else TRANSACTION_SECONDS + 2)
        own_broker.process.send_signal(signal.SIGCONT)
        for worker in ("worker1", "worker2", "worker3"):
            rig.wait_for_labels(worker)
        rig.wait_for_new_model()
        rig.verify()


def get_health_status(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz", timeout=30) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


def test_services_turn_unhealthy_and_then_exit_if_the_broker_stays_frozen(new_rig, new_broker):
    clients = {"trainer": "librdkafka", "worker1": "librdkafka", "worker2": "kafka-python"}
    with new_broker() as broker:
        rig, ports = new_rig(broker.address), dict(zip(clients, find_free_ports(len(clients)), strict=True))
        for name, port in ports.items():
            rig.start(name, "--port", str(port), kafka_client=clients[name], kafka_outage_seconds=15, stall_seconds=2)
        rig.feed_until(lambda: rig.get_model_name() and len(rig.get_busy_workers()) == 2, "a model and both workers")
        broker.process.send_signal(signal.SIGSTOP)
        for name, port in ports.items():
            wait_until(lambda port=port: get_health_status(port) == 503, f"the health check of {name} to fail")
        for name in ports:
            assert rig.processes[name].wait(TIMEOUT_SECONDS) == 1
            assert "Cannot reach Kafka" in rig.read_stderr(name).splitlines()[-1]


def produce(rig, records, **options):
    with KafkaProducer(bootstrap_servers=rig.kafka, **options) as producer:
        sent = [producer.send(f"{rig.settings.topic_prefix}.posts", value, key.encode()) for key, value in records]
        producer.flush()
        assert all(future.get(TIMEOUT_SECONDS) for future in sent)


def wait_for_label_count(rig, count):
    wait_until(
        lambda: rig.count_labeled("worker1") >= count or rig.processes["worker1"].poll(), "the worker", TIMEOUT_SECONDS
    )
    assert rig.processes["worker1"].poll() is None, rig.read_stderr("worker1")


def test_a_posts_topic_that_is_made_again_stops_the_worker_and_is_then_read_whole(client_variable, new_rig, kafka):
    rig = new_rig(kafka)
    name = f"{rig.settings.topic_prefix}.posts"
    produce(rig, make_posts(range(600)))
    rig.start("worker1")
    wait_for_label_count(rig, 600)
    worker = rig.processes["worker1"]
    worker.send_signal(signal.SIGSTOP)
    with KafkaAdminClient(bootstrap_servers=kafka) as admin:
        admin.delete_topics([name])
        wait_until(lambda: name not in admin.list_topics(), "the topic to go")
        admin.create_topics({name: {"num_partitions": 6, "replication_factor": 1}}, wait_for_metadata=True)
    produce(rig, make_posts(range(600, 3600)))
    worker.send_signal(signal.SIGCONT)
    assert worker.wait(TIMEOUT_SECONDS) == 1
    assert "was deleted and made again" in rig.read_stderr("worker1").splitlines()[-1]
    rig.start("worker1")
    wait_for_label_count(rig, 3000)
    assert sorted(int(record["id"]) for record in rig.read_records("labeled")) == list(range(3600))


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="peak memory is read from Linux's /proc")
def test_large_posts_that_compress_well_take_bounded_memory(client_variable, new_rig, kafka):
    rig, count = new_rig(kafka), 2000 if FULL else 500
    large = ((str(n), json.dumps({"id": str(n), "text": "word " * 38_400}).encode()) for n in range(count))
    produce(rig, large, compression_type="zstd", batch_size=64 << 20, max_request_size=128 << 20, linger_ms=5000)
    rig.start("worker1")
    wait_for_label_count(rig, count)
    status = Path(f"/proc/{rig.processes['worker1'].pid}/status").read_text()
    megabytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024
    print(f"peak memory {megabytes} MB")
    assert megabytes < (1200 if FULL else 700)
    assert rig.log.lag(Topic.POSTS, WORKERS_GROUP) == 0
