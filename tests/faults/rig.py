"""A pipeline of real processes, with continuous input, for fault injection."""

import json
import os
import random
import subprocess
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from kafka import KafkaConsumer, TopicPartition

from tests.kafka.user_topics import Message, create_topic, group_by_key, produce_messages, read_messages
from tests.support import COMMAND, parse_json_lines, run_cli, wait_until
from tweetcat.control.registry import Registry
from tweetcat.control.reports import WORKERS_GROUP, read_reports
from tweetcat.log import Topic, open_log
from tweetcat.log.kafka.client import UserTopic
from tweetcat.settings import load_settings

FULL = os.environ.get("FULL_FAULTS") == "1"
MIN_POSTS = 200_000 if FULL else 4_000
#: Each run of the collector replays one wave of posts, spread over some seconds so that faults hit batches in flight.
WAVE_POSTS = 20_000 if FULL else 2_000
WAVE_SECONDS = 4
MAX_LAG_POSTS = 20_000
TIMEOUT_SECONDS = 400
#: Workers wait for every refit on a replay, so there are only two for each wave.
LEARNING = {"window_posts": WAVE_POSTS // 2, "refit_share": 1}

FIRST_ID = 1_500_000_000_000_000_000
SUBJECTS = {
    "golf": "putt birdie fairway bunker caddie green tee",
    "baking": "dough oven crust yeast flour loaf whisk",
    "space": "orbit rocket lander comet launch probe moon",
    "jazz": "trumpet swing chord solo quartet blues tempo",
}
FILLER = [
    f"{stem}{ending}" for stem in ("walk", "talk", "look", "play", "work", "rain") for ending in ("s", "ed", "ing")
]


def make_tweet(number, rng):
    tag = rng.choice(list(SUBJECTS))
    words = rng.sample(SUBJECTS[tag].split(), 3) + rng.sample(FILLER, 5)
    written = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
    fields = {"id": str(FIRST_ID + number), "text": f"{' '.join(words)} #{tag}", "author_id": str(number % 97)}
    return json.dumps(fields | {"lang": "en", "created_at": written.isoformat()})


class Rig:
    #: The services whose open transactions the tests interrupt.
    transactional_services = ("worker1", "collector")

    def __init__(self, directory, kafka=None):
        self.directory, self.kafka = directory, kafka
        self.settings = load_settings(home=directory / "observer" if kafka else directory / "home", kafka=kafka)
        self.log = open_log(self.settings)
        self.processes, self.written, self.dead_letter_count = {}, 0, 0
        #: For the services that start from now on.
        self.service_settings = {}
        self._rng = random.Random(0)
        #: By topic, the records that were read from Kafka, and each partition's next offset.
        self._records, self._read_offsets = defaultdict(list), defaultdict(dict)

    def get_arguments(self, name):
        """On Kafka no two services share a disk."""
        return (
            ["--home", self.directory / name, "--kafka", self.kafka] if self.kafka else ["--home", self.settings.home]
        )

    def start(self, name, *flags, **settings):
        service = name.rstrip("0123456789")
        wave = [self.directory / f"wave-{self.written}.jsonl", "--speed", str(WAVE_POSTS / WAVE_SECONDS)]
        command = ["collect", *wave] if service == "collector" else ["serve", service]
        settings = LEARNING | self.service_settings | settings
        variables = {f"TWEETCAT_{key.upper()}": str(value) for key, value in settings.items()}
        with (self.directory / f"{name}.err").open("ab") as errors:
            self.processes[name] = subprocess.Popen(
                [*COMMAND, *command, *flags, *self.get_arguments(name)], stderr=errors, env=os.environ | variables
            )

    def start_all(self):
        for name in ("trainer", "worker1", "worker2", "worker3"):
            self.start(name)
        self.feed_until(lambda: len(self.get_busy_workers()) == 3, "three workers to be labelling")

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def restart(self, name):
        self.kill(name)
        self.start(name)

    def read_stderr(self, name):
        return (self.directory / f"{name}.err").read_text()

    def feed_until(self, condition, description):
        """Keep collecting posts until `condition` is true."""

        def feed_and_check():
            self._start_next_wave()
            return condition()

        return wait_until(feed_and_check, description, TIMEOUT_SECONDS)

    def run_for_seconds(self, seconds):
        deadline = time.monotonic() + seconds
        self.feed_until(lambda: time.monotonic() > deadline, "time to pass")

    def wait_for_labels(self, name=None):
        """Wait until a worker, or else any, has labelled more."""
        before = self.count_labeled(name)
        self.feed_until(lambda: self.count_labeled(name) > before, f"{name or 'a worker'} to label more")

    def wait_for_new_model(self):
        before = self.get_model_name()
        self.feed_until(lambda: self.get_model_name() != before, "a new model")

    def get_model_name(self):
        current = Registry(self.log).read_catalog().current
        return current and current.name

    def get_busy_workers(self):
        return [name for name in self.processes if name.startswith("worker") and self.count_labeled(name)]

    def count_labeled(self, name=None):
        process = f"-{self.processes[name].pid}-" if name else ""
        return sum(report.posts for report in read_reports(self.log, "worker") if process in report.instance)

    def _check_running(self):
        for name, process in self.processes.items():
            assert process.poll() in ((None, 0) if name == "collector" else (None,)), self.read_stderr(name)

    def _is_collector_done(self):
        self._check_running()
        return "collector" not in self.processes or self.processes["collector"].poll() == 0

    def _start_next_wave(self):
        # Otherwise a long test would end by draining a backlog that no fault touches.
        if self._is_collector_done() and self._get_lag() < MAX_LAG_POSTS:
            # Each wave repeats some of the last, as a feed that reconnects does.
            numbers = range(max(self.written - 100, 0), self.written + WAVE_POSTS)
            self.written += WAVE_POSTS
            lines = [make_tweet(number, self._rng) + "\n" for number in numbers]
            (self.directory / f"wave-{self.written}.jsonl").write_text("".join(lines))
            self.start("collector")
            wait_until(self._has_collector_connected, "the collector to connect", TIMEOUT_SECONDS)

    def _has_collector_connected(self):
        """A command waits through an outage only once it has connected, so no fault may be injected before that."""
        process = f"-{self.processes['collector'].pid}-"
        return self._is_collector_done() or any(
            process in report.instance for report in read_reports(self.log, "collector")
        )

    def _get_lag(self):
        return self.log.lag(Topic.POSTS, WORKERS_GROUP)

    def _drain(self):
        """A busy machine may take long over a backlog, so only a lack of progress is a failure."""
        wait_until(self._is_collector_done, "the collector to finish", TIMEOUT_SECONDS)
        while before := self._get_lag():
            wait_until(lambda: self._is_collector_done() and self._get_lag() < before, "less lag", TIMEOUT_SECONDS)
            time.sleep(0.05)

    def verify(self):
        """Let the pipeline finish, and check that every post was labelled once."""
        self.feed_until(lambda: self.written >= MIN_POSTS and self.get_model_name(), "enough posts, and a model")
        self._drain()
        counts = Counter(record["id"] for record in self.read_records("labeled"))
        lost = {str(FIRST_ID + number) for number in range(self.written)} - set(counts)
        assert (len(lost), counts.total() - len(counts), len(counts)) == (0, 0, self.written), "lost, repeated, found"
        assert len(self.read_records("dead-letters")) == self.dead_letter_count
        for path in self.directory.glob("*.err"):
            assert "Traceback" not in path.read_text(), path.read_text()
        print(f"{self.written:,} posts, none lost and none repeated")

    def read_records(self, topic):
        if not self.kafka:
            tail_flags = ["--topic", topic, "--from-start", "--no-follow"]
            return parse_json_lines(run_cli("tail", *tail_flags, *self.get_arguments("tail")).stdout)
        # Kafka's is read by kafka-python's own consumer, which shares no reading code with the product.
        name, ends = f"{self.settings.topic_prefix}.{topic}", self.log.get_end_position(Topic(topic))
        records, offsets = self._records[topic], self._read_offsets[topic]
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest", "max_poll_records": 20_000}
        with KafkaConsumer(bootstrap_servers=self.kafka, **options) as consumer:
            consumer.assign([TopicPartition(name, partition) for partition in ends])
            for topic_partition, offset in offsets.items():
                consumer.seek(topic_partition, offset)
            while any(
                consumer.position(topic_partition) < ends[topic_partition.partition]
                for topic_partition in consumer.assignment()
            ):
                records += [json.loads(record.value) for polled in consumer.poll(200).values() for record in polled]
            offsets |= {partition: consumer.position(partition) for partition in consumer.assignment()}
        return records

    def close(self):
        for name in list(self.processes):
            self.kill(name)
        self.log.close()


class UserTopicRig(Rig):
    """The workers label a user's topic, which the test itself feeds."""

    transactional_services = ("worker1",)

    def __init__(self, directory, kafka):
        super().__init__(directory, kafka)
        self._input_topic, self._output_topic = (f"{side}-{self.settings.topic_prefix}" for side in ("in", "out"))
        self.service_settings |= {"input_topic": self._input_topic, "output_topic": self._output_topic}
        self._inputs = []
        create_topic(kafka, self._input_topic, 6)

    def _start_next_wave(self):
        self._check_running()
        if self._get_lag() < WAVE_POSTS:
            numbers = range(self.written, self.written + WAVE_POSTS // 10)
            messages = [
                Message(json.loads(make_tweet(number, self._rng)), b"%d" % (number % 97), [("n", b"%d" % number)])
                for number in numbers
            ]
            messages.append(Message(None, messages[0].key))
            produce_messages(self.kafka, self._input_topic, messages)
            self._inputs += messages
            self.written += len(numbers)

    def _get_lag(self):
        return self.log._offsets.get_lag(UserTopic(self._input_topic), f"{WORKERS_GROUP}.{self._output_topic}")

    def verify(self):
        """Also check that each key's outputs are its inputs, in order."""
        super().verify()
        outputs = [
            message._replace(value=message.value and json.loads(message.value))
            for message in read_messages(self.kafka, self._output_topic)
        ]
        assert all(message.value.pop("tweetcat") for message in outputs if message.value)
        assert group_by_key(outputs) == group_by_key(self._inputs)
