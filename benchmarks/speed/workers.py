"""Real workers on a backlog of posts."""

import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple
from uuid import uuid4

import psutil
from confluent_kafka import Producer

from benchmarks.common import Cost, Row, print_table
from benchmarks.speed.probes import get_cpu_seconds, get_resident_megabytes, read_metric
from benchmarks.speed.workload import BACK_ENDS, Workload
from tests.dashboard.running import Process
from tests.kafka.user_topics import create_topic
from tests.support import wait_until
from tweetcat.control.pacing import MAX_ROUND_SIZE
from tweetcat.control.registry import Registry
from tweetcat.control.reports import WORKERS_GROUP
from tweetcat.io.files.selection import Selector
from tweetcat.io.sources import parse_lines
from tweetcat.log import Topic, Writer, open_log
from tweetcat.records import encode
from tweetcat.settings import Settings
from tweetcat.storage import load_model

_POSTS = 150_000
_WARM_UP_POSTS = 100
_POLL_SECONDS = 0.1
#: Longer, since answering adds to the CPU time of the worker.
_METRICS_POLL_SECONDS = 0.5


class DrainResult(NamedTuple):
    settings: Settings
    posts: int
    #: Of all the workers together, after their start-up, with the largest one's memory.
    cost: Cost


def drain(
    workload: Workload, back_end: str, model: Path, posts: int, workers: int = 1, **overrides: str
) -> DrainResult:
    """Start workers, give them a backlog of hashtagged posts, and time them clearing it."""
    settings, flags = workload.configure_log(back_end, **overrides)
    rows = workload.iter_posts(tagged=True)
    # The default client writes the backlog, which kafka-python could not do within a transaction's time limit.
    writer_settings = replace(settings, kafka_client="librdkafka")
    with open_log(writer_settings) as log, log.open_writer("benchmark") as writer, ExitStack() as exit_stack:
        registry = Registry(log)
        registry.publish(registry.upload(load_model(model), workload.scratch), writer, keep=2)
        services = [exit_stack.enter_context(Process("serve", "worker", *flags)) for _ in range(workers)]
        sent_count = 0

        def read_labeled_counts() -> list[float]:
            time.sleep(_POLL_SECONDS)
            return [read_metric(service, "tweetcat_posts_total") for service in services]

        while not all(read_labeled_counts()):
            sent_count += _append(writer, list(islice(rows, 20)))
        wait_until(lambda: sum(read_labeled_counts()) == sent_count, "the workers to warm up")
        # One transaction, so that the workers see all of it at once.
        sent_count += _append(writer, list(islice(rows, posts)))
        before, start = sum(map(get_cpu_seconds, services)), time.perf_counter()
        memory = 0.0
        # The log is asked, since answering /metrics ten times a second would add to the workers' CPU time.
        while log.lag(Topic.POSTS, WORKERS_GROUP):
            time.sleep(_POLL_SECONDS)
            memory = max(memory, *map(get_resident_megabytes, services))
        cost = Cost(sum(map(get_cpu_seconds, services)) - before, time.perf_counter() - start, memory)
        wait_until(lambda: sum(read_labeled_counts()) == sent_count, "the workers to count every post")
    return DrainResult(settings, posts, cost)


def _append(writer: Writer, rows: list[Row]) -> int:
    posts = Selector(Settings()).select_posts(parse_lines(list(map(encode, rows)), "benchmark"))
    return len(posts) - writer.append({Topic.POSTS: [(post.id, encode(post)) for post in posts]})


def measure_log_share(drained: DrainResult) -> float:
    """Return the CPU time of a consumer that only passes the same posts on, as a share of the worker's."""
    with open_log(drained.settings) as log, log.consumer(Topic.POSTS, "passing-on") as consumer:
        start, posts = time.process_time(), 0
        while posts < drained.posts:
            if batch := consumer.read(MAX_ROUND_SIZE, 1):
                consumer.commit({Topic.LABELED: list(zip(map(str, batch.offsets), batch.values, strict=True))})
                posts += len(batch)
        return (time.process_time() - start) / posts / (drained.cost.cpu_seconds / drained.posts)


def compare_two_workers(workload: Workload) -> None:
    rows = []
    for back_end in BACK_ENDS:
        one, two = (drain(workload, back_end, workload.get_model("stream"), _POSTS, workers).cost for workers in (1, 2))
        rates = (
            f"{_POSTS / seconds:,.0f}"
            for seconds in (one.wall_seconds, two.wall_seconds, one.cpu_seconds, two.cpu_seconds)
        )
        rows.append([back_end, f"{one.wall_seconds / two.wall_seconds:.2f}×", *rates])
    header = ["Log", "Gain", "One: posts a second", "Two", "One: posts per CPU-second", "Two"]
    print_table(f"Two workers against one, on {psutil.cpu_count()} cores that the broker shares", header, rows)


def drain_user_topic(workload: Workload, model: Path, posts: int) -> DrainResult:
    """Like `drain`, for one worker with a published model on a user's topic, whose messages have keys and a header."""
    topics = {"input_topic": f"in-{uuid4().hex}", "output_topic": f"out-{uuid4().hex}"}
    settings, flags = workload.configure_log("Kafka", **topics)
    create_topic(workload.broker, topics["input_topic"], settings.kafka_partitions)
    producer = Producer(
        {"log_level": 0, "bootstrap.servers": workload.broker, "transactional.id": topics["input_topic"]}
    )
    producer.init_transactions()
    rows = workload.iter_posts()

    def append_messages(message_count: int) -> None:
        """One transaction, so that the worker sees all of it at once."""
        producer.begin_transaction()
        for index, row in enumerate(islice(rows, message_count)):
            producer.produce(topics["input_topic"], encode(row), row["author_id"], headers=[("trace-id", row["id"])])
            if index % MAX_ROUND_SIZE == 0:
                producer.flush()
        producer.commit_transaction()

    def wait_for_posts(post_count: int) -> None:
        while read_metric(service, "tweetcat_posts_total") < post_count:
            time.sleep(_METRICS_POLL_SECONDS)

    with open_log(settings) as log:
        Registry(log).publish_user_model(model, workload.scratch)
    with Process("serve", "worker", *flags) as service:
        append_messages(_WARM_UP_POSTS)
        wait_for_posts(_WARM_UP_POSTS)
        append_messages(posts)
        before, start = get_cpu_seconds(service), time.perf_counter()
        wait_for_posts(_WARM_UP_POSTS + posts)
        cost = Cost(get_cpu_seconds(service) - before, time.perf_counter() - start, get_resident_megabytes(service))
    return DrainResult(settings, posts, cost)


def compare_user_topic(workload: Workload, round_count: int = 5) -> None:
    rows = []
    for method in ("text", "stream"):
        rates, peer_rates = [], []
        for _ in range(round_count):
            drained = drain_user_topic(workload, workload.get_model(method), _POSTS)
            rates.append(_POSTS / drained.cost.cpu_seconds)
            create_topic(workload.broker, target := f"peer-{uuid4().hex}", drained.settings.kafka_partitions)
            arguments = workload.fasttext, workload.broker, drained.settings.input_topic, target, _POSTS
            _, (posts, seconds) = workload.run_module("benchmarks.peers.scripts", "run_confluent_relay", *arguments)
            peer_rates.append(posts / seconds)
        rate, peer_rate = median(rates), median(peer_rates)
        rows.append([f"`{method}`", f"{rate:,.0f}", f"{peer_rate:,.0f}", f"{rate / peer_rate:.1f}×"])
    header = ["Model", "Messages per CPU-second", "fastText and confluent-kafka", "Ratio"]
    print_table("A worker on a user's own topic", header, rows)
